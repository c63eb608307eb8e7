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
from latelearn.jit.arrays import (
    F32,
    F64,
    I32,
    I64,
    State,
    copied,
    enlarged,
    fill,
    prefixed,
    section,
)
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.spec import ModelSpec
from latelearn.predicting.alert_rate import (
    AlertRate,
    arrays_of,
    is_flagged,
    new_alert_rate,
    note_row,
    place_of_loss,
)
from latelearn.predicting.intervals import Intervals
from latelearn.predicting.near_misses import new_near_misses, note_label, odds_factor
from latelearn.predicting.positive import NamedClass, place_of

_log = logging.getLogger(__name__)
_PATIENCE = 10_000  # labels or rows, after which a missing positive class or amount is reported
_AMOUNTS_REMEMBERED = 1000.0
_COUNT, _MEAN = range(2)
NO_AMOUNTS, _NO_CLASSES = np.zeros(0), np.zeros(0, np.int32)
_LEAST_EXPLORED = 1e-4


class _Rule(NamedTuple):
    named: int
    is_chosen: bool
    threshold: float  # 0 if there is none, as for the next
    alert_rate: float
    declines: bool
    is_balanced: bool


class _Amounts(NamedTuple):
    by_row: F64  # NaN where a row has none. Empty without --amount.
    usual: F64  # of the latest rows: how many, and their mean


class Decisions:
    """The settings may differ from those that the restored state was made with."""

    def __init__(self, spec: ModelSpec) -> None:
        _check(spec)
        self._spec, self._named = spec, NamedClass(spec.positive)
        shares = float(spec.threshold or 0), float(spec.alert_rate or 0)
        self._rule = _Rule(-1, self._named.is_chosen, *shares, spec.declines, spec.balanced)
        self._counts: I64 = np.zeros(0, np.int64)  # by class
        self._alerts, self._usual_amount = new_alert_rate(), np.zeros(2)
        self._near_misses = new_near_misses()
        self._intervals = Intervals() if spec.task == "regression" else None
        self._rows_without_amount = 0 if spec.amount else None  # until a row has had one
        self._may_warn = bool(self._rule.is_chosen or any(shares) or spec.declines)

    def run(
        self,
        steps: Steps,
        table: Table,
        schema: Schema,
        has_forecast: bool = False,
        amounts: F64 = NO_AMOUNTS,
    ) -> I32:
        """Complete `table.answer` for each row that the model has just predicted.

        Before the first label there is no answer, unless there is a forecast of the classes.
        With --amount, `amounts` has one for each row of the table, or NaN.
        With --declines, it returns the positive class as of each prediction, or -1.
        """
        if self._intervals:
            self._intervals.run(steps, table.answer)
            return _NO_CLASSES
        if len(self._counts) < len(schema.classes):
            self._fit(schema)
        money = _Amounts(amounts if self._spec.amount else NO_AMOUNTS, self._usual_amount)
        if len(amounts) and self._rows_without_amount is not None:
            own = amounts[steps.row[steps.kind & OBSERVE > 0]]
            self._rows_without_amount += len(own)
            if not np.isnan(own).all():
                self._rows_without_amount = None
            elif self._rows_without_amount >= _PATIENCE:
                self.warn_if_no_amount()
        positives = np.empty(len(steps.kind), np.int32) if self._rule.declines else _NO_CLASSES
        state = self._rule, self._counts, self._alerts, money, self._near_misses
        asked = _decide(*state, steps, table, has_forecast, positives)
        if self._may_warn and self._counts.sum() >= _PATIENCE:
            self.warn_if_no_positive()
        return positives[:asked]

    def positive(self) -> int:
        """The positive class's number, or -1 while there is none."""
        return _positive(self._rule, self._counts, int(np.count_nonzero(self._counts)))

    def chances_if_declined(self, probabilities: F32, positives: I64) -> F64:
        """The best guess at the classes of declined rows, by [row, class]. It is not normalised."""
        chances = probabilities[:, : len(self._counts)].astype(np.float64) + 1e-12
        chances *= self._counts + 1e-12 if self._rule.is_balanced else 1
        factor = odds_factor(self._near_misses, self._spec.explore)
        chances[np.arange(len(chances)), positives] *= factor
        return chances

    def warn_if_no_amount(self) -> None:
        if self._rows_without_amount:
            self._rows_without_amount = None
            _log.warning("no row has had the feature %r of --amount", self._spec.amount)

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
        near_misses = {"near_misses": self._near_misses} if self._spec.declines else {}
        return copied({"counts": self._counts} | near_misses | self._alert_arrays())

    def restore(self, state: State, schema: Schema) -> None:
        if self._intervals:
            self._intervals.restore(section("intervals", state))
            return
        self._counts = state["counts"].astype(np.int64)
        if self._counts.ndim != 1 or len(self._counts) > len(schema.classes):
            raise ValueError("they were made for other classes")
        self._fit(schema)
        if "near_misses" in state:
            fill({"near_misses": self._near_misses}, state)
        if (arrays := self._alert_arrays()).keys() == state.keys() - {"counts", "near_misses"}:
            fill(arrays, state)

    def _alert_arrays(self) -> State:
        """Their names differ with what the rows are ranked by."""
        usual = {"usual_amount": self._usual_amount} if self._spec.amount else {}
        return arrays_of(self._alerts) | usual if self._spec.alert_rate else {}

    def _fit(self, schema: Schema) -> None:
        self._counts = enlarged(self._counts, len(schema.classes))
        self._rule = self._rule._replace(named=self._named.among(schema.classes))


