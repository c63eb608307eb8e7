"""Join, predictor and scores together: test-then-train for one partition, with no I/O.

`evaluate`, the worker and the Python classes all run this.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import msgspec
import numpy as np

from latelearn.errors import SettingsError
from latelearn.features.table import Table
from latelearn.formats.batches import Answer, Labels, Predictions, Rows
from latelearn.formats.labels import Label, label_text
from latelearn.jit.arrays import I32, I64, U8, State, prefixed, section
from latelearn.join.join import Batch, Join
from latelearn.join.limits import Limits
from latelearn.join.merge import LABEL, labels_in
from latelearn.join.state import Plan
from latelearn.join.steps import ARRIVE, LEARN, OBSERVE, PREDICT, RESCORE, SCORE, Steps
from latelearn.join.store import Changes
from latelearn.metrics.delays import Delays
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Scores
from latelearn.metrics.signals.signals import Signals
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.predicting.targets import Classes, Numbers, code_of, targets_of
from latelearn.training import waiting_rows
from latelearn.training.advice import Advice

_MOST_EVENTS = 1 << 16  # at a time, so that finding where to cut a long batch costs little


class Applied(NamedTuple):
    predictions: Predictions
    refused: I64  # the labels that would have been one class too many; they changed nothing


class LearnerHeader(msgspec.Struct, frozen=True):
    """The part of a stored learner that is not arrays."""

    predictor: PredictorHeader
    limits: Limits
    labels: list[Label]  # that the join's values may stand for
    features_ignored: int
    labels_unusable: int = 0


class Learner:
    def __init__(self, predictor: Predictor, limits: Limits, labels: list[Label] | None = None):
        self.predictor, expiry = predictor, limits.label_on_expiry
        if expiry is not None and not predictor.has_classes:
            raise SettingsError("--label-on-expiry is for classification")
        self._targets = _targets_of(predictor, limits, labels or [])
        expiry_value = math.nan if expiry is None else self._targets.values([expiry])[0]
        self.join = Join(limits, waiting_rows.new_payload(predictor), expiry_value)
        self.scores = Scores(predictor.model.spec)
        self._signals, self._delays, self._advice = Signals(), Delays(), Advice(self.join)
        self._labels_unusable = 0
        codes = list(map(code_of, predictor.schema.classes))
        if expiry is not None and expiry_value in codes:
            share = predictor.late_positives.share_outside(codes.index(expiry_value))
            self.join.expect_positives(share)

    def apply(
        self,
        rows: Rows,
        labels: Labels,
        order: U8,
        *,
        served: Mapping[int, Answer] | None = None,
        now: float = math.inf,
        is_idle: bool = False,
        as_chunk: bool = False,
    ) -> Applied:
        """Take all these rows and labels, in the order that `merge` gave.

        `served` has, by a row's place in the batch, the answer that it has had already, which is
        then the one to be scored. `now` is the wall clock. `is_idle` says that no row is coming.
        `as_chunk` follows SkipE-RNN's paper: every row is predicted before any is trained on.
        """
        order, values = order.view(np.uint8), self._targets.values(labels.values)
        parts, row, label = list[Predictions](), 0, 0
        while not parts or row + label < len(order):
            piece = order[row + label :]
            if not as_chunk:  # which would else see its own labels
                before_eviction = self.predictor.features.rows_before_eviction(
                    rows.features.columns
                )
                piece = _first_rows(piece[:_MOST_EVENTS], before_eviction)
            piece = _first_labels(piece, self._targets.admit(values[label : label + len(piece)]))
            label_stop = label + labels_in(piece)
            row_stop = row + len(piece) - (label_stop - label)
            own = rows if row_stop - row == len(rows) else rows.between(row, row_stop)
            encoded = self.predictor.features.encode(own.features, own.times)
            told, told_values = labels.between(label, label_stop), values[label:label_stop]
            batch = Batch(own, waiting_rows.groups_of(encoded), told, told_values, piece)
            answers = {i - row: a for i, a in (served or {}).items() if row <= i < row_stop}
            is_last = row_stop + label_stop == len(order)
            parts.append(self._run(batch, answers, now, is_idle and is_last, as_chunk))
            self.evict_if_due()
            row, label = row_stop, label_stop
        self._advice.consider(self.join, self._delays, self.scores.rows)
        return Applied(Predictions.concat(parts), np.flatnonzero(np.isnan(values)))

    def evict_if_due(self) -> None:
        """Let unused indices go, from the predictor and from the rows that wait."""
        is_due = self.predictor.features.rows_before_eviction() == 0
        if is_due and len(gone := self.predictor.evict()):
            join = self.join
            join.note_rewritten(waiting_rows.drop_features(join.payload, join.rows.size, gone))
            self._signals.forget(gone)

    def finish(self) -> None:
        """At the end of a file, score the labels that have come but not settled. Call it last."""
        if self.join.limits.label_on_expiry is None:  # else those are the positives alone
            steps = self._steps(self.join.plan_scoring_of_held())
            self._score(steps, self._table(slice(0, 0)))
        self._advice.consider(self.join, self._delays, None)

    def replace(self, predictor: Predictor) -> None:
        """Go on with another model, of any kind. The waiting rows and the scores are kept."""
        old, join = self.predictor, self.join
        if predictor.has_classes != old.has_classes:
            tasks = predictor.model.spec.task, old.model.spec.task
            raise SettingsError("the model is for {}, and the stream for {}".format(*tasks))
        classes, codes = predictor.schema.classes, set(map(code_of, predictor.schema.classes))
        classes += [label for label in old.schema.classes if code_of(label) not in codes]
        numbers = {code_of(label): number for number, label in enumerate(classes)}
        renumbered = np.array([numbers[code_of(c)] for c in old.schema.classes], np.int64)
        waiting_rows.hand_over(join.payload, join.rows.size, old, predictor, renumbered)
        join.note_rewritten(join.rows.live())
        predictor.features.take_counts(old.features)
        self.scores.switch(predictor.model.spec, renumbered, len(classes))
        self._signals.switch()
        self._delays.forget_outcomes()
        self.predictor = predictor
        self._targets = _targets_of(predictor, join.limits, self._targets.seen())

    def report(self) -> Report:
        model, schema = self.predictor.model, self.predictor.schema
        delays, delay_sum = self._delays.histogram()
        positive = self.predictor.decisions.positive()
        return Report(
            model=model.spec.name,
            rows=self.scores.rows,
            classes=len(schema.classes),
            similar_classes=self._targets.similar_classes,
            features=self.predictor.features.features_in_use,
            features_released=self.predictor.features.released,
            rows_unfit=self.predictor.features.rows_unfit,
            histories_dropped=self.predictor.features.histories_dropped,
            features_ignored=self.predictor.features.ignored,
            positive=schema.classes[positive] if positive >= 0 else None,
            overall=self.scores.overall(positive),
            recent=self.scores.recent(positive),
            labels_unusable=self._labels_unusable,
            label_delays=delays,
            label_delay_sum=delay_sum,
            label_delay_ratio=self._delays.ratio(),
            internals=model.internals(schema),
            signals=self._signals.report(schema),
            **self.join.counters(),
        )

    def header(self) -> LearnerHeader:
        return LearnerHeader(
            *(self.predictor.header(), self.join.limits, self._targets.seen()),
            *(self.predictor.features.ignored, self._labels_unusable),
        )

    def state(self) -> State:
        """All but what waits, which `join.save_changes` gives."""
        return (
            prefixed("predictor", self.predictor.state())
            | prefixed("join", self.join.state())
            | prefixed("scores", self.scores.state())
            | prefixed("signals", self._signals.state())
            | prefixed("delays", self._delays.state())
        )

    @classmethod
    def restored(
        cls, header: LearnerHeader, state: State, changes: Changes, *, allow_pickle: bool = False
    ) -> Self:
        arrays = section("predictor", state)
        predictor = Predictor.restored(header.predictor, arrays, allow_pickle=allow_pickle)
        learner = cls(predictor, header.limits, header.labels)
        learner.join.restore(section("join", state), changes)
        learner._advice = Advice(learner.join)
        learner.scores.restore(section("scores", state))
        learner._signals.restore(section("signals", state))
        learner._delays.restore(section("delays", state))
        predictor.features.ignored = header.features_ignored
        learner._labels_unusable = header.labels_unusable
        return learner

    def _run(
        self, batch: Batch, served: Mapping[int, Answer], now: float, is_idle: bool, as_chunk: bool
    ) -> Predictions:
        predictor, known_before = self.predictor, len(self.predictor.schema.classes)
        plan, place = self.join.apply(batch, known_before, now=now, is_idle=is_idle)
        if as_chunk:
            plan = _predictions_first(plan)
        steps = self._steps(plan)
        table = self._table(place)
        predictor.run(steps, table)
        known = _classes_known(steps, known_before, len(predictor.schema.classes), len(batch.rows))
        for i, answer in served.items():
            _impose(answer, table, place.start + i, predictor.schema.classes[: known[i]])
        self._score(steps, table)
        self._delays.run(steps, plan.delay, table.answer, len(predictor.schema.classes))
        return predictor.predictions(table, place, batch.rows.ids, known)

    def _steps(self, plan: Plan) -> Steps:
        """The plan in the model's terms. Classes that it teaches for the first time are made."""
        is_taught = plan.kind & LEARN > 0
        target = self._targets.targets(plan.value, is_taught)
        replaces = plan.former
        if not np.isnan(replaces).all():
            replaces = self._targets.targets(replaces, np.zeros_like(is_taught))
            plan.kind[np.isnan(replaces)] &= ~np.uint8(RESCORE)
        # A label that had waited, and finds no room among the classes.
        has_none = np.isnan(target)
        self._labels_unusable += int(np.count_nonzero(has_none & is_taught))
        kind = np.where(has_none, plan.kind & ARRIVE, plan.kind)
        label = np.fmax(target, -1) if self.predictor.has_classes else np.full(len(kind), -1)
        return Steps(kind, plan.row, label.astype(np.int32), target, replaces, np.ones(len(kind)))

    def _table(self, new_rows: slice) -> Table:
        classes = len(self.predictor.schema.classes)
        return waiting_rows.table_in(self.join.payload, new_rows, classes)

    def _score(self, steps: Steps, table: Table) -> None:
        schema, serials = self.predictor.schema, self.join.rows.queue.serial
        self.scores.run(steps, table, self.join.payload.columns["baselines"], schema)
        # The scores note with a row when it was scored, for a correction to find.
        self.join.rows.mark_changed(steps.row[steps.kind & SCORE > 0])
        self._signals.run(steps, table, schema, serials)


