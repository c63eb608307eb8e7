"""The best split of a leaf, from the sums of its rows' gradients and hessians in each bin.

Both sums are whole numbers, in the two halves of one word. So a row takes one addition for each
column, and a leaf's sums are exactly its parent's less its sibling's. The rules are those of
LightGBM (Ke et al., 2017), and like it we judge how many rows a bin has by its hessian.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I64
from latelearn.jit.compiled import inlined, whole
from latelearn.jit.lanes import NUMBERS, WIDTH, if_equal, if_less, load, spread, store
from latelearn.models.panel.trees.binning import MISSING

PENALTY = 5.0  # added to a leaf's hessian
FEWEST_ROWS = 20  # of a leaf
_LEAST_HESSIAN = 1e-3
# Categories can be grouped in so many ways that chance would otherwise find a good one.
GROUP_PENALTY, _PRIOR_ROWS, _FEWEST_IN_GROUP = 10.0, 10.0, 100
FEW_CATEGORIES = 4  # bins, of which one is set against the rest with no such care


class Leaf(NamedTuple):
    sums: int
    per_row: float  # its mean hessian, in the units of `sums`
    unit: float  # a hessian of 1, in those


class Split(NamedTuple):
    score: float  # of both sides together; 0 if there is no split
    choice: int  # the last bin on the left, or a bit for each of the categories' bins that are
    missing_is_left: bool


class Scratch(NamedTuple):
    gradient: F32  # by bin, as are the others
    hessian: F32
    ranked: I64


def new_scratch(bins: int) -> Scratch:
    return Scratch(lanes.zeros(bins), lanes.zeros(bins), np.zeros(bins, np.int64))


@inlined
def packed(gradient: float, hessian: float) -> int:
    """Each is below 2**31, as is its sum over any rows. The hessian is not negative."""
    return whole(np.int32(gradient)) << 32 | whole(np.int32(hessian))


@inlined
def gradient_of(sums: int) -> float:
    return float(sums >> 32)


@inlined
def hessian_of(sums: int) -> float:
    return float(sums & 0xFFFFFFFF)


@inlined
def score_of(sums: int, penalty: float) -> float:
    """Twice the loss that a leaf's value takes away."""
    return gradient_of(sums) ** 2 / (hessian_of(sums) + penalty)


@inlined
def _least(leaf: Leaf, rows: float) -> float:
    """The hessian of a side that has so many rows."""
    return max((rows - 0.5) * leaf.per_row, _LEAST_HESSIAN * leaf.unit)


@inlined
def by_threshold(by_bin: I64, leaf: Leaf, work: Scratch) -> Split:
    """Missing values are tried on both sides."""
    so_far, bins = whole(0), len(by_bin)
    store(work.hessian, (bins - 1) // WIDTH * WIDTH, np.nan)  # so that spare lanes never win
    for at in range(np.uint64(bins)):
        so_far += by_bin[at]
        work.gradient[at], work.hessian[at] = np.int32(so_far >> 32), np.int32(so_far)
    gradient, hessian = spread(gradient_of(leaf.sums)), spread(hessian_of(leaf.sums))
    least, penalty, best = _least(leaf, FEWEST_ROWS), PENALTY * leaf.unit, Split(0.0, 0, True)
    for side in range(1 + (by_bin[MISSING] != 0)):
        moved, highest, place = by_bin[MISSING] * side, spread(0.0), spread(0.0)
        for first in range(0, bins, WIDTH):
            left = load(work.gradient, first) - gradient_of(moved)
            on_left = load(work.hessian, first) - hessian_of(moved)
            right, on_right = gradient - left, hessian - on_left
            score = left * left / (on_left + penalty) + right * right / (on_right + penalty)
            score = if_less(least, lanes.minimum(on_left, on_right), score, 0.0)
            place = if_less(highest, score, load(NUMBERS, 0) + first, place)
            highest = lanes.maximum(score, highest)
        most = np.float64(lanes.most(highest))
        if most > best.score:
            best = Split(most, int(lanes.least(if_equal(highest, most, place, np.inf))), side == 0)
    last = best.choice  # where the leaf has no rows, the threshold goes to the middle of the gap
    while last + 1 < bins and not by_bin[last + 1]:
        last += 1
    return Split(best.score, (best.choice + last) // 2, best.missing_is_left)


@inlined
def by_category(by_bin: I64, leaf: Leaf, work: Scratch) -> Split:
    """The left side has the categories with the lowest, or with the highest, mean gradients."""
    least, penalty, best = _least(leaf, FEWEST_ROWS), PENALTY * leaf.unit, Split(0.0, 0, False)
    if len(by_bin) <= FEW_CATEGORIES:
        for at in range(len(by_bin)):
            left, right = by_bin[at], leaf.sums - by_bin[at]
            score = score_of(left, penalty) + score_of(right, penalty)
            if score > best.score and min(hessian_of(left), hessian_of(right)) > least:
                best = Split(score, 1 << at, False)
        return best
    group, penalty = _least(leaf, _FEWEST_IN_GROUP), penalty + GROUP_PENALTY * leaf.unit
    used = _rank(by_bin, leaf, work) if hessian_of(leaf.sums) > 2 * group else 0
    for end in range(2):
        left = tried = chosen = whole(0)
        for i in range((used + 1) // 2):
            at = work.ranked[used - 1 - i if end else i]
            left, chosen = left + by_bin[at], chosen | 1 << at
            if min(hessian_of(left - tried), hessian_of(leaf.sums - left)) > group:
                tried, score = left, score_of(left, penalty) + score_of(leaf.sums - left, penalty)
                if score > best.score:
                    best = Split(score, chosen, False)
    return best


@inlined
def _rank(by_bin: I64, leaf: Leaf, work: Scratch) -> int:
    """List the bins that have enough rows, by their mean gradient. Returns how many there are."""
    means, used, enough = work.gradient, 0, (_PRIOR_ROWS - 0.5) * leaf.per_row
    store(means, (len(by_bin) - 1) // WIDTH * WIDTH, np.inf)
    for at in range(len(by_bin)):
        hessian = hessian_of(by_bin[at])
        mean = gradient_of(by_bin[at]) / (hessian + _PRIOR_ROWS * leaf.unit)
        means[at], work.ranked[at] = mean if hessian > enough else np.inf, -1
    for at in range(len(by_bin)):
        if means[at] < np.inf:
            lower = spread(0.0)
            for first in range(0, len(by_bin), WIDTH):
                lower += if_less(load(means, first), means[at], 1.0, 0.0)
            rank = int(lanes.total(lower))
            while work.ranked[rank] >= 0:  # another has the same mean
                rank += 1
            work.ranked[rank] = at
            used += 1
    return used
