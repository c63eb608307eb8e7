"""Join, predictor and scores together: test-then-train for one model, with no I/O.

`evaluate`, the worker and the Python classes all run this.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeVar

import msgspec
import numpy as np

from latelearn.delays.correction import Correction
from latelearn.entities.merging import absorb
from latelearn.entities.served import impose as impose_values
from latelearn.entities.store import EntityStore, StoreHeader
from latelearn.entities.values import EntityValues
from latelearn.errors import SettingsError
from latelearn.formats.batches import Answer, Labels, Predictions, Rows
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, U8, Bools, State, prefixed, section
from latelearn.join import transfer
from latelearn.join.join import Batch, Join, Joined
from latelearn.join.limits import Limits
from latelearn.join.merge import labels_in
from latelearn.join.queues.store import Changes
from latelearn.join.steps import PREDICT, REPEAT
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Scores
from latelearn.metrics.scores.summary import NUMBER
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.predicting.targets import targets_of
from latelearn.training import entities, handover, stored_rows, waiting_rows
from latelearn.training.advice import Advice
from latelearn.training.monitor import Monitor
from latelearn.training.pieces import MOST_EVENTS, first_labels, first_rows
from latelearn.training.planned_steps import classes_known, predictions_first, steps_for
from latelearn.training.served import impose

_T = TypeVar("_T")


class Applied(NamedTuple):
    predictions: Predictions
    is_repeat: Bools  # by row: it had been seen before, and its answer counts for nothing
    guesses: F64  # [row, baseline]: the latest label and the usual one when it came
    refused: I64  # the labels that would have been one class too many; they changed nothing
    entity_values: EntityValues | None  # that the rows got


class LearnerHeader(msgspec.Struct, frozen=True):
    """The part of a stored learner that is not arrays."""

    predictor: PredictorHeader
    limits: Limits
    labels: list[Label]  # that the join's values may stand for
    features_ignored: int
    labels_unusable: int = 0
    read_until: tuple[float, float] | None = None  # for a model file that is made from it
    former: str | None = None  # the digest of the predictor before the latest change
    entities: StoreHeader | None = None


class Learner:
    def __init__(self, predictor: Predictor, limits: Limits, labels: list[Label] | None = None):
        self.join = Join(limits, waiting_rows.new_payload(predictor))
        self.entities = entities.store_for(predictor, self.join, None)
        self._use(predictor, labels or [])
        self._monitor, self._advice = Monitor(predictor.model.spec), Advice(self.join)
        self._former: str | None = None
        self.correction = Correction(self.join.rows, predictor)

    @property
    def scores(self) -> Scores:
        return self._monitor.scores

    def apply(
        self,
        rows: Rows,
        labels: Labels,
        order: U8,
        *,
        served: Mapping[int, Answer] | None = None,
        served_values: Mapping[int, F64] | None = None,
        now: float = math.inf,
        is_idle: bool = False,
        as_chunk: bool = False,
    ) -> Applied:
        """Take all these rows and labels, in the order that `merge` gave.

        `served` has, by a row's place in the batch, the answer that it has had already, which is
        then the one to be scored. `served_values` has the entity store's inputs to that answer,
        which are the ones to be trained on. `now` is the wall clock. `is_idle` says that no row is
        coming. `as_chunk` follows SkipE-RNN's paper: all rows are predicted before any is learnt.
        """
        order, values = order.view(np.uint8), self._targets.values(labels.values)
        sizes = waiting_rows.sizes_of(rows.features)
        parts, row, label = list[tuple[Predictions, Bools, F64]](), 0, 0
        most_indices = self.predictor.features.most_indices(rows.features.columns)
        value_parts = list[EntityValues]()
        self._fit_if_due()
        while not parts or row + label < len(order):
            piece = order[row + label :]
            if not as_chunk:  # which would else see its own labels
                most_rows = self.predictor.features.rows_before_eviction(most_indices)
                most_rows = min(most_rows, self.correction.rows_before_fit())
                piece = first_rows(piece[:MOST_EVENTS], most_rows)
            piece = first_labels(piece, self._targets.admit(values[label : label + len(piece)]))
            label_stop = label + labels_in(piece)
            row_stop = row + len(piece) - (label_stop - label)
            batch = Batch(
                rows if row_stop - row == len(rows) else rows.between(row, row_stop),
                sizes[row:row_stop],
                labels.between(label, label_stop),
                values[label:label_stop],
                piece,
            )
            is_last = row_stop + label_stop == len(order)
            joined = self.join.apply(
                batch, self._further_values(), now=now, is_idle=is_idle and is_last
            )
            if given := self._entity_values(batch.rows, joined):
                impose_values(given, _between(served_values, row, row_stop))
                value_parts.append(given)
            self._encode(batch.rows, joined, given)
            parts.append(self._train(batch.rows, joined, _between(served, row, row_stop), as_chunk))
            self._evict_if_due()
            self._fit_if_due()
            row, label = row_stop, label_stop
        self._advice.consider(self.join)
        predictions, is_repeat, guesses = zip(*parts, strict=True)
        return Applied(
            Predictions.concat(predictions),
            np.concatenate(is_repeat),
            np.concatenate(guesses),
            np.flatnonzero(np.isnan(values)),
            EntityValues.concat(value_parts) if value_parts else None,
        )

    def replace(self, predictor: Predictor) -> None:
        """Go on with any other model. The waiting rows, entities and scores are kept."""
        old, former = self.predictor, handover.digest_of(self.predictor)
        renumbered = self._hand_over(predictor, handover.digest_of(predictor) == self._former)
        predictor.features.take_counts(old.features)
        self._monitor.switch(predictor, renumbered)
        self.correction.switch(renumbered)
        self.entities = entities.store_for(predictor, self.join, self.entities)
        self._use(predictor, self._targets.seen())
        self._former = former

    def absorb(self, other: "Learner") -> None:
        """Take another's waiting rows, labels, ids, entities and counts, but not its scores."""
        other._hand_over(self.predictor, is_former=False)
        for each in (self, other):
            handover.forget_former(each.join.payload)
        waiting = self.join.rows_waiting + len(self.join.expired)
        other.correction.disown_rows()
        transfer.absorb(self.join, other.join)
        self.correction.note_new_rows()
        if self.entities and other.entities:
            absorb(self.entities, other.entities, self.entities.names.entities)
        self.scores.rows += self.join.rows_waiting + len(self.join.expired) - waiting
        self._use(self.predictor, self._targets.seen() + other._targets.seen())
        self._advice, self._former = Advice(self.join), None

    def export_waiting(self, *, has_ids: bool = True, has_times: bool = True) -> State:
        """For a model file: the rows that wait, and what has been learnt of their delays."""
        state = transfer.export_waiting(self.join, has_ids=has_ids, has_times=has_times)
        delays = self.correction.state() if self.correction.is_active else {}
        return state | prefixed("correction", delays)

    def import_waiting(self, state: State) -> None:
        """The inverse, into a new learner."""
        with stored_rows.checked(self.join, self.predictor):
            transfer.import_waiting(self.join, state)
            self.correction.restore(section("correction", state), self.predictor)
        self.correction.begin_anew()

    def report(self) -> Report:
        similar = self._targets.similar_classes
        return self._monitor.report(self.predictor, self.join, self.correction, similar)

    def header(self) -> LearnerHeader:
        return LearnerHeader(
            predictor=self.predictor.header(),
            limits=self.join.limits,
            labels=self._targets.seen(),
            features_ignored=self.predictor.features.ignored,
            labels_unusable=self._monitor.labels_unusable,
            read_until=self.join.read_until,
            former=self._former,
            entities=self.entities.header() if self.entities else None,
        )

    def state(self) -> State:
        """All but what waits and the entities' histories, which `save_changes` gives."""
        own = prefixed("predictor", self.predictor.state()) | prefixed("join", self.join.state())
        own |= prefixed("entities", self.entities.state() if self.entities else {})
        return own | prefixed("correction", self.correction.state()) | self._monitor.state()

    def count_by_generation(self, oldest: int, generations: int) -> I64:
        """Entries that no generation from `oldest` on holds, then those that each does."""
        by_store = [s.count_by_generation(oldest, generations) for s in self.join.stores.values()]
        if self.entities:
            by_store.append(self.entities.histories.count_by_generation(oldest, generations))
        counts: I64 = np.sum(by_store, axis=0)
        return counts

    def save_changes(self, generation: int, oldest_kept: int) -> State:
        histories = self.entities.save_changes(generation, oldest_kept) if self.entities else {}
        return self.join.save_changes(generation, oldest_kept) | prefixed("entities", histories)

    def export(self) -> State:
        """All that `state` lacks, as one change. The record of what is saved is left alone."""
        histories = self.entities.histories.records()._asdict() if self.entities else {}
        return self.join.export() | prefixed("entities", histories)

    @classmethod
    def restored(
        cls, header: LearnerHeader, state: State, changes: Changes, *, allow_pickle: bool = False
    ) -> Self:
        arrays = section("predictor", state)
        predictor = Predictor.restored(header.predictor, arrays, allow_pickle=allow_pickle)
        learner = cls(predictor, header.limits, header.labels)
        with_former = header.former is not None
        learner.join.rows.payload = waiting_rows.new_payload(predictor, with_former=with_former)
        learner._follow_entities(header, state, changes)
        with stored_rows.checked(learner.join, predictor):
            learner.join.restore(section("join", state), changes)
            learner._restore_counts(header, state)
        return learner

    def follow(
        self,
        header: LearnerHeader,
        state: State,
        changes: Changes,
        oldest: int,
        *,
        allow_pickle: bool = False,
    ) -> None:
        """Bring a restored learner, which has applied nothing since, up to a later checkpoint.

        `changes` are those since its own generation, and `oldest` the first that the new one needs.
        """
        arrays, payload = section("predictor", state), None
        predictor = Predictor.restored(header.predictor, arrays, allow_pickle=allow_pickle)
        width = self.predictor.model.context_width
        if (header.former, predictor.model.context_width) != (self._former, width):
            payload = waiting_rows.new_payload(predictor, with_former=header.former is not None)
        self.join.limits = header.limits
        self._use(predictor, header.labels)
        self._follow_entities(header, state, changes)
        with stored_rows.checked(self.join, predictor, since=min(changes, default=None)):
            self.join.follow(section("join", state), changes, oldest, payload)
            self._restore_counts(header, state)

    def _use(self, predictor: Predictor, labels: list[Label]) -> None:
        limits, task = self.join.limits, predictor.model.spec.task
        self.predictor, expiry = predictor, limits.label_on_expiry
        predictor.features.entities.store = self.entities
        if expiry is not None and not predictor.has_classes:
            raise SettingsError("--label-on-expiry is for classification")
        self._targets = targets_of(task, predictor.schema.classes, limits.max_classes, labels)
        self.join.expiry_value = math.nan if expiry is None else self._targets.values([expiry])[0]
        self._expiry_class = -1
        if expiry is not None:
            found = self._targets.targets(np.array([self.join.expiry_value]), np.ones(1, np.bool_))
            self._expiry_class = int(np.fmax(found[0], -1))

    def _follow_entities(self, header: LearnerHeader, state: State, changes: Changes) -> None:
        store, stored, most = self.entities, header.entities, header.limits.max_entities
        if stored is None:
            store = None
        elif store is None or store.saved_from is None or store.saved_from != stored.saved_from:
            store = EntityStore(stored.names, most)
        if store and stored:
            store.histories.most_entities = most
            own = {generation: section("entities", each) for generation, each in changes.items()}
            store.follow(stored, section("entities", state), own)
        self.entities = self.predictor.features.entities.store = store

    def _restore_counts(self, header: LearnerHeader, state: State) -> None:
        self._monitor, self._advice = Monitor(self.predictor.model.spec), Advice(self.join)
        self._monitor.restore(state)
        self.correction = Correction(self.join.rows, self.predictor)
        self.correction.restore(section("correction", state), self.predictor)
        self._monitor.labels_unusable = header.labels_unusable
        self.predictor.features.ignored = header.features_ignored
        self._former = header.former

    def _further_values(self) -> int:
        """That each waiting row counts for, beside its features."""
        kinds = len(self.entities.names.entities) if self.entities else 0
        return len(self.predictor.schema.classes) + entities.VALUES_AN_ENTITY * kinds

    def _entity_values(self, rows: Rows, joined: Joined) -> EntityValues | None:
        if self.entities is None:
            return None
        given = self.predictor, rows, joined.plan, self.join
        return entities.run(self.entities, *given, self._targets.seen)

    def _train(
        self, rows: Rows, joined: Joined, served: Mapping[int, Answer], as_chunk: bool
    ) -> tuple[Predictions, Bools, F64]:
        """Answer the rows and learn the labels, as the join has planned."""
        predictor, payload = self.predictor, self.join.payload
        plan = predictions_first(joined.plan) if as_chunk else joined.plan
        known_before = len(predictor.classes)
        steps, unusable = steps_for(plan, self._targets)
        classes = predictor.classes
        table = waiting_rows.table_in(payload, len(classes))
        self.correction.run(plan, steps, table, predictor)
        known = classes_known(steps, known_before, len(classes), len(rows))
        for i, answer in served.items():
            impose(answer, table, int(joined.places[i]), classes[: known[i]])
        self._monitor.labels_unusable += unusable
        self._monitor.run(plan, steps, table, predictor.model_schema, self.join)
        return (
            predictor.predictions(table, joined.places, rows.ids, known),
            plan.kind[plan.kind & PREDICT > 0] & REPEAT > 0,
            payload.columns["baselines"][joined.places, :NUMBER],
        )

    def _encode(self, rows: Rows, joined: Joined, values: EntityValues | None) -> None:
        """Write the rows into the payload. Repeats leave no trace in the features stage."""
        stage, payload, new = self.predictor.features, self.join.payload, joined.new
        if new.stop - new.start == len(rows):
            waiting_rows.write(payload, new.start, stage.encode(rows.features, rows.times, values))
            return
        for first, is_new in (new.start, True), (new.stop, False):
            chosen = np.flatnonzero((joined.places < new.stop) == is_new)
            features, times = rows.features.take(chosen), rows.times[chosen]
            encoded = stage.encode(
                features, times, values and values.take(chosen), grow=is_new, counts=is_new
            )
            waiting_rows.write(payload, first, encoded)

    def _evict_if_due(self) -> None:
        """Free unused feature indices, in the predictor and in the rows that wait."""
        is_due = self.predictor.features.rows_before_eviction() == 0
        if is_due and len(gone := self.predictor.evict()):
            rows = self.join.rows
            rows.mark_changed(waiting_rows.drop_features(rows.payload, rows.size, gone))
            self._monitor.signals.forget(gone)
            self.correction.forget(gone)

    def _fit_if_due(self) -> None:
        if not self.correction.rows_before_fit():
            self.scores.guess_at_first(self._expiry_class)
            self.correction.fit_if_due(self.predictor, self._expiry_class, self.join.wait)

    def _hand_over(self, predictor: Predictor, is_former: bool) -> I64:
        """Returns the new number of each class."""
        old, rows = self.predictor, self.join.rows
        if predictor.has_classes != old.has_classes:
            tasks = predictor.model.spec.task, old.model.spec.task
            raise SettingsError("the model is for {}, and the stream for {}".format(*tasks))
        renumbered = handover.add_classes(old, predictor)
        handover.hand_over(rows.payload, rows.size, old, predictor, is_former=is_former)
        if predictor.has_classes:
            handover.renumber_answers(rows.payload, rows.size, renumbered, predictor.outputs)
        rows.mark_changed(rows.live())
        return renumbered


def _between(by_row: Mapping[int, _T] | None, first: int, stop: int) -> dict[int, _T]:
    """Those of these rows, counted from the first."""
    return {row - first: each for row, each in (by_row or {}).items() if first <= row < stop}
