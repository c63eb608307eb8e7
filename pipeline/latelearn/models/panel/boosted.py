"""Boosted trees as arrays, and the kernel that walks them."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, F64, I32, I64, U8, U64
from latelearn.core.compiled import inner
from latelearn.models.panel.examples import COLUMNS
from latelearn.models.panel.history import CODES

MOST_TREES = 256
DEPTH = 8
_TREES, OUTPUTS, _COLUMNS = range(3)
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
        np.zeros(3, np.int64),
    )


def new_walk() -> Walk:
    return Walk(
        np.zeros(COLUMNS, np.float32), np.zeros(COLUMNS, np.uint64), np.zeros(MOST_TREES, np.int32)
    )


@inner
def score(ensemble: Ensemble, walk: Walk, out: F64) -> None:
    """All trees go down together, with no branch."""
    trees, outputs = ensemble.sizes[_TREES], ensemble.sizes[OUTPUTS]
    for column in range(ensemble.sizes[_COLUMNS]):
        value = walk.point[column]
        code = ABSENT_CODE if math.isnan(value) else int(min(CODES - 1, max(0.0, value)))
        walk.bit[column] = np.uint64(1) << np.uint64(code)
    for tree in range(trees):
        walk.node[tree] = tree
    for _ in range(DEPTH):
        for tree in range(trees):
            node = np.uint32(walk.node[tree])
            at = ensemble.column[node]
            is_below = walk.point[at] <= ensemble.threshold[node]
            is_left = is_below | (walk.bit[at] & ensemble.codes[node] != 0)
            walk.node[tree] = ensemble.children[node, np.uint32(is_left)]
    for output in range(outputs):
        total = 0.0
        for tree in range(output, trees, outputs):
            total += ensemble.value[np.uint32(walk.node[tree])]
        out[output] = total
