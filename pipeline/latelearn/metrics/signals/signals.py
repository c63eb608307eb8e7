"""What a partition can tell of its own health: one pass over a batch feeds all the signals.

In regression an error is a label outside its interval, and there is no accuracy to estimate.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from latelearn.features.roles import Input
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I32, I64, Bools, State, copied, fill
from latelearn.jit.compiled import inlined, kernel
from latelearn.join.steps import FINAL, LEARN, PREDICT, RESCORE, SCORE, Steps
from latelearn.metrics.scores.class_scores import guess_of
from latelearn.metrics.signals import error_drift, input_drift, label_alarm
from latelearn.metrics.signals.error_drift import ErrorDrift, new_error_drift, note_error
from latelearn.metrics.signals.estimate import (
    Estimate,
    estimated_accuracy,
    new_estimate,
    note_correction,
    note_outcome,
    note_prediction,
)
from latelearn.metrics.signals.input_drift import InputDrift, new_input_drift, note_row
from latelearn.metrics.signals.label_alarm import new_label_alarm, note_arrival, note_label


class SignalReport(msgspec.Struct, frozen=True, kw_only=True):
    """A value is None until its signal has seen enough."""

    estimated_accuracy: float | None = None  # of the latest predictions, labelled or not
    input_drift: float | None = None  # the highest score of any feature; above 1 it has moved
    drifted_features: int = 0  # with a score above 1
    input_alarms: int = 0  # times that any feature has moved
    feature_drift: dict[str, float] = {}  # the scores of the latest features to have moved
    feature_alarms: dict[str, int] = {}  # times that each of those has
    error_drift: float | None = None  # evidence that errors have risen; an alarm is raised at 1
    error_alarms: int = 0
    label_alarms: int = 0  # on batches of labels that contradict the model
    labels_seen: int = 0  # corrections included
    suspect_after: int | None = None  # as many had been seen before the latest such batch


class _Watch(NamedTuple):
    estimate: Estimate
    inputs: InputDrift
    errors: ErrorDrift
    labels: F64


class Signals:
    def __init__(self) -> None:
        self._watch = _Watch(
            new_estimate(), new_input_drift(), new_error_drift(), new_label_alarm()
        )
        self._columns, self._is_watched = list[Input](), np.zeros(0, np.bool_)

    def run(
        self, steps: Steps, table: Table, schema: Schema, serials: I64, *, expires: bool = False
    ) -> None:
        """Follow steps that the predictor has run. `serials` numbers the table's rows from 0.

        `expires` says that a row which gets no label has a class for that.
        """
        inputs = input_drift.fitted(self._watch.inputs, len(schema.columns))
        self._watch = self._watch._replace(inputs=inputs)
        if (columns := schema.columns[: input_drift.MAX_WATCHED]) != self._columns:
            self._columns, self._is_watched = columns, input_drift.watched(schema)
        _follow(self._watch, steps, table, serials, self._is_watched, schema.is_category, expires)

    def switch(self) -> None:
        """Another model takes over, whose indices are other features."""
        self._watch = self._watch._replace(inputs=input_drift.restarted(self._watch.inputs))
        label_alarm.switch(self._watch.labels)

    def forget(self, indices: I32) -> None:
        """These indices have been let go, and may come back as other features."""
        input_drift.forget(self._watch.inputs, indices)

    def report(self, schema: Schema) -> SignalReport:
        estimate, inputs, errors, labels = self._watch
        scores = input_drift.scores(inputs)
        feature_drift, feature_alarms = input_drift.listed(inputs, schema)
        return SignalReport(
            estimated_accuracy=estimated_accuracy(estimate),
            input_drift=float(scores.max()) if len(scores) else None,
            drifted_features=int((scores > 1.0).sum()),
            input_alarms=input_drift.all_moves(inputs),
            feature_drift=feature_drift,
            feature_alarms=feature_alarms,
            error_drift=error_drift.evidence(errors),
            error_alarms=error_drift.alarms(errors),
            label_alarms=label_alarm.alarms(labels),
            labels_seen=label_alarm.labels_seen(labels),
            suspect_after=label_alarm.suspect_after(labels),
        )

    def state(self) -> State:
        return copied(self._arrays())

    def restore(self, state: State) -> None:
        inputs = input_drift.fitted(new_input_drift(), len(state["inputs.score"]))
        self._watch = self._watch._replace(inputs=inputs)
        fill(self._arrays(), state)

    def _arrays(self) -> State:
        estimate, inputs, errors, labels = self._watch
        return {
            "estimate.totals": estimate.totals,
            "estimate.chance": estimate.chance,
            "estimate.settled": estimate.settled,
            "estimate.labels": estimate.labels,
            "estimate.surplus": estimate.surplus,
            "inputs.totals": inputs.totals,
            "inputs.listed": inputs.listed,
            "inputs.sums": inputs.sums,
            "inputs.counts": inputs.counts,
            "inputs.charts": inputs.charts,
            "inputs.score": inputs.score,
            "errors.counts": errors.counts,
            "errors.levels": errors.levels,
            "labels": labels,
        }


@kernel
def _follow(
    watch: _Watch,
    steps: Steps,
    table: Table,
    serials: I64,
    is_watched: Bools,
    is_category: Bools,
    expires: bool,
) -> None:
    has_classes = table.answer.shape[1] == 1
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        if kind & PREDICT:
            note_row(watch.inputs, table, row, is_watched, is_category)
            note_arrival(watch.labels, serials[row], expires)
        elif kind & LEARN and not math.isnan(steps.target[step]):
            note_label(watch.labels, table, row, steps.target[step], serials[row], expires)
        if has_classes:
            _follow_class(watch, steps, step, table, serials[row])
        elif kind & SCORE and not kind & RESCORE and not math.isnan(table.answer[row, 1]):
            is_inside = table.answer[row, 1] <= steps.target[step] <= table.answer[row, 2]
            note_error(watch.errors, not is_inside)


@inlined
def _follow_class(watch: _Watch, steps: Steps, step: int, table: Table, serial: int) -> None:
    kind, row, former = steps.kind[step], steps.row[step], steps.replaces[step]
    guess = guess_of(table, row)
    confidence = table.probabilities[row, guess] if guess >= 0 else 0.0
    if kind & PREDICT:
        note_prediction(watch.estimate, serial, confidence)
    elif kind & FINAL and min(guess, steps.label[step]) >= 0:  # a miss with no class says nothing
        right = guess == steps.label[step]
        if not math.isnan(former):
            note_correction(watch.estimate, serial, confidence, right, guess == former)
            return
        note_outcome(watch.estimate, serial, confidence, right)
        if kind & SCORE:
            note_error(watch.errors, not right)
