"""Tells when the rows have moved since labels stopped. Until then the network is the better judge.

It counts the rows in fixed cells, and holds the recent counts against the first ones by a χ² test.
That assumes no distribution, whereas a mixture can gain much on rows that only have heavy tails.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import kernel
from latelearn.models.skipe_rnn.inputs.reading import LANES
from latelearn.models.skipe_rnn.tracking.mixtures import MAX_COMPONENTS, Point, gap

FIRST_ROWS = 300
RATE = 0.005  # at which the recent counts fade
DEVIATIONS = 6.0  # of χ² beyond its mean, since it is tested at every row
CELLS, ROWS = range(2)


class Histogram(NamedTuple):
    counts: I64
    centre: F32  # [cell, lane]: a row is in the cell of the nearest
    first: F64  # by cell: its share of the rows
    recent: F64


def new_histogram() -> Histogram:
    return Histogram(
        np.zeros(2, np.int64),
        np.zeros((MAX_COMPONENTS, LANES), np.float32),
        np.zeros(MAX_COMPONENTS),
        np.zeros(MAX_COMPONENTS),
    )


@kernel
def has_drifted(histogram: Histogram, lanes: int, point: Point) -> bool:
    """Take in a row."""
    counts, centre, first, recent = histogram
    counts[ROWS] += 1
    own, least = 0, math.inf
    for cell in range(counts[CELLS]):
        distance = 0.0
        for lane in range(lanes):
            distance += float(gap(point, lane, centre[cell, lane]) ** 2)
        if distance < least:
            own, least = cell, distance
    statistic, rate = 0.0, 1 / counts[ROWS] if counts[ROWS] <= FIRST_ROWS else RATE
    for cell in range(counts[CELLS]):
        recent[cell] += rate * ((cell == own) + 1e-12 - recent[cell])
        if counts[ROWS] <= FIRST_ROWS:
            first[cell] = recent[cell]
        statistic += 2 * (recent[cell] - first[cell]) ** 2 / (recent[cell] + first[cell])
    chance = (1 / FIRST_ROWS + RATE / 2) * (
        counts[CELLS] + DEVIATIONS * math.sqrt(2 * counts[CELLS])
    )
    return bool(statistic > chance)
