"""A threshold that moves so as to flag a given share of the rows.

It is a quantile of the latest probabilities, or of the latest expected losses. That alone would lag
behind a model whose probabilities drift, so it also makes up for the flags that it has been short
of, or over.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, State
from latelearn.jit.compiled import inlined, inner
from latelearn.predicting.positive import BINS, bin_at

_FLAGS_REMEMBERED, _LEAST_MEMORY = 25, 2000  # the latter in rows
_MOVE_EVERY = 32  # rows
_HASTE = 10
_PLACES_A_UNIT = 32  # of the logarithm of an expected loss
_CUT, _OWED, _ROWS, _CLASS = range(4)


class AlertRate(NamedTuple):
    levels: F64
    rows: F64  # by bin of probability, fading


def new_alert_rate() -> AlertRate:
    return AlertRate(np.array([0, 0, 0, -1.0]), np.zeros(BINS))


def arrays_of(alerts: AlertRate) -> State:
    return {"alert_rate.levels": alerts.levels, "alert_rate.rows": alerts.rows}


@inlined
def place_of_loss(loss: float) -> float:
    """From 0 to `BINS`, for any currency's unit."""
    return min(max(BINS / 2 + _PLACES_A_UNIT * math.log(max(loss, 1e-300)), 0.0), float(BINS))


@inlined
def is_flagged(alerts: AlertRate, positive: int, place: float, probability: float) -> bool:
    """Until there is a quantile, the threshold is a probability of one half."""
    has_cut = alerts.levels[_CLASS] == positive and alerts.levels[_ROWS] >= _MOVE_EVERY
    is_above: bool = place > alerts.levels[_CUT] if has_cut else probability > 0.5
    return is_above


@inner
def note_row(
    alerts: AlertRate, rate: float, positive: int, place: float, flagged: bool, weight: float
) -> None:
    levels, rows = alerts
    if levels[_CLASS] != positive:
        levels[_CLASS], levels[_ROWS], levels[_OWED] = positive, 0, 0
        for at in range(BINS):
            rows[at] = 0
    memory = max(_LEAST_MEMORY, _FLAGS_REMEMBERED / rate)
    rows[bin_at(place)] += weight
    levels[_ROWS] += 1
    levels[_OWED] = min(levels[_OWED] + weight * rate - weight * flagged, rate * memory)
    if int(levels[_ROWS]) % _MOVE_EVERY == 0:
        # A long shortage means that probabilities have fallen, and the old ones are in the way.
        haste = 1 + _HASTE * (max(0.0, levels[_OWED]) / (rate * memory)) ** 4
        keep, total = math.exp(-haste * _MOVE_EVERY / memory), 0.0
        for at in range(BINS):
            rows[at] *= keep * (rows[at] > 1e-6)
            total += rows[at]
        levels[_CUT] = _place_below(rows, total * max(0.0, rate + levels[_OWED] / memory))


@inlined
def _place_below(rows: F64, count: float) -> float:
    """The place that has `count` of the rows above it."""
    for at in range(BINS - 1, -1, -1):
        if rows[at] > count:
            return float(at + 1 - count / rows[at])
        count -= rows[at]
    return 0.0
