"""The sample at one moment: finished and waiting rows together, each with its age and weight."""

from typing import NamedTuple

import numpy as np

from latelearn.delays import survival
from latelearn.delays.sample import CHANCE, DELAY, HELD, LAG, NUMBER, START, TARGET, WATCHED
from latelearn.delays.survival import Incidence
from latelearn.jit.arrays import F64, I64, Bools

QUANTILES = (0.5, 0.9)  # of each class's delay, that are reported
_MOST_REPORTED = 16  # classes
_LEAST_MEMORY = 180  # quick labels in each stratum


class Census(NamedTuple):
    records: F64
    ages: F64  # below 0 if a row's label cannot have come
    idle: F64  # the part of its age before any label came, for whichever row
    weights: F64
    strata: I64
    rows: float  # that it stands for

    @property
    def has_label(self) -> Bools:
        return ~np.isnan(self.records[:, DELAY])

    def take(self, chosen: Bools) -> "Census":
        arrays = self._asdict().items()
        return self._replace(**{name: part[chosen] for name, part in arrays if name != "rows"})

    def incidence(self, stratum: int | None = None) -> Incidence | None:
        """None if no label has come.

        Idle time is left out, so that a week's rows are of one age if labels come once a week.
        """
        own = self.ages >= 0 if stratum is None else (self.ages >= 0) & (self.strata == stratum)
        ages, delays = (self.ages - self.idle)[own], (self.records[:, DELAY] - self.idle)[own]
        if np.isnan(delays).all():
            return None
        return survival.incidence(ages, delays, self.records[own, TARGET], self.weights[own])

    def memory(self, quickness: F64 | float, strata: int) -> float:
        """The rows over which to average: enough for a steady rate, and no fewer than a delay."""
        labelled = self.records[self.has_label]
        quick = np.broadcast_to(quickness, len(labelled))
        lag = quick @ labelled[:, LAG] / max(quick.sum(), 1)
        labels = max(quick @ (1 / labelled[:, CHANCE]), 1)
        return float(max(lag, _LEAST_MEMORY * strata * max(self.rows, 1) / labels))

    def weighted(self, rows: float, memory: float) -> "Census":
        """Weights fall slowly, so that the old rows, which alone show long delays, count alike."""
        recency = (1 + (rows - self.records[:, NUMBER]) / (3 * memory)) ** -4
        return self._replace(weights=recency / self.records[:, CHANCE])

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
        seen = survival.incidence(rows.ages + held, waits, targets, rows.weights)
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
    next_arrivals = np.append(arrivals, np.nan)[arrivals.searchsorted(starts[is_dated])]
    idle[is_dated] = np.nan_to_num(next_arrivals - starts[is_dated])
    idle = np.fmin(idle, np.fmin(ages, delays)).clip(0)
    return Census(records, ages, idle, 1 / records[:, CHANCE], np.zeros(len(ages), np.int64), count)
