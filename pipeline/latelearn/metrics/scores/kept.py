"""What the scores keep with each row, for its label and for any correction of that."""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import I64, Array

LATEST_GUESS, USUAL_GUESS = range(2)


class Kept(NamedTuple):
    guesses: Array  # [row, baseline], as they were when it came
    number: I64  # of rows scored before it, by which a correction finds it in the recent windows


def new_kept(rows: int, *, has_classes: bool) -> Kept:
    guesses = np.zeros((rows, 2), np.float32 if has_classes else np.float64)
    return Kept(guesses, np.zeros(rows, np.int64))
