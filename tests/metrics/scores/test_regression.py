"""Intervals and the scores of numbers, behind a regressor whose errors are known."""

import numpy as np
import pytest

from tests.metrics.scores.bench import Bench
from tests.streams import assert_same_state

SIZE = 20_000
TIME = np.arange(SIZE)


def stream(spread=1.0, bias=0.0):
    rng = np.random.default_rng(0)
    estimates = rng.lognormal(3, 1, SIZE)
    return estimates, estimates + bias + spread * rng.standard_t(4, SIZE)


def played(estimates, labels, **how):
    return Bench(estimates, task="regression").play(labels, **how)


def is_covered(bench, labels):
    return (bench.table.answer[:, 1] <= labels) & (labels <= bench.table.answer[:, 2])


def test_each_score_is_its_definition():
    estimates, labels = stream()
    estimates[:11] = np.nan
    bench = played(estimates, labels, delay=10)
    guesses = {
        "": estimates[11:],
        "last_value_": labels[:-11],
        "running_mean_": labels.cumsum()[:-11] / np.arange(1, SIZE - 10),
    }
    for summary, rows in (
        (bench.overall(), slice(11 - SIZE, None)),
        (bench.recent(), slice(-1000, None)),
    ):
        for prefix, guess in guesses.items():
            errors = labels[rows] - guess[rows]
            assert getattr(summary, f"{prefix}mae") == pytest.approx(abs(errors).mean())
            assert getattr(summary, f"{prefix}rmse") == pytest.approx((errors**2).mean() ** 0.5)
        assert summary.sum_ratio == pytest.approx(
            bench.table.answer[rows, 0].sum() / labels[rows].sum()
        )
        assert summary.coverage == pytest.approx(is_covered(bench, labels)[rows].mean())
        assert summary.interval_width == pytest.approx(np.diff(bench.table.answer[rows, 1:]).mean())
    assert (bench.overall().scored, bench.overall().unanswered) == (SIZE, 11)


@pytest.mark.parametrize("delay", [0, 100, 1000])
@pytest.mark.parametrize(
    "drift",
    [
        {},
        {"spread": np.where(TIME < SIZE / 2, 1, 10)},
        {"spread": np.exp(TIME / 5000)},
        {"spread": np.exp(-TIME / 5000)},
        {"spread": np.exp(np.sin(TIME / 400))},
        {"bias": TIME / 2000},
    ],
    ids=["steady", "jump", "growing", "shrinking", "seasons", "bias"],
)
def test_nine_labels_in_ten_are_covered(drift, delay):
    """But for the rows after the jump, whose labels are all still on their way."""
    estimates, labels = stream(**drift)
    covered = is_covered(played(estimates, labels, delay=delay), labels)[delay:]
    assert 0.87 < np.delete(covered, range(SIZE // 2 - delay, SIZE // 2)).mean() < 0.93


def test_the_first_intervals_come_from_the_labels_while_no_error_is_known():
    estimates, labels = stream()
    estimates[:501] = np.nan
    assert 0.85 < is_covered(played(estimates, labels, delay=500), labels)[550:1000].mean() < 1


def test_small_and_large_estimates_each_get_the_width_that_they_need():
    estimates = stream()[0]
    labels = estimates * np.random.default_rng(1).lognormal(0, 0.3, SIZE)
    covered = is_covered(played(estimates, labels, delay=100), labels)
    for third in np.array_split(np.argsort(estimates), 3):
        assert 0.87 < covered[third].mean() < 0.93


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_the_unit_changes_nothing(scale):
    estimates, labels = stream()
    plain, scaled = played(estimates, labels), played(estimates * scale, labels * scale)
    np.testing.assert_array_equal(plain.table.answer * scale, scaled.table.answer)
    assert scaled.overall().rmse / scale == pytest.approx(plain.overall().rmse)


@pytest.mark.parametrize("wild", [1e15, -1e300])
def test_a_wild_label_leaves_the_intervals_alone_and_a_correction_undoes_it(wild):
    estimates, labels = stream()
    clean, spoilt = (
        played(estimates, labels),
        played(estimates, np.where(TIME == 9000, wild, labels)),
    )
    assert spoilt.overall().interval_width == pytest.approx(clean.overall().interval_width, 0.02)
    assert spoilt.recent().rmse == clean.recent().rmse
    spoilt.correct([9000], [wild], [labels[9000]])
    assert spoilt.overall().rmse == pytest.approx(clean.overall().rmse)


def test_neither_batches_nor_restarts_change_anything():
    whole, cut = played(*stream(), delay=50), played(*stream(), delay=50, batch=333, restart=True)
    np.testing.assert_array_equal(whole.table.answer, cut.table.answer)
    assert_same_state(whole.scores.state(), cut.scores.state())
