"""The entity store's place in the learner: between the join and the features of whichever model."""

import logging
from collections.abc import Callable

from latelearn.entities.merging import absorb
from latelearn.entities.program import Names
from latelearn.entities.selection import Selection
from latelearn.entities.settings import are_in_rows
from latelearn.entities.store import EntityStore, StoreHeader
from latelearn.entities.values import EntityValues
from latelearn.formats.batches import Rows
from latelearn.formats.labels import Label
from latelearn.jit.arrays import State, section
from latelearn.join.join import Join
from latelearn.join.queues.changes import Changes
from latelearn.join.queues.payload import Payload
from latelearn.join.state import Plan
from latelearn.join.steps import RECEIVED
from latelearn.predicting.predictor import Predictor
from latelearn.training.running_model import RunningModel
from latelearn.training.waiting_rows import ENTITY_NOTES

_log = logging.getLogger(__name__)
VALUES_AN_ENTITY = 16  # that a waiting row counts for, whatever the model
KnownLabels = Callable[[], list[Label]]  # those that the join's values may stand for


def serve(predictor: Predictor, current: EntityStore | None, join: Join, payload: Payload) -> None:
    """Give it the stream's store. The one that a model file brings fills only the gaps."""
    inputs, spec, store = predictor.features.entities, predictor.model.spec, current
    brought, in_rows = inputs.store, are_in_rows(spec.windows)
    if spec.entity and store and store.names.in_rows != in_rows:
        _log.warning("only one of the models has windows in rows, so the histories begin anew")
        payload.columns[ENTITY_NOTES][: join.rows.size] = 0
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
    inputs.store, inputs.position = store, 0


def serve_beside(predictor: Predictor, champion: Predictor, join: Join, payload: Payload) -> None:
    """A challenger reads the champion's store, if that counts all that it needs.

    Counting more there would change the champion's values, so it is then done in a copy.
    """
    inputs, store = predictor.features.entities, champion.features.entities.store
    if not predictor.model.spec.entity:
        inputs.store = None
    elif store and store.counts_all_of(selection := inputs.selection()):
        share(predictor, champion, selection)
    else:
        payload.columns[ENTITY_NOTES] = join.payload.columns[ENTITY_NOTES].copy()
        serve(predictor, store and store.copy(), join, payload)


def share(predictor: Predictor, champion: Predictor, selection: Selection) -> None:
    inputs, store = predictor.features.entities, champion.features.entities.store
    assert store is not None
    store.serve_beside(selection)
    inputs.store, inputs.position = store, 1


def stop_sharing(predictor: Predictor) -> None:
    inputs = predictor.features.entities
    if inputs.store and inputs.position:
        inputs.store.serve_beside(None)
        inputs.store, inputs.position = None, 0


def run(
    model: RunningModel, rows: Rows, plan: Plan, join: Join, labels: KnownLabels
) -> list[EntityValues]:
    """Count the plan's rows and labels. Returns the rows' values for each model that is served."""
    inputs = model.predictor.features.entities
    if (store := inputs.store) is None:
        return []
    model.payload.widen(ENTITY_NOTES, store.note_width)
    notes = model.payload.columns[ENTITY_NOTES]
    values = store.run(inputs.as_read(rows.features, store), rows.times, plan, notes, labels)
    join.rows.mark_changed(plan.row[plan.kind & RECEIVED > 0])
    return values


def restored(
    store: EntityStore | None, header: StoreHeader | None, state: State, changes: Changes, most: int
) -> EntityStore | None:
    """`store` is brought up to date, if it is a copy from an earlier checkpoint."""
    if header is None:
        return None
    if store is None or store.saved_from is None or store.saved_from != header.saved_from:
        store = EntityStore(header.names, most)
    store.histories.most_entities = most
    store.follow(header, section("entities", state), changes)
    return store
