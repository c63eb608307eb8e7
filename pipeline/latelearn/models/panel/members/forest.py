"""Three groups of decision trees, over a short, a middling and a long stretch of the window.

A group regrows its oldest tree now and then from the rows remembered, which needs far fewer labels
than growing a tree as they pass. The first two forget what came before a sudden change. The last
does not, in case the alarm was false.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, I32, I64, check_range, enlarged
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.change import Cusum, has_just_changed, labels_since_change
from latelearn.models.panel.combiners.mixture import ACTIVE_WEIGHT, cusum_of
from latelearn.models.panel.combiners.sleep import is_asleep
from latelearn.models.panel.part import Member, Sizes, Step, Votes
from latelearn.models.panel.shared.window import COLUMNS, LEARNT, ROWS, Point, Ring, Window
from latelearn.models.panel.trees.growing import (
    NODES,
    U16,
    Trees,
    TreeScratch,
    grow,
    new_tree_scratch,
)

_WINDOWS = (256, 1024, ROWS)
_GROUPS = len(_WINDOWS)
_PER_GROUP = 4
TREES = _GROUPS * _PER_GROUP
# Times as long between trees, while the forest has little weight, and while it sleeps.
_IDLE_FACTOR, _ASLEEP_FACTOR = 4, 32


class Groups(NamedTuple):
    trees: Trees
    grown: I64  # by group, as is the next
    latest: I64  # the count of labels when it last grew a tree


class Forest(Member):
    experts = _GROUPS
    learnt: Groups

    def build(self) -> None:
        self._window = self.panel.need(Window)
        trees = Trees(
            np.zeros((TREES, NODES), np.uint8),
            np.full((TREES, NODES), np.nan, np.float32),
            np.zeros((TREES, NODES), np.uint16),
            np.zeros(TREES, np.int32),
            np.zeros((TREES, NODES, 0), np.float32),
        )
        self.learnt = Groups(trees, *np.zeros((2, _GROUPS), np.int64))

    def resize(self, sizes: Sizes) -> None:
        trees = self.learnt.trees
        shares = enlarged(trees.shares, TREES, NODES, sizes.classes)
        self.learnt = self.learnt._replace(trees=trees._replace(shares=shares))
        self._work = new_tree_scratch(TREES, sizes.classes)

    def calls(self) -> dict[int, Call]:
        forest, window, work, votes = self.learnt, self._window, self._work, self.votes
        return {
            PREDICT: (_vote, forest.trees, window.point, work, votes),
            LEARN: (_regrow, forest, window.learnt, cusum_of(self), work, votes, self.panel.seed),
        }

    def check(self) -> None:
        trees = self.learnt.trees
        check_range("column", trees.column, COLUMNS)
        check_range("left", trees.left + (~np.isnan(trees.threshold)).astype(int), NODES)
        check_range("depth", trees.depth, NODES)

    def forget(self, indices: I32) -> None:
        """Make a leaf of every node that splits on one of their columns."""
        trees = self.learnt.trees
        tree, node = np.nonzero(np.isin(trees.column, self._window.learnt.column[indices]))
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


@kernel
def _vote(step: Step, trees: Trees, point: Point, work: TreeScratch, votes: Votes) -> bool:
    _descend(trees, point.value, work.leaf)
    for group in range(_GROUPS):
        for c in range(step.classes):
            share = np.float32(0.0)
            for tree in range(group * _PER_GROUP, (group + 1) * _PER_GROUP):
                share += trees.shares[tree, work.leaf[tree], c]
            votes.cast[c, group] = share / _PER_GROUP
    return False


@kernel
def _regrow(
    step: Step,
    forest: Groups,
    window: Ring,
    cusum: Cusum,
    work: TreeScratch,
    votes: Votes,
    seed: int,
) -> bool:
    """The trees that are due."""
    learnt, since, weight = window.totals[LEARNT], labels_since_change(cusum), 0.0
    for group in range(_GROUPS):
        weight += votes.weight[group]
    slowing = 1 if weight > ACTIVE_WEIGHT else _IDLE_FACTOR
    slowing = _ASLEEP_FACTOR if is_asleep(votes.idle, 0) else slowing
    for group in range(_GROUPS):
        forgets = group < _GROUPS - 1
        rows = min(max(1, since) if forgets else learnt, learnt, _WINDOWS[group])
        # A group turns over once a window, and twice as fast while the window is filling.
        wait = slowing * rows / _PER_GROUP / (1 if rows == _WINDOWS[group] else 2)
        afresh = learnt == 1 or (has_just_changed(cusum) and forgets)
        if learnt - forest.latest[group] >= (1 if afresh else wait):
            for _ in range(_PER_GROUP if afresh else 1):
                tree = group * _PER_GROUP + forest.grown[group] % _PER_GROUP
                grow(forest.trees, tree, window, rows, step.classes, work, seed ^ learnt)
                forest.grown[group] += 1
            forest.latest[group] = learnt
    return False
