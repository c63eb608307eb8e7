"""The sample at one moment: finished and waiting rows together, each with its age and weight."""

from typing import NamedTuple

import numpy as np

from latelearn.delays import survival
from latelearn.delays.sample import CHANCE, DELAY, HELD, LAG, NUMBER, START, TARGET, WATCHED, WEIGHT
from latelearn.delays.survival import Incidence
from latelearn.jit.arrays import F64, I64, Bools

QUANTILES = (0.5, 0.9)  # of each class's delay, that are reported
_MOST_REPORTED = 16  # classes
_SILENCES = 6  # that a memory must span
_LEAST_MEMORY = 180  # quick labels in each stratum


class Census(NamedTuple):
    records: F64
    ages: F64  # below 0 if a row's label cannot have come
    idle: F64  # the part of its age before any label came, for whichever row
    weights: F64
    strata: I64
    rows: float  # that it stands for
    silence: float  # rows, of the longest recent run during which no label came

    @property
    def has_label(self) -> Bools:
        return ~np.isnan(self.records[:, DELAY])

    def take(self, chosen: Bools) -> "Census":
        arrays = self._asdict().items()
        return self._replace(**{name: part[chosen] for name, part in arrays if np.ndim(part)})

    def incidence(self, stratum: int | None = None) -> Incidence | None:
        """None if no label has come.

        Idle time is no part of a delay: a label in the first file after its row is prompt.
        """
        own = self.ages >= 0 if stratum is None else (self.ages >= 0) & (self.strata == stratum)
        ages, delays = self.ages[own], (self.records[:, DELAY] - self.idle)[own]
        if np.isnan(delays).all():
            return None
        frontier, targets = survival.frontier_of(ages - self.idle[own]), self.records[own, TARGET]
        return survival.incidence(ages, delays, targets, self.weights[own], frontier)

    def memory(self, quickness: F64 | float, strata: int) -> float:
        """The rows over which to average: enough for a steady rate, a delay and a stall."""
        labelled = self.records[self.has_label]
        quick = np.broadcast_to(quickness, len(labelled))
        lag = quick @ labelled[:, LAG] / max(quick.sum(), 1)
        labels = max(quick @ (1 / labelled[:, CHANCE]), 1)
        steady = _LEAST_MEMORY * strata * max(self.rows, 1) / labels
        return float(max(lag, steady, _SILENCES * self.silence))

    def weighted(self, rows: float, memory: float) -> "Census":
        """Weights fall slowly, so that the old rows, which alone show long delays, count alike.

        A row that was held is as recent as its start. Otherwise those that fall due soon would
        stand for all.
        """
        ages = self.ages.clip(1e-9)
        since = (rows - self.records[:, NUMBER]) * (ages / (ages + self.records[:, HELD]))
        recency = (1 + since / (3 * memory)) ** -4
        return self._replace(weights=recency * self.records[:, WEIGHT] / self.records[:, CHANCE])

    def delays_by_class(self, classes: int) -> F64:
        """[class, quantile], or NaN. For numbers: those up to the median, and those above it."""
        delays = np.full((min(classes or 2, _MOST_REPORTED), len(QUANTILES)), np.nan)
        rows = self.take(self.ages >= 0)
        if not rows.has_label.any():
            return delays
        held, targets = rows.records[:, HELD], rows.records[:, TARGET]
        if not classes:
            targets = np.where(targets > np.median(targets[rows.has_label]), 1.0, 0.0)
        waits = rows.records[:, DELAY] + held
        ages = rows.ages + held
        seen = survival.incidence(ages, waits, targets, rows.weights, survival.frontier_of(ages))
        for label in range(len(delays)):
            if (is_own := 1.0 * (seen.targets == label)) @ seen.masses:
                delays[label] = seen.quantiles(is_own, np.array(QUANTILES))
        return delays


def census_of(records: F64, until: float, count: float) -> Census:
    """With the labels that had come by the time `until`."""
    starts, delays = records[:, START], records[:, DELAY]
    is_dated = starts > -np.inf
    arrivals = np.sort((starts + delays)[is_dated & ~np.isnan(delays)])
    ages, idle = records[:, WATCHED].copy(), np.zeros(len(records))
    ages[is_dated] = np.fmax(np.fmin(until - starts[is_dated], ages[is_dated]), delays[is_dated])
    places, weights = arrivals.searchsorted(starts[is_dated]), 1 / records[:, CHANCE]
    idle[is_dated] = np.nan_to_num(np.append(arrivals, np.nan)[places] - starts[is_dated])
    idle = np.fmin(idle, np.fmin(ages, delays)).clip(0)
    silences = np.bincount(places, weights[is_dated], len(arrivals) + 1)
    since = silences.sum() - np.cumsum(silences)
    silence = (silences - since / (2 * _SILENCES))[:-1].max(initial=0)
    return Census(records, ages, idle, weights, np.zeros(len(ages), np.int64), count, silence)
