"""Scales a sparse row into the network's inputs, and folds it into a sketch of fixed width.

Label mapping and tracking work on the sketch, so their cost does not grow with the row's width.
"""

import math

import numpy as np

from latelearn.features.scaling import Scaler, observe, scaled
from latelearn.features.table import Table
from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn.context import TRENDS
from latelearn.models.skipe_rnn.inputs.flags import Flags, observe_flag

LANES = 32  # of a sketch. A row with no more features than this is its own sketch.


def input_count(width: int) -> int:
    """The trends, then the indices, then zeros up to a whole number of vector loops."""
    return (TRENDS + width + 31) // 32 * 32


padded = inlined(input_count)


@inlined
def observe_row(scaler: Scaler, flags: Flags, table: Table, row: int, rows: int, width: int) -> int:
    """Take in the row that follows `rows` others. Returns the new `width`."""
    for entry in range(np.uint64(table.start[row]), np.uint64(table.start[row + 1])):
        index, value = np.uint32(table.indices[entry]), table.value[entry]
        observe(scaler, index, value)  # type: ignore[arg-type]
        if not scaler.is_category[index]:
            observe_flag(flags, index, value, rows)  # type: ignore[arg-type]
        width = max(width, int(index) + 1)
    return width


@inlined
def read_row(
    scaler: Scaler, flags: Flags, table: Table, row: int, width: int, x: F32, sketch: F32
) -> None:
    """Scale the row into `x`, where absent is 0, and fold it into `sketch`."""
    for i in range(padded(width)):
        x[i] = 0
    for lane in range(LANES):
        sketch[lane] = 0
    for entry in range(np.uint64(table.start[row]), np.uint64(table.start[row + 1])):
        index = np.uint32(table.indices[entry])
        value = np.float32(scaled(scaler, index, table.value[entry]))  # type: ignore[arg-type]
        value += flags.offset[index]
        x[TRENDS + index] = value
        sketch[index % LANES] += value
    if width > LANES:
        shrink = np.float32(math.sqrt(LANES / width))
        for lane in range(LANES):
            sketch[lane] *= shrink
