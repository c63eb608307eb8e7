"""Gradient boosting on binned rows. A tree grows by splitting whichever leaf gains most.

A whole fit is one call, so its thread never waits for the interpreter's lock on the way.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, F64, I64, U8, Array
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, kernel, outlined, whole
from latelearn.jit.lanes import WIDTH, load, spread, store
from latelearn.models.panel.trees import splitting
from latelearn.models.panel.trees.binning import FARTHEST_EDGE, MISSING, Binned
from latelearn.models.panel.trees.exits import ABSENT_CODE, MOST_LEAVES, Splits
from latelearn.models.panel.trees.splitting import (
    FEW_CATEGORIES,
    FEWEST_ROWS,
    GROUP_PENALTY,
    PENALTY,
    Leaf,
    gradient_of,
    hessian_of,
    score_of,
)

LEAVES = MOST_LEAVES - 1
_DEEPEST = 8
_TOTAL = 2.0**30  # to which the sizes of the gradients add up, as do the hessians
_LEAST_GAIN = 1 + 1e-6  # times a leaf's own score; less is rounding
# Of a leaf: its rows' place in `order`, and the rest of it. Then its best split.
_FIRST, _STOP, _DEPTH, _NODE, _SUMS, _HISTOGRAM, _PLACE, _CHOICE, _MISSING_IS_LEFT = range(9)
_GAIN, _PENALTY = range(2)


class Problem(NamedTuple):
    """Rows are padded to whole lanes. Of two classes, only the second has trees."""

    truth: F32  # [class or 0, row]: the number, or 1 for the row's class
    score: F32  # likewise; at first, the same for every row
    weight: F32  # by row
    columns: I64  # [tree, place]: those that it may split on
    rate: F64  # [1]


class _Work(NamedTuple):
    expected: F32  # [class or 0, row]
    sums: I64  # by row
    order: Array  # the rows, by leaf
    aside: Array
    histograms: I64  # [one for each leaf, place, bin]
    leaves: I64  # [leaf, field], as is the next
    amounts: F64
    is_left: U8  # by bin
    unit: F64  # [1]: a hessian of 1, in `sums`
    search: splitting.Scratch


def boost(data: Binned, problem: Problem, splits: Splits, value: F32) -> int:
    """Fill in the trees, for which there must be room. Returns how many nodes they have."""
    rows, bins = len(data.by_row), data.edges.shape[1]
    work = _Work(
        np.zeros_like(problem.score),
        np.zeros(rows, np.int64),
        np.zeros(rows, np.uint32),
        np.zeros(rows, np.uint32),
        np.zeros((LEAVES, problem.columns.shape[1], bins), np.int64),
        np.zeros((LEAVES, _MISSING_IS_LEFT + 1), np.int64),
        np.zeros((LEAVES, 2)),
        np.zeros(bins, np.uint8),
        np.zeros(1),
        splitting.new_scratch(bins),
    )
    return _boost(data, problem, work, splits, value)


@kernel
def _boost(all_data: Binned, problem: Problem, all_work: _Work, splits: Splits, value: F32) -> int:
    data, work = by_reference(all_data), by_reference(all_work)
    classes, nodes = len(problem.score), len(problem.columns)
    first = whole(classes == 2)
    for tree in range(len(problem.columns)):
        output, columns, leaves = first + tree % (classes - first), problem.columns[tree], 1
        if output == first:
            _expect(problem.score, work.expected)
        scale = _plant(problem, output, tree, work)
        _add_up(data, columns, work, whole(0))
        _find_split(data, columns, work, whole(0))
        while leaves < LEAVES:
            best = 0
            for leaf in range(leaves):
                best = leaf if work.amounts[leaf, _GAIN] > work.amounts[best, _GAIN] else best
            if not work.amounts[best, _GAIN] > 0:
                break
            column = columns[work.leaves[best, _PLACE]]
            _write_split(data, column, work, best, splits, nodes)
            _divide(data, column, work, best, leaves, nodes)
            if leaves + 1 < LEAVES and work.leaves[best, _DEPTH] < _DEEPEST:
                _examine(data, columns, work, best, leaves)
            leaves, nodes = leaves + 1, nodes + 2
        for leaf in range(leaves):
            own = work.leaves[leaf]
            hessian = hessian_of(own[_SUMS]) / work.unit[0] + work.amounts[leaf, _PENALTY]
            step = np.float32(-problem.rate[0] * gradient_of(own[_SUMS]) / scale / hessian)
            value[own[_NODE]] = step + (value[tree] if tree < classes - first else 0)
            for row in work.order[own[_FIRST] : own[_STOP]]:
                problem.score[output, row] += step
    return nodes


@inlined
def _expect(score: F32, expected: F32) -> None:
    """The probabilities, or the estimates."""
    for first in range(0, score.shape[1], WIDTH):
        highest, mass = load(score, (0, first)), spread(0.0)
        store(expected, (0, first), highest)
        for c in range(1, len(score)):
            highest = lanes.maximum(load(score, (c, first)), highest)
        for c in range(len(score) if len(score) > 1 else 0):
            store(expected, (c, first), lanes.exp(load(score, (c, first)) - highest))
            mass += load(expected, (c, first))
        for c in range(len(score) if len(score) > 1 else 0):
            store(expected, (c, first), load(expected, (c, first)) / mass)


@inlined
def _plant(problem: Problem, output: int, tree: int, work: _Work) -> float:
    """Make a root of all the rows. Returns what a gradient of 1 is in their sums."""
    expected, truth, weight = work.expected[output], problem.truth[output], problem.weight
    classes, sums, order = len(problem.score), work.sums, work.order
    # The hessian is `flat` + `bend` p (1 - p). With over two classes, each takes a shorter step.
    flat, bend = 1.0 * (classes == 1), classes / (classes - 1) if classes > 2 else classes - 1.0
    gradients = hessians = 1e-20
    for row in range(np.uint64(len(sums))):
        p = np.float64(expected[row])
        gradients += weight[row] * abs(p - truth[row])
        hessians += weight[row] * (flat + bend * p * (1 - p))
    scale, unit, total = _TOTAL / gradients, _TOTAL / hessians, whole(0)
    for row in range(np.uint64(len(sums))):
        p = np.float64(expected[row])
        hessian = max(0.0, flat + bend * p * (1 - p))
        sums[row] = splitting.packed(
            weight[row] * (p - truth[row]) * scale, weight[row] * hessian * unit
        )
        total += sums[row]
        order[row] = row
    root, work.unit[0], work.amounts[0, _PENALTY] = work.leaves[0], unit, PENALTY
    root[_FIRST] = root[_DEPTH] = root[_HISTOGRAM] = 0
    root[_STOP], root[_NODE], root[_SUMS] = len(sums), tree, total
    return scale


@outlined
def _add_up(data: Binned, columns: I64, work: _Work, leaf: int) -> None:
    """Its histogram. Four rows at a time, which share the work of finding each column."""
    own, bins, sums = work.leaves[leaf], data.by_row, work.sums
    histogram, rows = work.histograms[own[_HISTOGRAM]], work.order[own[_FIRST] : own[_STOP]]
    for place in range(np.uint64(len(columns))):
        for at in range(np.uint64(histogram.shape[1])):
            histogram[place, at] = 0
    quarter = np.uint64(len(rows) // 4)
    for i in range(quarter):  # rows that lie far apart are seldom in the same bin
        a, b = rows[i], rows[i + quarter]
        c, d = rows[i + quarter + quarter], rows[i + quarter + quarter + quarter]
        of_a, of_b, of_c, of_d = sums[a], sums[b], sums[c], sums[d]
        for place in range(np.uint64(len(columns))):
            column = np.uint64(columns[place])
            in_a, in_b, in_c, in_d = (
                bins[a, column],
                bins[b, column],
                bins[c, column],
                bins[d, column],
            )
            histogram[place, in_a] += of_a
            histogram[place, in_b] += of_b
            histogram[place, in_c] += of_c
            histogram[place, in_d] += of_d
    for row in rows[len(rows) // 4 * 4 :]:
        for place in range(len(columns)):
            histogram[place, bins[row, columns[place]]] += sums[row]


@outlined
def _find_split(data: Binned, columns: I64, work: _Work, leaf: int) -> None:
    own, unit = work.leaves[leaf], work.unit[0]
    rows, alone = own[_STOP] - own[_FIRST], score_of(own[_SUMS], PENALTY * unit)
    whole_leaf, best = Leaf(own[_SUMS], hessian_of(own[_SUMS]) / rows, unit), alone * _LEAST_GAIN
    work.amounts[leaf, _GAIN] = 0.0
    for place in range(len(columns) if rows >= 2 * FEWEST_ROWS else 0):
        by_bin = work.histograms[own[_HISTOGRAM], place][: data.bins[columns[place]]]
        if data.is_code[columns[place]]:
            split = splitting.by_category(by_bin, whole_leaf, work.search)
        else:
            split = splitting.by_threshold(by_bin, whole_leaf, work.search)
        if split.score > best:
            best, work.amounts[leaf, _GAIN] = split.score, split.score - alone
            own[_PLACE], own[_CHOICE] = place, split.choice
            own[_MISSING_IS_LEFT] = split.missing_is_left


@inlined
def _write_split(
    data: Binned, column: int, work: _Work, leaf: int, splits: Splits, children: int
) -> None:
    """Into the leaf's node, and into `is_left`."""
    own, is_code = work.leaves[leaf], data.is_code[column]
    node, choice, is_left = own[_NODE], own[_CHOICE], work.is_left
    for at in range(data.bins[column]):
        is_left[at] = choice >> at & 1 if is_code else at <= choice
    codes, threshold = np.uint64(choice) >> np.uint64(1), np.float32(np.nan)
    if not is_code:
        codes, threshold = np.uint64(0), max(np.float32(-FARTHEST_EDGE), data.edges[column, choice])
        # Where no value was missing during the fit, a missing one counts as 0.
        is_left[MISSING] = own[_MISSING_IS_LEFT] if data.has_missing[column] else threshold >= 0
    splits.column[node], splits.threshold[node] = column, threshold
    splits.codes[node] = codes | np.uint64(is_left[MISSING]) << np.uint64(ABSENT_CODE)
    splits.children[node, 0], splits.children[node, 1] = children + 1, children


