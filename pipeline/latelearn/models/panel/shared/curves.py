"""A normal curve for each index and class, and how often the index is there."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, scaled
from latelearn.jit.arrays import F32, F64, I32, enlarged
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN
from latelearn.models.panel.part import Part, Sizes, Step
from latelearn.models.panel.shared.scaling import Scaling

COUNT, MEAN, PRECISION, LOG_PEAK = range(4)
ROWS, LOG_ROWS = range(2)
_PRIOR = 4.0  # rows' worth of belief that a class is like the whole: mean 0, variance 1
_UNSEEN = 0.5  # the count that a feature starts with in each class
_LONGEST = 10_000.0  # rows of a class, after which the older fade


class Normals(NamedTuple):
    # PRECISION is half the precision less a half, and LOG_PEAK the log of the count over the
    # deviation. Both are relative to a feature that has not been seen, so that one is all zeros.
    curves: F32  # [index, class, field]
    classes: F64  # [class, field]


class Curves(Part):
    learnt: Normals

    def build(self) -> None:
        self.scaling = self.panel.need(Scaling)
        self.learnt = Normals(np.zeros((0, 0, 4), np.float32), np.zeros((0, 2)))

    def resize(self, sizes: Sizes) -> None:
        curves, classes = self.learnt
        self.learnt = Normals(enlarged(curves, *sizes[:2]), enlarged(classes, sizes.classes))

    def calls(self) -> dict[int, Call]:
        return {LEARN: (_train, self.learnt, self.scaling.learnt.scaler)}

    def forget(self, indices: I32) -> None:
        self.learnt.curves[indices] = 0


@inlined
def standard(scaler: Scaler, index: int, value: float) -> np.float32:
    return np.float32(scaled(scaler, index, value) if scaler.scale[index] > 0 else 0.0)


@kernel
def _train(step: Step, normals: Normals, scaler: Scaler) -> bool:
    if step.former >= 0:
        _add(step, normals, scaler, step.former, -step.weight)
    if step.label >= 0:
        _add(step, normals, scaler, step.label, step.weight)
    return False


@inner
def _add(step: Step, normals: Normals, scaler: Scaler, label: int, weight: float) -> None:
    curves = normals.curves
    rows = normals.classes[label, ROWS] = max(1e-9, normals.classes[label, ROWS] + weight)
    normals.classes[label, LOG_ROWS] = math.log(rows + _UNSEEN)
    for entry in range(len(step.indices)):
        index = step.indices[entry]
        count = max(0.0, curves[index, label, COUNT] + weight)
        share = max(-0.2, weight / (min(count, _LONGEST) + _PRIOR))
        gap = standard(scaler, index, step.values[entry]) - curves[index, label, MEAN]
        variance = 0.5 / (curves[index, label, PRECISION] + 0.5)
        if scaler.scale[index] > 0:
            variance = max(0.01, variance / 2, (1 - share) * (variance + share * gap * gap))
            curves[index, label, MEAN] += share * gap
        curves[index, label, COUNT] = count
        curves[index, label, PRECISION] = 0.5 / variance - 0.5
        peak = (count / _UNSEEN + 1.0) / math.sqrt(variance)
        curves[index, label, LOG_PEAK] = math.log(np.float32(peak))


@inner
def chi_squared(normals: Normals, index: int, classes: int) -> float:
    """How far the classes differ in a feature's mean and presence: a chi-squared statistic."""
    curves, rows, present, summed = normals.curves[index], 0.0, 0.0, 0.0
    for c in range(classes):
        rows += normals.classes[c, ROWS]
        present += curves[c, COUNT]
        summed += curves[c, COUNT] * curves[c, MEAN]
    if present == 0:
        return 0.0
    statistic = 0.0
    for c in range(classes):
        count, expected = curves[c, COUNT], present * normals.classes[c, ROWS] / rows
        statistic += count * (curves[c, MEAN] - summed / present) ** 2
        statistic += (count - expected) ** 2 / (expected + 1.0)
    return statistic
