"""A small stream with rare fraud, and ways to play it."""

from itertools import pairwise

import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.training.learner import Learner

WAIT = 400.0
POSITIVES_ONLY = Limits(label_on_expiry=0, max_age=WAIT)


class Payments:
    """A row a second. About one in 12 is a fraud, and labels take 60 seconds on average."""

    def __init__(self, size=6000, seed=0, delay=60.0):
        rng = np.random.default_rng(seed)
        self.x, self.times = rng.normal(size=(size, 2)), np.arange(float(size))
        self.chances = 1 / (1 + np.exp(5.5 - 3.5 * self.x[:, 0]))
        self.is_fraud = rng.random(size) < self.chances
        self.label_times = self.times + rng.exponential(delay, size).clip(max=WAIT - 1)
        self.amounts, cards = rng.lognormal(3, 1, size).round(2), rng.integers(40, size=size)
        self.features = [
            {"x": x, "y": y, "amount": amount, "card": f"c{card}"}
            for (x, y), amount, card in zip(self.x.tolist(), self.amounts, cards, strict=True)
        ]
        self.has_label = np.ones(size, bool)
        self.weights = self.baseline = None

    def positives_only(self):
        self.has_label = self.is_fraud
        return self

    def batch(self, first, stop):
        part = slice(first, stop)
        rows = Rows(
            ids(range(first, stop)),
            self.times[part],
            Features.from_dicts(self.features[part]),
            baseline=self.baseline and self.baseline[part],
            weights=None if self.weights is None else self.weights[part],
        )
        due = np.flatnonzero(
            self.has_label & (first <= self.label_times) & (self.label_times < stop)
        )
        due = due[np.argsort(self.label_times[due])]
        values = (1 * self.is_fraud[due]).tolist()
        labels = Labels(ids(due), self.label_times[due], values, np.ones(len(due), bool))
        return rows, labels, merge(rows.times, labels.times)

    def feed(self, learner, first=0, stop=None, step=1000, **how):
        """Returns the predictions."""
        stop = len(self.times) if stop is None else stop
        cuts = pairwise([*range(first, stop, step), stop])
        parts = [learner.apply(*self.batch(*cut), **how).predictions for cut in cuts]
        return type(parts[0]).concat(parts)


def ids(numbers):
    return list(map(str, numbers))


def fraud_chances(predictions):
    return predictions.probabilities[:, predictions.classes.index(1)]


def are_flagged(predictions):
    return np.array(predictions.labels()) == 1


def restarted(learner):
    return Learner.restored(learner.header(), learner.state(), {1: [learner.export()]})
