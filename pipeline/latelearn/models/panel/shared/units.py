"""The origin and unit in which the members see numeric labels, so that any scale suits them.

They begin with the first two labels that differ. When most of the latest labels are far from the
usual ones, or move by steps of quite another size, both are chosen anew, so that those labels look
like the usual ones. What the members have learnt then holds through a change from dollars to cents,
and through a burst of nonsense, after which the former origin and unit return.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined

ORIGIN, UNIT = range(2)  # the unit is 0 while all labels have been the same
# A step is the distance from one label to the next, if they differ. Its mean is of logarithms.
_STEPS, _USUAL_STEP, _CENTRE, _ODD, _FAR, _HELD, _EXTRA_GAP, _CHANGES = range(8)
_LATEST = 15  # labels, by which a new origin and unit are chosen
# Normal labels' steps are so many bits from the usual one. Skewed labels' are an extra gap further.
_NORMAL_GAP, _SKEWED_GAP = 1.25, 0.75
_ODD_GAPS, _ODD_SPREADS = 4.0, 8.0  # from the usual step, and from the usual label
_MOSTLY_ODD, _OFTEN_FAR = 0.75, 0.15  # of the latest labels
_LARGEST, _LARGEST_UNIT = 1e15, 1e290  # so that a label fits a float32, and an estimate a float64
_LONGEST_HOLD = 1000  # labels
# Labels that change their unit more often than this do so by nature, and are left to the members.
_MOST_CHANGES, _CHANGES_FADE = 3.5, 1 - 1 / 20_000


class Units(NamedTuple):
    scale: F64  # ORIGIN and UNIT
    former: F64  # likewise
    latest: F64  # a ring of the labels that made a step, or were far
    watch: F64


def new_units() -> Units:
    return Units(np.zeros(2), np.zeros(2), np.zeros(_LATEST), np.zeros(_CHANGES + 1))


@inlined
def in_units(units: Units, label: float) -> float:
    origin, unit = units.scale[ORIGIN], units.scale[UNIT]
    if math.isnan(label) or not unit:
        return 0.0 * label
    return float(min(_LARGEST, max(-_LARGEST, (label - origin) / unit)))


@inlined
def usual_step(units: Units) -> float:
    return float(2.0 ** units.watch[_USUAL_STEP])


@inlined
def is_in_burst(units: Units) -> bool:
    """Whether far labels are too many to be a tail, and too recent to be the way things are."""
    return bool(units.watch[_FAR] > _OFTEN_FAR and units.watch[_HELD] < _LONGEST_HOLD)


@inlined
def begin(units: Units, label: float, is_first: bool) -> None:
    if is_first:
        units.scale[ORIGIN] = units.latest[0] = label
    elif not units.scale[UNIT]:
        units.scale[UNIT] = min(_LARGEST_UNIT, abs(label - units.scale[ORIGIN]))


@inlined
def watch(units: Units, label: float, distance: float, is_far: bool) -> bool:
    """Take in a label so many spreads from the usual one. Returns `wants_change`."""
    own, steps = units.watch, int(units.watch[_STEPS])
    own[_FAR] += (is_far + 1e-9 - own[_FAR]) / (_LATEST + 1)
    own[_HELD] = own[_HELD] + 1 if own[_FAR] > _OFTEN_FAR else max(0.0, own[_HELD] - 1)
    own[_CHANGES] = max(1e-9, own[_CHANGES] * _CHANGES_FADE)
    step = abs(label - units.latest[steps % _LATEST])
    if not (step and units.scale[UNIT]) and not is_far and distance <= _ODD_SPREADS:
        return False
    units.latest[(steps + 1) % _LATEST] = label
    own[_STEPS] += 1
    gap = math.log2(step / units.scale[UNIT]) - own[_USUAL_STEP]
    usual_gap = _NORMAL_GAP + own[_EXTRA_GAP]
    is_odd = is_far or abs(gap) > _ODD_GAPS * usual_gap or distance > _ODD_SPREADS
    if own[_EXTRA_GAP] < _SKEWED_GAP:
        is_odd |= _misfit(units, units.former, label) < _misfit(units, units.scale, label)
    own[_EXTRA_GAP] = max(
        0.0, own[_EXTRA_GAP] + (min(abs(gap), _ODD_GAPS * usual_gap) - usual_gap) / 200
    )
    own[_ODD] += (is_odd + 1e-9 - own[_ODD]) / (_LATEST + 1)
    if not is_odd:
        rate = 1 / min(own[_STEPS], 500)
        own[_USUAL_STEP] += rate * gap
        own[_CENTRE] += rate * (in_units(units, label) - own[_CENTRE])
    return is_due(units)


@inlined
def _misfit(units: Units, scale: F64, label: float) -> float:
    """Minus a log-likelihood, or NaN if there is no such unit."""
    distance = abs((label - scale[ORIGIN]) / scale[UNIT] - units.watch[_CENTRE])
    return float(distance / usual_step(units) + math.log(scale[UNIT]))


def wants_change(units: Units) -> bool:
    return bool(units.watch[_ODD] > _MOSTLY_ODD and units.watch[_CHANGES] < _MOST_CHANGES)


is_due = inlined(wants_change)


def change(units: Units) -> None:
    scale, former, latest, own = units
    halves = latest / 2  # so that no difference overflows
    steps, size = np.abs(halves - np.roll(halves, 1)), 2.0 ** own[_USUAL_STEP]
    unit = (
        2 * min(_LARGEST_UNIT, np.median(steps[steps > 0]) / size) if steps.any() else scale[UNIT]
    )
    middle, before = np.median(latest), scale[ORIGIN] + scale[UNIT] * own[_CENTRE]
    if before and unit / 2 < (multiple := middle / before * scale[UNIT]) < 2 * unit:
        unit = multiple  # their level tells a common factor more exactly than their steps do
    origin = middle - unit * own[_CENTRE]
    is_near = abs(origin - former[ORIGIN]) < 4 * size * unit
    new = former.copy() if is_near and unit / 4 < former[UNIT] < 4 * unit else (origin, unit)
    former[:], scale[:] = scale, new
    own[_ODD] = own[_FAR] = own[_HELD] = 0
    own[_CHANGES] += 1
