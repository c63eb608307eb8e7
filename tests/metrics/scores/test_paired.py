"""The verdict between two models whose losses are known."""

import numpy as np
import pytest

from benchmarks.challenger import KNOWN, first_verdict, known_models
from latelearn.join.steps import RESCORE, SCORE, steps_of
from latelearn.metrics.scores.paired import Answers, PairedScores, pooled

EVEN = KNOWN["Even classes"]
CHANCES = np.array([[0.9, 0.2, 0.6, 0.4], [0.7, 0.3, 0.8, np.nan]])  # of class 1, by model and row


def scored(*each):
    scores = PairedScores(1)
    numbers = scores.add_rows(np.arange(4.0), 0)
    answers = [Answers(np.c_[1 - p, p].astype("f4"), p.round()[:, None], None) for p in CHANCES]
    for steps in each:
        scores.run(steps, numbers, *answers)
    return scores.report(judged_by="log_loss", classes=2, positive=1, settled_before=np.inf)


def test_equal_models_get_no_verdict_however_often_it_is_asked_for():
    verdicts = [first_verdict(known_models(seed, 0, *EVEN, 3000)) for seed in range(6)]
    assert verdicts == [(None, 0)] * 6


@pytest.mark.parametrize(("gain", "better"), [(0.1, "challenger"), (-0.1, "champion")])
def test_a_tenth_less_loss_is_found(gain, better):
    assert first_verdict(known_models(0, gain, *EVEN, 10_000))[0] == better


def test_rows_count_by_weight_and_only_if_they_are_scored_and_both_models_answered():
    steps = steps_of([SCORE, SCORE, 0, SCORE], range(4), [1, 0, 1, 1])
    report = scored(steps._replace(weight=np.array([1.0, 10, 1, 1])))
    assert (report.scored, report.rare) == (2, 1)
    for own, (first, second, *_) in zip((report.champion, report.challenger), CHANCES, strict=True):
        assert own["log_loss"] == pytest.approx(-(np.log(first) + 10 * np.log(1 - second)) / 11)


def test_a_correction_takes_the_former_label_back():
    correction = steps_of([SCORE | RESCORE], [0], [1])._replace(replaces=np.zeros(1))
    corrected = scored(steps_of([SCORE] * 2, [0, 1], [0, 0]), correction)
    assert corrected.champion == pytest.approx(
        scored(steps_of([SCORE] * 2, [0, 1], [1, 0])).champion
    )


def test_several_models_have_the_difference_of_all_their_labels():
    apart = scored(steps_of([SCORE], [0], [1])), scored(steps_of([SCORE] * 2, [1, 2], [0, 1]))
    whole = scored(steps_of([SCORE] * 3, [0, 1, 2], [1, 0, 1]))
    assert pooled(apart).difference().value == pytest.approx(whole.difference().value)
    assert pooled(apart).champion["log_loss"] == pytest.approx(whole.champion["log_loss"])
