"""Notices when the panel's misses suddenly rise, so that members can drop what came before."""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64
from latelearn.jit.compiled import inlined

_USUAL, _EXCESS = range(2)
_LABELS, _LAST_ZERO, _CHANGE, _NOTICED = range(4)
_USUAL_OVER = 1000  # labels
_SLACK = 0.2  # a smaller rise in the rate of misses is left to the learners


class Cusum(NamedTuple):
    """Page's cumulative sum."""

    sums: F64
    # Counts of labels: now, when the sum last stood at 0, at the latest change, and at its alarm.
    positions: I64


def new_cusum() -> Cusum:
    return Cusum(np.zeros(2), np.zeros(4, np.int64))


@inlined
def note_label(cusum: Cusum, missed: bool) -> None:
    """There is one alarm for each change, however long late labels keep telling of it."""
    sums, positions = cusum.sums, cusum.positions
    positions[_LABELS] += 1
    usual = sums[_USUAL] + (missed - sums[_USUAL]) / min(positions[_LABELS], _USUAL_OVER)
    sums[_USUAL] = max(usual, 1e-9)
    alarm = 4 + 16 * usual * (1 - usual)  # higher where chance alone gives longer runs
    sums[_EXCESS] = min(alarm, max(0.0, sums[_EXCESS] + missed - usual - _SLACK))
    if sums[_EXCESS] == 0:
        positions[_LAST_ZERO] = positions[_LABELS]
    if sums[_EXCESS] >= alarm and positions[_CHANGE] != positions[_LAST_ZERO]:
        positions[_CHANGE], positions[_NOTICED] = positions[_LAST_ZERO], positions[_LABELS]


@inlined
def has_just_changed(cusum: Cusum) -> bool:
    return bool(cusum.positions[_NOTICED] == cusum.positions[_LABELS])


@inlined
def labels_since_change(cusum: Cusum) -> int:
    return int(cusum.positions[_LABELS] - cusum.positions[_CHANGE])
