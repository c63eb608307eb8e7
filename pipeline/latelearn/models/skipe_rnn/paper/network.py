"""The feature learning unit: hyperplane units under a softmax, with hand-derived gradients."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32
from latelearn.core.compiled import inlined, inner
from latelearn.models.skipe_rnn.additions.inputs import input_count
from latelearn.models.skipe_rnn.options import MAX_UNITS

# The copies of the weights: those that learn, their fading average, and a ring of snapshots.
LIVE, AVERAGE, FIRST_SNAPSHOT = 0, 1, 2
SNAPSHOTS = 4
COPIES = FIRST_SNAPSHOT + SNAPSHOTS
SNAPSHOT_EVERY = 128  # updates
AVERAGE_EVERY = 8

HIDDEN_STEP = 0.02  # over the usual length of the inputs, so one step size serves any width
OUTPUT_STEP = 0.02
BIAS_STEP = 0.01
GAIN_STEP = 0.003
LEAST_REACH = 0.25  # times S, added to A: the gradient has no bound where all hyperplanes meet
_NEGLIGIBLE = -30.0  # a smaller logit would lead to denormals


class Weights(NamedTuple):
    """Each is indexed by copy first."""

    hidden: F32  # U: [copy, unit, input]
    hidden_bias: F32  # b
    norm: F32  # √(1 + ‖U_i‖²), kept up to date with U
    output: F32  # Vᵀ: [copy, unit, class]
    output_bias: F32  # c


class Shape(NamedTuple):
    units: int
    inputs: int
    classes: int


class Pass(NamedTuple):
    """Scratch space for one row."""

    x: F32
    hidden: F32  # h − 1: the same model as h, and better conditioned
    output: F32  # logits, then probabilities, then the loss's gradient


def new_weights() -> Weights:
    tails = (MAX_UNITS, input_count(0)), (MAX_UNITS,), (MAX_UNITS,), (MAX_UNITS, 8), (8,)
    return Weights(*(np.zeros((COPIES, *tail), np.float32) for tail in tails))


@inlined
def forward(weights: Weights, copy: int, shape: Shape, eta: float, work: Pass) -> np.float32:
    """Write the hidden layer and the logits, and return η / A."""
    x, hidden, logits = work
    classes, reach = np.float32(shape.classes), np.float32(0)
    for unit in range(shape.units):
        total = weights.hidden_bias[copy, unit]
        for i in range(shape.inputs):
            total += weights.hidden[copy, unit, i] * x[i]
        hidden[unit] = (np.float32(1) - classes * total) / weights.norm[copy, unit]  # eq. 3
        reach = max(reach, abs(hidden[unit]))
    sharpness = np.float32(eta) / (reach + np.float32(LEAST_REACH) * classes)
    for unit in range(shape.units):
        hidden[unit] = math.exp(-sharpness * hidden[unit]) - np.float32(1)  # eq. 2
    for label in range(shape.classes):
        total = weights.output_bias[copy, label]
        for unit in range(shape.units):
            total += weights.output[copy, unit, label] * hidden[unit]
        logits[label] = total
    return sharpness


@inlined
def argmax(values: F32, count: int) -> int:
    best = 0
    for i in range(1, count):
        if values[i] > values[best]:
            best = i
    return best


@inlined
def softmax(values: F32, count: int) -> None:
    top, total = values[argmax(values, count)], np.float32(0)
    for i in range(count):
        values[i] = math.exp(max(values[i] - top, np.float32(_NEGLIGIBLE)))
        total += values[i]
    for i in range(count):
        values[i] /= total


@inlined
def backward(
    weights: Weights, shape: Shape, sharpness: np.float32, pace: float, length: float, work: Pass
) -> None:
    """Eq. 6 and 7 without the penalty. `work.output` holds ŷ − y."""
    x, hidden, error = work
    output_step = np.float32(OUTPUT_STEP * pace)
    hidden_step = np.float32(HIDDEN_STEP * pace * shape.classes / length) * sharpness
    for unit in range(shape.units):
        back = np.float32(0)
        for label in range(shape.classes):
            back += weights.output[LIVE, unit, label] * error[label]
            weights.output[LIVE, unit, label] -= output_step * hidden[unit] * error[label]
        move = hidden_step * (hidden[unit] + np.float32(1)) * back / weights.norm[LIVE, unit]
        weights.hidden_bias[LIVE, unit] -= move
        squares = np.float32(1)
        for i in range(shape.inputs):
            weight = weights.hidden[LIVE, unit, i] - move * x[i]
            weights.hidden[LIVE, unit, i] = weight
            squares += weight * weight
        weights.norm[LIVE, unit] = math.sqrt(squares)
    for label in range(shape.classes):
        weights.output_bias[LIVE, label] -= np.float32(BIAS_STEP * pace) * error[label]


@inner
def blend(weights: Weights, into: int, source: int, share: float, shape: Shape) -> None:
    """Move one copy of the weights a share of the way to another."""
    rate = np.float32(share)
    for unit in range(shape.units):
        squares = _towards(
            weights.hidden[into, unit], weights.hidden[source, unit], rate, shape.inputs
        )
        weights.norm[into, unit] = math.sqrt(np.float32(1) + squares)
        _towards(weights.output[into, unit], weights.output[source, unit], rate, shape.classes)
    _towards(weights.hidden_bias[into], weights.hidden_bias[source], rate, shape.units)
    _towards(weights.output_bias[into], weights.output_bias[source], rate, shape.classes)


@inlined
def _towards(values: F32, goal: F32, rate: np.float32, count: int) -> np.float32:
    """Returns the new values' sum of squares."""
    squares = np.float32(0)
    for i in range(count):
        value = values[i] + rate * (goal[i] - values[i])
        values[i] = value
        squares += value * value
    return squares


@inlined
def snapshot_near(updates: int, age: int) -> int:
    """The copy nearest to the weights of `age` updates ago, which may be the live one."""
    newest = updates // SNAPSHOT_EVERY
    wanted = (updates - age + SNAPSHOT_EVERY // 2) // SNAPSHOT_EVERY
    number = max(min(wanted, newest), newest - SNAPSHOTS + 1, 1)
    if number > newest or abs(number * SNAPSHOT_EVERY - (updates - age)) >= age:
        return LIVE
    return FIRST_SNAPSHOT + number % SNAPSHOTS
