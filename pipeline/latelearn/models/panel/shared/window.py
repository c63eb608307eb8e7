"""The latest labelled rows, by column, for the neighbours and the forest.

There are at most COLUMNS, so that neither costs more on wider data. With more features than that,
the columns go to those that tell the classes apart best. Values are not scaled, since the scale
moves and a sharp boundary would blur. They are counted from the first, so that float32 will do.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit import lanes
from latelearn.jit.arrays import (
    ANY_COUNT,
    F32,
    F64,
    I32,
    I64,
    State,
    by_name,
    check_range,
    enlarged,
    fill,
)
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.lanes import WIDTH
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.part import SERIAL, Part, Sizes, Step
from latelearn.models.panel.shared.curves import COUNT, Curves, Normals, chi_squared

ROWS = 4096
COLUMNS = 64
ABSENT = -np.inf  # below every threshold, and far from every value
LEARNT, USED = range(2)
_CONTEST_EVERY = 32  # labels
_LARGEST = 1e30
WITHDRAWN = 1e-9  # such a row's weight


class Ring(NamedTuple):
    values: F32  # [column, row], a ring
    label: F32  # by row, as are the next two
    weight: F32
    serial: F32
    column: I32  # by index; -1 if it has none
    indices: I32  # by column, as are the next three
    origin: F64
    latest: I64  # how many labels had been learnt when it was last present
    importance: F32  # what the forest has lately gained by splitting on it
    totals: I64


class Point(NamedTuple):
    """Scratch: the row in hand."""

    value: F32  # by column


class Window(Part):
    learnt: Ring

    def build(self) -> None:
        self.curves, self.point = self.panel.need(Curves), Point(np.zeros(COLUMNS, np.float32))
        self.learnt = Ring(
            values=lanes.zeros(0, ROWS + WIDTH),  # padded, lest all columns share a cache set
            label=np.zeros(ROWS, np.float32),
            weight=np.zeros(ROWS, np.float32),
            serial=np.zeros(ROWS, np.float32),
            column=np.zeros(0, np.int32),
            indices=np.zeros(COLUMNS, np.int32),
            origin=np.zeros(COLUMNS),
            latest=np.zeros(COLUMNS, np.int64),
            importance=np.zeros(COLUMNS, np.float32),
            totals=np.zeros(2, np.int64),
        )

    def resize(self, sizes: Sizes) -> None:
        self.learnt = self.learnt._replace(
            values=lanes.enlarged(self.learnt.values, min(sizes.indices, COLUMNS), fill=ABSENT),
            column=enlarged(self.learnt.column, sizes.indices, fill=-1),
        )

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self.point
        return {PREDICT: (_lay_out, *arguments), LEARN: (_remember, *arguments, self.curves.learnt)}

    def forget(self, indices: I32) -> None:
        """Their columns are emptied, and are then the first to be given to others."""
        window, columns = self.learnt, self.learnt.column[indices]
        columns = columns[columns >= 0]
        window.values[columns], window.latest[columns] = ABSENT, -ROWS
        window.origin[columns] = window.importance[columns] = 0

    def stored(self) -> State:
        window = self.learnt
        return by_name(window._replace(values=window.values[: window.totals[USED]]))

    def restore(self, state: State, schema: Schema) -> None:
        fill({"totals": self.learnt.totals}, state)  # which say how many columns are stored
        super().restore(state, schema)

    def check(self) -> None:
        window, taken = self.learnt, int((self.learnt.column >= 0).sum())
        check_range("totals", window.totals[LEARNT], ANY_COUNT)
        check_range("totals", window.totals[USED], min(taken, COLUMNS) + 1, taken)
        check_range("column", window.column, taken, -1)
        check_range("indices", window.indices, max(1, len(window.column)))
        check_range("label", window.label, max(1, self.panel.classes))


@kernel
def _lay_out(step: Step, window: Ring, point: Point) -> bool:
    for column in range(window.totals[USED]):
        point.value[column] = ABSENT
    for entry in range(len(step.indices)):
        column = window.column[step.indices[entry]]
        if column >= 0:
            value = step.values[entry] - window.origin[column]
            point.value[column] = min(_LARGEST, max(-_LARGEST, value))
    return False


@kernel
def _remember(step: Step, window: Ring, point: Point, normals: Normals) -> bool:
    if (step.former >= 0 and _amend(step, window)) or step.label < 0:
        return False
    _admit(step, window, normals)
    _lay_out(step, window, point)
    learnt = window.totals[LEARNT]
    for column in range(window.totals[USED]):
        window.values[column, learnt % ROWS] = point.value[column]
        if point.value[column] != ABSENT:
            window.latest[column] = learnt
    window.label[learnt % ROWS] = step.label
    window.weight[learnt % ROWS], window.serial[learnt % ROWS] = step.weight, step.context[SERIAL]
    window.totals[LEARNT] = learnt + 1
    return False


@inlined
def _amend(step: Step, window: Ring) -> bool:
    """Correct or withdraw the row's label. Returns whether the row was still here."""
    serial, former, found = step.context[SERIAL], np.float32(step.former), np.int32(-1)
    for row in range(np.int32(ROWS if serial else 0)):
        is_same = (window.serial[row] == serial) & (window.label[row] == former)
        found = max(found, np.int32(row if is_same else -1))
    if found >= 0 and step.label >= 0:
        window.label[found], window.weight[found] = step.label, step.weight
    elif found >= 0:
        window.weight[found], window.serial[found] = WITHDRAWN, 0
    return bool(found >= 0)


@inlined
def _admit(step: Step, window: Ring, normals: Normals) -> None:
    """Give a row's features the free columns. Now and then, its best may take the weakest's."""
    may_contest = window.totals[LEARNT] % _CONTEST_EVERY == _CONTEST_EVERY - 1
    is_wide = len(step.indices) >= COLUMNS and window.totals[USED] < COLUMNS
    is_wide &= window.totals[LEARNT] > 0
    best, highest = -1, 0.0
    for entry in range(len(step.indices)):
        if window.column[step.indices[entry]] >= 0:
            continue
        if is_wide and normals.curves[step.indices[entry], step.label, COUNT] < 1.5 * step.weight:
            continue  # the row may be a stray, whose names never come again
        if window.totals[USED] < COLUMNS:
            _assign(window, window.totals[USED], step.indices[entry], step.values[entry])
            window.totals[USED] += 1
        elif may_contest:
            statistic = chi_squared(normals, step.indices[entry], step.classes)
            if statistic > highest:
                best, highest = entry, statistic
    if best >= 0:
        _replace_weakest(window, normals, step.indices[best], step.values[best], step.classes)


@inner
def _replace_weakest(
    window: Ring, normals: Normals, index: int, value: float, classes: int
) -> None:
    # It needs a clear lead, and more than chance gives.
    weakest, lowest = -1, chi_squared(normals, index, classes) / 2 - classes
    for column in range(COLUMNS):
        gone = window.totals[LEARNT] - window.latest[column] > ROWS
        statistic = -np.inf if gone else chi_squared(normals, window.indices[column], classes)
        if statistic < lowest:
            weakest, lowest = column, statistic
    if weakest >= 0:
        window.column[window.indices[weakest]] = -1
        for remembered in range(ROWS):
            window.values[weakest, remembered] = ABSENT
        _assign(window, weakest, index, value)


@inlined
def _assign(window: Ring, column: int, index: int, value: float) -> None:
    window.column[index], window.indices[column] = column, index
    window.origin[column], window.importance[column] = value, 0.0
