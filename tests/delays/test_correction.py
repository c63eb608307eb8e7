"""Predictions are right while labels are still out, and untouched where delays are even."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.label_streams import (
    DAY,
    appointments,
    bookings,
    chargebacks,
    durations,
    even,
    returns,
    stalled,
    stream,
    weekly,
)
from latelearn.delays import fitting
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from tests.delays.streams import answers, positives
from tests.streams import learner_of

ON_EXPIRY = Limits(label_on_expiry=0)


def test_the_slow_class_has_its_share_before_its_first_label():
    data, learner = stream(returns), learner_of()
    predicted = positives(learner, data.events())
    for first in range(10, 60, 10):
        assert data.ratio(predicted, first, first + 10) == pytest.approx(1, abs=0.15)
    early = (data.days > 10) & (data.days < 30)
    assert np.corrcoef(predicted[early], data.truth[early])[0, 1] > 0.85


def test_the_scores_count_real_labels_alone_and_the_delays_are_reported():
    learner, events = learner_of(), stream(returns).events()
    learner.apply(*events)
    report = learner.report()
    assert report.labels_imputed > 3000
    assert report.overall.scored == report.labels == len(events[1])
    medians = {delay.label: delay.median / DAY for delay in report.class_delays}
    assert medians == pytest.approx({0: 30, 1: 3 * np.log(2)}, rel=0.2)


@pytest.mark.parametrize(
    ("names", "spec", "classes"),
    [
        (["kept", "returned"], {}, ["returned"]),
        ([False, True], {}, [True, False]),
        (["kept", "returned"], {"classes": ("kept", "returned")}, ["kept", "returned"]),
    ],
)
def test_a_class_that_has_not_come_is_named_if_it_can_be(names, spec, classes):
    data, learner = stream(returns), learner_of(**spec)
    learner.apply(*data.events(0, 25, names))
    rows = Features.from_matrix(list("abc"), data.matrix[:1000])
    served = learner.predictor.predict(rows)
    assert served.classes == classes
    mean = served.probabilities[:, classes.index(names[1])].mean()
    assert mean == pytest.approx(data.truth[:1000].mean(), rel=0.2)
    assert served.labels().count(names[1]) < 250
    learner.apply(*data.events(25, 35, names))
    assert set(learner.predictor.classes) == set(names)


def test_an_implied_class_gives_way_to_the_one_that_comes():
    data, learner = stream(returns), learner_of()
    predicted = positives(learner, data.events(names=[2, 1]))
    assert learner.predictor.classes == [1, 2]
    assert data.ratio(predicted, 30, 40) == pytest.approx(1, abs=0.15)


EVEN = {
    "constant": lambda rng, labels, days, c: np.full(len(c), 5.0),
    "random": even,
    "set by a feature": appointments,
    "drawn by a feature": lambda rng, labels, days, c: rng.exponential(c),
    "mostly never": lambda rng, labels, days, c: rng.choice([2, 9, np.inf, np.inf], len(c)),
    "weekly": lambda rng, labels, days, c: np.ceil(days / 7) * 7 - days,
    "a few rows apart": lambda rng, labels, days, c: 0.2 + 0.3 * labels,
}


@pytest.mark.parametrize("delays", EVEN)
@pytest.mark.parametrize("bias", [-0.5, -4.5])
def test_where_delays_do_not_differ_by_label_nothing_changes(delays, bias, monkeypatch):
    events = stream(EVEN[delays], size=4000, days=40, bias=bias).events()
    with_it = positives(learner_of(), events)
    monkeypatch.setattr(fitting, "_may_be_uneven", lambda *_: False)
    np.testing.assert_array_equal(with_it, positives(learner_of(), events))


def test_labels_that_are_held_until_all_are_due_need_no_correction():
    learner = learner_of(limits=Limits(settle_after=31 * DAY))
    learner.apply(*stream(returns).events())
    assert learner.report().labels_imputed == 0


def test_rows_that_fall_due_soon_do_not_stand_for_those_that_are_held_long():
    data = stream(bookings, size=20_000, days=50)
    days, waits = np.floor(data.days), data.matrix[:, 2]
    data = data._replace(days=days, delays=np.where(data.labels, np.floor(data.delays), waits + 1))
    rows, labels, order = data.events()
    rows = replace(rows, due=rows.times + waits * DAY)
    predicted = positives(learner_of(), (rows, labels, order))
    assert data.ratio(predicted, 30, 50) == pytest.approx(1, abs=0.15)


def test_rows_with_a_long_lead_time_are_not_taken_for_the_quick_class():
    data = stream(bookings)
    predicted = positives(learner_of(), data.events())
    late = (data.matrix[:, 2] > 20) & (data.days > 15) & (data.days < 30)
    assert predicted[late].sum() / data.truth[late].sum() == pytest.approx(1, abs=0.4)


def test_many_classes_each_get_their_share():
    rng, data = np.random.default_rng(1), stream(returns)
    labels = rng.choice(3, len(data.days), p=[0.5, 0.3, 0.2])
    data = data._replace(labels=labels, delays=rng.gamma(2, np.array([8, 3, 0.5])[labels]))
    predictions = answers(learner_of(), data.events(0, 35))[0]
    shares = predictions.probabilities[2000:].mean(axis=0)[np.argsort(predictions.classes)]
    assert shares == pytest.approx([0.5, 0.3, 0.2], abs=0.08)


def test_a_label_that_is_its_own_delay_is_not_underestimated():
    data = durations()
    estimates = answers(learner_of("panel", task="regression"), data.events())[0].estimates
    assert data.ratio(estimates[:, 0], 6, 20) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("delays", [weekly, stalled])
def test_each_day_keeps_its_rate_through_batches_and_stalls(delays):
    data = stream(delays, size=20_000, days=36, bias=-3)
    predicted = positives(learner_of(limits=ON_EXPIRY), data.events())
    ratios = [data.ratio(predicted, day, day + 1) for day in range(21, 36)]
    assert 0.8 < min(ratios) <= max(ratios) < 1.25


def test_a_surge_of_risky_rows_shows_before_any_of_its_labels():
    data = stream(chargebacks, size=12_000, days=40, bias=-3)
    data.matrix[data.days > 39, 0] += 2
    predicted = positives(learner_of(limits=ON_EXPIRY), data.events())
    assert predicted[data.days > 39].mean() > 2.5 * predicted[data.days < 39].mean()


def test_labels_that_never_come_say_nothing_once_the_others_have_ceased():
    def half_never(rng, labels, days, c):
        return np.where(rng.random(len(c)) < 0.5, np.inf, returns(rng, labels, days, c) / 3)

    data = stream(half_never, size=8000)
    assert data.ratio(positives(learner_of(), data.events()), 35, 60) == pytest.approx(1, abs=0.12)


def test_live_rows_may_follow_a_history_that_came_with_its_labels():
    data = stream(lambda rng, labels, days, c: (days > 30) * returns(rng, labels, days, c))
    assert data.ratio(positives(learner_of(), data.events()), 45, 60) == pytest.approx(1, abs=0.15)


def test_rows_that_will_never_have_a_label_are_no_evidence():
    data = stream(chargebacks)
    is_declined = np.arange(len(data.days)) % 2 == 0
    data = data._replace(delays=np.where(is_declined, 0, data.delays))
    rows, labels, order = data.events()
    unknown = np.array([is_declined[int(id_)] for id_ in labels.ids])
    events = rows, replace(labels, unknown=unknown), order
    predicted = positives(learner_of(limits=ON_EXPIRY), events)
    assert data.ratio(predicted, 20, 60) == pytest.approx(1, abs=0.12)
