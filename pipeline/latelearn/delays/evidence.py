"""Whether labels come sooner for some classes, or some numbers, than for others."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.delays.census import Census
from latelearn.delays.groups import centred, cohorts, ranks
from latelearn.delays.sample import CHANCE, DELAY, LAG, NUMBER, TARGET
from latelearn.delays.survival import extrapolated, incidence, masses_by_class
from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64

_COHORT, _MOST_BINS = 32, 16  # labels in a group; and bins of the strata's scores
_LEAST_ERRORS = 4.5
_LEAST_EFFECT = 0.1  # a quick label comes before a slow one in 60% of pairs
_PLAIN_EFFECT = 0.3  # that keeps the correction on, though it rests on a few labels
LEAST_LEAD = 150  # rows. A shorter lead leaves no mark on a model.
# So many labels in a row of one class suggest that another is slow, and not merely rare.
_RUN_OF_POSITIVES, _RUN_OF_TEXTS, _RUN_OF_NEGATIVES = 100, 250, 600
LEAST_RUN = 32  # after other classes
_SMALL_SHARE = 0.25  # of rows. Where the run's class will make up less, a shorter run will do.
_LEAST_LEFT = 0.1  # of rows
_UNLIKELY = 1e-4


class Link(NamedTuple):
    """Between label and delay, among rows that are alike in their features and their time."""

    quickness: F64  # by class, from 0 to 1. For numbers it has one: 1 if high ones come sooner.
    errors: float  # how many standard errors it has
    effect: float  # how far from a half is the chance that the quick one of two labels comes first
    lead: float  # in rows

    def calls_for_correction(self, former: F64) -> bool:
        """`former` is the quickness by which it has been corrected so far, or empty."""
        agrees = len(former) > 0 and self.quickness[: len(former)] @ former > 0
        if agrees and self.errors < _LEAST_ERRORS / 2:
            return self.effect > _PLAIN_EFFECT
        least = min(
            self.errors / _LEAST_ERRORS, self.effect / _LEAST_EFFECT, self.lead / LEAST_LEAD
        )
        return least > (0.5 if agrees else 1)


def measure_link(labelled: F64, scores: F64, classes: int) -> Link:
    """By ranks, less what the strata's scores explain. `classes` is 0 for numbers."""
    bins = min(_MOST_BINS, len(scores) // _COHORT)
    edges = np.quantile(scores, np.arange(1, bins) / bins) if scores.any() else scores[:0]
    groups = cohorts(edges.searchsorted(scores), labelled[:, NUMBER], _COHORT)
    promised = ranks(scores, groups)

    def unexplained(values: F64) -> F64:
        ranked = ranks(values, groups)
        return np.asarray(ranked - promised * (promised @ ranked) / (promised @ promised + 1e-9))

    lateness = unexplained(labelled[:, DELAY])
    spread = 4 * abs(centred(labelled[:, LAG], groups)).mean()  # rows, from rank -0.5 to 0.5
    if not classes:
        products = lateness * unexplained(labelled[:, TARGET])
        errors = abs(products.sum()) / math.sqrt(products @ products + 1e-9)
        effect = 6 * abs(products.mean())  # half of Spearman's correlation
        return Link(
            np.array([-1.0 if products.sum() > 0 else 1.0]), errors, effect, effect * spread
        )
    sums, variances, weights = _sums_by_class(labelled[:, TARGET], lateness, groups, classes)
    errors_by_class = abs(sums) / np.sqrt(variances + 1e-9)
    delays = sums / (weights + 1e-9)
    effect = abs(delays[errors_by_class.argmax()])
    delays *= errors_by_class**2 / (errors_by_class**2 + 1)  # a rare class counts as an average one
    quickness = (delays.max() - delays) / (np.ptp(delays) + 1e-12)
    return Link(quickness, errors_by_class.max(), effect, effect * spread)


def _sums_by_class(targets: F64, lateness: F64, groups: I64, classes: int) -> F64:
    """Of lateness, of its variance were labels shuffled in their groups, and of theirs."""
    cells, cell = np.unique(groups * classes + targets.astype(np.int64), return_inverse=True)
    group, label = np.divmod(cells, classes)
    counts, sizes = np.bincount(cell), np.bincount(groups)[group]
    weights = counts * (1 - counts / sizes)
    variances = weights * np.bincount(groups, lateness**2)[group] / (sizes - 1).clip(1)
    parts = np.bincount(cell, lateness), variances, weights
    return np.stack([np.bincount(label, part, classes) for part in parts])


def usual_run(label: Label, positive: Label | None) -> int:
    """By custom the positive class is the rare one, so a run of it is the sooner suspect."""
    if code_of(label) == code_of(1 if positive is None else positive):
        return _RUN_OF_POSITIVES
    is_negative = positive is not None or code_of(label) == code_of(0)
    return _RUN_OF_NEGATIVES if is_negative else _RUN_OF_TEXTS


def awaits_another_class(rows: Census, run: float, usual_run: int, share: float) -> bool:
    """Whether `run` labels of one class, and no other, mean that the other class is slow.

    `share` is that class's share of what a trained model has learnt, or 1.
    """
    rows = rows.take(rows.ages >= 0)
    delays, classes = rows.records[:, DELAY], np.zeros(len(rows.ages))
    seen = incidence(rows.ages, delays, classes, rows.weights, math.inf)
    if seen.left < _LEAST_LEFT:
        return False
    needed = float(usual_run)
    is_spread = len(seen.delays) == 1 or np.ptp(seen.delays) > 0.01 * seen.delays[-1]
    if usual_run < _RUN_OF_NEGATIVES and is_spread and seen.delays[-1] > 0:
        needed *= min(1.0, (1 - seen.left + extrapolated(seen, 1)[0]) / _SMALL_SHARE) ** 1.5
    return run >= needed or (run > 1 and share**run < _UNLIKELY)


def ceased_class(rows: Census, run: float, classes: int) -> tuple[float, F64] | None:
    """Whether the latest `run` labels are of one class because the others' have become slow.

    That happens when live rows follow a history that came with all its labels. Returns the number
    of the last row before it, and the classes' shares until then.
    """
    if run < LEAST_RUN or not rows.has_label.any():
        return None
    numbers, targets = rows.records[:, NUMBER], rows.records[:, TARGET]
    label = int(targets[rows.has_label][numbers[rows.has_label].argmax()])
    last = numbers[rows.has_label & (targets != label)].max(initial=0)
    is_since, before = (numbers > last) & (rows.ages >= 0), rows.take(numbers <= last).incidence()
    if not before or not before.masses.any():
        return None
    shares = masses_by_class(before, classes) / before.masses.sum()
    come = np.append(0, np.cumsum(before.masses))[before.delays.searchsorted(rows.ages, "right")]
    counts = is_since / rows.records[:, CHANCE]
    expected, observed = counts @ come, counts @ rows.has_label
    are_missing = expected > max(2 * observed, observed + LEAST_LEAD)
    return (last, shares) if are_missing and shares[label] ** run < _UNLIKELY**2 else None
