"""Nearest neighbours among the latest labelled rows.

The rows are dealt into sixteen lanes, and the nearest of each lane votes. That finds the very
nearest and most of the next few, with no sorting. A long and a short window each give two voices:
one that heeds the nearest rows most, and one that heeds all sixteen more evenly.
"""

from typing import NamedTuple

import numpy as np

from latelearn.core import lanes
from latelearn.core.arrays import F32, F64, I32
from latelearn.core.compiled import inlined
from latelearn.core.lanes import WIDTH, Lanes, if_equal, if_less, load, spread
from latelearn.models.panel.memory import ABSENT, COLUMNS, LEARNT, ROWS, USED, Memory
from latelearn.models.panel.votes import HEEDED, NEIGHBOURS

_FIRST = NEIGHBOURS.start
_SHORT, _LONG, _LONG_AT_REST = 96, 2048, 320  # rows
_BLOCK = 4 * WIDTH
_LANE = np.arange(WIDTH, dtype=np.float32)
_FARTHEST = 9.0  # in variances: the most that a column adds, and what it adds to a row without it
_LEAST_WEIGHT = 0.1  # of a column, beside a mean of 1 from the forest
_NOWHERE = 1e9  # the distance of a lane that has no row


class Query(NamedTuple):
    """Scratch: the columns that the row in hand has."""

    column: I32
    value: F32
    scale: F32
    limit: F32


def new_query() -> Query:
    return Query(np.zeros(COLUMNS, np.int32), *(np.zeros(COLUMNS, np.float32) for _ in range(3)))


@inlined
def vote(
    memory: Memory, query: Query, size: int, since: int, weight: F32, classes: int, votes: F32
) -> None:
    """`size` is from `prepare`. Only the latest `since` rows may vote."""
    learnt = memory.totals[LEARNT]
    long = _LONG if weight[_FIRST + 2] + weight[_FIRST + 3] > HEEDED else _LONG_AT_REST
    nearest, label = spread(_NOWHERE), spread(-1.0)
    first, oldest = (learnt - 1) // _BLOCK * _BLOCK, learnt - since
    for window in range(2):  # each is rounded out to whole blocks
        while first + _BLOCK > max(oldest, learnt - (long if window else _SHORT)):
            distances = _distances(memory.values, first % ROWS, query, size)
            for part in range(3, -1, -1):  # the newer of two equals wins
                at = first + part * WIDTH
                distance = if_less(load(_LANE, 0), learnt - at, distances[part], _NOWHERE)
                distance = if_less(load(_LANE, 0), oldest - at, _NOWHERE, distance)
                label = if_less(distance, nearest, load(memory.label, at % ROWS), label)
                nearest = lanes.minimum(distance, nearest)
            first -= _BLOCK
        closeness = spread(lanes.least(nearest) + 1e-4) / (nearest + 1e-4)
        closeness = if_less(closeness, 1e-4, 0.0, closeness)
        _poll(closeness, label, classes, votes, _FIRST + 2 * window)
        closeness *= closeness
        _poll(closeness * closeness, label, classes, votes, _FIRST + 2 * window + 1)


@inlined
def _distances(values: F32, first: int, query: Query, size: int) -> tuple[Lanes, ...]:
    """To a block of rows."""
    a = b = c = d = spread(0.0)
    for i in range(size):
        column, value, scale, limit = (
            query.column[i],
            query.value[i],
            query.scale[i],
            query.limit[i],
        )
        a += _capped_square((load(values, (column, first)) - value) * scale, limit)
        b += _capped_square((load(values, (column, first + WIDTH)) - value) * scale, limit)
        c += _capped_square((load(values, (column, first + 2 * WIDTH)) - value) * scale, limit)
        d += _capped_square((load(values, (column, first + 3 * WIDTH)) - value) * scale, limit)
    return a, b, c, d


@inlined
def _capped_square(gap: Lanes, limit: float) -> Lanes:
    return lanes.minimum(gap * gap, limit)


@inlined
def prepare(memory: Memory, scales: F64, point: F32, query: Query) -> int:
    """A column counts for more if the forest finds it useful. Returns how many the row has."""
    used, size, gained = memory.totals[USED], 0, 1e-9
    for column in range(used):
        gained += memory.importance[column]
    for column in range(used):
        if point[column] != ABSENT:
            weight = memory.importance[column] * used / gained + _LEAST_WEIGHT
            scale = scales[memory.slot[column]]
            query.column[size], query.value[size] = column, point[column]
            query.scale[size] = min(scale, 1e30) * np.sqrt(weight) if scale > 0 else 1.0
            query.limit[size] = _FARTHEST * weight
            size += 1
    return size


@inlined
def _poll(say: Lanes, label: Lanes, classes: int, votes: F32, voice: int) -> None:
    say = if_less(label, 0.0, 0.0, say)
    scale = 1.0 / lanes.total(say)
    for c in range(classes):
        votes[c, voice] = lanes.total(if_equal(label, c, say, 0.0)) * scale
