"""Sets the level of a model's probabilities while labels are being imputed.

Training is kept in balance, so a model is about right by itself. But it lags behind a new forecast,
and knows little after a few labels. So its mean probability is drawn towards the forecast, no
further than those causes explain: a real surge of risky rows still shows.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, State, copied, enlarged
from latelearn.jit.compiled import inlined, kernel
from latelearn.join.steps import AFTER_IMPUTED, IMPUTED, LEARN, OBSERVE, PREDICT, Steps

_MEMORY = 2000.0  # labels, about a model's own
_LEAST_WINDOW = 1000.0
_BLEND = 10.0  # labels outside the commonest class, at which model and forecast count alike
_FIRST_ROWS = 10.0  # that are taken to have matched the forecast
# How far a class's logarithm may be moved: always, by the noise in a model's memory of that class,
# and by the noise in all the labels so far.
_LEEWAY, _MEMORY_ERRORS, _LABEL_ERRORS = 0.05, 1.5, 4.0
# A burst of labels may move a model further. That counts until twice as many rows have come.
_MOST_UPHEAVAL, _BURST_FADE = 1.5, 0.5
_DOUBLED_LEEWAY = 2.0  # times the share of labels that a model may still count twice
_MOST = 0.999  # that the quick classes get together, where the model has counted them twice
# By class:
_FORECAST = 0  # all 0 while no label is imputed
_LEARNT, _LATELY_LEARNT = 1, 2  # labels
_ANSWERED = 3  # the sum of the latest rows' probabilities, each over the factor that it had
_FACTOR = 4  # that the latest row's were multiplied by
_LABELS = 5  # like _LEARNT, but whatever their weights
_SCALED = 6  # scratch
# Totals:
_WINDOW = 0  # rows, over which the answers fade
_DOUBLED = 1  # of those lately learnt, labels that came on top of an imputed one
_SLOWEST = 2  # the class of those
_UNBROKEN, _BURST = 3, 4  # labels since the latest row; and the most of those lately
_ROWS = 5  # that have been answered lately
_IS_ROUGH = 6  # 1 if the forecast is only good until the model has had some labels


class _Level(NamedTuple):
    classes: F64
    totals: F64


class Calibration:
    """`takes_back` says whether the model unlearns a label that another replaces."""

    def __init__(self, *, takes_back: bool, adjusts: bool) -> None:
        self._level = _Level(
            np.zeros((_SCALED + 1, 0)), enlarged(np.array([_MEMORY]), _IS_ROUGH + 1)
        )
        self._takes_back, self._adjusts = takes_back, adjusts

    @property
    def classes(self) -> int:
        return int(self._level.classes.shape[1])

    @property
    def has_forecast(self) -> bool:
        return bool(np.count_nonzero(self._level.classes[_FORECAST]))

    def learnt_shares(self) -> F64:
        """All 0 unless two classes have been learnt."""
        counts = self._level.classes[_LEARNT].clip(0)
        return np.asarray(counts * (np.count_nonzero(counts) > 1) / max(1.0, counts.sum()))

    def make_room(self, classes: int) -> None:
        if classes > self.classes:
            self._level = self._level._replace(classes=enlarged(self._level.classes, 0, classes))

    def expect(self, shares: F64, slowest: int, lag: float, *, is_rough: bool) -> None:
        """`lag` is a label's delay in rows. The level cannot be known much more finely."""
        self.make_room(len(shares))
        self._level.classes[_FORECAST] = enlarged(shares, self.classes)
        self._level.totals[[_WINDOW, _SLOWEST]] = max(_LEAST_WINDOW, lag / 4), slowest
        self._level.totals[_IS_ROUGH] = is_rough

    def expect_nothing(self) -> None:
        self._level.classes[[_FORECAST, _ANSWERED]] = self._level.totals[_ROWS] = 0

    def begin_anew(self) -> None:
        """A backtest ends in a burst of labels, which leaves no answers to tell the level by.

        They are taken to have matched the forecast. Otherwise the first few rows would set it.
        """
        classes, totals = self._level
        if self.has_forecast and totals[_UNBROKEN] > _LEAST_WINDOW:
            totals[[_UNBROKEN, _BURST, _ROWS]] = 0, 0, totals[_WINDOW]
            classes[_ANSWERED] = classes[_FORECAST] * totals[_WINDOW]

    def run(self, steps: Steps, probabilities: F32, classes: int) -> None:
        self.make_room(classes)
        _follow(self._level, steps, probabilities, self._takes_back, self._adjusts)

    def state(self) -> State:
        return copied({"classes": self._level.classes[:_SCALED], "totals": self._level.totals})

    def restore(self, state: State, classes: int) -> None:
        """There may be room for one class that has no name yet."""
        stored, totals = state["classes"].astype(np.float64), self._level.totals
        totals[:] = state["totals"]
        has_room = stored.ndim == 2 and len(stored) == _SCALED
        if not (has_room and 0 <= totals[_SLOWEST] < max(1, stored.shape[1]) <= max(2, classes)):
            raise ValueError("they were made for other classes")
        self._level = _Level(enlarged(stored, _SCALED + 1), totals)


@kernel
def _follow(
    level: _Level, steps: Steps, probabilities: F32, takes_back: bool, adjusts: bool
) -> None:
    has_forecast = level.classes[_FORECAST].sum() > 0
    for step in range(len(steps.kind)):
        kind = steps.kind[step]
        if kind & IMPUTED and steps.label[step] < 0 and has_forecast:
            _leave_out(level, probabilities[steps.row[step]], steps.weight[step])
        if kind & LEARN:
            _count(level, steps, step, takes_back)
        elif kind & PREDICT:
            row = probabilities[steps.row[step]]
            if level.totals[_DOUBLED] and adjusts:
                _count_once(level, row)
            if has_forecast and (adjusts or not row.sum()):
                _draw_to_forecast(level, row, steps.weight[step] * (kind & OBSERVE != 0))
        if kind & OBSERVE:
            totals = level.totals
            totals[_BURST] = max(totals[_BURST] - _BURST_FADE, totals[_UNBROKEN], 0.0)
            totals[_UNBROKEN] = 0


