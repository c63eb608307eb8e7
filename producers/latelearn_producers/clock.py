"""Times that keep their order. They are whole microseconds, which a float of seconds can tell
apart, in JSON too, until well past `LATEST`."""

import numpy as np

from latelearn.jit.arrays import F64, I64, Array

TICKS_PER_SECOND = 1_000_000
LATEST = 4e9  # seconds; in the year 2096
BEFORE_ALL = -(2**62)


def to_ticks(seconds: F64) -> F64:
    return np.rint(seconds * TICKS_PER_SECOND)


def spaced(wanted: Array, gaps: Array, previous: int) -> I64:
    """The earliest ticks from `wanted` on, of which each is at least its gap after the last."""
    climb = np.cumsum(gaps, dtype=np.int64)
    floor = np.maximum(wanted.astype(np.int64) - climb, previous)
    ticks: I64 = np.maximum.accumulate(floor) + climb
    return ticks
