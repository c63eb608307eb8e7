"""The accuracy of the latest predictions, before their labels have come.

A prediction whose label is in counts as right or wrong. Each of the others counts as its
confidence, corrected by how far predictions of like confidence have lately been off.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, Bools
from latelearn.jit.compiled import inlined
from latelearn.metrics.scores.summary import RECENT

_BINS = 10
_MEMORY = 2000  # labels over which a correction fades
_FADE_EVERY = 64
_PRIOR = 20.0  # labels' worth of belief that the confidence needs no correction
_ROWS, _LABELS = range(2)


class Estimate(NamedTuple):
    totals: I64
    chance: F32  # a ring over the latest rows: the confidence, then 0 or 1 once the label is in
    settled: Bools  # likewise: whether it is
    labels: F64  # by bin of confidence, fading
    surplus: F64  # likewise: right answers less the confidence that they were given


def new_estimate() -> Estimate:
    ring = np.zeros(RECENT, np.float32), np.zeros(RECENT, np.bool_)
    return Estimate(np.zeros(2, np.int64), *ring, np.zeros(_BINS), np.zeros(_BINS))


def estimated_accuracy(estimate: Estimate) -> float | None:
    rows, labels = estimate.totals.tolist()
    if not labels:
        return None
    chance, settled = estimate.chance[:rows], estimate.settled[:rows]
    correction = estimate.surplus / (estimate.labels + _PRIOR)
    calibrated = chance + correction.take((chance * _BINS).astype(np.intp), mode="clip")
    return float(np.where(settled, chance, calibrated.clip(0.0, 1.0)).mean())


@inlined
def note_prediction(estimate: Estimate, serial: int, confidence: float) -> None:
    """`serial` counts the rows from 0."""
    estimate.chance[serial % RECENT] = confidence
    estimate.settled[serial % RECENT] = False
    estimate.totals[_ROWS] = serial + 1


@inlined
def note_outcome(estimate: Estimate, serial: int, confidence: float, right: bool) -> None:
    _settle(estimate, serial, right)
    at = _bin_of(confidence)
    estimate.labels[at] += 1.0
    estimate.surplus[at] += right - confidence
    estimate.totals[_LABELS] += 1
    if estimate.totals[_LABELS] % _FADE_EVERY == 0:
        for at in range(_BINS):
            keep = 1.0 - _FADE_EVERY / _MEMORY if estimate.labels[at] > 1e-6 else 0.0  # denormals
            estimate.labels[at] *= keep
            estimate.surplus[at] *= keep


@inlined
def note_correction(
    estimate: Estimate, serial: int, confidence: float, right: bool, was_right: bool
) -> None:
    _settle(estimate, serial, right)
    estimate.surplus[_bin_of(confidence)] += int(right) - int(was_right)


@inlined
def _settle(estimate: Estimate, serial: int, right: bool) -> None:
    if estimate.totals[_ROWS] - serial <= RECENT:
        estimate.chance[serial % RECENT] = right
        estimate.settled[serial % RECENT] = True


@inlined
def _bin_of(confidence: float) -> int:
    return int(min(_BINS - 1.0, confidence * _BINS))