def _targets_of(predictor: Predictor, limits: Limits, seen: list[Label]) -> Classes | Numbers:
    return targets_of(predictor.model.spec.task, predictor.schema.classes, limits.max_classes, seen)


def _first_rows(order: U8, rows: int | None) -> U8:
    """Up to and with the row of that number."""
    if rows is None or rows > len(order) - labels_in(order):
        return order
    return order[: np.flatnonzero(order & LABEL == 0)[rows - 1] + 1 if rows else 0]


def _first_labels(order: U8, labels: int) -> U8:
    """With no more than that many labels."""
    return order if labels >= labels_in(order) else order[: np.flatnonzero(order & LABEL)[labels]]


def _classes_known(steps: Steps, before: int, after: int, rows: int) -> I32:
    """For each prediction, how many classes had been taught by then."""
    if before == after:
        return np.full(rows, before, np.int32)
    taught = np.maximum.accumulate(np.where(steps.kind & LEARN, steps.label + 1, 0))
    known: I32 = taught[steps.kind & PREDICT > 0].clip(before).astype(np.int32)
    return known


def _impose(answer: Answer, table: Table, row: int, classes: list[Label]) -> None:
    if table.answer.shape[1] > 1:
        is_number = isinstance(answer.prediction, int | float)
        table.answer[row, 0] = answer.prediction if is_number else math.nan
        table.answer[row, 1:] = answer.interval or math.nan
        return
    texts = list(map(label_text, classes))
    table.probabilities[row, : len(texts)] = [answer.probabilities.get(t, 0) for t in texts]
    text = None if answer.prediction is None else label_text(answer.prediction)
    table.answer[row] = texts.index(text) if text in texts else math.nan


def _predictions_first(plan: Plan) -> Plan:
    arrivals = np.flatnonzero(plan.kind & PREDICT)
    order = np.concatenate((arrivals, np.arange(len(plan.kind))))
    plan = plan.take(order)
    plan.kind[: len(arrivals)] = PREDICT
    plan.kind[len(arrivals) + arrivals] = OBSERVE
    return plan
