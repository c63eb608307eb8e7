"""Without --max-age, the wait grows to cover the delays that are seen."""

import numpy as np
import pytest

from tests.recorder import outcome

pytestmark = pytest.mark.usefixtures("recorder")
DAY = 86_400.0


def stream(delay_of, days=1000):
    rows = [(str(i), i * DAY, i) for i in range(days)]
    labels = [(str(i), (i + delay_of(i)) * DAY, "xy"[i % 2]) for i in range(days) if delay_of(i)]
    return sorted(rows + labels, key=lambda event: event[1])


def test_labels_that_come_after_a_year_are_learnt_though_the_others_come_in_days():
    _, report = outcome(stream(lambda i: 365 if i % 2 else 3))
    assert (report.labels, report.scored_share, report.labels_orphaned) == (1000, 1, 0)
    assert 365 * DAY < report.wait_seconds < 2 * 365 * DAY
    assert report.rows_expired_by_age == report.labels_after_expiry < 200


def test_a_max_age_that_is_given_holds():
    _, report = outcome(stream(lambda i: 365 if i % 2 else 3), max_age=30 * DAY)
    assert (report.labels, report.scored_share, report.wait_seconds) == (500, 0.5, 30 * DAY)


def test_a_few_very_late_labels_are_learnt_and_leave_the_wait_alone():
    _, report = outcome(stream(lambda i: 500 if i % 200 == 0 else 3))
    assert (report.labels, report.wait_seconds) == (1000, 30 * DAY)


@pytest.mark.parametrize("max_age", [None, 2 * DAY])
def test_no_row_of_a_sparse_stream_that_is_in_order_is_counted_as_off_the_clock(max_age):
    times = np.random.default_rng(0).lognormal(9, 2, 2000).cumsum().tolist()
    rows = [(str(i), time, i) for i, time in enumerate(times)]
    assert outcome(rows, max_age=max_age)[1].rows_off_clock == 0


def test_expired_rows_give_way_to_those_that_wait():
    _, report = outcome(stream(lambda i: 20 * (i % 2)), max_waiting=40)
    assert (report.labels, report.rows_expired_by_count) == (500, 0)
