"""The boosted trees' fit, beside LightGBM's and on awkward examples."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit, softmax

from latelearn.models.panel.members import boosted
from latelearn.models.panel.shared.examples import Batch
from latelearn.models.panel.trees import fitting
from latelearn.models.panel.trees.binning import binned
from latelearn.models.panel.trees.exits import ABSENT_CODE, check_trees, new_search

# By the number of classes: the objective, the rounds, the rate and the half-life.
RECIPES = {
    0: ("regression", 100, 0.08, 0.3),
    2: ("binary", 50, 0.16, 1.0),
    4: ("multiclass", 25, 0.3, 1.0),
}


def batch_of(x, y, weights=1, codes=()):
    about = np.c_[y, np.ones(len(y)) * weights, np.arange(len(y))].astype("f4")
    is_code = np.isin(np.arange(x.shape[1]), codes)
    return Batch(np.ascontiguousarray(x, "f4"), about, is_code, np.zeros(x.shape[1]))


def fitted(x, y, classes, **how):
    ensemble = fitting.fit(batch_of(x, y, **how), classes, 0)
    check_trees(ensemble.splits, int(ensemble.sizes[fitting.TREES]))
    return ensemble


def answers(ensemble, x, classes):
    """With a rate of 0, training leaves the scores and changes nothing."""
    still, out = ensemble._replace(rate=np.zeros(1)), np.zeros(max(1, classes))
    work, given = boosted._Scratch(new_search(x.shape[1], fitting.MOST_TREES), out), []
    for row in x:
        boosted._catch_up(still, work, float(not classes), batch_of(row[None], [0]))
        given.append(out.copy())
    return np.array(given)[:, {0: 0, 2: 1}.get(classes, slice(None))]


def mixed(random, size, classes):
    """A code and three numbers. Some are missing, which says something in the first number."""
    x = np.c_[random.integers(63, size=size), random.normal(size=(size, 3))]
    x[random.random(size) < 0.15, 0] = x[random.random(size) < 0.2, 1] = np.nan
    y = (x[:, 0] % 3 == 0) + ~(x[:, 1] < 0.3) * 2.0 + (x[:, 2] * x[:, 3] < 0)
    return x, np.where(random.random(size) < 0.2, random.permutation(y), y) % (classes or 9)


@pytest.mark.parametrize("classes", RECIPES)
@pytest.mark.parametrize("size", [300, 8000])
def test_it_is_as_accurate_as_lightgbm(random, classes, size):
    (x, y), (later, truth) = mixed(random, size, classes), mixed(random, 3000, classes)
    objective, rounds, rate, half_life = RECIPES[classes]
    weights = 2 ** np.linspace(0, 1 / half_life, size)
    settings = {"objective": objective, "num_class": classes if classes > 2 else 1, "verbose": -1}
    settings |= {"max_depth": 8, "max_bin": 63, "lambda_l2": 5, "eta": rate, "num_threads": 1}
    data = lightgbm.Dataset(x, y, weight=weights / weights.mean(), categorical_feature=[0])

    def loss(given):
        if not classes:
            return np.mean((given - truth) ** 2)
        chances = np.c_[1 - given, given] if classes == 2 else given
        return -np.log(chances[np.arange(len(truth)), truth.astype(int)]).mean()

    theirs = loss(lightgbm.train(settings, data, rounds).predict(later))
    ours = loss(answers(fitted(x, y, classes, codes=[0]), later, classes))
    assert ours == pytest.approx(theirs, rel=0.04)


@pytest.mark.parametrize("classes", RECIPES)
def test_the_kernel_answers_as_a_walk_down_each_tree_does(random, classes):
    x, y = mixed(random, 2000, classes)
    ensemble, x = fitted(x, y, classes, codes=[0]), x[:300].astype("f4")
    x[::3, 3] = np.nan  # none was missing in the fit
    splits, (trees, outputs) = ensemble.splits, ensemble.sizes
    node = np.tile(np.arange(trees), (len(x), 1))
    for _ in range(8):
        value, threshold = np.take_along_axis(x, splits.column[node], 1), splits.threshold[node]
        by_code = np.isnan(value) | np.isnan(threshold)
        code = np.nan_to_num(value * by_code, nan=ABSENT_CODE).astype(np.uint64)
        is_left = np.where(by_code, splits.codes[node] >> code & np.uint64(1), value <= threshold)
        node = splits.children[node, is_left]
    scores = ensemble.value[node].reshape(len(x), -1, outputs).sum(axis=1, dtype=float).squeeze()
    expected = {0: scores, 2: expit(scores), 4: softmax(scores, axis=-1)}[classes]
    np.testing.assert_allclose(answers(ensemble, x, classes), expected, rtol=0, atol=1e-5)


def test_a_leaf_has_twenty_rows_and_a_tree_eight_levels(random):
    x = random.exponential(size=(5000, 1))
    splits = (ensemble := fitted(x, x[:, 0] ** 4, 0)).splits
    for tree in range(ensemble.sizes[fitting.TREES]):
        node = np.full(len(x), tree)
        for _ in range(8):
            node = splits.children[node, 1 * (x[:, 0].astype("f4") <= splits.threshold[node])]
        assert (splits.children[node, 0] == node).all()
        assert np.bincount(node)[node].min() >= 15  # as judged by their weights


def test_a_value_that_was_never_missing_counts_as_zero(random):
    x = random.normal(size=(2000, 1))
    given = answers(fitted(x, np.sin(2 * x[:, 0] + 1), 0), np.array([[np.nan], [0], [-1]]), 0)
    assert given[0] == given[1] != given[2]


def test_being_there_at_all_can_be_the_rule(random):
    x = np.where(random.random((500, 1)) < 0.5, 1, np.nan)
    given = answers(fitted(x, np.isnan(x[:, 0]), 2), np.array([[np.nan], [1]]), 2)
    np.testing.assert_allclose(given, [1, 0], atol=0.02)


def test_weights_count(random):
    y = np.arange(4000) % 2
    ensemble = fitted(random.integers(2, size=(4000, 1)), y, 2, weights=1 + 8 * y)
    np.testing.assert_allclose(answers(ensemble, np.array([[0], [1]]), 2), 0.9, atol=0.01)


@pytest.mark.parametrize("classes", [0, 2, 32])
@pytest.mark.parametrize("size", [1, 41, 700])
def test_awkward_examples_give_sound_trees(random, classes, size):
    wild = random.choice([-1e30, -1e-40, 0, 1e-40, 1e30, np.nan], size)
    x = np.c_[wild, np.full(size, np.nan), np.ones(size), random.choice([0, 62], size)]
    for y in np.zeros(size), random.integers(classes or 10**9, size=size):
        for weights in 1e-20, 10.0 ** random.integers(-9, 9, size):
            for columns in slice(None), slice(1, 3):
                ensemble = fitted(x[:, columns], y, classes, weights=weights, codes=[3])
                assert np.isfinite(answers(ensemble, x[:9, columns], classes)).all()


@pytest.mark.parametrize("most", [64, 256])
def test_bins_hold_about_as_many_and_a_common_value_has_its_own(random, most):
    x = random.normal(size=(20_000, 1)).astype("f4")
    x[::2] = 0
    data = binned(x, np.zeros(1, bool), most, np.arange(len(x)))
    bins, edges = data.by_column[0], data.edges[0]
    assert ((edges[bins - 1] < x[:, 0]) & (x[:, 0] <= edges[bins])).all()
    sizes = np.sort(np.bincount(bins)[1:])
    assert len(sizes) >= most - 2
    assert sizes[-1] == len(x) / 2
    assert sizes[-2] < 1.5 * len(x) / 2 / (most - 2)
