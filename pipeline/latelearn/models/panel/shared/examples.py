"""The long window of labelled rows on which the trees and the discriminant are fitted.

A column holds a number, a category's code or its target encoding. Rows are only ever added, so
the rows of a fit that is under way can be read again after a restart.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit.arrays import (
    ANY_COUNT,
    F32,
    F64,
    I32,
    I64,
    Bools,
    State,
    by_name,
    capacity,
    check_range,
    enlarged,
    fill,
)
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.jit.indirect import Call
from latelearn.jit.randomness import uniform
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel import part
from latelearn.models.panel.part import Part, Sizes, Step
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.categories import CODES, ENCODED, FEATURES, Categories, Summary
from latelearn.models.panel.shared.labels import InHand, Labels
from latelearn.models.panel.shared.scaling import Scaling

MOST_ROWS = 2**15  # of a fit
SPARE_ROWS = 2**13  # that may be added while it runs
RING = MOST_ROWS + SPARE_ROWS
COLUMNS = 256
_MOST_VALUES = 2**20  # of a fit, so that wide rows have a shorter window
# A column's source is a feature's code, its target encoding, or an index, numbered in that order.
_FIRST_ENCODING = FEATURES
_FIRST_INDEX = _FIRST_ENCODING + ENCODED
FREE, RETIRED = -1, -2  # in place of a source. A retired column still holds old values.
_EARNS_COLUMN = 4  # labels
_LARGEST = 1e30

TARGET, WEIGHT, SERIAL = range(3)  # the serial of a correction or withdrawal is negative
OLDEST, ADDED, WIDTH = range(3)
# So many examples of a dominant class are kept for each of the others, and at least this share.
_MOST_ODDS, _LEAST_KEPT = 20.0, 0.1


class Columns(NamedTuple):
    column: I32  # by source, as are the next two; -1 if it has none
    seen: I32  # labels, until it has one
    origin: F64  # values are counted from this, so that float32 will do
    source: I32  # by column


class Ring(NamedTuple):
    values: F32  # [row, column], a ring; NaN where absent
    about: F32  # [row, (TARGET, WEIGHT, SERIAL)]
    totals: I64


class Batch(NamedTuple):
    """What a fit is given."""

    values: F32
    about: F32
    is_code: Bools  # as in `Layout`
    origin: F64


class Layout(NamedTuple):
    is_code: Bools  # by column, as is the next
    origin: F64  # what its values are counted from


class _Row(NamedTuple):
    is_category: Bools  # by index
    summary: Summary


class Point(NamedTuple):
    """Scratch: the row in hand."""

    value: F32  # by column
    weight: F64  # [1]: as an example, or 0 if it was not kept


class Examples(Part):
    learnt: Columns

    def build(self) -> None:
        self._scaling, self.labels = self.panel.need(Scaling), self.panel.need(Labels)
        self._categories = self.panel.need(Categories)
        none = np.zeros(0, np.int32)
        self.learnt = Columns(none, none, np.zeros(_FIRST_INDEX), np.full(COLUMNS, FREE, np.int32))
        values, about = (np.zeros((RING, width), np.float32) for width in (0, 3))
        self.ring = Ring(values, about, np.zeros(3, np.int64))
        self.point = Point(np.zeros(COLUMNS, np.float32), np.zeros(1))
        self.first_needed: int | None = None  # by a fit that is under way

    def resize(self, sizes: Sizes) -> None:
        columns, sources = self.learnt, _FIRST_INDEX + sizes.indices
        self.learnt = columns._replace(
            column=enlarged(columns.column, sources, fill=-1),
            seen=enlarged(columns.seen, sources),
            origin=enlarged(columns.origin, sources),
        )

    def calls(self) -> dict[int, Call]:
        row = _Row(self._scaling.learnt.scaler.is_category, self._categories.summary)
        arguments = self.learnt, self.ring, row, self.point
        return {
            PREDICT: (_lay_out, *arguments, False),
            LEARN: (_add, *arguments, self.labels.in_hand, self.panel.seed),
        }

    def attend(self) -> bool:
        values, _, totals = self.ring
        if is_narrow := bool(totals[WIDTH] > values.shape[1]):
            wider = enlarged(values, RING, capacity(int(totals[WIDTH])), fill=np.nan)
            self.ring = self.ring._replace(values=wider)
        return is_narrow

    def forget(self, indices: I32) -> None:
        self._retire(_FIRST_INDEX + indices.astype(np.int64))

    def state(self) -> State:
        values, about, totals = self.ring
        oldest = totals[OLDEST] if self.first_needed is None else self.first_needed
        rows = _positions(oldest, totals[ADDED])
        ring = Ring(values[rows, : totals[WIDTH]], about[rows], totals.copy())
        return super().state() | by_name(ring)

    def restore(self, state: State, schema: Schema) -> None:
        fill(self.stored() | {"totals": self.ring.totals}, state)
        columns, (oldest, added, width) = self.learnt, self.ring.totals.tolist()
        check_range("totals", added, ANY_COUNT)
        check_range("totals", width, COLUMNS + 1)
        check_range("about", count := len(state["about"]), min(added, RING) + 1)
        check_range("totals", oldest, added + 1, added - min(count, MOST_ROWS))
        check_range("column", columns.column, COLUMNS, -1)
        check_range("source", columns.source, len(columns.column), RETIRED)
        check_range("origin", columns.origin, 1e101, -1e101)
        values, about = (np.zeros((count, size), np.float32) for size in (width, 3))
        fill({"values": values, "about": about}, state)
        self.attend()
        rows = _positions(added - count, added)
        self.ring.values[rows, :width], self.ring.about[rows] = values, about
        classes = 0 if self.panel.is_regression else self.panel.classes
        check_batch(Batch(values, about, *self.layout()), classes)

    def layout(self) -> Layout:
        source = self.learnt.source
        origin = np.where(source >= 0, self.learnt.origin[source], 0.0)
        is_code = (source >= 0) & (source < _FIRST_ENCODING)
        return Layout(is_code[: self.ring.totals[WIDTH]], origin)

    def batch(self, first: int, stop: int, layout: Layout) -> Batch:
        """A copy of these examples."""
        rows, width = _positions(first, stop), len(layout.is_code)
        return Batch(self.ring.values[rows, :width], self.ring.about[rows], *layout)

    def free_columns(self) -> None:
        """Those that are retired, and if all are taken, those that few of the latest rows have."""
        (values, _, totals), source = self.ring, self.learnt.source
        if totals[WIDTH] == COLUMNS:
            latest = values[_positions(max(totals[OLDEST], totals[ADDED] - 1000), totals[ADDED])]
            rare = source[np.isnan(latest).mean(axis=0) > 0.99]
            self._retire(rare[rare >= 0].astype(np.int64))
        retired = np.flatnonzero(source == RETIRED)
        values[:, retired], source[retired] = np.nan, FREE
        totals[WIDTH] = np.flatnonzero(source >= 0).max(initial=-1) + 1

    def _retire(self, sources: I64) -> None:
        columns, held = self.learnt, self.learnt.column[sources]
        columns.source[held[held >= 0]] = RETIRED
        columns.column[sources], columns.seen[sources], columns.origin[sources] = -1, 0, 0


def _positions(first: int, stop: int) -> I64:
    return np.arange(first, stop) % RING


def check_batch(batch: Batch, classes: int) -> None:
    """That stored examples can be fitted. `classes` is 0 for numbers."""
    values, targets = np.nan_to_num(batch.values), np.nan_to_num(batch.about[:, TARGET])
    check_range("values", np.abs(values), 2 * _LARGEST)
    check_range("values", values[:, batch.is_code], CODES)
    check_range("about", targets, classes or _LARGEST, 0 if classes else -_LARGEST)
    check_range("about", batch.about[:, WEIGHT], _LARGEST, 1e-30)
    check_range("origin", np.abs(batch.origin), 1e101)


def without_corrected(batch: Batch) -> Batch:
    """Less the examples that a later one corrects or withdraws. The values are contiguous."""
    serials = batch.about[:, SERIAL]
    latest = {-serials[row]: row for row in np.flatnonzero(serials < 0)}
    kept = ~np.isin(abs(serials), list(latest))
    kept[list(latest.values())] = True
    kept &= ~np.isnan(batch.about[:, TARGET])
    return batch._replace(values=batch.values[kept], about=batch.about[kept])


@inlined
def _place(columns: Columns, totals: I64, source: int, value: float, admit: bool, out: F32) -> None:
    if columns.column[source] >= 0:
        out[columns.column[source]] = min(_LARGEST, max(-_LARGEST, value - columns.origin[source]))
    elif admit:  # from the next row on, when the ring has been widened
        is_least = columns.seen[source] == 0 or abs(value) < abs(columns.origin[source])
        if source >= _FIRST_INDEX and is_least:  # of the first few, as one of them may be wild
            columns.origin[source] = value
        columns.seen[source] += 1
        if columns.seen[source] == _EARNS_COLUMN:
            columns.seen[source] = 0
            _assign(columns, totals, source)


@inlined
def _assign(columns: Columns, totals: I64, source: int) -> None:
    for column in range(COLUMNS):
        if columns.source[column] == FREE:
            columns.source[column], columns.column[source] = source, column
            totals[WIDTH] = max(totals[WIDTH], column + 1)
            return


@kernel
def _lay_out(step: Step, columns: Columns, ring: Ring, row: _Row, point: Point, admit: int) -> bool:
    """Write a row by column. Only `admit`, which hands out free columns, changes anything."""
    summary, totals, out = row.summary, ring.totals, point.value
    for column in range(COLUMNS):
        out[column] = np.nan
    for entry in range(len(step.indices)):
        if not row.is_category[step.indices[entry]]:
            source = _FIRST_INDEX + step.indices[entry]
            _place(columns, totals, source, step.values[entry], admit > 0, out)
    for place in range(FEATURES if len(step.tokens) else 0):
        if not math.isnan(summary.code[place]):
            _place(columns, totals, place, summary.code[place], admit > 0, out)
        if place < ENCODED and not math.isnan(summary.mean[place]):
            _place(columns, totals, _FIRST_ENCODING + place, summary.mean[place], admit > 0, out)
    return False


@kernel
def _add(
    step: Step, columns: Columns, ring: Ring, row: _Row, point: Point, in_hand: InHand, seed: int
) -> bool:
    _lay_out(step, columns, ring, row, point, whole(1))
    label, totals, kept = in_hand.label, ring.totals, 1.0
    is_new, count = step.former < 0, int(label[labels.COUNT_BEFORE])
    if is_new and step.classes > 1 and count > 1000 and label[labels.LEVEL] > 0:
        share = label[labels.LEVEL]
        kept = min(1.0, max(_LEAST_KEPT, _MOST_ODDS * (1 - share) / share))
    is_kept = kept == 1 or abs(uniform(seed, count, whole(0), whole(0))) < kept
    point.weight[0] = step.weight * is_kept / kept
    if is_kept:
        at, serial = totals[ADDED] % RING, step.context[part.SERIAL]
        for column in range(ring.values.shape[1]):
            ring.values[at, column] = point.value[column]
        ring.about[at, TARGET], ring.about[at, WEIGHT] = label[labels.TARGET], point.weight[0]
        ring.about[at, SERIAL] = serial if is_new else -serial
        totals[ADDED] += 1
        rows = min(MOST_ROWS, _MOST_VALUES // max(1, totals[WIDTH]))
        totals[OLDEST] = max(totals[OLDEST], totals[ADDED] - rows)
    return bool(totals[WIDTH] > ring.values.shape[1])
