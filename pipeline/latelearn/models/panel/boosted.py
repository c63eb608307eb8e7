"""Boosted trees as arrays, and the kernels that walk them.

Between fits, each label moves the values of the leaves that its row reaches by a small step down
the gradient. So the trees follow a drifting level while their splits stand still.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, F64, I32, I64, U8, U64
from latelearn.core.compiled import inlined, inner, kernel
from latelearn.models.panel.examples import COLUMNS, TARGET, WEIGHT, Batch
from latelearn.models.panel.history import CODES
from latelearn.models.panel.stack import to_probabilities

MOST_TREES = 256
TREES, _OUTPUTS, _COLUMNS, _DEPTH = range(4)
ABSENT_CODE = CODES  # that of a missing value, in any column


class Ensemble(NamedTuple):
    """A row goes left if its value is at most the threshold, or its code is in the node's set.

    Tree t has its root at node t, and adds to output t modulo their number.
    """

    column: U8  # by node, as are the next four
    threshold: F32
    codes: U64  # a bit for each
    children: I32  # [node, (right, left)]; a leaf leads to itself
    value: F32
    sizes: I64
    rate: F64  # [1]: the step of all of an output's leaves together


class Walk(NamedTuple):
    """Scratch."""

    point: F32  # the row in hand, by column
    bit: U64  # by column: that of its code
    node: I32  # by tree


def new_ensemble(nodes: int = 0) -> Ensemble:
    return Ensemble(
        np.zeros(nodes, np.uint8),
        np.full(nodes, np.nan, np.float32),
        np.zeros(nodes, np.uint64),
        np.arange(nodes, dtype=np.int32).repeat(2).reshape(nodes, 2),
        np.zeros(nodes, np.float32),
        np.zeros(4, np.int64),
        np.zeros(1),
    )


def new_walk() -> Walk:
    return Walk(
        np.zeros(COLUMNS, np.float32), np.zeros(COLUMNS, np.uint64), np.zeros(MOST_TREES, np.int32)
    )


@inner
def score(ensemble: Ensemble, walk: Walk, regression: bool, out: F64) -> int:
    """Write the estimate or the probabilities for `walk.point`, and return how many there are."""
    trees, outputs = ensemble.sizes[TREES], ensemble.sizes[_OUTPUTS]
    _descend(ensemble, walk)
    first = int(outputs == 1 and not regression)  # of two classes, only the second has a score
    for output in range(outputs):
        total = 0.0
        for tree in range(output, trees, outputs):
            total += ensemble.value[np.uint32(walk.node[tree])]
        out[first + output] = total
    if not regression:
        to_probabilities(out, outputs)
    return int(first + outputs)


@inlined
def _descend(ensemble: Ensemble, walk: Walk) -> None:
    """All trees go down together, with no branch."""
    for column in range(ensemble.sizes[_COLUMNS]):
        value = walk.point[column]
        code = ABSENT_CODE if math.isnan(value) else int(min(CODES - 1, max(0.0, value)))
        walk.bit[column] = np.uint64(1) << np.uint64(code)
    for tree in range(ensemble.sizes[TREES]):
        walk.node[tree] = tree
    for _ in range(ensemble.sizes[_DEPTH]):
        for tree in range(ensemble.sizes[TREES]):
            node = np.uint32(walk.node[tree])
            at = ensemble.column[node]
            is_below = walk.point[at] <= ensemble.threshold[node]
            is_left = is_below | (walk.bit[at] & ensemble.codes[node] != 0)
            walk.node[tree] = ensemble.children[node, np.uint32(is_left)]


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
            ensemble.value[np.uint32(walk.node[tree])] += step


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
