"""The entity store's place in the learner: between the join and the features of whichever model."""

import logging
from collections.abc import Callable

from latelearn.entities.merging import absorb
from latelearn.entities.program import Names
from latelearn.entities.settings import are_in_rows
from latelearn.entities.store import EntityStore
from latelearn.entities.values import EntityValues
from latelearn.formats.batches import Rows
from latelearn.formats.labels import Label
from latelearn.join.join import Join
from latelearn.join.state import Plan
from latelearn.join.steps import RECEIVED
from latelearn.predicting.predictor import Predictor
from latelearn.training.waiting_rows import ENTITY_NOTES

_log = logging.getLogger(__name__)
VALUES_AN_ENTITY = 16  # that a waiting row counts for, whatever the model


def store_for(predictor: Predictor, join: Join, current: EntityStore | None) -> EntityStore | None:
    """The stream's store from now on. The one that a model file brings fills only the gaps."""
    inputs, spec, store = predictor.features.entities, predictor.model.spec, current
    brought, in_rows = inputs.store, are_in_rows(spec.windows)
    if spec.entity and store and store.names.in_rows != in_rows:
        _log.warning("only one of the models has windows in rows, so the histories begin anew")
        join.payload.columns[ENTITY_NOTES][: join.rows.size] = 0
        store = None
    if spec.entity and store is None:
        names = Names(in_rows=in_rows, has_classes=predictor.has_classes)
        store = brought or EntityStore(names, join.limits.max_entities)
    if store and store is not brought:
        new = [entity for entity in spec.entity if entity not in store.names.entities]
        store.serve([inputs.selection()])
        if brought and new:
            absorb(store, brought, new)
    if store:
        store.histories.most_entities = join.limits.max_entities
    return store


def run(
    store: EntityStore,
    predictor: Predictor,
    rows: Rows,
    plan: Plan,
    join: Join,
    labels: Callable[[], list[Label]],
) -> EntityValues:
    """Count the plan's rows and labels, and return the rows' values."""
    join.payload.widen(ENTITY_NOTES, store.note_width)
    inputs, notes = predictor.features.entities, join.payload.columns[ENTITY_NOTES]
    values = store.run(inputs.as_read(rows.features, store), rows.times, plan, notes, labels)
    join.rows.mark_changed(plan.row[plan.kind & RECEIVED > 0])
    return values[inputs.position]
