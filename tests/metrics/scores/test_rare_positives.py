"""Thresholds, and the scores of the positive class, against their definitions."""

import logging

import msgspec
import numpy as np
import pytest

from latelearn.errors import SettingsError
from latelearn.models.spec import ModelSpec
from latelearn.predicting.decisions import Decisions
from tests.metrics.scores.bench import Bench
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of


def stream(size, centre=-6.5, spread=1.6, seed=0):
    """Calibrated probabilities by [row, class], and labels. By default 0.5% are positive."""
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(-rng.normal(centre, spread, size)))
    return np.column_stack((1 - chance, chance)), (rng.random(size) < chance).astype(int)


def exact(chance, truth, flagged):
    ranked = truth[np.argsort(-chance)]
    return {
        "roc_auc": ranked.cumsum()[~ranked].sum() / truth.sum() / (~truth).sum(),
        "pr_auc": (ranked.cumsum() / np.arange(1, len(truth) + 1))[ranked].mean(),
        "precision": truth[flagged].mean(),
        "recall": flagged[truth].mean(),
        "calibration": chance.sum() / truth.sum(),
        "flagged_share": flagged.mean(),
        "positive_share": truth.mean(),
        "log_loss": -np.log(np.where(truth, chance, 1 - chance)).mean(),
    }


def assert_scores(summary, expected):
    assert {name: getattr(summary, name) for name in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("centre", "spread", "threshold"), [(-6.5, 1.6, 0.05), (0, 4, 0.7), (-1, 0.1, 0.27)]
)
@pytest.mark.parametrize(
    ("classes", "positive"), [((0, 1), None), ((False, True), None), (("ok", "bad"), "bad")]
)
def test_each_score_is_its_definition(centre, spread, threshold, classes, positive):
    outputs, labels = stream(40_000, centre, spread)
    bench = Bench(outputs, classes, threshold=threshold, positive=positive).play(labels, delay=99)
    assert_scores(bench.overall(), exact(outputs[:, 1], labels == 1, outputs[:, 1] > threshold))


@pytest.mark.parametrize("place", [0, 1])
def test_without_a_one_the_rarer_of_two_is_positive(place):
    outputs, labels = stream(20_000, centre=-3)
    swapped = (outputs, labels) if place else (outputs[:, ::-1], 1 - labels)
    bench = Bench(swapped[0], "ab").play(swapped[1])
    assert bench.decisions.positive() == place
    assert_scores(bench.overall(), exact(outputs[:, 1], labels == 1, outputs[:, 1] > 0.5))


def test_a_constant_model_scores_what_chance_does():
    labels = stream(20_000)[1]
    scores = Bench(np.tile([0.99, 0.01], (len(labels), 1))).play(labels).overall()
    assert (scores.roc_auc, scores.pr_auc) == pytest.approx((0.5, labels.mean()))
    assert (scores.precision, scores.recall, scores.flagged_share) == (None, 0, 0)


def test_the_recent_window_holds_enough_positives_and_forgets_the_rest():
    outputs, labels = stream(100_000)
    outputs[:60_000] = outputs[:60_000][::-1]
    bench = Bench(outputs).play(labels)
    assert 100 <= bench.recent().positives <= 125
    assert bench.overall().roc_auc < 0.7 < 0.8 < bench.recent().roc_auc
    common = Bench(stream(5000, 0)[0]).play(stream(5000, 0)[1]).recent()
    assert 1000 <= round(common.positives / common.positive_share) <= 1250


def test_the_share_flagged_needs_no_labels():
    outputs = stream(30_000)[0]
    outputs[15_000:] = 0, 1
    bench = Bench(outputs)
    bench._run(bench._steps([3] * 30_000, np.arange(30_000), [-1] * 30_000))
    assert bench.recent().flagged_share == 1
    assert bench.overall().flagged_share == pytest.approx(0.5, abs=1e-3)


def test_a_correction_gives_the_scores_of_the_right_label():
    outputs, labels = stream(3100, centre=-1)
    rows = np.arange(5, 3100, 7)
    wrong = labels.copy()
    wrong[rows] ^= 1
    corrected, right = Bench(outputs).play(wrong), Bench(outputs).play(labels)
    corrected.correct(rows, wrong[rows], labels[rows])
    for window in Bench.overall, Bench.recent:
        expected = msgspec.structs.asdict(window(right))
        del expected["no_change_accuracy"], expected["majority_accuracy"]  # they saw the wrong one
        assert_scores(window(corrected), expected)
    assert corrected.scores.learnt == 3100


