"""The features stage on its own, and short ways to look at what it gives."""

from itertools import pairwise

import numpy as np

from latelearn.features.roles import public_name
from latelearn.features.schema import Schema
from latelearn.features.stage import FeatureStage
from latelearn.formats.features import Features
from latelearn.models.spec import ModelSpec


class Bench:
    def __init__(self, max_features=4096, **spec):
        self.schema = Schema()
        self.stage = FeatureStage(
            self.schema, ModelSpec(**spec), max_features=max_features, reads_tokens=True
        )

    def encode(self, rows, times=None, **how):
        times = None if times is None else np.array(times, float)
        return self.stage.encode(Features.from_dicts(rows), times, **how)

    def read(self, rows, times=None, **how):
        """Each row's indices by name."""
        start, index, value, *_ = self.encode(rows, times, **how)
        pairs = [
            (public_name(self.schema.columns[s]), v) for s, v in zip(index, value, strict=True)
        ]
        assert all(len(set(index[a:b])) == b - a for a, b in pairwise(start))
        return [dict(pairs[a:b]) for a, b in pairwise(start)]

    def tokens(self, row):
        return self.encode([row]).token.tolist()

    def feed(self, rows):
        """With the evictions that are due."""
        while rows:
            size = self.stage.rows_before_eviction()
            self.encode(rows[:size])
            rows = rows[size:]
            if self.stage.rows_before_eviction() == 0:
                self.stage.evict()


def accuracy_of(learner, probabilities, labels, first):
    guesses = np.array(learner.predictor.schema.classes)[probabilities.argmax(axis=1)]
    return (guesses == np.array(labels))[first:].mean()
