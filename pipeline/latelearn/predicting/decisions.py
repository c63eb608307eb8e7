"""From a model's output to the answer that a row gets: a class, or an interval around a number.

It is part of the predictor, so `evaluate`, the worker, `serve` and Python all decide alike.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from latelearn.errors import SettingsError
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.formats.hashes import code_of
from latelearn.jit.arrays import F32, I64, State, copied, enlarged, fill, prefixed, section
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.spec import ModelSpec
from latelearn.predicting.alert_rate import (
    AlertRate,
    arrays_of,
    is_flagged,
    new_alert_rate,
    note_row,
)
from latelearn.predicting.intervals import Intervals
from latelearn.predicting.positive import NamedClass, place_of

_log = logging.getLogger(__name__)
_PATIENCE = 10_000  # labels, after which a positive class that is still missing is reported


class _Rule(NamedTuple):
    named: int
    is_chosen: bool
    threshold: float  # 0 if there is none, as for the next
    alert_rate: float


class Decisions:
    """The settings may differ from those that the restored state was made with."""

    def __init__(self, spec: ModelSpec) -> None:
        _check(spec)
        self._spec, self._named = spec, NamedClass(spec.positive)
        self._rule = _Rule(
            -1, self._named.is_chosen, float(spec.threshold or 0), float(spec.alert_rate or 0)
        )
        self._counts: I64 = np.zeros(0, np.int64)  # by class
        self._alerts = new_alert_rate()
        self._intervals = Intervals() if spec.task == "regression" else None
        self._may_warn = bool(self._rule.is_chosen or spec.threshold or spec.alert_rate)

    def run(self, steps: Steps, table: Table, schema: Schema, has_forecast: bool = False) -> None:
        """Complete `table.answer` for each row that the model has just predicted.

        Before the first label there is no answer, unless there is a forecast of the classes.
        """
        if self._intervals:
            self._intervals.run(steps, table.answer)
            return
        if len(self._counts) < len(schema.classes):
            self._fit(schema)
        _decide(self._rule, self._counts, self._alerts, steps, table, has_forecast)
        if self._may_warn and self._counts.sum() >= _PATIENCE:
            self.warn_if_no_positive()

    def positive(self) -> int:
        """The positive class's number, or -1 while there is none."""
        return _positive(self._rule, self._counts, int(np.count_nonzero(self._counts)))

    def warn_if_no_positive(self) -> None:
        """Say, once, that the settings given have no class to act on."""
        if self._may_warn and self.positive() < 0:
            self._may_warn = False
            if self._rule.is_chosen:
                _log.warning("no row has had the label %r of --positive", self._spec.positive)
            else:
                _log.warning(
                    "there is no positive class, so each row gets its likeliest class: "
                    "name one with --positive"
                )

    def state(self) -> State:
        if self._intervals:
            return prefixed("intervals", self._intervals.state())
        alerts = arrays_of(self._alerts) if self._spec.alert_rate else {}
        return copied({"counts": self._counts} | alerts)

    def restore(self, state: State, schema: Schema) -> None:
        if self._intervals:
            self._intervals.restore(section("intervals", state))
            return
        self._counts = state["counts"].astype(np.int64)
        if self._counts.ndim != 1 or len(self._counts) > len(schema.classes):
            raise ValueError("they were made for other classes")
        self._fit(schema)
        if self._spec.alert_rate and section("alert_rate", state):
            fill(arrays_of(self._alerts), state)

    def _fit(self, schema: Schema) -> None:
        self._counts = enlarged(self._counts, len(schema.classes))
        self._rule = self._rule._replace(named=self._named.among(schema.classes))


def _check(spec: ModelSpec) -> None:
    shares = {"--threshold": spec.threshold, "--alert-rate": spec.alert_rate}
    for flag, value in (shares | {"--positive": spec.positive}).items():
        if value is not None and spec.task == "regression":
            raise SettingsError(f"{flag} is for classification")
    for flag, share in shares.items():
        if share is not None and not 0 < share < 1:
            raise SettingsError(f"{flag} must be above 0 and below 1, not {share:g}")
    if len(set(map(code_of, spec.classes))) < len(spec.classes):
        raise SettingsError("--classes names a class twice")
    if spec.threshold and spec.alert_rate:
        raise SettingsError("give --threshold or --alert-rate, not both")


@kernel
def _positive(rule: _Rule, counts: I64, known: int) -> int:
    """The named class once it has been learnt, or else the rarer of two."""
    if rule.named >= 0 and counts[rule.named]:
        return rule.named
    if rule.is_chosen or known != 2 or not (counts[0] and counts[1]):
        return -1
    return int(counts[1] <= counts[0])


@kernel
def _decide(
    rule: _Rule, counts: I64, alerts: AlertRate, steps: Steps, table: Table, has_forecast: bool
) -> None:
    known = 0
    for count in counts:
        known += count > 0
    has_threshold = rule.threshold > 0 or rule.alert_rate > 0
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        if kind & LEARN and steps.label[step] >= 0:
            known += counts[steps.label[step]] == 0
            counts[steps.label[step]] += 1
        if not kind & (PREDICT | OBSERVE):
            continue
        probabilities = table.probabilities[row]
        positive = _positive(rule, counts, known) if has_threshold else -1
        probability = np.float64(probabilities[max(0, positive)])
        is_asked = kind & PREDICT and (known or has_forecast)
        best = _likeliest(probabilities, counts, whole(-1)) if is_asked else -1
        if best >= 0 and positive >= 0 and known > 1:
            is_above = _is_above(rule, alerts, positive, probability)
            best = positive if is_above else _likeliest(probabilities, counts, positive)
        if best >= 0:
            table.answer[row, 0] = best
        answer = table.answer[row, 0]
        if kind & OBSERVE and rule.alert_rate and positive >= 0 and not math.isnan(answer):
            note_row(alerts, rule.alert_rate, positive, place_of(probability), answer == positive)


@inlined
def _is_above(rule: _Rule, alerts: AlertRate, positive: int, probability: float) -> bool:
    if rule.alert_rate:
        return is_flagged(alerts, positive, place_of(probability))
    return probability > rule.threshold


@inlined
def _likeliest(probabilities: F32, counts: I64, excluded: int) -> int:
    """The first of the likeliest classes, or -1 if the row came before any was known."""
    best, highest = -1, 0.0
    for c in range(len(counts)):
        is_stand_in = best < 0 <= excluded and counts[c] > 0  # all others may have 0
        if c != excluded and (probabilities[c] > highest or is_stand_in):
            best, highest = c, probabilities[c]
    return best
