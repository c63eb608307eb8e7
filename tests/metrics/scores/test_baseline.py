import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from latelearn.metrics.scores.baseline import Answered, BaselineScores


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def world(seed=0, size=4000, shift=-3.0, noise=(1.0, 1.0)):
    """Labels, and two models' probabilities. Each model's errors persist for 40 rows."""
    rng = np.random.default_rng(seed)
    odds = shift + 1.5 * rng.normal(size=size)
    errors = rng.normal(size=(2, size // 40)).repeat(40, axis=1) * np.array(noise)[:, None]
    return (rng.random(size) < sigmoid(odds)) * 1.0, *sigmoid(odds + errors)


def compared(truths, chances, baselines, classes=(0, 1), batch=10**6):
    scores = BaselineScores(list(classes), 1)
    for first in range(0, len(truths), batch):
        part = slice(first, first + batch)
        scores.add(Answered(truths[part], chances[part].round(), chances[part], baselines[part]))
    return scores.comparison()


def average_precision(truths, scores):
    return np.mean([truths[scores >= score].mean() for score in scores[truths == 1]])


@pytest.mark.parametrize(
    ("kind", "scale"),
    [("probability", lambda p: p), ("score", lambda p: (300 + 550 * p).round()), ("score", np.log)],
)
def test_a_score_of_any_scale_is_ranked_on_the_rows_that_have_one(kind, scale):
    truths, ours, theirs = world()
    has, theirs = np.arange(4000) % 10 > 0, scale(theirs)
    values = np.where(has, theirs, None).tolist()
    found = compared(truths, ours, ["timeout", *values[1:]])
    assert (found.kind, found.scored, found.missing, found.unusable) == (kind, 3600, 399, 1)
    assert ("log_loss" in found.baseline) == (kind == "probability")
    for scores, own in (found.model, ours[has]), (found.baseline, theirs[has]):
        y = truths[has]
        pairs = mannwhitneyu(own[y == 1], own[y == 0]).statistic / y.sum() / (1 - y).sum()
        assert scores["roc_auc"] == pytest.approx(pairs, abs=0.001)
        assert scores["pr_auc"] == pytest.approx(average_precision(y, own), abs=0.003)
        if "log_loss" in scores:
            assert scores["log_loss"] == pytest.approx(-np.log(np.where(y, own, 1 - own)).mean())


def test_rules_that_flag_a_rare_class_are_met_with_as_many_flags():
    truths, ours, theirs = world(noise=(0.2, 2))
    flags = theirs > 0.2
    found = compared(truths, ours, np.where(flags, "bad", "ok").tolist(), classes=("ok", "bad"))
    assert (found.kind, found.judged_by, found.better) == ("class", "matched_recall", "model")
    assert found.baseline["precision"] == pytest.approx(truths[flags].mean())
    caught = truths[np.argsort(-ours)[: flags.sum()]].sum() / truths.sum()
    assert found.model["matched_recall"] == pytest.approx(caught, abs=0.005)


def test_estimates_are_compared_by_their_errors():
    truths, errors = np.arange(500.0), np.random.default_rng(0).normal(size=500)
    scores = BaselineScores(None)
    scores.add(Answered(truths, truths + 2 * errors, truths, (truths - errors).tolist()))
    found = scores.comparison("mae")
    assert found.baseline == pytest.approx(
        {"mae": abs(errors).mean(), "rmse": np.hypot.reduce(errors) / 500**0.5}
    )
    assert (found.judged_by, found.better) == ("mae", "baseline")


def test_the_result_does_not_depend_on_the_batches():
    truths, ours, theirs = world()
    whole, cut = (compared(truths, ours, theirs.tolist(), batch=size) for size in (4000, 77))
    assert whole.later.scored == cut.later.scored == pytest.approx(2000, abs=64)
    assert whole.difference["pr_auc"].low == pytest.approx(cut.difference["pr_auc"].low)


def test_equal_models_seldom_have_a_winner_though_their_errors_persist_and_a_better_one_is_found():
    def winners(noise, runs):
        worlds = (world(seed, noise=noise) for seed in range(runs))
        return [compared(y, ours, theirs.tolist()).better for y, ours, theirs in worlds]

    assert winners((1, 1), 40).count(None) >= 36
    assert winners((0.3, 1.5), 5) == ["model"] * 5


def test_a_handful_of_positives_gives_no_interval():
    truths, ours, theirs = world(size=400, shift=-5.5)
    found = compared(truths, ours, theirs.tolist())
    assert (found.difference["pr_auc"].low, found.better) == (None, None)
