"""What a partition can tell of its own health: one pass over a batch feeds all three signals."""

from typing import NamedTuple

import msgspec

from latelearn.core.arrays import I64, Bools, State, from_state, to_state
from latelearn.core.compiled import kernel
from latelearn.core.steps import FINAL, PREDICT, SCORE, Steps, Table
from latelearn.models.contract import Schema
from latelearn.scoring.decisions import best_class
from latelearn.scoring.signals import error_drift, input_drift
from latelearn.scoring.signals.error_drift import ErrorDrift, new_error_drift, note_error
from latelearn.scoring.signals.estimate import (
    Estimate,
    estimated_accuracy,
    new_estimate,
    note_outcome,
    note_prediction,
)
from latelearn.scoring.signals.input_drift import InputDrift, new_input_drift, note_row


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


class _Watch(NamedTuple):
    estimate: Estimate
    inputs: InputDrift
    errors: ErrorDrift


class Signals:
    def __init__(self) -> None:
        self._watch = _Watch(new_estimate(), new_input_drift(), new_error_drift())

    def run(self, steps: Steps, table: Table, schema: Schema, serials: I64) -> None:
        """Follow steps that the predictor has run. `serials` numbers the table's rows from 0."""
        estimate, inputs, errors = self._watch
        self._watch = _Watch(estimate, input_drift.fitted(inputs, schema), errors)
        _follow(self._watch, steps, table, serials, schema.is_category, len(schema.classes))

    def switch(self) -> None:
        """Another model takes over, whose slots are other features."""
        self._watch = self._watch._replace(inputs=new_input_drift())

    def report(self, schema: Schema) -> SignalReport:
        estimate, inputs, errors = self._watch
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
        )

    def state(self) -> State:
        return to_state(self._watch)

    def restore(self, state: State) -> None:
        self._watch = from_state(self._watch, state)


@kernel
def _follow(
    watch: _Watch, steps: Steps, table: Table, serials: I64, is_category: Bools, classes: int
) -> None:
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        guess = best_class(table.probabilities, row, classes)
        confidence = table.probabilities[row, guess] if guess >= 0 else 0.0
        if kind & PREDICT:
            note_prediction(watch.estimate, serials[row], confidence)
            first, stop = table.start[row], table.start[row + 1]
            note_row(watch.inputs, table.slot, table.value, first, stop, is_category)
        elif kind & FINAL and guess >= 0:  # a miss before any class was known says nothing
            right = guess == steps.label[step]
            note_outcome(watch.estimate, serials[row], confidence, right)
            if kind & SCORE:
                note_error(watch.errors, not right)
