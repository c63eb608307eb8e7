"""Weights, amounts and the system in use, in a learner."""

import numpy as np
import pytest

from latelearn.join.limits import Limits
from tests.acting.payments import POSITIVES_ONLY, Payments, are_flagged, fraud_chances, restarted
from tests.streams import learner_of


def sampled(stream):
    """One negative in 10 is kept, with a weight of 10."""
    kept = stream.is_fraud | (np.arange(len(stream.times)) % 10 == 0)
    delays = (stream.label_times - stream.times)[kept]
    for name in ("x", "chances", "is_fraud", "has_label"):
        setattr(stream, name, getattr(stream, name)[kept])
    stream.features = [row for row, stays in zip(stream.features, kept, strict=True) if stays]
    stream.times = np.arange(float(kept.sum()))
    stream.label_times, stream.weights = stream.times + delays, np.where(stream.is_fraud, 1.0, 10.0)
    return stream


@pytest.mark.parametrize("name", ["panel", "skipe-rnn"])
@pytest.mark.parametrize("limits", [POSITIVES_ONLY, Limits()], ids=["positives", "both"])
def test_sampled_negatives_with_weights_give_the_true_probabilities_and_scores(name, limits):
    stream, learner = Payments(30_000), learner_of(name, limits)
    share = stream.is_fraud.mean()
    stream = sampled(stream.positives_only() if limits.label_on_expiry is not None else stream)
    chances, half = fraud_chances(stream.feed(learner)), len(stream.times) // 2
    ours, true = (stream.weights[half:] @ each[half:] for each in (chances, stream.chances))
    assert ours == pytest.approx(true, rel=0.12)
    assert learner.report().overall.positive_share == pytest.approx(share, rel=0.05)


def test_a_row_with_no_weight_at_all_teaches_nothing_and_moves_no_score():
    stream, learner = Payments(), learner_of("panel")
    is_noise = stream.times % 2 == 1
    stream.weights, stream.is_fraud = 1.0 * ~is_noise, stream.is_fraud ^ is_noise
    chances = fraud_chances(stream.feed(learner))
    assert chances[3000:].mean() == pytest.approx(stream.chances[3000:].mean(), rel=0.2)
    assert learner.report().overall.accuracy > 0.9


def test_rows_keep_nothing_for_what_a_stream_does_not_use():
    stream, learner = Payments(500), learner_of()
    stream.weights, stream.baseline = np.ones(500), [None] * 500
    stream.feed(learner)
    columns = learner.join.payload.columns
    for name in ("extra_weight", "amount", "baseline_value", "declined", "impute_at"):
        assert columns[name].nbytes == 0


def test_an_amount_ranks_rows_by_expected_loss_and_is_added_up():
    stream = Payments(8000)
    caught = {}
    for amount in (None, "amount"):
        learner = learner_of("panel", alert_rate=0.03, amount=amount)
        flagged = are_flagged(stream.feed(learner))
        assert flagged.mean() == pytest.approx(0.03, abs=0.006)
        caught[amount] = stream.amounts[flagged & stream.is_fraud].sum()
    assert caught["amount"] > 1.3 * caught[None]
    scores, fraud = restarted(learner).report().overall, stream.is_fraud
    sums = [
        stream.amounts[rows & (stream.label_times < 8000)].sum()
        for rows in (flagged & fraud, ~flagged & fraud, flagged & ~fraud)
    ]
    found = scores.amount_caught, scores.amount_missed, scores.amount_wrongly_flagged
    assert found == pytest.approx(sums, rel=0.02)  # but for the rows before the first label


@pytest.mark.parametrize(("name", "warnings"), [("amount", 0), ("Amount", 1)])
def test_an_amount_that_no_row_has_is_reported_once(name, warnings, caplog):
    Payments(12_000).feed(learner_of(amount=name))
    assert caplog.text.count("of --amount") == warnings


def test_a_threshold_beside_an_alert_rate_keeps_flagging_through_an_attack():
    stream = Payments(8000)
    for row in range(5000, 8000, 4):
        stream.features[row]["x"], stream.is_fraud[row] = 3.0, True
    rate, both = (
        are_flagged(stream.feed(learner_of("panel", alert_rate=0.05, threshold=threshold)))
        for threshold in (None, 0.9)
    )
    assert rate[6000::4].mean() < 0.5
    assert both[6000::4].mean() > 0.95
    assert both[2000:5000].mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("kind", ["probability", "points", "class"])
def test_the_system_in_use_is_scored_beside_the_model_on_the_rows_that_it_answered(kind):
    stream, learner = Payments(4000), learner_of("panel")
    values = {"probability": stream.chances, "points": 900 * stream.chances + 100}
    stream.baseline = values.get(kind, 1.0 * (stream.chances > 0.3)).tolist()
    stream.baseline[2000:2500] = [None] * 500
    stream.feed(learner, stop=3000)
    stream.feed(learner := restarted(learner), 3000)
    report = learner.report()
    found, own = report.baseline, report.overall
    assert (found.missing, found.scored) == (500, own.scored - own.unanswered - 500)
    assert found.overall.model.keys() == found.overall.baseline.keys() == found.recent.model.keys()
    if kind == "class":
        precision = stream.is_fraud[stream.chances > 0.3].mean()
        assert found.overall.baseline["precision"] == pytest.approx(precision, abs=0.03)
    else:
        assert 0.9 < found.overall.model["roc_auc"] < found.overall.baseline["roc_auc"]
        assert ("log_loss" in found.overall.baseline) == (kind == "probability")