def test_neither_batches_nor_restarts_change_anything():
    outputs, labels = stream(9000, centre=-4)
    whole = Bench(outputs, alert_rate=0.02).play(labels, delay=50)
    cut = Bench(outputs, alert_rate=0.02).play(labels, delay=50, batch=777, restart=True)
    np.testing.assert_array_equal(whole.table.answer, cut.table.answer)
    assert_same_state(whole.scores.state(), cut.scores.state())
    assert_same_state(whole.decisions.state(), cut.decisions.state())


@pytest.mark.parametrize("positive", [None, "eel"])
def test_a_positive_class_that_comes_late_is_scored_alike_in_any_batches(positive):
    rows, labels = messy_stream()
    labels = [1 if label == "eel" and not positive else label for label in labels]
    learners = [learner_of(positive=positive, alert_rate=0.2) for _ in range(2)]
    whole, cut = (
        run(learner, scene_of(rows, labels, 5), batch)[0]
        for learner, batch in zip(learners, (None, 7), strict=True)
    )
    assert (whole.scores, whole.recent) == (cut.scores, cut.recent)
    assert whole.report.positive == (positive or 1)
    assert whole.scores.roc_auc > 0.9


def test_the_scores_go_on_when_a_model_with_its_classes_in_another_order_takes_over():
    outputs, labels = stream(6000, centre=-2)
    unbroken, bench = Bench(outputs).play(labels), Bench(outputs).play(labels[:3000])
    after = Bench(outputs[3000:, ::-1], (1, 0))
    after.scores = bench.scores
    after.scores.switch(after.spec, np.array([1, 0]), 2)
    after.play(1 - labels[3000:])
    for window in Bench.overall, Bench.recent:
        assert_scores(window(after), msgspec.structs.asdict(window(unbroken)))


def test_another_positive_class_starts_its_scores_afresh():
    outputs, labels = stream(4000, centre=-2)
    bench = Bench(outputs, "ab", positive="b").play(labels)
    bench.spec = ModelSpec(positive="a")
    bench.restart()
    scores = bench.play(labels[:100]).overall()
    assert (scores.scored, scores.positives) == (4100, 100 - labels[:100].sum())


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("drift", [0, -3, 3])
def test_an_alert_rate_flags_that_share_and_the_likeliest_rows(rate, drift):
    outputs, labels = stream(100_000, centre=-5 + np.linspace(0, drift, 100_000))
    bench = Bench(outputs, alert_rate=rate).play(labels, delay=500)
    assert bench.overall().flagged_share == pytest.approx(rate, rel=0.15 if drift == 0 else 0.3)
    assert bench.overall().recall > 2 * rate


def test_an_alert_rate_soon_gets_over_a_spell_of_high_probabilities():
    outputs, labels = stream(12_000, centre=np.repeat([1, -6], [3000, 9000]))
    flagged = Bench(outputs, alert_rate=0.01).play(labels).table.answer[:, 0]
    assert 0.007 < flagged[7000:].mean() < 0.02


@pytest.mark.parametrize("chance", [0.01, 0.9, 1.0])
def test_an_alert_rate_is_not_overrun_by_a_constant_model(chance):
    labels = stream(50_000)[1]
    bench = Bench(np.tile([1 - chance, chance], (len(labels), 1)), alert_rate=0.01).play(labels)
    assert bench.overall().flagged_share < 0.013


def test_below_the_threshold_a_row_gets_the_likeliest_other_class():
    outputs = np.array([[0.6, 0.1, 0.3], [0.8, 0.15, 0.05], [0.1, 0.6, 0.3]])
    bench = Bench(outputs, "abc", positive="a", threshold=0.7).play([0, 1, 2])
    assert bench.table.answer[:, 0].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("spec", "message"),
    [({"positive": "Fraud"}, "the label 'Fraud'"), ({"threshold": 0.1}, "name one")],
)
def test_settings_that_have_no_class_to_act_on_are_reported_once(caplog, spec, message):
    with caplog.at_level(logging.WARNING):
        bench = Bench(np.full((12_000, 3), 1 / 3), "abc", **spec)
        bench.play(np.zeros(12_000), batch=1000)
    assert [message in line for line in caplog.messages] == [True]
    assert bench.overall().roc_auc is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"threshold": 0}, "--threshold must be above 0"),
        ({"threshold": float("nan")}, "--threshold must be"),
        ({"alert_rate": 5}, "below 1, not 5"),
        ({"explore": 1.5}, "--explore must be 0, or from"),
        ({"task": "regression", "declines": True}, "--declines is for classification"),
        ({"task": "regression", "positive": 0}, "--positive is for classification"),
    ],
)
def test_wrong_settings_are_refused(spec, message):
    with pytest.raises(SettingsError, match=message):
        Decisions(ModelSpec(**spec))
