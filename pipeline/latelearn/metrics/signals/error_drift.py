"""An alarm on a rise in the error rate: Page's cumulative sum, over blocks of labels.

Real errors come in runs, which a test that takes them for coin tosses calls drift. So a block's
excess is measured in how much one block has usually differed from the next.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64
from latelearn.jit.compiled import inlined, inner

_BLOCK = 50  # labels
_MEMORY = 100  # blocks over which the usual error rate fades
_WARM_UP = 10  # blocks, at the start and after an alarm
_SLACK = 0.75  # deviations of a block's excess that are forgiven
_THRESHOLD = 6.0  # deviations, summed
_LEAST_VARIANCE = 0.02  # of one label, so that a few errors of a perfect model raise no alarm
_GAP_IN_DEVIATIONS = 2 / math.sqrt(math.pi)  # the mean gap between two normal draws

_LABELS, _ERRORS, _BLOCKS, _BLOCKS_AT_THIS_LEVEL, _ALARMS = range(5)
_USUAL, _LATEST, _GAP, _EVIDENCE = range(4)


class ErrorDrift(NamedTuple):
    counts: I64
    levels: F64


def new_error_drift() -> ErrorDrift:
    return ErrorDrift(np.zeros(5, np.int64), np.zeros(4))


def evidence(drift: ErrorDrift) -> float | None:
    """From 0 up to 1, where an alarm is raised and it starts again."""
    warm = drift.counts[_BLOCKS] >= _WARM_UP
    return float(drift.levels[_EVIDENCE]) / _THRESHOLD if warm else None


def alarms(drift: ErrorDrift) -> int:
    return int(drift.counts[_ALARMS])


@inlined
def note_error(drift: ErrorDrift, wrong: bool) -> None:
    drift.counts[_LABELS] += 1
    drift.counts[_ERRORS] += wrong
    if drift.counts[_LABELS] == _BLOCK:
        _close_block(drift.counts, drift.levels)


@inner
def _close_block(counts: I64, levels: F64) -> None:
    rate, usual = counts[_ERRORS] / _BLOCK, levels[_USUAL]
    if counts[_BLOCKS_AT_THIS_LEVEL] >= _WARM_UP:
        by_chance = math.sqrt(max(usual * (1.0 - usual), _LEAST_VARIANCE) / _BLOCK)
        deviation = max(by_chance, levels[_GAP] / _GAP_IN_DEVIATIONS)
        levels[_EVIDENCE] = max(0.0, levels[_EVIDENCE] + (rate - usual) / deviation - _SLACK)
    if counts[_BLOCKS]:
        gap = abs(rate - levels[_LATEST])
        levels[_GAP] += (gap - levels[_GAP]) / min(counts[_BLOCKS], _MEMORY)
    counts[_LABELS] = counts[_ERRORS] = 0
    counts[_BLOCKS] += 1
    counts[_BLOCKS_AT_THIS_LEVEL] += 1
    levels[_USUAL] += (rate - usual) / min(counts[_BLOCKS_AT_THIS_LEVEL], _MEMORY)
    levels[_LATEST] = rate
    if levels[_EVIDENCE] >= _THRESHOLD:
        counts[_ALARMS] += 1
        counts[_BLOCKS_AT_THIS_LEVEL] = 0
        levels[_EVIDENCE] = 0.0
