from typing import NamedTuple

import numba
import numpy as np

from latelearn.jit.shortcut import Shortcut


class Pair(NamedTuple):
    values: np.ndarray
    start: int


@numba.njit
def total(pair):
    return pair.values.sum() + pair.start


def test_arguments_of_another_type_get_code_of_their_own():
    call, numbers = Shortcut(total), np.arange(6.0)
    kinds = numbers, numbers + 1, numbers.astype(np.int64), numbers[::2], numbers.reshape(2, 3)
    for start in (1, 2, 0.5, True):
        for values in kinds:
            assert call(Pair(values, start)) == total(Pair(values, start))


def test_types_are_worked_out_once_while_they_stay_the_same(monkeypatch):
    call = Shortcut(total)
    call(Pair(np.ones(2), 1))
    monkeypatch.delattr(numba, "typeof")
    assert call(Pair(np.ones(5), 2)) == 7
