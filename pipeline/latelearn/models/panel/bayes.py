"""Naive Bayes: a normal curve for each feature and class, and how often the feature is there."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, scaled
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, capacity, enlarged
from latelearn.jit.compiled import inlined, inner
from latelearn.models.panel.mixture import BAYES

_FIRST = BAYES.start
_COUNT, _MEAN, _PRECISION, _LOG_PEAK = range(4)
_ROWS, _LOG_ROWS = range(2)
_PRIOR = 4.0  # rows' worth of belief that a class is like the whole: mean 0, variance 1
_UNSEEN = 0.5  # the count that a feature starts with in each class
_LONGEST = 10_000.0  # rows of a class, after which the older fade


class Bayes(NamedTuple):
    # _PRECISION is half the precision less a half, and _LOG_PEAK the log of the count over the
    # deviation. Both are relative to a feature that has not been seen, so that one is all zeros.
    curves: F32  # [index, class, field]
    classes: F64  # [class, field]


def new_bayes() -> Bayes:
    return Bayes(np.zeros((0, 0, 4), np.float32), np.zeros((0, 2)))


def fitted_bayes(bayes: Bayes, indices: int, classes: int) -> Bayes:
    return Bayes(
        enlarged(bayes.curves, capacity(indices), classes), enlarged(bayes.classes, classes)
    )


@inlined
def _standard(scaler: Scaler, index: int, value: float) -> np.float32:
    return np.float32(scaled(scaler, index, value) if scaler.scale[index] > 0 else 0.0)


@inlined
def vote(
    bayes: Bayes, scaler: Scaler, table: Table, row: int, classes: int, votes: F32, score: F32
) -> None:
    curves, present = bayes.curves, 0
    for c in range(classes):
        score[c] = 0.0
    for entry in range(table.start[row], table.start[row + 1]):
        index = table.indices[entry]
        if scaler.seen[index] > 0:
            present += 1
            value = _standard(scaler, index, table.value[entry])
            for c in range(classes):
                gap, precision = value - curves[index, c, _MEAN], curves[index, c, _PRECISION]
                score[c] += curves[index, c, _LOG_PEAK] - gap * gap * (precision + np.float32(0.5))
    highest = -np.inf
    for c in range(classes):
        score[c] -= present * bayes.classes[c, _LOG_ROWS]
        highest = max(highest, score[c])
    plain = tempered = 0.0  # features repeat each other, so the second expert takes a cube root
    for c in range(classes):
        root = math.exp(np.float32(max(score[c] - highest, -45.0) / 3))
        prior = bayes.classes[c, _ROWS]
        votes[c, _FIRST], votes[c, _FIRST + 1] = prior * root * root * root, prior * root
        plain += votes[c, _FIRST]
        tempered += votes[c, _FIRST + 1]
    for c in range(classes):
        votes[c, _FIRST] /= plain
        votes[c, _FIRST + 1] /= tempered


@inlined
def learn(bayes: Bayes, scaler: Scaler, table: Table, row: int, label: int) -> None:
    curves = bayes.curves
    bayes.classes[label, _ROWS] += 1
    bayes.classes[label, _LOG_ROWS] = math.log(bayes.classes[label, _ROWS] + _UNSEEN)
    for entry in range(table.start[row], table.start[row + 1]):
        index = table.indices[entry]
        value = _standard(scaler, index, table.value[entry])
        count = curves[index, label, _COUNT] + 1.0
        share = 1.0 / (min(count, _LONGEST) + _PRIOR)
        gap = value - curves[index, label, _MEAN]
        variance = 0.5 / (curves[index, label, _PRECISION] + 0.5)
        if scaler.scale[index] > 0:
            variance = max(0.01, (1 - share) * (variance + share * gap * gap))
            curves[index, label, _MEAN] += share * gap
        curves[index, label, _COUNT] = count
        curves[index, label, _PRECISION] = 0.5 / variance - 0.5
        peak = (count / _UNSEEN + 1.0) / math.sqrt(variance)
        curves[index, label, _LOG_PEAK] = math.log(np.float32(peak))


@inner
def chi_squared(bayes: Bayes, index: int, classes: int) -> float:
    """How far the classes differ in a feature's mean and presence: a chi-squared statistic."""
    rows = present = summed = 0.0
    for c in range(classes):
        rows += bayes.classes[c, _ROWS]
        present += bayes.curves[index, c, _COUNT]
        summed += bayes.curves[index, c, _COUNT] * bayes.curves[index, c, _MEAN]
    if present == 0:
        return 0.0
    statistic = 0.0
    for c in range(classes):
        count, expected = bayes.curves[index, c, _COUNT], present * bayes.classes[c, _ROWS] / rows
        statistic += count * (bayes.curves[index, c, _MEAN] - summed / present) ** 2
        statistic += (count - expected) ** 2 / (expected + 1.0)
    return statistic


@inlined
def impurity(bayes: Bayes, classes: int) -> float:
    """Gini's, of the labels so far: the Brier loss of answering with the classes' shares."""
    rows = squares = 0.0
    for c in range(classes):
        rows += bayes.classes[c, _ROWS]
        squares += bayes.classes[c, _ROWS] ** 2
    return 1 - squares / rows**2 if rows else 1.0
