"""Boosted trees as arrays, and the kernels that answer with them.

Between fits, each label moves the values of the leaves that its row reaches by a small step down
the gradient. So the trees follow a drifting level while their splits stand still.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import inner, kernel
from latelearn.models.panel.examples import COLUMNS, TARGET, WEIGHT, Batch
from latelearn.models.panel.exits import (
    Exits,
    Search,
    Splits,
    exits_of,
    find,
    new_search,
    new_splits,
)
from latelearn.models.panel.stack import to_probabilities

MOST_TREES = 256
TREES, _OUTPUTS = range(2)


class Ensemble(NamedTuple):
    """Tree t adds to output t modulo their number."""

    splits: Splits
    value: F32  # by node
    sizes: I64  # trees, outputs, columns and depth; only the stored format needs the last two
    rate: F64  # [1]: the step of all of an output's leaves together
    exits: Exits  # worked out from the splits, and not stored


class Walk(NamedTuple):
    """Scratch."""

    point: F32  # the row in hand, by column
    search: Search


def new_ensemble(nodes: int = 0) -> Ensemble:
    """Once it has been filled, it must be `indexed`."""
    value, sizes = np.zeros(nodes, np.float32), np.zeros(4, np.int64)
    return Ensemble(new_splits(nodes), value, sizes, np.zeros(1), exits_of(new_splits(0), 0))


def indexed(ensemble: Ensemble) -> Ensemble:
    return ensemble._replace(exits=exits_of(ensemble.splits, int(ensemble.sizes[TREES])))


def new_walk() -> Walk:
    return Walk(np.zeros(COLUMNS, np.float32), new_search(COLUMNS, MOST_TREES))


@inner
def score(ensemble: Ensemble, walk: Walk, regression: bool, out: F64) -> int:
    """Write the estimate or the probabilities for `walk.point`, and return how many there are."""
    trees, outputs = ensemble.sizes[TREES], ensemble.sizes[_OUTPUTS]
    find(ensemble.exits, walk.point, walk.search)
    first = int(outputs == 1 and not regression)  # of two classes, only the second has a score
    for output in range(outputs):
        total = 0.0
        for tree in range(output, trees, outputs):
            total += ensemble.value[np.uint32(walk.search.node[tree])]
        out[first + output] = total
    if not regression:
        to_probabilities(out, outputs)
    return int(first + outputs)


@inner
def learn(
    ensemble: Ensemble,
    walk: Walk,
    spread: float,
    target: float,
    earlier: float,
    weight: float,
    scores: F64,
) -> None:
    """Move the leaves that `walk.point` reaches.

    `spread` is that of numbers, and 0 for classes. `earlier` is a corrected label, or NaN.
    """
    trees, outputs = ensemble.sizes[TREES], ensemble.sizes[_OUTPUTS]
    first = score(ensemble, walk, spread > 0, scores) - outputs
    for output in range(outputs):
        c = first + output
        if not math.isnan(earlier):
            scores[c] = earlier if spread > 0 else 1.0 * (c == earlier)
        if spread > 0:
            error = min(spread, max(-spread, target - scores[c]))
        else:
            error = (c == target) - scores[c]
        step = ensemble.rate[0] * weight * error * outputs / trees
        for tree in range(output, trees, outputs):
            ensemble.value[np.uint32(walk.search.node[tree])] += step


@kernel
def catch_up(ensemble: Ensemble, walk: Walk, spread: float, batch: Batch, scores: F64) -> None:
    """Learn the examples that came while the trees were being fitted."""
    for row in range(len(batch.values)):
        for column in range(batch.values.shape[1]):
            walk.point[column] = batch.values[row, column]
        learn(
            ensemble,
            walk,
            spread,
            batch.about[row, TARGET],
            np.nan,
            batch.about[row, WEIGHT],
            scores,
        )
