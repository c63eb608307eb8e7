"""Three groves of decision trees, over a short, a middling and a long stretch of the memory.

A grove regrows its oldest tree now and then from the rows remembered, which needs far fewer labels
than growing a tree as they pass. In between, the leaves go on learning.
"""

from typing import NamedTuple

import numpy as np

from latelearn.models.arrays import F32, I32, I64, enlarged
from latelearn.models.compiled import inlined, inner
from latelearn.models.panel.growing import NODES, Bench, Trees, grow
from latelearn.models.panel.memory import LEARNT, ROWS, Memory
from latelearn.models.panel.votes import FOREST

_FIRST = FOREST.start
_GROVES = len(FOREST)
_PER_GROVE = 4
TREES = _GROVES * _PER_GROVE


class Forest(NamedTuple):
    trees: Trees
    grown: I64  # by grove, as is the next
    due: I64  # the count of labels at which it next grows a tree
    T: F32


def new_forest() -> Forest:
    trees = Trees(
        np.zeros((TREES, NODES), np.uint8),
        np.full((TREES, NODES), np.nan, np.float32),
        np.zeros((TREES, NODES), np.uint16),
        np.zeros(TREES, np.int32),
        np.zeros((TREES, NODES), np.float32),
        np.zeros((TREES, NODES, 0), np.float32),
    )
    return Forest(trees, np.zeros(_GROVES, np.int64), np.zeros(_GROVES, np.int64), T)


T = np.array([256, 1024, 4096, 4, 64, 0.5, 2.0, 1.0], np.float32)


def fitted_forest(forest: Forest, classes: int) -> Forest:
    shares = enlarged(forest.trees.shares, TREES, NODES, classes)
    return forest._replace(trees=forest.trees._replace(shares=shares))


@inner
def _descend(trees: Trees, point: F32, leaf: I32) -> None:
    """All trees go down a level at a time, with no branch to mispredict. A leaf leads to itself."""
    deepest = 0
    for tree in range(TREES):
        leaf[tree] = 0
        deepest = max(deepest, trees.depth[tree])
    for _ in range(deepest):
        for tree in range(TREES):
            node = np.uint32(leaf[tree])
            is_right = point[trees.column[tree, node]] > trees.threshold[tree, node]
            leaf[tree] = trees.left[tree, node] + is_right


@inner
def vote(trees: Trees, point: F32, classes: int, leaf: I32, votes: F32) -> None:
    _descend(trees, point, leaf)
    for grove in range(_GROVES):
        for c in range(classes):
            share = np.float32(0.0)
            for tree in range(grove * _PER_GROVE, (grove + 1) * _PER_GROVE):
                share += trees.shares[tree, leaf[tree], c]
            votes[c, _FIRST + grove] = share / _PER_GROVE


@inner
def learn(
    forest: Forest, memory: Memory, point: F32, classes: int, label: int, bench: Bench, seed: int
) -> None:
    """The memory has just taken the row."""
    trees, learnt = forest.trees, memory.totals[LEARNT]
    _descend(trees, point, bench.leaf)
    for tree in range(TREES):
        leaf = bench.leaf[tree]
        rows = min(trees.rows[tree, leaf] + 1.0, forest.T[tree // _PER_GROVE] / 8)
        trees.rows[tree, leaf] = rows
        for c in range(classes):
            share = trees.shares[tree, leaf, c]
            trees.shares[tree, leaf, c] = max(share + ((c == label) - share) / rows, 1e-9)
    for grove in range(_GROVES):
        if learnt >= forest.due[grove]:
            window = min(learnt, int(forest.T[grove]))
            tree = grove * _PER_GROVE + forest.grown[grove] % _PER_GROVE
            grow(trees, tree, memory, window, classes, bench, seed + learnt, forest.T)
            forest.grown[grove] += 1
            forest.due[grove] = learnt + max(
                4, int(window / (forest.T[3] if window == forest.T[grove] else 2 * forest.T[3]))
            )
