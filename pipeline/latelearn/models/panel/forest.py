"""Three groves of decision trees, over a short, a middling and a long stretch of the memory.

A grove regrows its oldest tree now and then from the rows remembered, which needs far fewer labels
than growing a tree as they pass. The first two forget what came before a sudden change. The last
does not, in case the alarm was false.
"""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, I64, enlarged
from latelearn.core.compiled import inlined
from latelearn.models.panel.growing import NODES, U16, Bench, Trees, grow
from latelearn.models.panel.memory import LEARNT, ROWS, Memory
from latelearn.models.panel.votes import FOREST, HEEDED

_FIRST = FOREST.start
_WINDOWS = (256, 1024, ROWS)
_GROVES = len(FOREST)
_PER_GROVE = 4
TREES = _GROVES * _PER_GROVE
_AT_REST = 4  # times as long between trees, while the forest is not heeded


class Forest(NamedTuple):
    trees: Trees
    grown: I64  # by grove, as is the next
    latest: I64  # the count of labels when it last grew a tree


def new_forest() -> Forest:
    trees = Trees(
        np.zeros((TREES, NODES), np.uint8),
        np.full((TREES, NODES), np.nan, np.float32),
        np.zeros((TREES, NODES), np.uint16),
        np.zeros(TREES, np.int32),
        np.zeros((TREES, NODES, 0), np.float32),
    )
    return Forest(trees, np.zeros(_GROVES, np.int64), np.zeros(_GROVES, np.int64))


def fitted_forest(forest: Forest, classes: int) -> Forest:
    shares = enlarged(forest.trees.shares, TREES, NODES, classes)
    return forest._replace(trees=forest.trees._replace(shares=shares))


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
    for grove in range(_GROVES):
        for c in range(classes):
            share = np.float32(0.0)
            for tree in range(grove * _PER_GROVE, (grove + 1) * _PER_GROVE):
                share += trees.shares[tree, leaf[tree], c]
            votes[c, _FIRST + grove] = share / _PER_GROVE


@inlined
def renew(
    forest: Forest,
    memory: Memory,
    since: int,
    changed: bool,
    weight: F32,
    classes: int,
    bench: Bench,
    seed: int,
) -> None:
    """Regrow the trees that are due. `since` counts the labels after the latest change."""
    learnt, heeded = memory.totals[LEARNT], 0.0
    for grove in range(_GROVES):
        heeded += weight[_FIRST + grove]
    for grove in range(_GROVES):
        forgets = grove < _GROVES - 1
        window = min(since if forgets else learnt, _WINDOWS[grove])
        # A grove turns over once a window, and twice as fast while the window is filling.
        wait = window / _PER_GROVE / (1 if window == _WINDOWS[grove] else 2)
        afresh = learnt == 1 or (changed and forgets)
        if afresh or learnt - forest.latest[grove] >= wait * (1 if heeded > HEEDED else _AT_REST):
            for _ in range(_PER_GROVE if afresh else 1):
                tree = grove * _PER_GROVE + forest.grown[grove] % _PER_GROVE
                grow(forest.trees, tree, memory, window, classes, bench, seed ^ learnt)
                forest.grown[grove] += 1
            forest.latest[grove] = learnt
