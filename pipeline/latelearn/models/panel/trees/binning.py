"""Puts each value of a batch of examples in a bin, so that a fit adds up bins and sorts nothing."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I64, U8, Bools
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.lanes import WIDTH, load, spread

MISSING = 0  # the bin
_FEWEST = 3.0  # of the sample's values in a bin
FARTHEST_EDGE = 1e38  # from 0


class Binned(NamedTuple):
    """A number's bin counts its column's edges that are below it. A code's is the code plus 1."""

    by_row: U8  # [row, column]
    by_column: U8  # [column, row]
    edges: F32  # [column, bin]: the most that the bin holds; minus infinity for `MISSING`
    bins: I64  # by column, as are the next two
    is_code: Bools
    has_missing: Bools


def binned(values: F32, is_code: Bools, most_bins: int, sample: I64) -> Binned:
    """The edges come from the rows in `sample`. `most_bins` is a multiple of 16, up to 256."""
    (rows, columns), ordered = values.shape, values[sample].T.copy()
    ordered.sort()
    result = Binned(
        np.empty((rows, columns), np.uint8),
        np.empty((columns, rows), np.uint8),
        np.full((columns, most_bins), FARTHEST_EDGE, np.float32),
        np.zeros(columns, np.int64),
        is_code,
        np.zeros(columns, np.bool_),
    )
    _bin(values, ordered, np.empty(len(sample), np.int64), result)
    return result


@kernel
def _bin(values: F32, ordered: F32, counts: I64, out: Binned) -> None:
    for column in range(len(ordered)):
        is_code, most, has_missing = out.is_code[column], 0, False
        out.edges[column, MISSING] = -np.inf
        bins = 0 if is_code else _cut(ordered[column], counts, out.edges[column])
        for row in range(len(values)):
            value, below = values[row, column], spread(0.0)
            for first in range(0, bins, WIDTH):
                below += lanes.if_less(load(out.edges, (column, first)), value, 1.0, 0.0)
            found = int(value) + 1 if is_code and not math.isnan(value) else int(lanes.total(below))
            out.by_row[row, column] = out.by_column[column, row] = found
            most, has_missing = max(most, found), has_missing | (found == MISSING)
        out.bins[column], out.has_missing[column] = most + 1, has_missing


@inlined
def _cut(ordered: F32, counts: I64, edges: F32) -> int:
    """Into bins that hold about as many, but with one to itself for each common value.

    Returns their number. `ordered` is overwritten.
    """
    distinct = rest = 0
    for value in ordered:
        if not math.isnan(value):
            if distinct == 0 or value > ordered[distinct - 1]:
                ordered[distinct], counts[distinct] = value, 0
                distinct += 1
            counts[distinct - 1] += 1
            rest += 1
    free, common, last = len(edges) - 1, rest / (len(edges) - 1), 1
    for i in range(distinct):
        if counts[i] >= common:
            free, rest = free - 1, rest - counts[i]
    share, held = rest / max(1, free), 0
    for i in range(distinct - 1):
        held += counts[i]
        rest -= counts[i] * (counts[i] < common)
        is_full = held >= (share / 2 if counts[i + 1] >= common else share)
        is_wanted = is_full or counts[i] >= common or distinct < len(edges)
        if is_wanted and held >= _FEWEST and last < len(edges) - 1:
            middle = np.float32(ordered[i] / 2 + ordered[i + 1] / 2)
            edges[last] = middle if middle < ordered[i + 1] else ordered[i]
            last, held, free = last + 1, 0, free - (counts[i] < common)
            share = rest / max(1, free)
    return last + 1
