"""Finds features that alone all but give the label, as one that was written afterwards does.

Rows are sorted by a feature. If it gives the label, neighbours in that order have nearly the same
one (Chatterjee, 2021). That is set against how far labels differ at random, or from one row to the
next if that is less, since a date gives a label that comes in runs.
"""

from collections.abc import Sequence

import numpy as np

from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import Array, Bools

_MOST_ROWS, _MOST_VALUES = 20_000, 400_000
_MOST_PARTS = 64  # each has its own list of columns
_LEAST_DIFFERENCES = 30  # between random pairs of labels, for there to be something to give
_GIVEN_AWAY = 0.8  # of those differences, the share that the feature must remove


class Leaks:
    """Keeps an even sample of the labelled rows."""

    def __init__(self, *, has_classes: bool) -> None:
        self._has_classes = has_classes
        self._parts: list[Features] = []
        self._labels: list[Label] = []
        self._seen, self._stride = 0, 1

    def add(self, features: Features, labels: Sequence[Label | None], counts: Bools) -> None:
        rows = np.flatnonzero(counts)
        sampled = rows[-self._seen % self._stride :: self._stride].tolist()
        self._seen += len(rows)
        labelled = {row: label for row in sampled if (label := labels[row]) is not None}
        self._parts.append(features.take(np.fromiter(labelled, np.int64)))
        self._labels += labelled.values()
        if len(self._parts) > _MOST_PARTS:
            self._parts = [Features.concat(self._parts)]
        if len(self._labels) > _MOST_ROWS or sum(len(p.value) for p in self._parts) > _MOST_VALUES:
            self._parts = [Features.concat(self._parts).take(np.arange(0, len(self._labels), 2))]
            self._labels, self._stride = self._labels[::2], 2 * self._stride

    def features(self) -> list[str]:
        if not self._labels:
            return []
        sample, labels = Features.concat(self._parts), self._ranks()
        shuffled = np.random.default_rng(0).permutation(len(labels))
        usual = min(self._differences(labels[shuffled]), self._differences(labels))
        if usual < _LEAST_DIFFERENCES:
            return []
        names, name = np.unique([column.name for column in sample.columns], return_inverse=True)
        is_text = np.array([column.category is not None for column in sample.columns], np.bool_)
        values = np.where(is_text[sample.column], sample.column, sample.value)
        rows = np.repeat(np.arange(len(sample)), np.diff(sample.start))
        by_name = np.argsort(owner := name[sample.column], kind="stable")
        ends = np.cumsum(np.bincount(owner, minlength=len(names)))
        found = []
        for feature, entries in zip(names.tolist(), np.split(by_name, ends), strict=False):
            if len(entries) >= _LEAST_DIFFERENCES / 2:
                column = np.full(len(sample), np.inf)  # absence may give the label too
                column[rows[entries]] = values[entries]
                order = shuffled[np.argsort(column[shuffled], kind="stable")]
                if self._differences(labels[order]) <= (1 - _GIVEN_AWAY) * usual:
                    found.append(feature)
        return found

    def _ranks(self) -> Array:
        """Each label's class, or the share of labels below it."""
        labels = np.array(self._labels, str if self._has_classes else np.float64)
        ranks = np.sort(labels).searchsorted(labels)
        return ranks if self._has_classes else ranks / len(ranks)

    def _differences(self, labels: Array) -> float:
        steps = np.abs(np.diff(labels))
        return float(np.count_nonzero(steps) if self._has_classes else steps.sum())
