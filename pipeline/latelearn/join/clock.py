"""The stream's time, by which rows expire and held labels fall due. No short run can move it far.

It follows the records while they go at their usual pace. After a jump it waits for a run of
records to agree, the longer the further it goes, and even then it goes no further
than the wall clock. It can go back in the same way, so it recovers from a time that was wrong.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined, outlined

# Records in a row that it takes to follow a jump of a tenth of the wait, and of the whole wait.
_SHORTEST_RUN, _LONGEST_RUN = 3, 500
TIME, LATEST_ROW, _STEP, _STEP_BEFORE, _JUMP, _JUMP_BEFORE, _AGREED = range(7)
# Of the run of records that disagree with it. The length's sign says on which side they are.
_RUN, _NEEDED, _STRAY_ROWS, _FIRST = range(7, 11)
_LAST, _SECOND_LAST, _THIRD_LAST = range(11, 14)  # of its different times


class Tolerance(NamedTuple):
    step: float  # that the clock takes on one record's word
    wait: float
    now: float


def new_clock() -> F64:
    clock = np.zeros(_THIRD_LAST + 1)
    clock[[TIME, LATEST_ROW]] = -np.inf
    return clock


def furthest(clock: F64, *times: F64) -> float:
    """That records with these times could take it to."""
    own = max(clock[TIME], *clock[_LAST:].tolist())
    return float(max(each.max(initial=own) for each in times))


@inlined
def tick(clock: F64, time: float, is_row: bool, tolerance: Tolerance) -> int:
    """Take a record's time. Returns how many rows have thereby turned out to be off the clock."""
    if clock[TIME] == -np.inf:
        clock[TIME] = min(time, tolerance.now)
    # Of two steps, one wrong record makes only one large.
    pace = min(clock[_STEP], clock[_STEP_BEFORE]) * (abs(clock[_RUN]) + 1)
    if not -tolerance.step <= time - clock[TIME] <= max(tolerance.step, 2 * pace):
        return _disagree(clock, time, is_row, tolerance)
    if time > clock[TIME]:
        clock[_STEP], clock[_STEP_BEFORE] = time - clock[TIME], clock[_STEP]
        clock[TIME] = time
    if is_row:
        clock[LATEST_ROW] = max(clock[LATEST_ROW], time)
    clock[_AGREED] += 1
    return _end_run(clock, tolerance.step) if clock[_RUN] or clock[_STRAY_ROWS] else 0


@inlined
def note_ahead(clock: F64, time: float, tolerance: Tolerance) -> None:
    """Take a row that the records behind it contradict. It has no say in the time."""
    if time - clock[TIME] > tolerance.step:
        clock[_FIRST] = clock[_FIRST] if clock[_STRAY_ROWS] or clock[_RUN] else time
        clock[_STRAY_ROWS] += 1


@inlined
def _end_run(clock: F64, step: float) -> int:
    """A run was wrong unless the clock has since come near it, or passed it."""
    distance = (clock[_FIRST] - clock[TIME]) * (-1 if clock[_RUN] < 0 else 1)
    strays: int = int(clock[_STRAY_ROWS]) * (distance > step)
    clock[_RUN] = clock[_STRAY_ROWS] = 0
    return strays


@outlined
def _disagree(clock: F64, time: float, is_row: bool, tolerance: Tolerance) -> int:
    gap, strays = time - clock[TIME], 0
    if clock[_RUN] * gap <= 0:
        strays = _end_run(clock, tolerance.step)
        is_usual = gap <= 2 * min(clock[_JUMP], clock[_JUMP_BEFORE])  # as in a nightly batch
        is_harmless = is_usual or clock[_AGREED] < _SHORTEST_RUN
        longer = _LONGEST_RUN * min(gap / tolerance.wait - 0.1, 1.0) * (not is_harmless)
        clock[_NEEDED], clock[_FIRST] = max(_SHORTEST_RUN, longer), time
        clock[_LAST] = clock[_SECOND_LAST] = clock[TIME]
    if gap > 0 and time > tolerance.now + tolerance.step:
        return strays + is_row
    is_new = time != clock[_LAST]
    if is_new:
        clock[_THIRD_LAST], clock[_SECOND_LAST] = clock[_SECOND_LAST], clock[_LAST]
        clock[_LAST] = time
    clock[_RUN] += np.sign(gap)
    clock[_STRAY_ROWS] += is_row
    if abs(clock[_RUN]) < clock[_NEEDED]:
        return strays
    jump = clock[_FIRST] - clock[TIME]
    clock[_JUMP], clock[_JUMP_BEFORE] = jump, clock[_JUMP]
    clock[_STEP] = max(0.0, time - clock[_SECOND_LAST])
    clock[_STEP_BEFORE] = max(0.0, clock[_SECOND_LAST] - clock[_THIRD_LAST])
    if clock[_AGREED] < _SHORTEST_RUN and not 0 < jump <= 2 * clock[_STEP] + tolerance.wait:
        strays += int(clock[_AGREED])  # the few that had set the clock
    is_outlier = is_new and clock[_STEP] > max(tolerance.step, 2 * clock[_STEP_BEFORE])
    clock[TIME] = clock[_SECOND_LAST] if is_outlier else time
    clock[LATEST_ROW] = clock[TIME] if is_row else min(clock[LATEST_ROW], clock[TIME])
    clock[_AGREED] += abs(clock[_RUN])
    clock[_RUN] = clock[_STRAY_ROWS] = 0
    return strays
