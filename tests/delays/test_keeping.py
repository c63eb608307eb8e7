"""What has been learnt of the delays depends on no batch, and outlasts restarts and new models."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.label_streams import DAY, bookings, chargebacks, durations, returns, stream
from latelearn.formats.batches import NO_LABELS, NO_ROWS
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import LABEL
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of, save_model
from latelearn.training.learner import Learner
from tests.delays.streams import answers, positives
from tests.streams import assert_same_state, learner_of

CASES = {
    "unnamed class": (lambda: stream(returns).events(names=["kept", "returned"]), {}),
    "strata": (lambda: stream(bookings).events(), {}),
    "numbers": (lambda: durations(3000).events(), {"name": "panel", "task": "regression"}),
    "few kept": (
        lambda: stream(chargebacks).events(),
        {"limits": Limits(label_on_expiry=0, max_age=2 * DAY, max_waiting=150, settle_after=3600)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_neither_batches_nor_restarts_change_an_answer(case):
    rng, (make, how), changes = np.random.default_rng(0), CASES[case], {}
    events = make()

    def sometimes_restarted(learner):
        generation = len(changes) + 1
        changes[generation] = [*learner.save_changes(generation, 1)]
        if rng.random() < 0.7:
            return learner
        return Learner.restored(learner.header(), learner.state(), dict(changes))

    whole, unbroken = answers(learner_of(**how), events)
    cuts = np.sort(rng.integers(len(events[2]), size=25))
    parts, broken = answers(learner_of(**how), events, cuts, sometimes_restarted)
    assert unbroken.report().labels_imputed > 300
    assert (parts.labels(), parts.known.tolist()) == (whole.labels(), whole.known.tolist())
    np.testing.assert_array_equal(parts.probabilities, whole.probabilities)
    assert_same_state(broken.state(), unbroken.state())


@pytest.mark.parametrize("is_same_stream", [True, False])
def test_a_model_file_carries_the_delays_on(is_same_stream, tmp_path):
    data, learner = stream(returns), learner_of()
    learner.apply(*data.events(0, 20))
    save_model(learner, tmp_path / "model", has_ids=is_same_stream, has_times=is_same_stream)
    loaded, first = GivenSettings(load=tmp_path / "model").new_learner(), 20
    if not is_same_stream:
        data, first = stream(returns, seed=1), 0
    predicted = positives(loaded, data.events(first, first + 10))
    truth = data.truth[(first <= data.days) & (data.days < first + 10)]
    assert predicted.mean() == pytest.approx(truth.mean(), rel=0.15)


def test_risky_rows_that_come_first_after_a_backtest_keep_their_probability(tmp_path):
    data = stream(chargebacks, size=40_000, days=10, bias=-4.5)
    learner = learner_of(limits=Limits(label_on_expiry=0))
    learner.apply(*data.events(0, 6))
    late = data._replace(delays=np.where(data.days < 6, data.delays, np.inf)).events(6)[1]
    learner.apply(NO_ROWS, late, np.full(len(late), LABEL, np.uint8))
    save_model(learner, tmp_path / "model")
    loaded = GivenSettings(load=tmp_path / "model").new_learner()
    first = data.events(9)[0].between(0, 30)
    risky = replace(first, features=Features.from_dicts([{"a": 3, "b": 0, "c": 25}] * 30))
    given = positives(loaded, (risky, NO_LABELS, np.zeros(30, np.uint8)))
    assert given[-1] > 0.7 * given[0] > 0.1


@pytest.mark.parametrize("delays", [returns, chargebacks])
def test_a_model_of_a_fully_labelled_history_keeps_its_level_while_labels_are_out(delays):
    teacher = learner_of()
    teacher.apply(*stream(lambda rng, labels, days, c: 0 * c, seed=1).events())
    limits = Limits(label_on_expiry=0 if delays is chargebacks else None)
    data = stream(delays)
    predicted = positives(Learner(model_of(teacher.predictor).predictor(), limits), data.events())
    for first in 0, 5, 10, 20:
        assert data.ratio(predicted, first, first + 5) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("names", [[0, 1], ["kept", "returned"]])
def test_another_model_takes_over_before_the_slow_class_has_come(names):
    data, learner = stream(returns), learner_of()
    learner.apply(*data.events(0, 15, names))
    learner.replace(learner_of("aux-net").predictor)
    predicted = positives(learner, data.events(15, 40, names), names[1])
    truth = data.truth[(data.days >= 15) & (data.days < 40)]
    assert predicted[500:].mean() == pytest.approx(truth[500:].mean(), rel=0.15)
