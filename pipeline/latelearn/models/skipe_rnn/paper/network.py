"""The feature learning unit: hyperplane units under a softmax (eq. 2 to 4, 6 and 7).

It departs from the paper in three ways. A is the greatest absolute distance plus a constant, the
output layer is fed h − 1, and the gradient keeps the factor S / √(1 + ‖U‖²) that eq. 7 drops.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn.weights import LIVE, Sizes, Weights

LEAST_A = 0.25  # times S, added to A: the gradient has no bound where all hyperplanes meet
_NEGLIGIBLE = -30.0  # a smaller logit would lead to denormals


class StepSizes(NamedTuple):
    hidden: float  # for U and b
    output: float  # for V
    bias: float  # for c


class Pass(NamedTuple):
    """Scratch space for one row."""

    x: F32
    hidden: F32  # h − 1: the same model as h, and better conditioned
    output: F32  # logits, then probabilities, then the loss's gradient


@inlined
def forward(weights: Weights, copy: int, sizes: Sizes, eta: float, work: Pass) -> np.float32:
    """Write the hidden layer and the logits, and return η / A."""
    x, hidden, logits = work
    classes, farthest = np.float32(sizes.classes), np.float32(0)
    for unit in range(sizes.units):
        total = weights.hidden_bias[copy, unit]
        for i in range(sizes.inputs):
            total += weights.hidden[copy, unit, i] * x[i]
        hidden[unit] = (np.float32(1) - classes * total) / weights.norm[copy, unit]  # eq. 3
        farthest = max(farthest, abs(hidden[unit]))
    sharpness = np.float32(eta) / (farthest + np.float32(LEAST_A) * classes)
    for unit in range(sizes.units):
        hidden[unit] = math.exp(-sharpness * hidden[unit]) - np.float32(1)  # eq. 2, less 1
    for label in range(sizes.classes):
        total = weights.output_bias[copy, label]
        for unit in range(sizes.units):
            total += weights.output[copy, unit, label] * hidden[unit]
        logits[label] = total  # o = c + Vh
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
    weights: Weights, sizes: Sizes, sharpness: np.float32, step: StepSizes, work: Pass
) -> None:
    """A step down the first term of eq. 4. `work.output` holds ŷ − y."""
    x, hidden, error = work
    output_step = np.float32(step.output)
    hidden_step = np.float32(step.hidden * sizes.classes) * sharpness
    for unit in range(sizes.units):
        back = np.float32(0)
        for label in range(sizes.classes):
            back += weights.output[LIVE, unit, label] * error[label]
            weights.output[LIVE, unit, label] -= output_step * hidden[unit] * error[label]  # eq. 6
        move = hidden_step * (hidden[unit] + np.float32(1)) * back / weights.norm[LIVE, unit]
        weights.hidden_bias[LIVE, unit] -= move
        squares = np.float32(1)
        for i in range(sizes.inputs):
            weight = weights.hidden[LIVE, unit, i] - move * x[i]  # eq. 7
            weights.hidden[LIVE, unit, i] = weight
            squares += weight * weight
        weights.norm[LIVE, unit] = math.sqrt(squares)
    for label in range(sizes.classes):
        weights.output_bias[LIVE, label] -= np.float32(step.bias) * error[label]
