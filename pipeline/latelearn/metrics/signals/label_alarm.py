"""An alarm on a batch of labels that contradict the model: Page's cumulative sum of surprise.

A label's surprise is its log loss under the answer that its row had. The sum is drained at twice
the usual rate. Sound labels can come in batches too, so it must also pass its own recent peaks.
"""

import math

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined
from latelearn.predicting.intervals import MISS_RATE

_LEAST_CHANCE = 1e-3
_DRAIN = 2.0  # times the usual surprise
_THRESHOLD = 150.0  # nats: some 30 labels that had a chance of 1%
_ABOVE_PEAK = 3.0  # times
_WARM_UP = 500  # ticks
_MEMORY, _MEMORY_IN_PEAKS = 2000.0, 10.0  # nats over which the usual surprise is taken
_PEAK_FADES = 1 / 50  # of each label's surprise

_LABELS, _ALL_TICKS, _TICKS, _SURPRISE, _LATEST_ROW = range(5)
_SUM, _HIGHEST, _PEAK, _IS_RAISED, _BEGAN_AT_LABEL, _BEGAN_AT_ROW = range(5, 11)  # of this rise
_ALARMS, _IS_STANDING, _SUSPECT_LABEL, _SUSPECT_ROW, _TAINTED_FROM, _TAINTED_TO = range(11, 17)


def new_label_alarm() -> F64:
    return np.zeros(_TAINTED_TO + 1)


def labels_seen(alarm: F64) -> int:
    return int(alarm[_LABELS])


def alarms(alarm: F64) -> int:
    return int(alarm[_ALARMS])


def suspect_after(alarm: F64) -> int | None:
    """How many labels had been seen before the latest alarm's batch, until the model is changed."""
    return int(alarm[_SUSPECT_LABEL]) if alarm[_IS_STANDING] else None


def switch(alarm: F64) -> None:
    """A batch that is undone was not usual, and the answers that followed it are no measure."""
    if alarm[_IS_STANDING]:
        alarm[[_TAINTED_FROM, _TAINTED_TO]] = alarm[[_SUSPECT_ROW, _LATEST_ROW]]
        alarm[[_IS_STANDING, _SUM, _HIGHEST, _PEAK, _IS_RAISED]] = 0


@inlined
def note_arrival(alarm: F64, serial: int, rows_are_ticks: bool) -> None:
    """Where a row needs no label to have an outcome, it is rows that drain the sum."""
    alarm[_LATEST_ROW] = serial + 1
    if rows_are_ticks:
        _tick(alarm)


@inlined
def note_label(
    alarm: F64, table: Table, row: int, target: float, serial: int, rows_are_ticks: bool
) -> None:
    alarm[_LABELS] += 1
    chance = _chance_of(table, row, target)
    if math.isnan(chance) or alarm[_TAINTED_FROM] <= serial < alarm[_TAINTED_TO]:
        return
    _add(alarm, -math.log(max(chance, _LEAST_CHANCE)))
    if not rows_are_ticks:
        _tick(alarm)


@inlined
def _chance_of(table: Table, row: int, target: float) -> float:
    """NaN if the row had no answer. A number either lies in its interval or does not."""
    answer = table.answer
    if answer.shape[1] > 1:
        if math.isnan(answer[row, 1]):
            return math.nan
        return 1 - MISS_RATE if answer[row, 1] <= target <= answer[row, 2] else MISS_RATE
    if not answer[row, 0] >= 0:
        return math.nan
    is_known = target < table.probabilities.shape[1]
    return float(table.probabilities[row, int(target)]) if is_known else 0.0


@inlined
def _add(alarm: F64, surprise: float) -> None:
    alarm[_SURPRISE] += surprise
    if alarm[_SURPRISE] > max(_MEMORY, _MEMORY_IN_PEAKS * alarm[_PEAK]):
        alarm[_SURPRISE] /= 2
        alarm[_TICKS] = (alarm[_TICKS] - _WARM_UP) / 2
    if alarm[_ALL_TICKS] < _WARM_UP:
        return
    if not alarm[_SUM]:
        alarm[_BEGAN_AT_LABEL], alarm[_BEGAN_AT_ROW] = alarm[_LABELS] - 1, alarm[_LATEST_ROW]
    alarm[_SUM] += surprise
    alarm[_HIGHEST] = max(alarm[_HIGHEST], alarm[_SUM])
    alarm[_PEAK] = max(0.0, alarm[_PEAK] - _PEAK_FADES * surprise)
    if not alarm[_IS_RAISED] and alarm[_SUM] > max(_THRESHOLD, _ABOVE_PEAK * alarm[_PEAK]):
        alarm[_ALARMS] += 1
        alarm[_IS_RAISED] = alarm[_IS_STANDING] = 1
        alarm[_SUSPECT_LABEL], alarm[_SUSPECT_ROW] = alarm[_BEGAN_AT_LABEL], alarm[_BEGAN_AT_ROW]


@inlined
def _tick(alarm: F64) -> None:
    """The usual surprise is taken from the first label on, as if a quiet spell lay before it."""
    alarm[_ALL_TICKS] += 1
    alarm[_TICKS] += alarm[_SURPRISE] > 0
    if alarm[_SUM]:
        usual = alarm[_SURPRISE] / (alarm[_TICKS] + _WARM_UP)
        alarm[_SUM] = max(0.0, alarm[_SUM] - _DRAIN * usual)
        if not alarm[_SUM]:
            alarm[_PEAK] = max(alarm[_PEAK], alarm[_HIGHEST])
            alarm[_HIGHEST] = alarm[_IS_RAISED] = 0