@inlined
def _count(level: _Level, steps: Steps, step: int, takes_back: bool) -> None:
    classes, totals = level
    label, former, weight = steps.label[step], steps.replaces[step], steps.weight[step]
    totals[_UNBROKEN] += 1
    if label >= 0:  # else the former one is only withdrawn
        classes[_LABELS, label] += 1
        classes[_LEARNT, label] += weight
        classes[_LATELY_LEARNT, label] += weight
    if former >= 0:
        classes[_LABELS, int(former)] -= 1
        classes[_LEARNT, int(former)] -= weight
        classes[_LATELY_LEARNT, int(former)] -= weight
        if steps.kind[step] & AFTER_IMPUTED and former == totals[_SLOWEST] and not takes_back:
            totals[_DOUBLED] += weight
        return
    totals[_DOUBLED] *= (1 - 1 / _MEMORY) * (totals[_DOUBLED] > 1e-6)
    if totals[_UNBROKEN] > _LEAST_WINDOW:  # after such a burst, earlier answers say nothing
        _fade_answers(level, _LEAST_WINDOW / 4)
    for c in range(classes.shape[1]):
        lately = classes[_LATELY_LEARNT, c]
        classes[_LATELY_LEARNT, c] *= (1 - 1 / _MEMORY) * (lately > 1e-30)


@inlined
def _fade_answers(level: _Level, memory: float) -> None:
    kept = (1 - 1 / memory) * (level.totals[_ROWS] > 1e-6)
    level.totals[_ROWS] *= kept
    for c in range(level.classes.shape[1]):
        level.classes[_ANSWERED, c] *= kept * (level.classes[_ANSWERED, c] > 1e-30)


@inlined
def _count_once(level: _Level, row: F32) -> None:
    """A model that has seen each positive as a negative too learns p / (1 + p), and not p.

    See Ktena et al. (2019). Here only a share of them has been seen twice.
    """
    slowest, learnt, quick = int(level.totals[_SLOWEST]), 0.0, 0.0
    for c in range(level.classes.shape[1]):
        learnt += level.classes[_LATELY_LEARNT, c] * (c != slowest)
        quick += row[c] * (c != slowest)
    if not quick:
        return
    twice = level.totals[_DOUBLED] / max(learnt, level.totals[_DOUBLED])
    scale = 1 / max(1 - twice * quick, quick / _MOST)
    for c in range(level.classes.shape[1]):
        row[c] *= scale
    row[slowest] = 1 - quick * scale


@inlined
def _draw_to_forecast(level: _Level, row: F32, weight: float) -> None:
    """`weight` is 0 for a row that is only asked about."""
    classes, size = level.classes, level.classes.shape[1]
    forecast, answered = classes[_FORECAST], classes[_ANSWERED]
    scaled = classes[_SCALED]
    commonest = 0.0
    for count in classes[_LABELS]:
        commonest = max(commonest, count)
    labels = max(0.0, classes[_LABELS].sum() - commonest)
    lately, rows, total = classes[_LATELY_LEARNT].sum(), level.totals[_ROWS], 0.0
    blend = _BLEND / (_BLEND + labels) if row[:size].sum() > 0 else 1.0
    upheaval = min(_MOST_UPHEAVAL, level.totals[_BURST] / (2 * _MEMORY))
    upheaval += level.totals[_DOUBLED] / max(lately, 1.0) * _DOUBLED_LEEWAY
    for c in range(size):
        factor = 1.0
        if forecast[c]:
            wanted = _shift(forecast[c], answered[c], rows)
            lag = _shift(forecast[c], max(0.0, classes[_LATELY_LEARNT, c]), max(0.0, lately))
            leeway = _LEEWAY + _MEMORY_ERRORS / math.sqrt(_MEMORY * forecast[c])
            if level.totals[_IS_ROUGH]:
                lag = leeway = 0.0
            leeway += _LABEL_ERRORS / math.sqrt(labels + 1) + upheaval
            leeway *= 1 - forecast[c]  # the other classes move the other way
            factor = math.exp(min(max(wanted, min(lag, 0) - leeway), max(lag, 0) + leeway))
        if weight:
            classes[_FACTOR, c] = factor
        scaled[c] = factor * ((1 - blend) * row[c] + blend * forecast[c])
        total += scaled[c]
    for c in range(size):
        row[c] = scaled[c] / total
    if weight:
        for c in range(size):
            answered[c] += weight * row[c] / classes[_FACTOR, c]
        level.totals[_ROWS] += weight
        is_settling = level.totals[_BURST] > _LEAST_WINDOW
        _fade_answers(level, _LEAST_WINDOW / 2 if is_settling else level.totals[_WINDOW])


@inlined
def _leave_out(level: _Level, row: F32, weight: float) -> None:
    """The forecast is of the rows that can get a label. This one cannot, and may be a risky one."""
    answered, factors = level.classes[_ANSWERED], level.classes[_FACTOR]
    for c in range(len(answered)):
        answered[c] = max(0.0, answered[c] - weight * row[c] / (factors[c] or 1.0))
    level.totals[_ROWS] = max(0.0, level.totals[_ROWS] - weight)


@inlined
def _shift(forecast: float, count: float, total: float) -> float:
    """The logarithm of a class's forecast share over its share of a total."""
    return math.log(forecast * (total + _FIRST_ROWS) / (count + _FIRST_ROWS * forecast))
