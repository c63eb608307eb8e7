"""Rows that are turned away, by this model or by another system."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from latelearn.formats.batches import NO_LABELS, NO_ROWS, Answer, Labels, Predictions
from latelearn.join.limits import Limits
from latelearn.join.merge import LABEL
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.checkpoint import Journal
from latelearn.training.challenger import Origin
from latelearn.training.declines import Withheld
from latelearn.training.learner import Learner
from tests.acting.payments import (
    POSITIVES_ONLY,
    WAIT,
    Payments,
    are_flagged,
    fraud_chances,
    ids,
    restarted,
)
from tests.streams import assert_same_state, learner_of


def declining(limits=POSITIVES_ONLY, name="panel", **spec):
    return learner_of(name, limits, threshold=0.2, declines=True, **spec)


def send(learner, numbers, time, value=None):
    """Labels. With no value, they say `unknown`."""
    size = len(numbers)
    marks = np.full(size, value is None)
    labels = Labels(ids(numbers), np.full(size, time), [value] * size, np.ones(size, bool))
    learner.apply(NO_ROWS, replace(labels, unknown=marks), np.full(size, LABEL, np.uint8))


@pytest.mark.parametrize(("name", "limits"), [("panel", Limits()), ("skipe-rnn", POSITIVES_ONLY)])
def test_a_model_goes_on_flagging_the_fraud_that_it_no_longer_sees_and_little_else(name, limits):
    stream = Payments(9000)
    stream = stream.positives_only() if limits.label_on_expiry is not None else stream
    seeing = are_flagged(stream.feed(learner_of(name, limits, threshold=0.2)))[6000:]
    blind = are_flagged(stream.feed(declining(limits, name), withheld=Withheld()))[6000:]
    is_fraud = stream.is_fraud[6000:]
    assert blind[is_fraud].mean() > 0.93 * seeing[is_fraud].mean()
    assert blind.mean() < 1.6 * seeing.mean()


def test_a_declined_row_is_scored_only_if_a_label_comes_for_it():
    stream, learner = Payments().positives_only(), declining()
    declined = stream.feed(learner, withheld=Withheld()).declined
    report, is_closed = learner.report(), stream.times + WAIT < stream.times[-1]
    assert report.rows_declined == declined.sum() > 300
    assert report.overall.scored == (is_closed & ~declined).sum()
    assert (report.overall.precision, report.overall.recall) == (None, None)
    send(learner, np.flatnonzero(declined & is_closed)[-10:], stream.times[-1], 1)
    later = learner.report().overall
    assert (later.scored, later.precision) == (report.overall.scored + 10, 1.0)


def test_explored_rows_stand_for_the_declined_ones_in_the_scores():
    stream, learner = Payments(12_000).positives_only(), declining(explore=0.15)
    answers = stream.feed(learner, withheld=Withheld())
    flagged, live = are_flagged(answers), learner.report().overall
    assert (answers.declined | answers.explored).tolist() == flagged.tolist()
    assert answers.explored.sum() / flagged.sum() == pytest.approx(0.15, abs=0.04)
    assert live.precision_low < stream.is_fraud[flagged].mean() < live.precision_high
    assert live.precision_high - live.precision_low < 0.2
    assert live.recall == pytest.approx(flagged[stream.is_fraud].mean(), abs=0.06)
    assert live.positive_share == pytest.approx(stream.is_fraud.mean(), rel=0.2)


def test_exploring_finds_out_that_flagged_rows_have_turned_honest():
    stream = Payments(16_000)
    stream.is_fraud[6000:] = np.random.default_rng(0).random(10_000) < 0.01
    answers = stream.positives_only().feed(declining(explore=0.2), withheld=Withheld())
    assert are_flagged(answers)[14_000:].mean() < are_flagged(answers)[4000:6000].mean() / 4


@pytest.mark.parametrize(("explore", "delay"), [(0, 60), (0.1, 0.5), (0.1, 60)])
def test_results_depend_neither_on_batches_nor_on_restarts(explore, delay):
    stream = Payments(1500, delay=delay).positives_only()
    stream.weights = np.where(stream.times % 3, 1.0, 2.0)
    stream.baseline = stream.chances.tolist()
    spec = {"explore": explore, "entity": ("card",), "amount": "amount", "alert_rate": 0.05}
    whole = declining(**spec)
    expected = stream.feed(whole, step=1500, withheld=Withheld())
    learner, withheld, journal, changes, chances = declining(**spec), Withheld(), Journal(), {}, []
    for first in range(0, 1500, 300):
        answers = stream.feed(learner, first, first + 300, step=23, withheld=withheld)
        chances.append(fraud_chances(answers))
        state, change = learner.state(), list(journal.advance(learner).pieces)
        changes[journal.generation] = change
        kept = {g: each for g, each in changes.items() if g >= journal.oldest}
        learner = Learner.restored(learner.header(), state, kept)
    assert expected.declined.sum() > 50
    np.testing.assert_array_equal(np.concatenate(chances), fraud_chances(expected))
    found, wanted = (structs.replace(each.report(), entity_bytes=0) for each in (learner, whole))
    assert found == wanted


def test_a_row_that_serve_answered_has_the_fate_that_its_caller_was_told():
    stream, learner = Payments(1003), declining(Limits(), explore=0.5)
    stream.feed(learner, stop=1000, is_history=True)
    fraud, chances = {"prediction": 1}, {"probabilities": {"0": 0.1, "1": 0.9}}
    served = Answer(**fraud, **chances), Answer(**fraud, **chances, explored=True), Answer(0)
    answers = stream.feed(learner, 1000, served=dict(enumerate(served)))
    assert answers.declined.tolist() == [True, False, False]
    assert answers.explored.tolist() == [False, True, False]
    assert (learner.report().rows_declined, learner.report().rows_explored) == (1, 1)


def test_any_model_that_takes_over_goes_on_declining():
    stream, learner = Payments(3000).positives_only(), declining(explore=0.005)
    alone, withheld = declining(explore=0.005), Withheld()
    stream.feed(learner, stop=1000, withheld=withheld)
    learner.challenge(Predictor(ModelSpec(threshold=0.2)), Origin("1", "new.model"))
    stream.feed(learner, 1000, 2000, withheld=withheld)
    stream.feed(alone, stop=2000, withheld=Withheld())
    assert_same_state(learner.predictor.state(), alone.predictor.state())
    learner = restarted(learner)
    learner.promote()
    assert stream.feed(learner, 2000, withheld=withheld).declined.sum() > 30
    learner.replace(Predictor(ModelSpec()))
    assert learner.predictor.model.spec.explore == 0.005


def test_rows_that_another_system_turned_away_are_not_learnt_as_honest():
    """It stops half of the risky rows, and says so within 100 seconds."""
    stream, learner, parts = Payments(12_000), learner_of("panel", POSITIVES_ONLY), []
    is_stopped = (stream.x[:, 0] > 1) & (stream.x[:, 1] > 0)
    stream.has_label = stream.is_fraud & ~is_stopped
    for first in range(0, 12_000, 100):
        parts.append(stream.feed(learner, first, first + 100))
        send(learner, first + np.flatnonzero(is_stopped[first : first + 100]), first + 99.5)
    report, late = learner.report(), is_stopped & (stream.times > 8000)
    mean = fraud_chances(Predictions.concat(parts))[late].mean()
    assert mean == pytest.approx(stream.chances[late].mean(), rel=0.3)
    assert report.rows_unknown == is_stopped.sum()
    assert report.overall.scored == (~is_stopped & (stream.times + WAIT < 11_999.5)).sum()


@pytest.mark.parametrize("order", ["unknown row", "row unknown", "row expiry unknown"])
@pytest.mark.parametrize("has_label", [False, True])
def test_unknown_holds_whenever_it_comes_unless_a_real_label_does(order, has_label):
    stream, learner, now = Payments(2), learner_of(limits=POSITIVES_ONLY), 0.0
    for event in [*order.split(), *["label"] * has_label, "expiry"]:
        if event == "row":
            learner.apply(stream.batch(0, 1)[0], NO_LABELS, np.zeros(1, np.uint8))
        elif event != "expiry":
            send(learner, [0], now, 1 if event == "label" else None)
        elif not now:
            now = 1.5 * WAIT
            for time in np.linspace(1, now, 400):  # the clock believes small steps
                send(learner, ["other"], time)
    overall = learner.report().overall
    assert (overall.scored, overall.positives or 0) == (has_label, has_label)
