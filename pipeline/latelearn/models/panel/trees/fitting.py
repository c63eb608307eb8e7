"""Fits boosted trees to a batch of examples, by a recipe for the kind of label."""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.lanes import filled_up
from latelearn.models.panel.shared.examples import TARGET, WEIGHT, Batch
from latelearn.models.panel.trees.binning import binned
from latelearn.models.panel.trees.boosting import LEAVES, Problem, boost
from latelearn.models.panel.trees.exits import Exits, Splits, exits_of, new_splits

MOST_TREES, MOST_CLASSES = 256, 32
TREES, OUTPUTS = range(2)
# The most bins of a column, and the rows by which they are placed. A rare class may begin at a
# threshold far out in a column's tail, which the usual ones cannot place.
_BINS, _FINE_BINS, _RARE = (64, 5000), (256, 20_000), 0.1


class _Recipe(NamedTuple):
    rounds: int
    rate: float
    half_life: float  # of an example's weight, in windows
    leaf_rate: float  # between fits


_FOR_NUMBERS = _Recipe(100, 0.08, 0.3, 0.07)
_FOR_TWO_CLASSES = _Recipe(50, 0.16, 1.0, 0.1)
_FOR_MORE_CLASSES = _Recipe(25, 0.3, 1.0, 0.01)
_FEWEST_COLUMNS = 4  # that a tree may choose from, so that it finds how they interact
_WILD_SHARE = 0.001  # of the targets at each end, which are drawn in


class Ensemble(NamedTuple):
    """Tree t adds to output t modulo their number."""

    splits: Splits
    value: F32  # by node
    sizes: I64  # TREES and OUTPUTS
    rate: F64  # [1]: the step of all of an output's leaves together
    exits: Exits  # worked out from the splits, and not stored


def new_ensemble(nodes: int = 0) -> Ensemble:
    """Once it has been filled, it must be `indexed`."""
    value, sizes = np.zeros(nodes, np.float32), np.zeros(2, np.int64)
    return Ensemble(new_splits(nodes), value, sizes, np.zeros(1), exits_of(new_splits(0), 0))


def indexed(ensemble: Ensemble) -> Ensemble:
    return ensemble._replace(exits=exits_of(ensemble.splits, int(ensemble.sizes[TREES])))


def fit(batch: Batch, classes: int, seed: int, *, searches_tails: bool = False) -> Ensemble:
    """`classes` is 0 for regression. `searches_tails` spends more time where a class is rare."""
    if not batch.values.size or classes == 1 or classes > MOST_CLASSES:
        return new_ensemble()
    recipe = {0: _FOR_NUMBERS, 2: _FOR_TWO_CLASSES}.get(classes, _FOR_MORE_CLASSES)
    outputs = classes if classes > 2 else 1
    targets, weights = batch.about[:, TARGET].copy(), batch.about[:, WEIGHT].copy()
    if not classes:
        ordered, wild = (
            np.sort(targets),
            min(len(targets) // 2, 1 + int(_WILD_SHARE * len(targets))),
        )
        targets = targets.clip(ordered[wild], ordered[-1 - wild])
    recency = 2 ** np.linspace(0, 1 / recipe.half_life, len(targets), dtype=np.float32)
    weights *= recency / recency.mean()
    is_fine = searches_tails and classes == 2 and not _RARE < targets.mean() < 1 - _RARE
    (most_bins, sampled), random = _FINE_BINS if is_fine else _BINS, np.random.default_rng(seed)
    data = binned(
        batch.values, batch.is_code, most_bins, random.permutation(len(targets))[:sampled]
    )
    truth = targets == np.arange(classes)[:, None] if classes else targets[None]
    start = _start(np.average(truth, 1, weights.astype(np.float64)))
    trees = outputs * min(recipe.rounds, MOST_TREES // outputs)
    padded = np.zeros((2, len(truth), filled_up(len(targets))), np.float32)
    padded[0, :, : len(targets)], padded[1] = truth, start[:, None]
    columns = _drawn(
        np.flatnonzero(data.bins > 2 - data.has_missing), len(data.bins), trees, random
    )
    problem = Problem(padded[0], padded[1], weights, columns, np.array([recipe.rate]))
    room = new_ensemble(trees * (2 * LEAVES - 1))
    room.value[:outputs] = start[-outputs:]
    nodes = boost(data, problem, room.splits, room.value)
    room.sizes[:], room.rate[0] = (trees, outputs), recipe.leaf_rate
    splits = Splits._make(array[:nodes] for array in room.splits)
    return indexed(room._replace(splits=splits, value=room.value[:nodes]))


def _start(means: F64) -> F64:
    """The scores that give the mean label. Of two classes, the first's stays 0."""
    if len(means) == 1:
        return means
    logs: F64 = np.log(means.clip(1e-15))
    return logs - logs[0] if len(means) == 2 else logs


def _drawn(useful: I64, columns: int, trees: int, random: np.random.Generator) -> I64:
    """For each tree, its share of the useful columns."""
    share = max(min(0.7, 4 / columns**0.5), min(1, _FEWEST_COLUMNS / columns))
    shuffled = random.permuted(np.tile(useful, (trees, 1)), axis=1)
    return shuffled[:, : max(2, round(share * len(useful)))].copy()
