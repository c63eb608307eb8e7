"""What the store's kernels are given, beside the table of histories."""

from typing import NamedTuple

import numpy as np

from latelearn.entities.cells import AMOUNTS, CLASSES, KINDS, NUMBERS, TAGS
from latelearn.entities.settings import IN_TIME
from latelearn.jit.arrays import F32, F64, I32, I64, U64

SAMPLE_ROWS, KEPT_DELAYS, QUANTILES = 128, 512, 4
ROWS_SEEN, ENTITY_ROWS, ALL_LABELS, BEGAN, LATEST, QUICK_CLASS = range(6)  # the totals
OF_ROWS, OF_LABELS = range(2)
LABELS_NOW, LABEL_SUM, LABEL_LOGS, ARRIVALS = range(4)

# The sums over a window. An amount has two: the rows that have it, and its sum.
ROW_COUNT, LABEL_COUNT, EXPOSURE, SUM_OF_LABELS, SUM_OF_LOGS, OF_AMOUNT = range(6)
OF_CLASS = OF_AMOUNT + 2 * AMOUNTS
OF_KIND = OF_CLASS + CLASSES + 1
SUMS = OF_KIND + KINDS
# The rest of what is read from a history.
FIRST_TIME, LAST_CLASS, STREAK_FROM, LAST_WEIGHT, LAST_OF_CLASS = range(5)


class Stream(NamedTuple):
    """What is known of the stream as a whole. It is stored under these names."""

    totals: F64
    codes: F64  # by class: what stands for it in the join, or NaN
    labels: F64  # [class, field]. Numeric labels count as class 0.
    delays: F32  # [class, label]: a ring of the latest
    quantiles: F64  # of the delays of the class that is known sooner, if one is
    pooled: F64  # [kind, number, field]: see levels.py
    sample: F32  # [row, number]: a ring of the latest rows
    # [kind, of rows or labels, default window]: since the latest selection, the rows for which the
    # window held more than the one before
    filled: I64


class Program(NamedTuple):
    """Which values are wanted, and how rows are read."""

    windows: F64  # their lengths, rising to infinity
    defaults: I64  # where the default windows are among those
    parts: I64  # [kind, part]: the features that make it, and then -1
    distinct_for: F64  # by kind: how long distinct values are remembered; 0 for a pair
    amounts: I64  # which numbers they are, or -1
    values: I64  # [value, (statistic, window, subject, column of the output)], by kind
    first_value: I64  # by kind, and one more
    in_rows: bool
    has_classes: bool


class EntityRows(NamedTuple):
    """Sparse rows as in `Features`, and what each column is to the store."""

    start: I64
    column: I32
    value: F64
    times: F64
    token: U64  # by column: its hash, if it is a value of an entity's feature
    target: I64  # by column: that feature, or else which number it is, or -1
    skipped: I64  # by row: a bit for each kind of entity that has counted it already


class Scratch(NamedTuple):
    """The row in hand, and what has been read from the history of one of its entities."""

    tokens: U64  # by feature
    keys: U64  # by kind
    numbers: F64
    sums: F64  # [window, sum]
    level: I64  # by number: its cell, or -1
    facts: F64
    newer: I64


def new_stream() -> Stream:
    return Stream(
        totals=np.array([0, 0, 0, 0, 0, -1.0]),
        codes=np.full(CLASSES, np.nan),
        labels=np.zeros((CLASSES + 1, 4)),
        delays=np.zeros((CLASSES + 1, KEPT_DELAYS), np.float32),
        quantiles=np.zeros(QUANTILES),
        pooled=np.zeros((KINDS, NUMBERS, 2)),
        sample=np.full((SAMPLE_ROWS, NUMBERS), np.nan, np.float32),
        filled=np.zeros((KINDS, 2, len(IN_TIME)), np.int64),
    )


def new_scratch(program: Program, numbers: int) -> Scratch:
    return Scratch(
        tokens=np.zeros(program.parts.size, np.uint64),
        keys=np.zeros(len(program.parts), np.uint64),
        numbers=np.zeros(numbers),
        sums=np.zeros((len(program.windows), SUMS)),
        level=np.zeros(NUMBERS, np.int64),
        facts=np.zeros(LAST_OF_CLASS + CLASSES + 1),
        newer=np.zeros(TAGS, np.int64),
    )
