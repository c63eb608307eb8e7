"""How long rows wait when no --max-age is given: long enough for the delays that have been seen."""

import math

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined
from latelearn.join.limits import FIRST_WAIT

_PER_DOUBLING, _LEVELS = 4, 32  # up to eighteen years
_MARGIN = 1.25  # times a label's delay, for the wait to cover it
# Of the labels, those that the wait need not cover, so that wrong times do not lengthen it.
_LATE_SHARE, _LATE_LABELS = 0.01, 2
_MEMORY = 100_000  # labels, at which the counts are halved
_LEVEL, _LABELS, _LATE, _BY_LEVEL = range(4)


def new_wait() -> F64:
    return np.zeros(_BY_LEVEL + _LEVELS)


def seconds_of(wait: F64) -> float:
    return float(FIRST_WAIT * 2.0 ** (wait[_LEVEL] / _PER_DOUBLING))


grown_wait = inlined(seconds_of)


@inlined
def note_delay(wait: F64, delay: float) -> bool:
    """Returns whether the wait has grown. It never shrinks."""
    wait[_LABELS] += 1
    if wait[_LABELS] >= _MEMORY:
        for count in range(_LABELS, len(wait)):
            wait[count] /= 2
    if _MARGIN * delay <= FIRST_WAIT:
        return False
    before = wait[_LEVEL]
    level = min(math.ceil(_PER_DOUBLING * math.log2(_MARGIN * delay / FIRST_WAIT)), _LEVELS - 1)
    wait[_BY_LEVEL + level] += 1
    wait[_LATE] += level > before
    while wait[_LATE] > max(_LATE_LABELS, _LATE_SHARE * wait[_LABELS]):
        wait[_LEVEL] += 1
        wait[_LATE] -= wait[_BY_LEVEL + int(wait[_LEVEL])]
    has_grown: bool = wait[_LEVEL] > before
    return has_grown
