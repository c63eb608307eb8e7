"""Made-up streams whose true probabilities are known. Times are in days."""

from typing import NamedTuple

import numpy as np

from latelearn.formats.batches import Labels, Predictions, Rows
from latelearn.formats.features import Features
from latelearn.join.merge import LABEL, merge

DAY = 86_400.0


class Stream(NamedTuple):
    days: np.ndarray
    matrix: np.ndarray
    truth: np.ndarray  # each row's probability of class 1, or its mean
    labels: np.ndarray
    delays: np.ndarray  # infinity for a label that never comes

    def events(self, first=0.0, stop=np.inf, names=None):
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

    def ratio(self, probabilities, first, stop):
        """Predicted over true, between two days."""
        rows = (first <= self.days) & (self.days < stop)
        return probabilities[rows].sum() / self.truth[rows].sum()


def stream(delay_of, size=6000, days=60, bias=-1.2, seed=0):
    """`delay_of` takes the random generator, the labels, the days and the feature c."""
    rng = np.random.default_rng(seed)
    times, matrix = np.sort(rng.uniform(0, days, size)), rng.normal(size=(size, 3))
    matrix[:, 2] = rng.integers(1, 30, size)
    truth = 1 / (1 + np.exp(-bias - matrix[:, 0] - (matrix[:, 2] - 15) / 15))
    labels = (rng.random(size) < truth).astype(int)
    return Stream(times, matrix, truth, labels, delay_of(rng, labels, times, matrix[:, 2]))


def returns(rng, labels, days, c):
    """Class 1 comes in days, and class 0 after 30."""
    return np.where(labels, rng.exponential(3, len(labels)), 30.0)


def chargebacks(rng, labels, days, c):
    return np.where(labels, rng.exponential(2, len(labels)), np.inf)


def bookings(rng, labels, days, c):
    """Class 0 is known on day c, and class 1 on any day before."""
    return np.where(labels, c * rng.random(len(c)), c)


def durations(size=6000):
    """The label is its own delay."""
    rng = np.random.default_rng(0)
    times, matrix = np.sort(rng.uniform(0, 40, size)), rng.normal(size=(size, 3))
    means = 5 * np.exp(0.3 * matrix[:, 0])
    labels = rng.exponential(means)
    return Stream(times, matrix, means, labels, labels)


def answers(learner, events, cuts=(), between=lambda learner: learner):
    """Applies the events in batches. `between` gives the learner that goes on after each."""
    (rows, labels, order), parts = events, []
    told = np.append(0, np.cumsum(order & LABEL > 0))
    for first, stop in zip((0, *cuts), (*cuts, len(order)), strict=True):
        own = rows.between(first - told[first], stop - told[stop])
        batch = own, labels.between(told[first], told[stop]), order[first:stop]
        parts.append(learner.apply(*batch).predictions)
        learner = between(learner)
    return Predictions.concat(parts), learner


def positives(learner, events, label=1):
    predictions = answers(learner, events)[0]
    return predictions.probabilities[:, predictions.classes.index(label)].astype(float)