@inlined
def _divide(data: Binned, column: int, work: _Work, leaf: int, new: int, children: int) -> None:
    """The leaf keeps its left side, and the new one gets its right. Rows stay in order."""
    left, right, bins, is_left = (
        work.leaves[leaf],
        work.leaves[new],
        data.by_column[column],
        work.is_left,
    )
    rows, aside, on_left = work.order[left[_FIRST] : left[_STOP]], work.aside, np.uint64(0)
    for i in range(np.uint64(len(rows))):
        row = rows[i]
        rows[on_left] = aside[i - on_left] = row
        on_left += np.uint64(is_left[bins[row]])
    for i in range(np.uint64(len(rows)) - on_left):
        rows[on_left + i] = aside[i]
    sums = whole(0)
    for at in range(data.bins[column]):
        sums += work.histograms[left[_HISTOGRAM], left[_PLACE], at] * is_left[at]
    right[_FIRST], right[_STOP] = left[_FIRST] + whole(on_left), left[_STOP]
    right[_SUMS], right[_NODE], right[_HISTOGRAM] = left[_SUMS] - sums, children + 1, new
    left[_STOP], left[_SUMS], left[_NODE] = right[_FIRST], sums, children
    left[_DEPTH] = right[_DEPTH] = left[_DEPTH] + 1
    is_grouped = data.is_code[column] and data.bins[column] > FEW_CATEGORIES
    for side in (leaf, new):
        work.amounts[side, _GAIN] = 0.0
        work.amounts[side, _PENALTY] = PENALTY + GROUP_PENALTY * is_grouped


@inlined
def _examine(data: Binned, columns: I64, work: _Work, left: int, right: int) -> None:
    """Only the smaller side's rows are added up. The other has the rest of their parent's."""
    leaves, histograms = work.leaves, work.histograms
    on_left, on_right = (
        leaves[left, _STOP] - leaves[left, _FIRST],
        leaves[right, _STOP] - leaves[right, _FIRST],
    )
    if max(on_left, on_right) < 2 * FEWEST_ROWS:
        return
    smaller, larger = (left, right) if on_left < on_right else (right, left)
    parents = leaves[left, _HISTOGRAM]
    leaves[smaller, _HISTOGRAM], leaves[larger, _HISTOGRAM] = right, parents
    _add_up(data, columns, work, smaller)
    rest, part = histograms[parents], histograms[right]
    for place in range(np.uint64(len(columns))):
        for at in range(np.uint64(rest.shape[1])):
            rest[place, at] -= part[place, at]
    _find_split(data, columns, work, left)
    _find_split(data, columns, work, right)
