"""The long window of labelled rows on which the trees and the discriminant are fitted.

A column holds a number, a category's code or its history. Rows are only ever added, so the rows
of a fit that is under way can be read again after a restart.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, I64, Bools, capacity, enlarged
from latelearn.jit.compiled import inlined
from latelearn.models.panel import history
from latelearn.models.panel.history import Summary

MOST_ROWS = 2**15  # of a fit
SPARE_ROWS = 2**13  # that may be added while it runs
RING = MOST_ROWS + SPARE_ROWS
COLUMNS = 256
_MOST_VALUES = 2**20  # of a fit, so that wide rows have a shorter window
# A column's source is a feature's code, a feature's history, or an index, numbered in that order.
_FIRST_HISTORY = history.FEATURES
FIRST_INDEX = _FIRST_HISTORY + history.CONTEXT_WIDTH
FREE, RETIRED = -1, -2  # in place of a source. A retired column still holds old values.
_EARNS_COLUMN = 4  # labels
_LARGEST = 1e30

TARGET, WEIGHT, SERIAL = range(3)  # a correction's serial number is negative
OLDEST, ADDED, WIDTH = range(3)
# A plan of refits begins with the counts of examples and of rows at which something falls due.
DUE_EXAMPLES, DUE_ROWS = range(2)


class Columns(NamedTuple):
    column: I32  # by source, as are the next two; -1 if it has none
    seen: I32  # labels, until it has one
    origin: F64  # values are counted from this, so that float32 will do
    source: I32  # by column


class Examples(NamedTuple):
    values: F32  # [row, column], a ring; NaN where absent
    about: F32  # [row, (TARGET, WEIGHT, SERIAL)]
    totals: I64


class Batch(NamedTuple):
    """What a fit is given."""

    values: F32
    about: F32
    is_code: Bools  # by column


def new_columns() -> Columns:
    none = np.zeros(0, np.int32)
    return Columns(none, none, np.zeros(0), np.full(COLUMNS, FREE, np.int32))


def new_examples() -> Examples:
    values, about = (np.zeros((RING, width), np.float32) for width in (0, 3))
    return Examples(values, about, np.zeros(3, np.int64))


def fitted_columns(columns: Columns, indices: int) -> Columns:
    sources = FIRST_INDEX + capacity(indices)
    return columns._replace(
        column=enlarged(columns.column, sources, fill=-1),
        seen=enlarged(columns.seen, sources),
        origin=enlarged(columns.origin, sources),
    )


def widened(examples: Examples, width: int) -> Examples:
    return examples._replace(values=enlarged(examples.values, RING, capacity(width), fill=np.nan))


def positions(first: int, stop: int) -> I64:
    return np.arange(first, stop) % RING


def holds_codes(columns: Columns) -> Bools:
    return (columns.source >= 0) & (columns.source < _FIRST_HISTORY)


def origins(columns: Columns) -> F64:
    """By column."""
    return np.where(columns.source >= 0, columns.origin[columns.source], 0.0)


def batch_of(examples: Examples, first: int, stop: int, is_code: Bools) -> Batch:
    rows = positions(first, stop)
    return Batch(examples.values[rows, : len(is_code)], examples.about[rows], is_code)


def without_corrected(batch: Batch) -> Batch:
    """Less the examples that a later one corrects. The values are contiguous."""
    serials = batch.about[:, SERIAL]
    latest = {-serials[row]: row for row in np.flatnonzero(serials < 0)}
    kept = ~np.isin(abs(serials), list(latest))
    kept[list(latest.values())] = True
    return batch._replace(values=batch.values[kept], about=batch.about[kept])


def retire(columns: Columns, sources: I64) -> None:
    held = columns.column[sources]
    columns.source[held[held >= 0]] = RETIRED
    columns.column[sources], columns.seen[sources], columns.origin[sources] = -1, 0, 0


def free_columns(examples: Examples, columns: Columns) -> None:
    """Those that are retired, and if all are taken, those that few of the latest rows have."""
    oldest, added, width = examples.totals
    if width == COLUMNS:
        latest = examples.values[positions(max(oldest, added - 1000), added)]
        rare = columns.source[np.isnan(latest).mean(axis=0) > 0.99]
        retire(columns, rare[rare >= 0].astype(np.int64))
    retired = np.flatnonzero(columns.source == RETIRED)
    examples.values[:, retired], columns.source[retired] = np.nan, FREE
    examples.totals[WIDTH] = np.flatnonzero(columns.source >= 0).max(initial=-1) + 1


@inlined
def _place(columns: Columns, totals: I64, source: int, value: float, admit: bool, out: F32) -> None:
    if columns.column[source] >= 0:
        out[columns.column[source]] = min(_LARGEST, max(-_LARGEST, value - columns.origin[source]))
    elif admit:  # from the next row on, when there is room for it
        is_least = columns.seen[source] == 0 or abs(value) < abs(columns.origin[source])
        if source >= FIRST_INDEX and is_least:  # of the first few, as one of them may be wild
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


@inlined
def lay_out(
    columns: Columns,
    totals: I64,
    is_category: Bools,
    table: Table,
    row: int,
    summary: Summary,
    admit: bool,
    point: F32,
) -> None:
    """Write a row by column. Only `admit`, which hands out free columns, changes anything."""
    for column in range(COLUMNS):
        point[column] = np.nan
    for entry in range(table.start[row], table.start[row + 1]):
        if not is_category[table.indices[entry]]:
            source = FIRST_INDEX + table.indices[entry]
            _place(columns, totals, source, table.value[entry], admit, point)
    for place in range(
        history.FEATURES if table.token_start[row + 1] > table.token_start[row] else 0
    ):
        if not math.isnan(summary.code[place]):
            _place(columns, totals, place, summary.code[place], admit, point)
        if place < history.CONTEXT_WIDTH and not math.isnan(summary.mean[place]):
            _place(columns, totals, _FIRST_HISTORY + place, summary.mean[place], admit, point)


@inlined
def add(examples: Examples, point: F32, target: float, weight: float, serial: float) -> None:
    totals, about = examples.totals, examples.about
    row = totals[ADDED] % RING
    for column in range(examples.values.shape[1]):
        examples.values[row, column] = point[column]
    about[row, TARGET], about[row, WEIGHT], about[row, SERIAL] = target, weight, serial
    totals[ADDED] += 1
    rows = min(MOST_ROWS, _MOST_VALUES // max(1, totals[WIDTH]))
    totals[OLDEST] = max(totals[OLDEST], totals[ADDED] - rows)
