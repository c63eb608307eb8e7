"""Has LightGBM fit boosted trees to a batch of examples, and copies them into arrays."""

import re
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, Array
from latelearn.models.panel.shared.examples import TARGET, WEIGHT, Batch
from latelearn.models.panel.trees import lightgbm_api
from latelearn.models.panel.trees.exits import (
    ABSENT_CODE,
    MOST_LEAVES,
    Exits,
    Splits,
    exits_of,
    new_splits,
)

MOST_TREES, MOST_CLASSES = 256, 32
TREES, OUTPUTS = range(2)
_SETTINGS = {
    "num_leaves": MOST_LEAVES - 1,
    "max_depth": 8,
    "max_bin": 63,
    "lambda_l2": 5,
    "bin_construct_sample_cnt": 5000,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# A rare class may begin at a threshold far out in a column's tail, which 63 bins cannot place.
_FINE_BINS, _RARE = {"max_bin": 255, "bin_construct_sample_cnt": 20_000}, 0.1


class _Recipe(NamedTuple):
    objective: str
    rounds: int
    rate: float
    half_life: float  # of an example's weight, in windows
    leaf_rate: float  # between fits


_FOR_NUMBERS = _Recipe("regression", 100, 0.08, 0.3, 0.07)
_FOR_TWO_CLASSES = _Recipe("binary", 50, 0.16, 1.0, 0.1)
_FOR_MORE_CLASSES = _Recipe("multiclass", 25, 0.3, 1.0, 0.01)
_FEWEST_COLUMNS = 4  # that a tree may choose from, so that it finds how they interact
_WILD_SHARE = 0.001  # of the targets at each end, which are drawn in
# The bits of a split's `decision_type`.
_BY_CATEGORY, _MISSING_GOES_LEFT, _SAW_MISSING = 1, 2, 8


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
    outputs, columns = classes if classes > 2 else 1, len(batch.is_code)
    targets, weights = batch.about[:, TARGET].copy(), batch.about[:, WEIGHT].copy()
    if not classes:
        ordered, wild = (
            np.sort(targets),
            min(len(targets) // 2, 1 + int(_WILD_SHARE * len(targets))),
        )
        targets = targets.clip(ordered[wild], ordered[-1 - wild])
    recency = 2 ** np.linspace(0, 1 / recipe.half_life, len(targets), dtype=np.float32)
    settings = _SETTINGS | {
        "objective": recipe.objective,
        "num_class": outputs,
        "learning_rate": recipe.rate,
        "feature_fraction": max(min(0.7, 4 / columns**0.5), min(1, _FEWEST_COLUMNS / columns)),
        "categorical_feature": ",".join(map(str, np.flatnonzero(batch.is_code))),
        "seed": seed % 2**31,
    }
    if searches_tails and classes == 2 and not _RARE < targets.mean() < 1 - _RARE:
        settings |= _FINE_BINS
    rounds = min(recipe.rounds, MOST_TREES // outputs)
    weights *= recency / recency.mean()
    model = lightgbm_api.train(batch.values, targets, weights, settings, rounds)
    ensemble = parsed(model, outputs)
    ensemble.rate[0] = recipe.leaf_rate
    return ensemble


def parsed(model: str, outputs: int) -> Ensemble:
    """From LightGBM's text format. All trees are read at once, since this holds up the rows."""
    text = model.partition("end of trees")[0]

    def field(name: str, kind: type = np.int64) -> Array:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)

    leaves = field("num_leaves")
    ends = len(leaves) + np.cumsum(2 * leaves - 2)

    def nodes(tree: I64, number: I64) -> I64:
        """The roots come first. LightGBM calls leaf i -1 - i, so it counts back from the end."""
        place = np.where(number < 0, number + 2 * leaves[tree] - 1, number)
        return np.where(place == 0, tree, ends[tree] - 2 * leaves[tree] + 1 + place)

    ensemble, (tree, leaf) = new_ensemble(int(ends[-1])), _numbered(leaves)
    ensemble.value[nodes(tree, -1 - leaf)] = field("leaf_value", np.float64)
    tree, number = _numbered(leaves - 1)
    own, splits, kinds = ensemble.splits, nodes(tree, number), field("decision_type")
    threshold, by_category = field("threshold", np.float64), kinds & _BY_CATEGORY > 0
    own.column[splits] = field("split_feature")
    own.children[splits, 0] = nodes(tree, field("right_child"))
    own.children[splits, 1] = nodes(tree, field("left_child"))
    own.threshold[splits] = np.where(by_category, np.nan, threshold.clip(-1e38, 1e38))
    # Where no value was missing during the fit, a missing one counts as 0.
    missing_is_left = np.where(kinds & _SAW_MISSING, kinds & _MISSING_GOES_LEFT, threshold >= 0)
    own.codes[splits] = (missing_is_left > 0).astype(np.uint64) << np.uint64(ABSENT_CODE)
    # A split by category has one or two words of 32 codes. Each tree's boundaries begin at 0.
    sizes = np.diff(field("cat_boundaries"))
    split, word = _numbered(sizes[sizes > 0])
    words = field("cat_threshold", np.uint64) << (32 * word).astype(np.uint64)
    own.codes[splits[by_category]] = 0
    np.add.at(own.codes, splits[by_category][split], words)
    ensemble.sizes[:] = len(leaves), outputs
    return indexed(ensemble)


def _numbered(counts: I64) -> tuple[I64, I64]:
    """For groups of these sizes: each item's group, and its number within that."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]
