"""Nearest neighbours among the latest labelled rows.

The rows are dealt into sixteen lanes, and the nearest of each lane votes. That finds the very
nearest and most of the next few, with no sorting. A long and a short reach each give two experts:
one that weighs the nearest rows most, and one that weighs all sixteen more evenly.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, F64, I32
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.lanes import NUMBERS, WIDTH, Lanes, if_equal, if_less, load, spread
from latelearn.join.steps import PREDICT
from latelearn.models.panel.combiners.change import Cusum, labels_since_change
from latelearn.models.panel.combiners.mixture import ACTIVE_WEIGHT, cusum_of
from latelearn.models.panel.part import Member, Step, Votes
from latelearn.models.panel.shared.window import (
    ABSENT,
    COLUMNS,
    LEARNT,
    ROWS,
    USED,
    Point,
    Ring,
    Window,
)

_SHORT, _LONG, _LONG_WHEN_IDLE = 96, 2048, 320  # rows
_BLOCK = 4 * WIDTH
_FARTHEST = 9.0  # in variances: the most that a column adds, and what it adds to a row without it
_LEAST_WEIGHT = 0.1  # of a column, beside a mean of 1 from the forest
_NOWHERE = 1e9  # the distance of a lane that has no row


class Query(NamedTuple):
    """Scratch: the columns that the row in hand has."""

    column: I32
    value: F32
    scale: F32
    limit: F32


class Neighbours(Member):
    experts = 4

    def build(self) -> None:
        self._window = self.panel.need(Window)

    def calls(self) -> dict[int, Call]:
        query = Query(np.zeros(COLUMNS, np.int32), *np.zeros((3, COLUMNS), np.float32))
        window, scaler = self._window, self._window.curves.scaling.learnt.scaler
        arguments = window.learnt, window.point, scaler, cusum_of(self), query, self.votes
        return {PREDICT: (_vote, *arguments)}


@kernel
def _vote(
    step: Step, window: Ring, point: Point, scaler: Scaler, cusum: Cusum, query: Query, votes: Votes
) -> bool:
    """Only the rows since the latest change may vote."""
    size, classes = _prepare(window, scaler.scale, point.value, query), step.classes
    learnt, since = window.totals[LEARNT], max(1, labels_since_change(cusum))
    long = _LONG if votes.weight[2] + votes.weight[3] > ACTIVE_WEIGHT else _LONG_WHEN_IDLE
    nearest, label, weight = spread(_NOWHERE), spread(-1.0), spread(0.0)
    first, oldest = (learnt - 1) // _BLOCK * _BLOCK, max(0, learnt - since)
    for reach in range(2):  # each is rounded out to whole blocks
        while first + _BLOCK > max(oldest, learnt - (long if reach else _SHORT)):
            distances = _distances(window.values, first % ROWS, query, size)
            for part in range(3, -1, -1):  # the newer of two equals wins
                at = first + part * WIDTH
                distance = if_less(load(NUMBERS, 0), learnt - at, distances[part], _NOWHERE)
                distance = if_less(load(NUMBERS, 0), oldest - at, _NOWHERE, distance)
                label = if_less(distance, nearest, load(window.label, at % ROWS), label)
                weight = if_less(distance, nearest, load(window.weight, at % ROWS), weight)
                nearest = lanes.minimum(distance, nearest)
            first -= _BLOCK
        closeness = spread(lanes.least(nearest) + 1e-4) / (nearest + 1e-4)
        closeness = if_less(closeness, 1e-4, 0.0, closeness)
        _weighted_vote(closeness * weight, label, classes, votes.cast, 2 * reach)
        closeness *= closeness
        _weighted_vote(closeness * closeness * weight, label, classes, votes.cast, 2 * reach + 1)
    return False


@inlined
def _distances(values: F32, first: int, query: Query, size: int) -> tuple[Lanes, ...]:
    """To a block of rows."""
    a = b = c = d = spread(0.0)
    for i in range(size):
        column, value = query.column[i], query.value[i]
        scale, limit = query.scale[i], query.limit[i]
        a += _capped_square((load(values, (column, first)) - value) * scale, limit)
        b += _capped_square((load(values, (column, first + WIDTH)) - value) * scale, limit)
        c += _capped_square((load(values, (column, first + 2 * WIDTH)) - value) * scale, limit)
        d += _capped_square((load(values, (column, first + 3 * WIDTH)) - value) * scale, limit)
    return a, b, c, d


@inlined
def _capped_square(gap: Lanes, limit: float) -> Lanes:
    return lanes.minimum(gap * gap, limit)


@inlined
def _prepare(window: Ring, scales: F64, point: F32, query: Query) -> int:
    """A column counts for more if the forest finds it useful. Returns how many the row has."""
    used, size, gained = window.totals[USED], 0, 1e-9
    for column in range(used):
        gained += window.importance[column]
    for column in range(used):
        if point[column] != ABSENT:
            weight = window.importance[column] * used / gained + _LEAST_WEIGHT
            scale = scales[window.indices[column]]
            query.column[size], query.value[size] = column, point[column]
            query.scale[size] = min(scale, 1e30) * np.sqrt(weight) if scale > 0 else 1.0
            query.limit[size] = _FARTHEST * weight
            size += 1
    return size


@inlined
def _weighted_vote(weight: Lanes, label: Lanes, classes: int, votes: F32, expert: int) -> None:
    scale = 1.0 / lanes.total(weight)
    for c in range(classes):
        votes[c, expert] = lanes.total(if_equal(label, c, weight, 0.0)) * scale
