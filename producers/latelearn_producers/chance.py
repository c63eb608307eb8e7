"""One seed, and an independent stream of random numbers for each use of it."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """The numbers are part of every seeded result: never change one."""

    SHUFFLE = 1
    AVAILABILITY = 2
    PIXELS = 3
    ROWS = 4
    CONCEPT = 5


def generator(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng([purpose.value, seed % 2**64])
