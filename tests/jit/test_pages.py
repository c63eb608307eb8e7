import numpy as np
import pytest

from latelearn.jit.pages import lengthened


@pytest.mark.parametrize("rest", [(), (3,), (0,)])
def test_values_stay_and_new_entries_are_zero_at_every_length(rest):
    array = np.zeros((0, *rest), np.int32)
    for length in (1, 2, 50, 5000, 5001, 400_000):
        before = array.copy()
        array = lengthened(array, length)
        assert array.shape == (length, *rest)
        np.testing.assert_array_equal(array[: len(before)], before)
        assert not array[len(before) :].any()
        array[len(before) :] = length
    assert lengthened(array, 10) is array


def test_growing_a_thousandfold_copies_once():
    array, copies = lengthened(np.zeros(0), 1000), 0
    while len(array) < 1_000_000:
        longer = lengthened(array, len(array) * 4 // 3)
        copies += not np.shares_memory(longer, array)
        array = longer
    assert copies == 1
