"""Made-up streams with late labels, whose true probabilities are known. Times are in days."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, U8, Array
from latelearn.join.merge import merge

DAY = 86_400.0
# Gives each label's delay from the labels, their rows' days, and the feature c.
Delays = Callable[[Generator, Array, F64, F64], Array]


class Stream(NamedTuple):
    days: F64
    matrix: F64  # the features a, b and c
    truth: F64  # each row's probability of class 1, or its mean
    labels: Array
    delays: F64  # infinity for a label that never comes

    def events(
        self, first: float = 0.0, stop: float = np.inf, names: Sequence[Label] = ()
    ) -> tuple[Rows, Labels, U8]:
        """Those between two days, in the form that `Learner.apply` takes."""
        rows = np.flatnonzero((first <= self.days) & (self.days < stop))
        arrivals = self.days + self.delays
        told = np.argsort(arrivals, kind="stable")
        told = told[(first <= arrivals[told]) & (arrivals[told] < min(stop, self.days[-1]))]
        features = Features.from_matrix(list("abc"), self.matrix[rows])
        values = [names[y] if names else y for y in self.labels[told].tolist()]
        return (
            Rows(list(map(str, rows)), self.days[rows] * DAY, features),
            Labels(list(map(str, told)), arrivals[told] * DAY, values, np.ones(len(told), bool)),
            merge(self.days[rows], arrivals[told]),
        )

    def ratio(self, predicted: F64, first: float, stop: float) -> float:
        """Predicted over true, between two days."""
        rows = (first <= self.days) & (self.days < stop)
        return float(predicted[rows].sum() / self.truth[rows].sum())


def stream(
    delays: Delays, size: int = 6000, days: float = 60, bias: float = -1.2, seed: int = 0
) -> Stream:
    rng = np.random.default_rng(seed)
    times, matrix = np.sort(rng.uniform(0, days, size)), rng.normal(size=(size, 3))
    matrix[:, 2] = rng.integers(1, 30, size)
    truth = 1 / (1 + np.exp(-bias - matrix[:, 0] - (matrix[:, 2] - 15) / 15))
    labels = (rng.random(size) < truth).astype(int)
    return Stream(times, matrix, truth, labels, delays(rng, labels, times, matrix[:, 2]))


def durations(size: int = 6000) -> Stream:
    """The label is its own delay."""
    rng = np.random.default_rng(0)
    times, matrix = np.sort(rng.uniform(0, 40, size)), rng.normal(size=(size, 3))
    means = 5 * np.exp(0.3 * matrix[:, 0])
    labels = rng.exponential(means)
    return Stream(times, matrix, means, labels, labels)


def even(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    return rng.exponential(8, len(c))


def appointments(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Either class is known on day c."""
    return c


def bookings(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Class 0 is known on day c, and class 1 on any day before."""
    return np.where(labels, c * rng.random(len(c)), c)


def returns(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Class 1 comes in days, and class 0 after 30."""
    return np.where(labels, rng.exponential(3, len(c)), 30.0)


def chargebacks(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Class 1 comes in days, and class 0 never."""
    return np.where(labels, rng.exponential(2, len(c)), np.inf)


def weekly(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Chargebacks in one file a week."""
    return np.asarray(np.ceil((days + chargebacks(rng, labels, days, c)) / 7) * 7 - days)


def stalled(rng: Generator, labels: Array, days: F64, c: F64) -> Array:
    """Chargebacks that come within a day or so, but not between days 25 and 28."""
    arrivals = days + chargebacks(rng, labels, days, c) / 4
    return np.asarray(np.where((arrivals > 25) & (arrivals < 28), 28, arrivals) - days)
