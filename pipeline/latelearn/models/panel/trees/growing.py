"""Grows one decision tree from the latest rows of the window.

A node tries sixteen thresholds at once on each of half the columns, then sixteen more around the
best. Its rows stay sorted by class, so that a count needs no histogram.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I32, U8
from latelearn.jit.compiled import inlined, inner
from latelearn.jit.lanes import WIDTH, Lanes, if_equal, if_less, load, spread
from latelearn.jit.randomness import uniform
from latelearn.models.panel.shared.window import (
    ABSENT,
    COLUMNS,
    LEARNT,
    ROWS,
    USED,
    WITHDRAWN,
    Ring,
)

U16 = NDArray[np.uint16]

NODES = 511
_DEEPEST = 14
_FEWEST = 4  # rows that may be split
_BY_CHANCE = 2.0  # times a node's impurity: what a split must gain, as one on noise gains about 1
_INHERITED = 1.0  # rows' worth of its parent's shares in a node's
_FIRST, _STOP, _DEPTH = range(3)
_STEPS = (np.arange(WIDTH, dtype=np.float32) + 0.5) / WIDTH


class Trees(NamedTuple):
    column: U8  # [tree, node], as are the next two
    threshold: F32  # NaN in a leaf
    left: U16  # the right child follows it
    depth: I32  # by tree
    shares: F32  # [tree, node, class]


class TreeScratch(NamedTuple):
    leaf: U16  # by tree
    order: U16  # rows of the window, by node and then by class
    aside: U16
    span: I32  # [node, (_FIRST, _STOP, _DEPTH)]: its part of `order`
    ends: I32  # by class: where its rows end, within the node in hand
    columns: I32
    thresholds: F32


def new_tree_scratch(trees: int, classes: int) -> TreeScratch:
    return TreeScratch(
        leaf=np.zeros(trees, np.uint16),
        order=np.zeros(ROWS, np.uint16),
        aside=np.zeros(ROWS, np.uint16),
        span=np.zeros((NODES, 3), np.int32),
        ends=np.zeros(classes, np.int32),
        columns=np.zeros(COLUMNS, np.int32),
        thresholds=lanes.zeros(WIDTH),
    )


@inner
def grow(
    trees: Trees, tree: int, window: Ring, rows: int, classes: int, work: TreeScratch, seed: int
) -> None:
    """Level by level, so that a tree that runs out of nodes is still even."""
    rows = _sort_by_class(window, rows, classes, work)
    for column in range(window.totals[USED]):
        work.columns[column] = column
        window.importance[column] = max(window.importance[column] * 0.97, 1e-9)
    span = work.span
    span[0, _FIRST], span[0, _STOP], span[0, _DEPTH] = 0, rows, 0
    for c in range(classes):
        trees.shares[tree, 0, c] = 1 / classes
    nodes = 1
    for node in range(NODES):
        if node == nodes:
            break
        first, stop, depth = span[node, _FIRST], span[node, _STOP], span[node, _DEPTH]
        trees.left[tree, node], trees.threshold[tree, node] = node, np.nan
        trees.column[tree, node], trees.depth[tree] = 0, depth
        purity = _count(trees.shares, tree, node, window, classes, work)
        impurity = 1 - purity / (stop - first)
        if impurity < 1e-5 or depth == _DEEPEST or nodes == NODES or stop - first < _FEWEST:
            continue
        place = tree * NODES + node
        column, threshold, split = _best_split(window, first, stop, classes, work, seed, place)
        gain = split - purity - _BY_CHANCE * impurity
        if gain <= 0:
            continue
        window.importance[column] += gain
        middle, threshold = _part(window.values, column, threshold, first, stop, work)
        trees.column[tree, node], trees.threshold[tree, node] = column, threshold
        trees.left[tree, node] = nodes
        span[nodes, _FIRST], span[nodes, _STOP] = first, middle
        span[nodes + 1, _FIRST], span[nodes + 1, _STOP] = middle, stop
        for child in range(nodes, nodes + 2):
            span[child, _DEPTH] = depth + 1
            for c in range(classes):
                trees.shares[tree, child, c] = trees.shares[tree, node, c]
        nodes += 2


@inlined
def _sort_by_class(window: Ring, rows: int, classes: int, work: TreeScratch) -> int:
    """Returns how many of the rows still have a label."""
    learnt, ends = window.totals[LEARNT], work.ends
    for c in range(classes):
        ends[c] = 0
    for row in range(learnt - rows, learnt):
        ends[int(window.label[row % ROWS])] += window.weight[row % ROWS] > 2 * WITHDRAWN
    before = 0
    for c in range(classes):
        ends[c], before = before, before + ends[c]
    for row in range(learnt - rows, learnt):
        c = int(window.label[row % ROWS])
        if window.weight[row % ROWS] > 2 * WITHDRAWN:
            work.order[ends[c]] = row % ROWS
            ends[c] += 1
    return before


@inlined
def _count(
    shares: F32, tree: int, node: int, window: Ring, classes: int, work: TreeScratch
) -> float:
    """Find where each class ends, and blend the node's shares into its parent's.

    Returns its purity: the sum of the squared counts over the rows, which Gini's rule maximises.
    The rows' weights count in the shares, but not in the choice of splits.
    """
    at, stop = work.span[node, _FIRST], work.span[node, _STOP]
    rows, squares, mass, label = stop - at, 0, 0.0, window.label
    for c in range(classes):
        begin, beyond = at, stop
        while at < beyond:
            middle = (at + beyond) // 2
            at, beyond = (middle + 1, beyond) if label[work.order[middle]] <= c else (at, middle)
        work.ends[c] = at
        squares += (at - begin) ** 2
        weight = 0.0
        for row in work.order[begin:at]:
            weight += window.weight[row]
        shares[tree, node, c] = weight + _INHERITED * shares[tree, node, c]
        mass += weight
    for c in range(classes):
        shares[tree, node, c] = max(shares[tree, node, c] / (mass + _INHERITED), 1e-9)
    return float(squares / rows)


@inlined
def _below(limit: int, seed: int, place: int, draw: int) -> int:
    return min(limit - 1, int((uniform(seed, place, draw, -1) + 1.0) / 2 * limit))


@inner
def _best_split(
    window: Ring, first: int, stop: int, classes: int, work: TreeScratch, seed: int, place: int
) -> tuple[int, float, float]:
    """The column, the threshold, and the summed purity of the two sides."""
    used, rows, values = window.totals[USED], stop - first, window.values
    best_column, best, cut, low, high = 0, -1.0, 0.0, 0.0, 0.0
    for tried in range(used):
        if tried >= max(4, (used + 1) // 2) and best > 0:  # half, or more if those were constant
            break
        pick = tried + _below(used - tried, seed, place, 2 * tried)
        column = work.columns[pick]
        work.columns[pick], work.columns[tried] = work.columns[tried], column
        offset = _below(rows, seed, place, 2 * tried + 1)
        for lane in range(WIDTH):
            row = work.order[np.uint32(first + (lane * rows + offset) // WIDTH)]
            work.thresholds[lane] = values[np.uint32(column), row]
        thresholds = load(work.thresholds, 0)
        purity = _purities(values, column, thresholds, first, classes, work)
        if lanes.most(purity) > best:
            best_column, best = column, lanes.most(purity)
            cut = lanes.most(if_equal(purity, best, thresholds, ABSENT))
            low = lanes.most(if_less(thresholds, cut, thresholds, ABSENT))
            high = lanes.least(if_less(cut, thresholds, thresholds, np.inf))
    if rows > WIDTH and best > 0 and cut != ABSENT:
        low, high = cut if low == ABSENT else low, cut if high == np.inf else high
        thresholds = load(_STEPS, 0) * (high - low) + low
        purity = _purities(values, best_column, thresholds, first, classes, work)
        if lanes.most(purity) > best:
            best = lanes.most(purity)
            cut = lanes.most(if_equal(purity, best, thresholds, ABSENT))
    return best_column, cut, best


@inlined
def _purities(
    values: F32, column: int, thresholds: Lanes, first: int, classes: int, work: TreeScratch
) -> Lanes:
    """For each threshold, or -1 where it would leave one side empty."""
    left_rows = right_rows = left_squares = right_squares = spread(0.0)
    for c in range(classes):
        stop, right = work.ends[c], spread(0.0)
        for at in range(np.uint32(first), np.uint32(stop)):
            right = if_less(
                thresholds, values[np.uint32(column), work.order[at]], right + 1.0, right
            )
        left = spread(stop - first) - right
        left_rows += left
        right_rows += right
        left_squares += left * left
        right_squares += right * right
        first = stop
    both = left_rows * right_rows
    return if_less(0.0, both, (left_squares * right_rows + right_squares * left_rows) / both, -1.0)


@inlined
def _part(
    values: F32, column: int, threshold: float, first: int, stop: int, work: TreeScratch
) -> tuple[int, float]:
    """Move the rows at or below a threshold to the front, keeping their order.

    Returns where the others begin, and the threshold moved to the middle of the gap.
    """
    left, right, cut = np.uint32(first), np.uint32(0), np.float32(threshold)
    below, above = np.float32(ABSENT), np.float32(np.inf)
    for at in range(np.uint32(first), np.uint32(stop)):
        row = work.order[at]
        value = values[np.uint32(column), row]
        work.order[left] = work.aside[right] = row
        left += np.uint32(value <= cut)
        right += np.uint32(value > cut)
    for at in range(right):
        work.order[left + at] = work.aside[at]
    if stop - first <= 4 * WIDTH:  # with more rows, the gap is too narrow to matter
        for at in range(np.uint32(first), left):
            below = max(below, values[np.uint32(column), work.order[at]])
        for at in range(right):
            above = min(above, values[np.uint32(column), work.aside[at]])
        cut = (below + above) / np.float32(2)
    return int(left), float(cut)