def _check(spec: ModelSpec) -> None:
    shares = {"--threshold": spec.threshold, "--alert-rate": spec.alert_rate}
    others = {"--positive": spec.positive, "--amount": spec.amount}
    for flag, value in (shares | others | {"--declines": spec.declines or None}).items():
        if value is not None and spec.task == "regression":
            raise SettingsError(f"{flag} is for classification")
    for flag, share in shares.items():
        if share is not None and not 0 < share < 1:
            raise SettingsError(f"{flag} must be above 0 and below 1, not {share:g}")
    if spec.explore and not _LEAST_EXPLORED <= spec.explore <= 1:
        message = f"--explore must be 0, or from {_LEAST_EXPLORED:g} to 1, not {spec.explore:g}"
        raise SettingsError(message)
    if len(set(map(code_of, spec.classes))) < len(spec.classes):
        raise SettingsError("--classes names a class twice")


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
    rule: _Rule,
    counts: I64,
    alerts: AlertRate,
    amounts: _Amounts,
    near_misses: F64,
    steps: Steps,
    table: Table,
    has_forecast: bool,
    positives: I32,
) -> int:
    """Returns how many `positives` it has written."""
    known = asked = 0
    for count in counts:
        known += count > 0
    has_threshold = rule.threshold > 0 or rule.alert_rate > 0
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        if kind & LEARN and steps.label[step] >= 0:
            known += counts[steps.label[step]] == 0
            counts[steps.label[step]] += 1
        if kind & LEARN and rule.declines:
            _note_if_passed(
                rule, counts, _positive(rule, counts, known), near_misses, steps, step, table
            )
        if not kind & (PREDICT | OBSERVE):
            continue
        probabilities = table.probabilities[row]
        positive = _positive(rule, counts, known) if has_threshold or rule.declines else -1
        probability = np.float64(probabilities[max(0, positive)])
        is_asked = kind & PREDICT and (known or has_forecast)
        best = _likeliest(probabilities, counts, whole(-1)) if is_asked else -1
        place = _place(amounts, row, probability) if rule.alert_rate else 0.0
        is_alert = rule.alert_rate > 0 and is_flagged(alerts, positive, place, probability)
        if best >= 0 and positive >= 0 and known > 1 and has_threshold:
            is_above = is_alert or 0 < rule.threshold < probability
            best = positive if is_above else _likeliest(probabilities, counts, positive)
        if rule.declines and kind & PREDICT:
            positives[asked] = positive
            asked += 1
            if best == positive and known < 2:  # else every row would be turned away, for ever
                best = -1
        if best >= 0:
            table.answer[row, 0] = best
        answer = table.answer[row, 0]
        if kind & OBSERVE and rule.alert_rate and positive >= 0 and not math.isnan(answer):
            # What only the threshold flags is no part of the rate, and is never made up for.
            counts_as_alert = is_alert if rule.threshold else answer == positive
            note_row(alerts, rule.alert_rate, positive, place, counts_as_alert, steps.weight[step])
        if kind & OBSERVE and len(amounts.by_row):
            _note_amount(amounts.usual, amounts.by_row[row])
    return asked


@inlined
def _note_if_passed(
    rule: _Rule, counts: I64, positive: int, near_misses: F64, steps: Steps, step: int, table: Table
) -> None:
    row, former = steps.row[step], steps.replaces[step]
    if positive < 0 or not 0 <= table.answer[row, 0] != positive:
        return
    probability = np.float64(table.probabilities[row, positive])
    if rule.is_balanced:  # its probabilities are those of equally common classes
        total = 1e-300
        for c in range(len(counts)):
            total += counts[c] * table.probabilities[row, c]
        probability *= counts[positive] / total
    change = int(steps.label[step] == positive) - int(former == positive)
    note_label(near_misses, probability, steps.weight[step], change, math.isnan(former))


@inlined
def _note_amount(usual: F64, amount: float) -> None:
    if not math.isnan(amount):
        usual[_COUNT] = min(_AMOUNTS_REMEMBERED, usual[_COUNT] + 1)
        usual[_MEAN] += (amount - usual[_MEAN]) / usual[_COUNT]


@inlined
def _place(amounts: _Amounts, row: int, probability: float) -> float:
    """By which the alert rate ranks a row. One that lacks its amount has the usual one."""
    if not len(amounts.by_row):
        return place_of(probability)
    amount = amounts.by_row[row]
    if math.isnan(amount):
        amount = amounts.usual[_MEAN] if amounts.usual[_COUNT] else 1.0
    return place_of_loss(probability * amount)


@inlined
def _likeliest(probabilities: F32, counts: I64, excluded: int) -> int:
    """The first of the likeliest classes, or -1 if the row came before any was known."""
    best, highest = -1, 0.0
    for c in range(len(counts)):
        is_stand_in = best < 0 <= excluded and counts[c] > 0  # all others may have 0
        if c != excluded and (probabilities[c] > highest or is_stand_in):
            best, highest = c, probabilities[c]
    return best
