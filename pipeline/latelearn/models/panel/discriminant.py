"""Linear discriminant analysis: a row is likely to be of the class whose mean is near.

Distances are taken after whitening, so what moves all the numbers together, as a sensor's gain
does, counts for little. A label moves the mean of its own class alone. So a long run of one class
makes it forget no other, and a new class is known from its first label.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, U8, enlarged
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.models.panel.examples import COLUMNS, TARGET, WEIGHT, Batch

# Columns of `Discriminant.curve`. A value is clipped, counted from 0 again, and bent at the knee.
LOW, HIGH, ORIGIN, KNEE, CENTRE = range(5)
_SPAN = 300.0  # labels of a class, over which its mean fades
_PRIOR_AXES = 4.0  # of belief that a row's variance is the usual one
_PRIOR_POWER = 0.5  # of a class's share, which may have changed


class Discriminant(NamedTuple):
    column: U8  # by input, as is the next; there are none until a fit
    curve: F64
    whitening: F32  # [axis, input], lower triangular
    means: F32  # [class, axis]
    counts: F64  # by class


class Place(NamedTuple):
    """Scratch: the row in hand."""

    bent: F32  # by input
    white: F32  # by axis


def new_discriminant(inputs: int = 0, classes: int = 0) -> Discriminant:
    return Discriminant(
        np.zeros(inputs, np.uint8),
        np.zeros((inputs, CENTRE + 1)),
        np.zeros((inputs, inputs), np.float32),
        np.zeros((classes, inputs), np.float32),
        np.zeros(classes),
    )


def with_classes(model: Discriminant, classes: int) -> Discriminant:
    return model._replace(
        means=enlarged(model.means, classes), counts=enlarged(model.counts, classes)
    )


def new_place() -> Place:
    return Place(np.zeros(COLUMNS, np.float32), np.zeros(COLUMNS, np.float32))


@inlined
def _locate(model: Discriminant, point: F32, place: Place) -> None:
    """An absent value counts as the usual one."""
    curve, bent = model.curve, place.bent
    for i in range(len(model.column)):
        value, bent[i] = point[model.column[i]], 0
        if not math.isnan(value):
            whole = min(curve[i, HIGH], max(curve[i, LOW], value)) + curve[i, ORIGIN]
            size = math.log1p(abs(whole) / curve[i, KNEE])
            bent[i] = math.copysign(size, whole) - curve[i, CENTRE]
    for axis in range(len(model.column)):
        total = np.float32(0)
        for i in range(axis + 1):
            total += model.whitening[axis, i] * bent[i]
        place.white[axis] = total


@inner
def score(model: Discriminant, point: F32, place: Place, classes: int, logits: F64) -> None:
    """A row that is far from every mean, as after a drift, gets a softer answer."""
    _locate(model, point, place)
    least = math.inf
    for c in range(classes):
        distance = np.float32(0)
        for axis in range(len(model.column)):
            distance += (place.white[axis] - model.means[c, axis]) ** 2
        logits[c] = distance if model.counts[c] > 0 else math.inf
        least = min(least, logits[c])
    variance = (least + _PRIOR_AXES) / (len(model.column) + _PRIOR_AXES)
    for c in range(classes):
        logits[c] = _PRIOR_POWER * math.log(max(1.0, model.counts[c])) - logits[c] / (2 * variance)


@inner
def learn(model: Discriminant, point: F32, place: Place, label: int, weight: float) -> None:
    _locate(model, point, place)
    model.counts[label] += weight
    rate = np.float32(weight / min(model.counts[label], _SPAN))
    for axis in range(len(model.column)):
        model.means[label, axis] += rate * (place.white[axis] - model.means[label, axis])


@kernel
def catch_up(model: Discriminant, place: Place, batch: Batch) -> None:
    """Learn the examples that came during the fit."""
    for row in range(len(batch.values) if len(model.column) else 0):
        about = batch.about[row]
        learn(model, batch.values[row], place, int(about[TARGET]), float(about[WEIGHT]))
