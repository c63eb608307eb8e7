"""What rows will turn out to be, given the labels so far and how long the rest have waited.

This is survival analysis with competing risks (Aalen and Johansen, 1978), and a guess for the
delays that are longer than any row has yet lived.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64, Bools

_FRONTIER = 0.9  # the quantile of the rows' ages beyond which too few are left to go by
_SLOWEST_DECAY, _USUAL_DECAY = 0.62, 0.6  # of a class's labels, from one third of it to the next
_SLOWEST_IN_A_WINDOW = 0.55  # by whose end they must have died out
# A bold guess takes a class that has few labels to be early in its delays.
_YOUTH, _YOUNG_DECAY = 400.0, 0.22
_SMALL_SHARE = 0.25  # of rows, below which it is made: there too high a guess costs little
_BELIEF = 5.0  # in the usual decay, in labels
_MOST_GROWTH = 4.0  # labels still to come, as a multiple of those in the frontier's later half
_DYING = 0.1  # the share of labels in that half, below which they are dying out
_MOST_HALVES = 3.0


class Incidence(NamedTuple):
    """The labelled rows by their delay, and the share of all rows that each stands for."""

    delays: F64
    targets: F64
    masses: F64  # 0 beyond the frontier
    frontier: float
    left: float  # the share of rows that have no label by then

    def quantiles(self, weights: F64, shares: F64, beyond: float = 0.0) -> F64:
        """Of the delays with these weights, and with a mass `beyond` the frontier."""
        totals = np.cumsum(self.masses * weights)
        places = np.searchsorted(totals, shares * (totals[-1:].sum() + beyond))
        return np.asarray(np.append(self.delays, 2 * self.frontier)[places])


def frontier_of(ages: F64) -> float:
    place = int(_FRONTIER * (len(ages) - 1))
    return float(np.partition(ages, place)[place])


def incidence(ages: F64, delays: F64, targets: F64, weights: F64, frontier: float) -> Incidence:
    """`delays` is NaN for a row that has had no label by its age."""
    has_label = ~np.isnan(delays)
    ends = np.where(has_label, delays, ages)
    frontier = float(min(frontier, ends.max()))
    order = np.lexsort((~has_label, ends))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    is_event, order = has_label[order], order[has_label[order]]
    hazards = (delays[order] <= frontier) * weights[order] / at_risk[is_event]
    waiting = np.cumprod(np.append(1.0, 1 - hazards))
    return Incidence(delays[order], targets[order], hazards * waiting[:-1], frontier, waiting[-1])


def masses_by_class(seen: Incidence, classes: int, since: float = 0.0) -> F64:
    """Of the labels that came no sooner than a fraction `since` of the frontier."""
    is_late = seen.delays >= since * seen.frontier
    return np.asarray(np.bincount(_classes(seen), seen.masses * is_late, classes), np.float64)


def extrapolated(
    seen: Incidence, classes: int, window: float = math.inf, *, is_bold: bool = False
) -> F64:
    """Each class's share of rows still to come, if its labels go on thinning out as they have.

    None comes after the `window`, unless some are known to.
    """
    total, last = masses_by_class(seen, classes), masses_by_class(seen, classes, 0.68)
    middle = masses_by_class(seen, classes, 0.35) - last
    labels = np.bincount(_classes(seen), seen.masses > 0, classes).clip(1)
    label = total / labels
    youth = is_bold * _YOUTH / (_YOUTH + labels) * (1 - total / _SMALL_SHARE).clip(0)
    belief = _BELIEF * label + 1e-300
    decay = (last + _USUAL_DECAY * belief) / (middle + belief)
    former_decay = (middle + _USUAL_DECAY * belief) / (total - middle - last + belief)
    # A decay that has been quickening will go on doing so.
    decay *= (decay / former_decay).clip(max=1) ** ((1 - youth) / 2)
    slowest = _SLOWEST_DECAY if window == math.inf else _SLOWEST_IN_A_WINDOW
    decay = decay.clip(max=slowest) + _YOUNG_DECAY * youth
    thirds = (
        3 * (window / seen.frontier - 1)
        if seen.delays[-1] < window > seen.frontier > 0
        else math.inf
    )
    coming: F64 = (last + label) * decay * (1 - decay**thirds) / (1 - decay)
    return coming * min(1.0, seen.left / max(coming.sum(), 1e-300))


def left_for(seen: Incidence, is_slowest: Bools) -> float:
    """How much of what no class's own labels account for goes to the slowest class.

    All of it while that has yet to come, and none once its labels have ceased. Rows that outlast
    every class will never be labelled, which says nothing about them.
    """
    late, total = (masses_by_class(seen, len(is_slowest), s)[is_slowest].sum() for s in (0.5, 0))
    return float(late / total) if total else 1.0


def lingering(seen: Incidence, classes: int, left: float) -> F64:
    """Rows that have outlasted the slowest class belong to those whose labels still trickle in."""
    late = _MOST_GROWTH * masses_by_class(seen, classes, 0.5)
    return late * min(1.0, left / max(float(late.sum()), 1e-300))


def still_to_come(seen: Incidence, ages: F64, classes: int) -> F64:
    """By [age, class]: the share of rows whose label comes after that age, up to the frontier."""
    passed = np.searchsorted(ages, seen.delays)
    cells = np.bincount(passed * classes + _classes(seen), seen.masses, (len(ages) + 1) * classes)
    return np.asarray(np.cumsum(cells.reshape(-1, classes)[::-1], axis=0)[-2::-1], np.float64)


def completed(seen: Incidence) -> Incidence:
    """With one more number, that stands for those beyond the frontier."""
    is_late = seen.delays >= min(seen.frontier, seen.delays[-1]) / 2
    late = seen.targets[is_late].mean()
    early = late if is_late.all() else seen.targets[~is_late].mean()
    late_mass = seen.masses[is_late].sum() + 1e-12
    # Where labels have died out, the rows that are left will get none.
    beyond = seen.left * min(1.0, late_mass / (_DYING * seen.masses.sum() + 1e-12)) + 1e-12
    # At the later half's rate, those rows last so many such halves. Their labels go on as they did.
    halves = 0.5 + min(beyond / late_mass, _MOST_HALVES)
    return seen._replace(
        delays=np.append(seen.delays, math.inf),
        targets=np.append(seen.targets, late + halves * (late - early)),
        masses=np.append(seen.masses, beyond),
    )


def means_after(whole: Incidence, ages: F64) -> F64:
    """Of the numbers that come later than each age."""
    masses, targets = whole.masses[::-1], whole.targets[::-1]
    means = (np.cumsum(masses * targets) / np.cumsum(masses))[::-1]
    return np.asarray(means[np.searchsorted(whole.delays, ages, "right")])


def medians_after(whole: Incidence, ages: F64) -> F64:
    order = np.argsort(whole.targets, kind="stable")
    totals = np.cumsum(whole.masses[order] * (whole.delays[order] > ages[:, None]), axis=1)
    return np.asarray(whole.targets[order][(totals < totals[:, -1:] / 2).sum(axis=1)])


def _classes(seen: Incidence) -> I64:
    return seen.targets.astype(np.int64)
