"""The latest labelled rows, by column, for the neighbours and the forest.

There are at most COLUMNS, so that neither costs more on wider data. With more features than that,
the columns go to those that tell the classes apart best. Values are not scaled, since the scale
moves and a sharp boundary would blur. They are counted from the first, so that float32 will do.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, F64, I32, I64, capacity, enlarged
from latelearn.jit.compiled import inlined, inner
from latelearn.jit.lanes import WIDTH
from latelearn.models.panel.bayes import Bayes, chi_squared

ROWS = 4096
COLUMNS = 64
ABSENT = -np.inf  # below every threshold, and far from every value
LEARNT, USED = range(2)
_REVIEW_EVERY = 32  # labels
_LARGEST = 1e30


class Window(NamedTuple):
    values: F32  # [column, row], a ring
    label: F32  # by row
    column: I32  # by index; -1 if it has none
    indices: I32  # by column, as are the next three
    origin: F64
    latest: I64  # how many labels had been learnt when it was last present
    importance: F32  # what the forest has lately gained by splitting on it
    totals: I64


def new_window() -> Window:
    return Window(
        values=lanes.zeros(0, ROWS + WIDTH),  # padded, lest all columns share a cache set
        label=np.zeros(ROWS, np.float32),
        column=np.zeros(0, np.int32),
        indices=np.zeros(COLUMNS, np.int32),
        origin=np.zeros(COLUMNS),
        latest=np.zeros(COLUMNS, np.int64),
        importance=np.zeros(COLUMNS, np.float32),
        totals=np.zeros(2, np.int64),
    )


def fitted_window(window: Window, indices: int) -> Window:
    return window._replace(
        values=lanes.enlarged(window.values, min(indices, COLUMNS), fill=ABSENT),
        column=enlarged(window.column, capacity(indices), fill=-1),
    )


def clear(window: Window, indices: I32) -> None:
    """Empty these indices' columns, which are then the first to be given to others."""
    columns = window.column[indices]
    columns = columns[columns >= 0]
    window.values[columns], window.latest[columns] = ABSENT, -ROWS
    window.origin[columns] = window.importance[columns] = 0


@inlined
def lay_out(window: Window, table: Table, row: int, point: F32) -> None:
    """Write a row as the window would hold it."""
    for column in range(window.totals[USED]):
        point[column] = ABSENT
    for entry in range(table.start[row], table.start[row + 1]):
        column = window.column[table.indices[entry]]
        if column >= 0:
            point[column] = min(
                _LARGEST, max(-_LARGEST, table.value[entry] - window.origin[column])
            )


@inlined
def remember(window: Window, point: F32, label: int) -> None:
    learnt = window.totals[LEARNT]
    for column in range(window.totals[USED]):
        window.values[column, learnt % ROWS] = point[column]
        if point[column] != ABSENT:
            window.latest[column] = learnt
    window.label[learnt % ROWS] = label
    window.totals[LEARNT] = learnt + 1


@inlined
def admit(window: Window, bayes: Bayes, table: Table, row: int, classes: int) -> None:
    """Give a row's features the free columns. Now and then, its best may take the weakest's."""
    reviewing = window.totals[LEARNT] % _REVIEW_EVERY == _REVIEW_EVERY - 1
    candidate, highest = -1, 0.0
    for entry in range(table.start[row], table.start[row + 1]):
        if window.column[table.indices[entry]] >= 0:
            continue
        if window.totals[USED] < COLUMNS:
            _assign(window, window.totals[USED], table.indices[entry], table.value[entry])
            window.totals[USED] += 1
        elif reviewing:
            statistic = chi_squared(bayes, table.indices[entry], classes)
            if statistic > highest:
                candidate, highest = entry, statistic
    if candidate >= 0:
        _replace_weakest(window, bayes, table.indices[candidate], table.value[candidate], classes)


@inner
def _replace_weakest(window: Window, bayes: Bayes, index: int, value: float, classes: int) -> None:
    # It needs a clear lead, and more than chance gives.
    weakest, lowest = -1, chi_squared(bayes, index, classes) / 2 - classes
    for column in range(COLUMNS):
        gone = window.totals[LEARNT] - window.latest[column] > ROWS
        statistic = -np.inf if gone else chi_squared(bayes, window.indices[column], classes)
        if statistic < lowest:
            weakest, lowest = column, statistic
    if weakest >= 0:
        window.column[window.indices[weakest]] = -1
        for remembered in range(ROWS):
            window.values[weakest, remembered] = ABSENT
        _assign(window, weakest, index, value)


@inlined
def _assign(window: Window, column: int, index: int, value: float) -> None:
    window.column[index], window.indices[column] = column, index
    window.origin[column], window.importance[column] = value, 0.0
