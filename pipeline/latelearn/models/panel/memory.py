"""The latest labelled rows, by column, for the neighbours and the forest.

There are at most COLUMNS, so that neither costs more on wider data. With more features than that,
the columns go to those that tell the classes apart best. Values are not scaled, since the scale
moves and a sharp boundary would blur. They are counted from the first, so that float32 will do.
"""

from typing import NamedTuple

import numpy as np

from latelearn.core import lanes
from latelearn.core.arrays import F32, F64, I32, I64, capacity, enlarged
from latelearn.core.compiled import inlined, inner
from latelearn.core.lanes import WIDTH
from latelearn.models.contract import Table
from latelearn.models.panel.bayes import Bayes, merit

ROWS = 4096
COLUMNS = 64
ABSENT = -np.inf  # below every threshold, and far from every value
LEARNT, USED = range(2)
_REVIEW_EVERY = 32  # labels
_LARGEST = 1e30


class Memory(NamedTuple):
    values: F32  # [column, row], a ring
    label: F32  # by row
    column: I32  # by slot; -1 if it has none
    slot: I32  # by column, as are the next three
    origin: F64
    latest: I64  # how many labels had been learnt when it was last present
    importance: F32  # what the forest has lately gained by splitting on it
    totals: I64


def new_memory() -> Memory:
    return Memory(
        values=lanes.zeros(0, ROWS + WIDTH),  # padded, lest all columns share a cache set
        label=np.zeros(ROWS, np.float32),
        column=np.zeros(0, np.int32),
        slot=np.zeros(COLUMNS, np.int32),
        origin=np.zeros(COLUMNS),
        latest=np.zeros(COLUMNS, np.int64),
        importance=np.zeros(COLUMNS, np.float32),
        totals=np.zeros(2, np.int64),
    )


def fitted_memory(memory: Memory, slots: int) -> Memory:
    return memory._replace(
        values=lanes.enlarged(memory.values, min(slots, COLUMNS), fill=ABSENT),
        column=enlarged(memory.column, capacity(slots), fill=-1),
    )


@inlined
def lay_out(memory: Memory, table: Table, row: int, point: F32) -> None:
    """Write a row as the memory would hold it."""
    for column in range(memory.totals[USED]):
        point[column] = ABSENT
    for entry in range(table.start[row], table.start[row + 1]):
        column = memory.column[table.slot[entry]]
        if column >= 0:
            point[column] = min(
                _LARGEST, max(-_LARGEST, table.value[entry] - memory.origin[column])
            )


@inlined
def remember(memory: Memory, point: F32, label: int) -> None:
    learnt = memory.totals[LEARNT]
    for column in range(memory.totals[USED]):
        memory.values[column, learnt % ROWS] = point[column]
        if point[column] != ABSENT:
            memory.latest[column] = learnt
    memory.label[learnt % ROWS] = label
    memory.totals[LEARNT] = learnt + 1


@inlined
def admit(memory: Memory, bayes: Bayes, table: Table, row: int, classes: int) -> None:
    """Give a row's features the free columns. Now and then, its best may take the weakest's."""
    reviewing = memory.totals[LEARNT] % _REVIEW_EVERY == _REVIEW_EVERY - 1
    challenger, highest = -1, 0.0
    for entry in range(table.start[row], table.start[row + 1]):
        if memory.column[table.slot[entry]] >= 0:
            continue
        if memory.totals[USED] < COLUMNS:
            _assign(memory, memory.totals[USED], table.slot[entry], table.value[entry])
            memory.totals[USED] += 1
        elif reviewing:
            claim = merit(bayes, table.slot[entry], classes)
            if claim > highest:
                challenger, highest = entry, claim
    if challenger >= 0:
        _challenge(memory, bayes, table.slot[challenger], table.value[challenger], classes)


@inner
def _challenge(memory: Memory, bayes: Bayes, slot: int, value: float, classes: int) -> None:
    # It needs a clear lead, and more than chance gives.
    weakest, lowest = -1, merit(bayes, slot, classes) / 2 - classes
    for column in range(COLUMNS):
        gone = memory.totals[LEARNT] - memory.latest[column] > ROWS
        claim = -np.inf if gone else merit(bayes, memory.slot[column], classes)
        if claim < lowest:
            weakest, lowest = column, claim
    if weakest >= 0:
        memory.column[memory.slot[weakest]] = -1
        for remembered in range(ROWS):
            memory.values[weakest, remembered] = ABSENT
        _assign(memory, weakest, slot, value)


@inlined
def _assign(memory: Memory, column: int, slot: int, value: float) -> None:
    memory.column[slot], memory.slot[column] = column, slot
    memory.origin[column], memory.importance[column] = value, 0.0
