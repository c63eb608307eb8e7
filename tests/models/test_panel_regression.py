"""What the panel promises for labels that are numbers."""

import numpy as np
import pytest

from latelearn.errors import SettingsError
from latelearn.formats.features import Features
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from tests.models.test_weights import answers, told
from tests.streams import learner_of, run, scene_of

SIZE = 8000


def estimates(x, labels, **spec):
    return answers({"task": "regression"} | spec, x, told(np.arange(len(x)), labels))


def smooth(random):
    """The best MAE that is possible is 1.9."""
    x = random.normal(size=(SIZE, 3))
    return x, 50 + 10 * x[:, 0] + 6 * abs(x[:, 1]) + random.normal(0, 2.4, SIZE)


@pytest.mark.parametrize(("share", "sigma"), [(0.08, 1.0), (1.0, 1.5)], ids=["zeros", "log-normal"])
def test_estimates_of_a_skewed_target_add_up_and_none_is_below_0(random, share, sigma):
    x = random.normal(size=(2 * SIZE, 3))
    labels = np.exp(5 + 0.7 * x[:, 0] + random.normal(0, sigma, len(x)))
    labels *= random.random(len(x)) < share
    given = estimates(x, labels)
    assert given[1000:].sum() / labels[1000:].sum() == pytest.approx(1, abs=0.1)
    assert np.nanmin(given) >= 0


def test_the_median_is_estimated_on_request(random):
    x = random.normal(size=(SIZE, 3))
    labels = np.exp(5 + 0.5 * x[:, 0] + random.normal(size=SIZE))
    below = (labels < estimates(x, labels, objective="median"))[2000:].mean()
    assert below == pytest.approx(0.5, abs=0.05)


def test_the_median_of_a_long_tail_is_not_dragged_up(random):
    x = random.normal(size=(3000, 3))
    medians = np.exp(3 + 0.8 * x[:, 0])
    given = estimates(x, medians * np.exp(random.normal(0, 2.5, len(x))), objective="median")
    assert abs(np.log(given[1000:].clip(0.1) / medians[1000:])).mean() < 0.6


def test_the_median_of_a_linear_rule_stays_linear(random):
    x = random.normal(size=(3000, 2))
    medians = 10 * x[:, 0] + 5 * x[:, 1]
    given = estimates(x, medians + random.normal(size=len(x)), objective="median")
    assert abs(given - medians)[1000:].mean() < 0.35


def test_an_objective_is_refused_for_classes():
    with pytest.raises(SettingsError, match="--objective is for --task regression"):
        ModelSpec(objective="median")


@pytest.mark.parametrize(
    ("rows", "times", "plus"),
    [
        (slice(5), 1e9, 0),
        (slice(7), 0, 999_999),
        (slice(30), 1e-4, 0),
        (slice(4000, 4300), 20, 0),
        (slice(4000, 5000), 1e4, 0),
        (slice(4000, 4500), 0, 999_999),
        (slice(4000, 4500, 3), 0, 1e7),
    ],
)
def test_bad_labels_at_first_or_in_a_burst_soon_pass(random, rows, times, plus):
    x, labels = smooth(random)
    spoilt = labels.copy()
    spoilt[rows] = labels[rows] * times + plus
    assert abs(estimates(x, spoilt) - labels)[5500:].mean() < 2.5


def test_labels_that_span_many_magnitudes_in_clumps_keep_their_unit(random):
    clumps = random.choice([-6, 0, 3], size=SIZE // 40, p=[0.3, 0.3, 0.4]).repeat(40)
    labels = np.exp(np.where(random.random(SIZE) < 0.85, clumps, 3) + random.normal(size=SIZE))
    given = estimates(random.normal(size=(SIZE, 2)), labels)
    assert given[1000:].max() < labels.max()
    assert given[4000:].sum() / labels[4000:].sum() == pytest.approx(1, abs=0.15)


def test_the_most_extreme_labels_leave_a_model_that_can_be_restored(random):
    labels = random.choice([-1.7e308, -1e-300, 0, 5e-324, 1, 1e40, 1.7e308], size=60).repeat(25)
    learner = learner_of("panel", task="regression")
    rows = [{"x": x} for x in random.normal(size=len(labels))]
    with np.errstate(all="ignore"):
        run(learner, scene_of(rows, (labels * random.random(len(labels))).tolist()))
    restored = Predictor.restored(learner.predictor.header(), learner.predictor.state())
    assert np.isfinite(restored.predict(Features.from_dicts(rows[:1])).estimates[0, 0])


def test_a_change_from_dollars_to_cents_keeps_what_was_learnt(random):
    x, labels = smooth(random)
    labels[4000:] *= 100
    assert abs(estimates(x, labels) - labels)[4500:5500].mean() < 400  # 190 at best


def test_two_columns_that_interact_are_learnt(random):
    x = random.normal(size=(SIZE, 2))
    labels = 8 * x[:, 0] * x[:, 1] + random.normal(0, 2, SIZE)
    assert abs(estimates(x, labels) - labels)[5000:].mean() < 1.9  # the noise alone gives 1.6


@pytest.mark.parametrize("objective", ["mean", "median"])
def test_guesses_that_are_later_corrected_leave_no_bias(random, objective):
    x, labels = smooth(random)
    rows = np.arange(SIZE)
    guessed = (rows % 3 == 0) & (rows > 10)
    corrections = told(rows[guessed], labels[guessed], former=70.0)
    labelled = np.r_[told(rows, np.where(guessed, 70, labels)), corrections]
    errors = answers({"task": "regression", "objective": objective}, x, labelled) - labels
    assert abs(errors[3000:].mean()) < 0.3
    assert abs(errors[3000:]).mean() < 2.4
