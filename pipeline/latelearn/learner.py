"""Test-then-train for one partition. `evaluate` and the worker both run this."""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from latelearn.core.arrays import I64, Bools, State, prefixed, section
from latelearn.core.batches import Labels, Predictions, Rows
from latelearn.core.labels import Label
from latelearn.join.join import Join
from latelearn.join.kernel import Plan
from latelearn.join.limits import Limits
from latelearn.join.store import Changes
from latelearn.models.contract import OBSERVE, PREDICT, Steps
from latelearn.predictor import Predictor, PredictorHeader
from latelearn.report import Report
from latelearn.scoring.scores import Scores
from latelearn.scoring.signals.signals import Signals


class Applied(NamedTuple):
    predictions: Predictions
    refused: I64  # the labels that would have been one class too many; they changed nothing


class LearnerHeader(msgspec.Struct, frozen=True):
    """The part of a stored learner that is not arrays."""

    predictor: PredictorHeader
    limits: Limits
    labels: list[Label]
    features_ignored: int


class Learner:
    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self.predictor = predictor
        self.join = Join(limits, predictor.schema.classes, predictor.model.memo_width)
        self.scores = Scores(len(predictor.schema.classes))
        self._signals = Signals()
        self._features_ignored = 0

    def apply(
        self, rows: Rows, labels: Labels, is_label: Bools, *, as_chunk: bool = False
    ) -> Applied:
        """Take all these rows and labels, in the order that `merge` gave.

        `as_chunk` follows SkipE-RNN's paper: every row is predicted before any is trained on.
        """
        model, schema = self.predictor.model, self.predictor.schema
        features = self.predictor.vocabulary.encode(rows.features)
        self._features_ignored += len(rows.features.value) - len(features.value)
        plan, place, refused = self.join.apply(
            Rows(rows.ids, rows.times, features), labels, is_label
        )
        if as_chunk:
            plan = _predictions_first(plan)
        table, notes = self.join.waiting.table, self.join.waiting.ledger.note
        model.run(plan.steps, table, schema)
        classes = len(schema.classes)
        known, best = self.scores.run(plan, table.probabilities, notes, classes, len(rows))
        self._signals.run(plan, table, schema, self.join.waiting.ledger.serial)
        probabilities = table.probabilities[place, :classes].copy()
        return Applied(
            Predictions(rows.ids, schema.classes[:], probabilities, known, best), refused
        )

    def report(self) -> Report:
        model, schema = self.predictor.model, self.predictor.schema
        delays, delay_sum = self.scores.delays()
        return Report(
            model=model.spec.name,
            rows=self.scores.rows,
            labels=self.scores.learnt,
            classes=len(schema.classes),
            features=len(schema.columns),
            features_ignored=self._features_ignored,
            overall=self.scores.overall(),
            recent=self.scores.recent(),
            rows_waiting=len(self.join.waiting),
            labels_waiting=len(self.join.early),
            label_delays=delays,
            label_delay_sum=delay_sum,
            internals=model.internals(schema),
            signals=self._signals.report(schema),
            **self.join.counters(),
        )

    def header(self) -> LearnerHeader:
        labels = self.join.codes.labels[:]
        return LearnerHeader(
            self.predictor.header(), self.join.limits, labels, self._features_ignored
        )

    def state(self) -> State:
        """All but what waits, which `join.save_changes` gives."""
        return (
            prefixed("model", self.predictor.model.state())
            | prefixed("join", self.join.state())
            | prefixed("scores", self.scores.state())
            | prefixed("signals", self._signals.state())
        )

    @classmethod
    def restored(
        cls, header: LearnerHeader, state: State, changes: Changes, *, allow_pickle: bool = False
    ) -> Self:
        model = section("model", state)
        predictor = Predictor.restored(header.predictor, model, allow_pickle=allow_pickle)
        learner = cls(predictor, header.limits)
        learner.join.restore(section("join", state), header.labels, changes)
        learner.scores.restore(section("scores", state))
        learner._signals.restore(section("signals", state))
        learner._features_ignored = header.features_ignored
        return learner


def _predictions_first(plan: Plan) -> Plan:
    arrivals = np.flatnonzero(plan.steps.kind & PREDICT)
    order = np.concatenate((arrivals, np.arange(len(plan.scored))))
    kind = plan.steps.kind[order]
    kind[: len(arrivals)] = PREDICT
    kind[len(arrivals) + arrivals] = OBSERVE
    steps = Steps(kind, plan.steps.row[order], plan.steps.label[order])
    return Plan(steps, plan.scored[order], plan.delay[order])
