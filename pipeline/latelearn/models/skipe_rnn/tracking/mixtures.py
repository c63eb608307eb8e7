"""Gaussian mixtures of the classes, which online EM moves with the unlabelled rows.

Several run side by side, since no one size or speed suits every stream. A component's variance in
a lane is its own `spread` times its mixture's `variance` there. Each component has a velocity, so
it keeps up with steady drift, and keeps its course while it passes through another class.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP
from latelearn.jit.arrays import F32, F64, I32, I64
from latelearn.jit.compiled import inlined, inner
from latelearn.models.skipe_rnn.inputs.reading import LANES

MAX_COMPONENTS = 64  # in a mixture
# By mixture. The last is of many small prototypes, which have rules of their own.
PER_CLASS = (1, 1, 2, 3, 12)  # components
OWN_STEPS = (0.005, 0.03, 0.01, 0.01, 0.1)  # of a component towards its rows
SHARED_STEPS = (0.02, 0.0, 0.0, 0.0, 0.0)  # of all together, for classes that drift as one
MIXTURES = len(PER_CLASS)
PROTOTYPES = MIXTURES - 1

ACCELERATION = 0.002  # the share of each step that is added to the velocity
FRICTION = 0.0005  # the share of the velocity that is lost at each row
SPREAD_RATE = 0.002
SPREAD_DECAY = 0.0002  # towards 1, at each row
VARIANCE_RATE = 0.0002  # slow, or one class would stretch over another that it passes
LEAST_VARIANCE = 0.01  # in units of the first variance within classes
_NEGLIGIBLE = -30.0  # a smaller log density would lead to denormals


class Mixtures(NamedTuple):
    size: I64  # by mixture; 0 for one that is not in use
    variance: F32  # [mixture, lane]
    mean: F32  # [mixture, component, lane]
    velocity: F32
    label: I32  # [mixture, component]
    weight: F32  # within its class
    spread: F32
    share: F64  # by class


class Point(NamedTuple):
    """One row in the tracker's units, and scratch space."""

    place: F32  # by lane
    present: F32  # 1 for a lane that the row has a value in
    shift: F32
    distance: F32  # [mixture, component]: squared, in deviations
    density: F32  # of the row, as a share of the greatest in that mixture
    posterior: F32  # by class
    total: F32


def new_mixtures() -> Mixtures:
    return Mixtures(
        np.zeros(MIXTURES, np.int64),
        np.ones((MIXTURES, LANES), np.float32),
        np.zeros((MIXTURES, MAX_COMPONENTS, LANES), np.float32),
        np.zeros((MIXTURES, MAX_COMPONENTS, LANES), np.float32),
        np.zeros((MIXTURES, MAX_COMPONENTS), np.int32),
        np.zeros((MIXTURES, MAX_COMPONENTS), np.float32),
        np.zeros((MIXTURES, MAX_COMPONENTS), np.float32),
        np.zeros(0),
    )


def new_point(classes: int) -> Point:
    sizes = (
        LANES,
        LANES,
        LANES,
        (MIXTURES, MAX_COMPONENTS),
        (MIXTURES, MAX_COMPONENTS),
        classes,
        classes,
    )
    return Point(*(np.zeros(size, np.float32) for size in sizes))


@inlined
def gap(point: Point, lane: int, mean: np.float32) -> np.float32:
    """Clipped, so that one wild value cannot carry a component off."""
    clipped = min(np.float32(CLIP), max(np.float32(-CLIP), point.place[lane] - mean))
    return np.float32(clipped * point.present[lane])


@inner
def log_likelihood(mixtures: Mixtures, which: int, means: F32, lanes: int, point: Point) -> float:
    """The E step, with these `means`. It leaves the distances and densities in `point`."""
    size, variance, density = mixtures.size[which], mixtures.variance[which], point.density[which]
    dimensions, determinant, greatest = np.float32(0), 1.0, np.float32(-np.inf)
    for lane in range(lanes):
        if point.present[lane]:
            dimensions += np.float32(1)
            determinant *= variance[lane]
    for component in range(size):
        spread, distance = mixtures.spread[which, component], np.float32(0)
        for lane in range(lanes):
            distance += gap(point, lane, means[which, component, lane]) ** 2 / variance[lane]
        point.distance[which, component] = distance / spread
        density[component] = -(distance / spread + dimensions * math.log(spread)) / 2
        greatest = max(greatest, density[component])
    total = 0.0
    for component in range(size):
        weight = mixtures.weight[which, component]
        if which != PROTOTYPES:
            weight *= np.float32(mixtures.share[mixtures.label[which, component]])
        relative = max(density[component] - greatest, np.float32(_NEGLIGIBLE))
        density[component] = weight * math.exp(relative)
        total += density[component]
    return float(greatest + math.log(total / math.sqrt(determinant)))


@inlined
def sum_by_class(mixtures: Mixtures, which: int, point: Point, sums: F32) -> None:
    for label in range(len(sums)):
        sums[label] = 0
    for component in range(mixtures.size[which]):
        sums[mixtures.label[which, component]] += point.density[which, component]


@inner
def move(mixtures: Mixtures, which: int, lanes: int, point: Point) -> None:
    """The M step. The row is shared among classes by `point.posterior`, then by density."""
    size, variance = mixtures.size[which], mixtures.variance[which]
    mean, velocity = mixtures.mean[which], mixtures.velocity[which]
    sum_by_class(mixtures, which, point, point.total)
    dimensions = 0.0
    for lane in range(lanes):
        point.shift[lane] = 0
        dimensions += point.present[lane]
    for component in range(size):
        label, spread = mixtures.label[which, component], mixtures.spread[which, component]
        part = point.posterior[label] * (point.density[which, component] / point.total[label])
        misfit = 0.0
        for lane in range(lanes):
            offset = gap(point, lane, mean[component, lane])
            square = offset * offset + LEAST_VARIANCE
            misfit += point.present[lane] * (square / variance[lane] - spread)
            change = point.present[lane] * (square / spread - variance[lane])
            variance[lane] += VARIANCE_RATE * part * change
            point.shift[lane] += SHARED_STEPS[which] * part * offset
            _push(mean, velocity, component, lane, OWN_STEPS[which] * part * offset)
        decay = SPREAD_DECAY * (1 - spread) * min(spread, 1)
        mixtures.spread[which, component] += (
            SPREAD_RATE * part * misfit / max(dimensions, 1) + decay
        )
    for component in range(size):
        for lane in range(lanes):
            _push(mean, velocity, component, lane, point.shift[lane])
            speed = velocity[component, lane] * np.float32(1 - FRICTION)
            velocity[component, lane] = speed if abs(speed) > 1e-12 else 0  # no denormals
            mean[component, lane] += speed


@inlined
def _push(mean: F32, velocity: F32, component: int, lane: int, step: float) -> None:
    mean[component, lane] += step
    velocity[component, lane] += ACCELERATION * step
