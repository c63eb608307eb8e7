"""Notices when the panel's misses suddenly rise, so that members can drop what came before."""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F64, I64
from latelearn.core.compiled import inlined

_USUAL, _EXCESS = range(2)
_LABELS, _CALM, _CHANGE = range(3)
_USUAL_OVER = 1000  # labels
_SLACK = 0.2  # a smaller rise in the rate of misses is left to the learners


class Watch(NamedTuple):
    """Page's cumulative sum."""

    sums: F64
    marks: I64  # counts of labels: now, when the sum last stood at 0, and at the latest change


def new_watch() -> Watch:
    return Watch(np.zeros(2), np.zeros(3, np.int64))


@inlined
def has_changed(watch: Watch, missed: bool) -> bool:
    """Take one label. True once for each change, however long late labels keep telling of it."""
    sums, marks = watch.sums, watch.marks
    marks[_LABELS] += 1
    usual = sums[_USUAL] + (missed - sums[_USUAL]) / min(marks[_LABELS], _USUAL_OVER)
    sums[_USUAL] = max(usual, 1e-9)
    alarm = 4 + 16 * usual * (1 - usual)  # higher where chance alone gives longer runs
    sums[_EXCESS] = min(alarm, max(0.0, sums[_EXCESS] + missed - usual - _SLACK))
    if sums[_EXCESS] == 0:
        marks[_CALM] = marks[_LABELS]
    if sums[_EXCESS] < alarm or marks[_CHANGE] == marks[_CALM]:
        return False
    marks[_CHANGE] = marks[_CALM]
    return True


@inlined
def labels_since_change(watch: Watch) -> int:
    return int(watch.marks[_LABELS] - watch.marks[_CHANGE])
