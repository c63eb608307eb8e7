"""No one record, and no one producer's clock, changes what happens to other records."""

import numpy as np
import pytest

from latelearn.join.merge import LOOKAHEAD, merge_fetched
from tests.recorder import apply, outcome, recording_learner

pytestmark = pytest.mark.usefixtures("recorder")
HOUR, YEAR, NOW = 3600.0, 365 * 86400.0, 1.7e9


def steady(size=300, delay=600):
    """A row every ten seconds up to NOW, and its label ten minutes later."""
    rows = [(str(i), NOW - 10 * (size - i), i) for i in range(size)]
    labels = [(id_, time + delay, "x") for id_, time, _ in rows if time + delay < NOW]
    return sorted(rows + labels, key=lambda event: event[1])


def without(log, number):
    return [step for step in log if step[1] != number]


def live(learner, events):
    """One at a time, so that nothing is known of what follows."""
    for event in events:
        apply(learner, [event], now=NOW)
    return learner.predictor.model.log


@pytest.mark.parametrize("error", [58 * 60, YEAR, -HOUR, -NOW])
@pytest.mark.parametrize("place", [0, 1, 200])
@pytest.mark.parametrize("is_live", [False, True])
def test_a_row_with_a_wrong_time_changes_nothing_for_the_others(error, place, is_live):
    events, learner = steady(), recording_learner(max_age=HOUR)
    expected, _ = outcome(events, max_age=HOUR)
    events.insert(place, ("wrong", events[place][1] + error, -1))
    live(learner, events) if is_live else apply(learner, events)
    assert without(learner.predictor.model.log, -1) == expected


def test_a_producer_whose_clock_is_ahead_expires_nothing_however_much_it_sends():
    events, learner = steady(), recording_learner(max_age=HOUR)
    burst = [(f"wrong {i}", NOW + 58 * 60 + i / 100, -1) for i in range(500)]
    live(learner, [*events[:-40], *burst, *events[-40:]])
    report = learner.report()
    assert (report.labels, report.rows_expired_by_age) == (outcome(events)[1].labels, 0)
    assert report.rows_off_clock >= 500


def test_rows_go_on_expiring_behind_one_that_is_a_year_ahead():
    rows = [(str(i), i * 60.0, i) for i in range(200)]
    _, report = outcome([*rows[:5], ("wrong", YEAR, -1), *rows[5:]], max_age=HOUR)
    assert report.rows_waiting == 61 + 1


def test_a_real_gap_is_believed_once_three_rows_agree():
    learner = recording_learner(max_age=HOUR)
    rows = [(str(i), i + 2 * HOUR * (i >= 10), i) for i in range(13)]
    waiting = [(live(learner, [row]), learner.join.rows_waiting)[1] for row in rows]
    assert waiting[-3:] == [11, 12, 3]


def test_a_clock_that_was_carried_a_year_ahead_comes_back():
    learner = recording_learner(max_age=HOUR)
    apply(learner, [(f"wrong {i}", NOW + YEAR + i, -1) for i in range(10)])
    live(learner, steady())
    assert learner.report().labels >= outcome(steady())[1].labels - 2


@pytest.mark.parametrize("every", [1000, 2], ids=["one label", "one producer"])
def test_labels_ahead_of_their_time_hold_up_no_others_and_are_not_taught_early(every):
    events = steady(600)
    expected, _ = outcome(events)
    late = {i for i in range(20, 200) if i % every == 20 % every}
    events = [
        (id_, time + 50 * 60 * (value == "x" and int(id_) in late), value)
        for id_, time, value in events
    ]
    log, report = outcome(events)
    assert [s for s in log if s[1] not in late] == [s for s in expected if s[1] not in late]
    assert all(log.index(("learn", i, "x")) > log.index(("predict", i + 360)) for i in late)
    assert report.labels_deferred == len(late)


def test_a_label_ahead_of_its_time_is_taught_once_no_row_is_coming():
    learner = recording_learner()
    apply(learner, [("a", 0, 1), ("b", 1, 2), ("a", 3000, "x"), ("b", 2, "x")])
    assert (learner.report().labels, learner.join.has_deferred) == (1, True)
    apply(learner, [], is_idle=True)
    assert (learner.report().labels, learner.join.has_deferred) == (2, False)


def test_the_order_does_not_depend_on_where_a_fetch_ended():
    rng, size = np.random.default_rng(0), 4 * LOOKAHEAD
    rows, labels = (
        np.arange(size) + 5000 * (rng.random((2, size)) < 0.01) + rng.normal(size=(2, size))
    )
    whole = merge_fetched(rows, labels).order
    order, certain = merge_fetched(rows[:3000], labels[:2500], more_rows=True, more_labels=True)
    assert certain > 2 * LOOKAHEAD
    np.testing.assert_array_equal(order[:certain], whole[:certain])
