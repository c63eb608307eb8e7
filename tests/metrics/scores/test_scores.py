import math

import numpy as np
import pytest
from river import metrics

from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Scene
from latelearn.metrics.scores.scores import RECENT
from tests.recorder import apply, recording_learner
from tests.streams import run, scene_of

pytestmark = pytest.mark.usefixtures("recorder")


def numbered(size):
    return [{"n": i} for i in range(size)]


@pytest.mark.parametrize("delay", [0, 1, 50])
def test_scores_are_of_the_prediction_made_when_the_row_came(delay):
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.choice(3, 600, p=[0.6, 0.3, 0.1]), 4).tolist()
    guesses = [None] * (delay + 1) + labels[: -delay - 1]
    result, _ = run(recording_learner(), scene_of(numbered(len(labels)), labels, delay), batch=97)
    for summary, first in ((result.report.overall, 0), (result.report.recent, -RECENT)):
        truth, guess = np.array(labels[first:]), np.array(guesses[first:])
        kappa = metrics.CohenKappa()
        for pair in zip(truth.tolist(), guess.tolist(), strict=True):
            kappa.update(pair[0], -1 if pair[1] is None else pair[1])
        recalls = [(guess[truth == c] == c).mean() for c in range(3)]
        assert summary.accuracy == summary.no_change_accuracy == (truth == guess).mean()
        assert summary.balanced_accuracy == pytest.approx(np.mean(recalls))
        assert summary.kappa == pytest.approx(kappa.get())
    answered = np.array(labels[delay + 1 :]) != labels[: -delay - 1]
    assert result.scores.unanswered == delay + 1
    assert result.scores.log_loss == pytest.approx(-math.log(1e-7) * answered.mean(), 1e-5)


def test_the_majority_baseline_knows_only_the_labels_that_had_come():
    result, _ = run(recording_learner(), scene_of(numbered(6), list("abbbbb"), delay=1))
    assert result.scores.majority_accuracy == 2 / 6


def test_a_chunk_is_predicted_whole_before_training_and_the_first_is_not_scored():
    learner = recording_learner()
    result, _ = run(learner, scene_of(numbered(4), list("abab"), delay=1), chunk=2)
    assert learner.predictor.model.log == [
        *[("answer", 0), ("answer", 1), ("observe", 0), ("observe", 1), ("learn", 0, "a")],
        *[("answer", 2), ("answer", 3), ("observe", 2), ("learn", 1, "b"), ("observe", 3)],
        *[("learn", 2, "a"), ("learn", 3, "b")],
    ]
    assert (result.scores.scored, result.scores.accuracy) == (2, 0.5)


def test_withheld_labels_are_scored_but_never_learnt():
    seen = scene_of(numbered(5), ["a", None, None, None, None])
    scene = Scene(seen.rows, seen.labels, ["a", "a", "a", "a", "b"], np.arange(5) > 0)
    result = evaluate([scene], recording_learner())
    assert (result.scores.scored, result.scores.accuracy, result.report.labels) == (4, 0.75, 1)
    assert (result.scores.balanced_accuracy, result.scores.majority_accuracy) == (0.5, 0.75)


def test_label_delays_fall_into_their_buckets():
    learner = recording_learner()
    apply(learner, [("a", 0, 1), ("b", 0.5, 2), ("a", 1, "x"), ("b", 7200.5, "x")])
    report = learner.report()
    assert (np.flatnonzero(report.label_delays).tolist(), report.label_delay_sum) == ([2, 7], 7201)
