"""No one record, and no one producer's clock, changes what happens to other records."""

import pytest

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
    """As written, so that nothing is known of what follows."""
    apply(learner, events, as_written=True, now=NOW)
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


@pytest.mark.parametrize("run", [3, 10, 100])
@pytest.mark.parametrize("step", [0, YEAR])
@pytest.mark.parametrize("is_live", [False, True])
def test_no_short_run_of_rows_with_no_time_expires_a_backlog(run, step, is_live):
    """Such rows have the time at which they were sent."""
    events = [(id_, time - 200 * YEAR, value) for id_, time, value in steady(1200)]
    learner = recording_learner(max_age=HOUR)
    strays = [(f"no time {i}", NOW - (run - i) * (step + 0.001), -1) for i in range(run)]
    sent = [*events[:-60], *strays, *events[-60:]]
    live(learner, sent) if is_live else apply(learner, sent)
    report = learner.report()
    assert (report.labels, report.rows_expired_by_age) == (outcome(events)[1].labels, 0)
    assert report.rows_off_clock == run


@pytest.mark.parametrize("error", [YEAR, -YEAR])
@pytest.mark.parametrize("every", [10, HOUR])
@pytest.mark.parametrize("place", [0, 50, 98])
def test_a_stray_time_is_counted_and_its_neighbours_are_not(error, every, place):
    rows = [(str(i), NOW + i * every + error * (i == place), i) for i in range(100)]
    assert outcome(rows, max_age=HOUR)[1].rows_off_clock == 1


@pytest.mark.parametrize(
    ("gap", "rows_before", "needed"), [(0.05, 10, 3), (0.351, 10, 126), (2, 900, 500)]
)
def test_a_real_gap_is_believed_the_later_the_longer_it_is(gap, rows_before, needed):
    learner = recording_learner(max_age=HOUR)
    rows = [(str(i), i / 100 + gap * HOUR * (i >= rows_before), i) for i in range(2000)]
    apply(learner, rows[: rows_before + needed - 1])
    assert learner.join.time < 10
    apply(learner, [rows[rows_before + needed - 1]])
    assert (learner.join.time > gap * HOUR, learner.report().rows_off_clock) == (True, 0)


def test_gaps_that_keep_coming_are_believed_at_once():
    learner = recording_learner(max_age=HOUR)
    apply(learner, [(str(i), i // 600 * 24 * HOUR + i % 600, i) for i in range(1803)])
    assert (learner.join.rows_waiting, learner.report().rows_off_clock) == (3, 0)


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
