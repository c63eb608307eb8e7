"""Three groups of decision trees, over a short, a middling and a long stretch of the window.

A group regrows its oldest tree now and then from the rows remembered, which needs far fewer labels
than growing a tree as they pass. The first two forget what came before a sudden change. The last
does not, in case the alarm was false.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, I32, I64, enlarged
from latelearn.jit.compiled import inlined
from latelearn.models.panel.growing import NODES, U16, Trees, TreeScratch, grow
from latelearn.models.panel.mixture import ACTIVE_WEIGHT, FOREST
from latelearn.models.panel.window import LEARNT, ROWS, Window

_FIRST = FOREST.start
_WINDOWS = (256, 1024, ROWS)
_GROUPS = len(FOREST)
_PER_GROUP = 4
TREES = _GROUPS * _PER_GROUP
_IDLE_FACTOR = 4  # times as long between trees, while the forest has little weight


class Forest(NamedTuple):
    trees: Trees
    grown: I64  # by group, as is the next
    latest: I64  # the count of labels when it last grew a tree


def new_forest() -> Forest:
    trees = Trees(
        np.zeros((TREES, NODES), np.uint8),
        np.full((TREES, NODES), np.nan, np.float32),
        np.zeros((TREES, NODES), np.uint16),
        np.zeros(TREES, np.int32),
        np.zeros((TREES, NODES, 0), np.float32),
    )
    return Forest(trees, np.zeros(_GROUPS, np.int64), np.zeros(_GROUPS, np.int64))


def fitted_forest(forest: Forest, classes: int) -> Forest:
    shares = enlarged(forest.trees.shares, TREES, NODES, classes)
    return forest._replace(trees=forest.trees._replace(shares=shares))


def prune(trees: Trees, columns: I32) -> None:
    """Make a leaf of every node that splits on one of these columns."""
    tree, node = np.nonzero(np.isin(trees.column, columns))
    trees.left[tree, node], trees.threshold[tree, node] = node, np.nan


@inlined
def _descend(trees: Trees, point: F32, leaf: U16) -> None:
    """All trees go down together, with no branch. A leaf leads to itself."""
    deepest = 0
    for tree in range(TREES):
        leaf[tree] = 0
        deepest = max(deepest, trees.depth[tree])
    for _ in range(deepest):
        for tree in range(TREES):
            node = leaf[tree]
            is_right = point[trees.column[tree, node]] > trees.threshold[tree, node]
            leaf[tree] = trees.left[tree, node] + is_right


@inlined
def vote(trees: Trees, point: F32, classes: int, leaf: U16, votes: F32) -> None:
    _descend(trees, point, leaf)
    for group in range(_GROUPS):
        for c in range(classes):
            share = np.float32(0.0)
            for tree in range(group * _PER_GROUP, (group + 1) * _PER_GROUP):
                share += trees.shares[tree, leaf[tree], c]
            votes[c, _FIRST + group] = share / _PER_GROUP


@inlined
def renew(
    forest: Forest,
    window: Window,
    since: int,
    changed: bool,
    weight: F32,
    classes: int,
    work: TreeScratch,
    seed: int,
) -> None:
    """Regrow the trees that are due. `since` counts the labels after the latest change."""
    learnt, total = window.totals[LEARNT], 0.0
    for group in range(_GROUPS):
        total += weight[_FIRST + group]
    for group in range(_GROUPS):
        forgets = group < _GROUPS - 1
        rows = min(since if forgets else learnt, _WINDOWS[group])
        # A group turns over once a window, and twice as fast while the window is filling.
        wait = rows / _PER_GROUP / (1 if rows == _WINDOWS[group] else 2)
        afresh = learnt == 1 or (changed and forgets)
        if afresh or learnt - forest.latest[group] >= wait * (
            1 if total > ACTIVE_WEIGHT else _IDLE_FACTOR
        ):
            for _ in range(_PER_GROUP if afresh else 1):
                tree = group * _PER_GROUP + forest.grown[group] % _PER_GROUP
                grow(forest.trees, tree, window, rows, classes, work, seed ^ learnt)
                forest.grown[group] += 1
            forest.latest[group] = learnt
