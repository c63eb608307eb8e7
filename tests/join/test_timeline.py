"""A timeline against a sorted list."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from latelearn.join.queues import timeline

TIMES = st.integers(0, 9).map(float) | st.just(np.inf)


@numba.njit
def add(line, entry):
    timeline.add(line, entry)


@numba.njit
def pop_before(line, time):
    return timeline.pop(line) if timeline.earliest(line) < time else -1


@given(st.lists(st.tuples(st.booleans(), TIMES), max_size=60))
def test_entries_leave_in_order_of_time_and_then_of_arrival(actions):
    times = np.array([time for is_added, time in actions if is_added], float)
    line, left, added = timeline.new_timeline(times), [], 0
    for is_added, time in actions:
        if is_added:
            add(line, added)
            left, added = sorted([*left, (time, added)]), added + 1
        else:
            assert pop_before(line, time) == (left.pop(0)[1] if left and left[0][0] < time else -1)
        assert timeline.count_up_to(line, time) == sum(own <= time for own, _ in left)


def test_entries_that_come_in_order_take_no_room_in_the_heap():
    line = timeline.new_timeline(np.array([1.0, 1.0, 5.0, 2.0, 6.0]))
    for entry in range(5):
        add(line, entry)
    assert line.stragglers.entry[: line.stragglers.size[0]].tolist() == [3]
