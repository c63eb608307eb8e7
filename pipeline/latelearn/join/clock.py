"""The stream's time, by which rows expire and held labels fall due. No one record can move it far.

It follows the records while they go at their usual pace. After a jump it waits for several in a
row to agree, and even then goes no further than the wall clock. It can go back in the same way,
so it recovers from a time that was wrong.
"""

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined

AGREEING = 3  # records in a row that it takes to follow a jump
TIME, _LAST, _BEFORE_LAST, _STEP, _STEP_BEFORE, _RUN = range(6)


def new_clock() -> F64:
    return np.array([-np.inf, -np.inf, -np.inf, 0.0, 0.0, 0.0])


@inlined
def tick(clock: F64, time: float, tolerance: float, now: float) -> bool:
    """Take a record's time. Returns whether the clock agrees with it."""
    last, before_last = clock[_LAST], clock[_BEFORE_LAST]
    if last == -np.inf:
        clock[TIME], last, before_last = min(time, now), time, time
    # Of two steps, one wrong record makes only one large.
    pace = max(0.0, min(clock[_STEP], clock[_STEP_BEFORE]))
    clock[_LAST], clock[_BEFORE_LAST] = time, last
    if time != last:
        clock[_STEP], clock[_STEP_BEFORE] = time - last, clock[_STEP]
    gap = time - clock[TIME]
    run = clock[_RUN] if clock[_RUN] * gap > 0 else 0.0  # its sign says on which side they are
    if not -tolerance <= gap <= max(tolerance, 2 * pace * (run + 1)):
        clock[_RUN] = run + np.sign(gap)
        if abs(clock[_RUN]) < AGREEING:
            return False
        median = max(min(time, last), min(max(time, last), before_last))
        clock[TIME] = min(median, max(now, clock[TIME]))
        if not -tolerance <= time - clock[TIME] <= max(tolerance, 2 * pace):
            return False
    clock[TIME], clock[_RUN] = max(clock[TIME], time), 0.0
    return True
