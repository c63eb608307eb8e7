"""Nearest neighbours among the latest labelled rows.

The rows are dealt into sixteen lanes, and the nearest of each lane votes. That finds the very
nearest and most of the next few, with no sorting. A long and a short window each give two voices:
one that heeds the nearest rows most, and one that heeds all sixteen more evenly.
"""

from typing import NamedTuple

import numpy as np

from latelearn.models.arrays import F32, F64, I32
from latelearn.models.compiled import inlined, inner
from latelearn.models.panel import lanes
from latelearn.models.panel.lanes import WIDTH, Lanes, if_equal, if_less, load, spread
from latelearn.models.panel.memory import ABSENT, COLUMNS, LEARNT, ROWS, USED, Memory
from latelearn.models.panel.votes import NEIGHBOURS

_FIRST = NEIGHBOURS.start
_NOWHERE = 1e9  # the distance of a lane that has no row yet


class Query(NamedTuple):
    """Scratch: the columns that the row in hand has."""

    column: I32
    value: F32
    scale: F32
    limit: F32
    T: F32


def new_query() -> Query:
    return Query(np.zeros(COLUMNS, np.int32), *(np.zeros(COLUMNS, np.float32) for _ in range(3)), T)


T = np.array([128, 2048, 4.0, 0.1], np.float32)
_LANE = np.arange(WIDTH, dtype=np.float32)


@inner
def vote(memory: Memory, scales: F64, point: F32, classes: int, query: Query, votes: F32) -> None:
    SHORT, LONG = int(query.T[0]), int(query.T[1])
    size, learnt = _prepare(memory, scales, point, query), memory.totals[LEARNT]
    newest = (learnt - 1) // WIDTH
    nearest, label = spread(_NOWHERE), spread(-1.0)
    age = 0
    for window in range(2):
        while age < min(newest + 1, (LONG if window else SHORT) // WIDTH):
            first = (newest - age) * WIDTH
            distance = if_less(load(_LANE, 0), learnt - first, 0.0, _NOWHERE)
            first %= ROWS
            for i in range(size):
                gap = load(memory.values, (query.column[i], first)) - query.value[i]
                gap *= query.scale[i]
                distance += lanes.minimum(gap * gap, query.limit[i])
            label = if_less(distance, nearest, load(memory.label, first), label)
            nearest = lanes.minimum(distance, nearest)
            age += 1
        closeness = spread(lanes.least(nearest) + 1e-4) / (nearest + 1e-4)
        closeness = if_less(closeness, 1e-4, 0.0, closeness)
        _poll(closeness, label, classes, votes, _FIRST + 2 * window)
        closeness *= closeness
        _poll(closeness * closeness, label, classes, votes, _FIRST + 2 * window + 1)


@inlined
def _prepare(memory: Memory, scales: F64, point: F32, query: Query) -> int:
    """A column counts for more if the forest finds it useful. Returns how many the row has."""
    used, size, gained = memory.totals[USED], 0, 1e-9
    for column in range(used):
        gained += memory.importance[column]
    for column in range(used):
        if point[column] != ABSENT:
            weight = memory.importance[column] * used / gained + query.T[3]
            scale = scales[memory.slot[column]]
            query.column[size], query.value[size] = column, point[column]
            query.scale[size] = min(scale, 1e30) * np.sqrt(weight) if scale > 0 else 1.0
            query.limit[size] = query.T[2] * weight  # also the cost of a row that lacks the column
            size += 1
    return size


@inner
def _poll(say: Lanes, label: Lanes, classes: int, votes: F32, voice: int) -> None:
    say = if_less(label, 0.0, 0.0, say)
    scale = 1.0 / lanes.total(say)
    for c in range(classes):
        votes[c, voice] = lanes.total(if_equal(label, c, say, 0.0)) * scale
