"""Table 2's baseline: a layer of tanh units, trained by truncated backpropagation through time."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP
from latelearn.jit.arrays import F32, I64, Array, Bools

TRUNCATION = 10  # rows to an update
STEP = 0.02  # on the loss summed over those rows


class Weights(NamedTuple):
    inputs: F32  # [feature, unit]
    recurrent: F32
    bias: F32
    outputs: F32  # [unit, class]
    output_bias: F32


def new_weights(features: int, units: int, classes: int, seed: int) -> Weights:
    random = np.random.default_rng(seed)

    def layer(inputs: int, outputs: int) -> F32:
        return (random.uniform(-1, 1, (inputs, outputs)) / math.sqrt(inputs)).astype(np.float32)

    bias, output_bias = np.zeros(units, np.float32), np.zeros(classes, np.float32)
    return Weights(
        layer(features, units), layer(units, units), bias, layer(units, classes), output_bias
    )


def unroll(weights: Weights, rows: F32, state: F32) -> F32:
    """The state after each row."""
    states: F32 = rows @ weights.inputs + weights.bias
    for drive in states:
        state = np.tanh(drive + state @ weights.recurrent, out=drive)
    return states


def gradients(weights: Weights, rows: F32, labels: I64, state: F32) -> tuple[Weights, F32]:
    """Of the rows' summed cross-entropy. Also returns the last state."""
    states = unroll(weights, rows, state)
    logits = states @ weights.outputs + weights.output_bias
    errors = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(labels)), labels] -= 1
    back, later = errors @ weights.outputs.T, np.zeros_like(state)
    for error, slope in zip(back[::-1], 1 - states[::-1] ** 2, strict=True):
        later = np.multiply(error + weights.recurrent @ later, slope, out=error)
    before = np.vstack((state, states[:-1]))
    parts = rows.T @ back, before.T @ back, back.sum(axis=0), states.T @ errors, errors.sum(axis=0)
    return Weights(*parts), states[-1]


def hits(weights: Weights, matrix: Array, labels: I64, chunk: int) -> list[Bools]:
    """Predict each chunk, then train on it. Returns which rows were right, from the second on."""
    state = np.zeros_like(weights.bias)
    sums, squares = np.zeros((2, matrix.shape[1]))
    right = []

    def scaled(rows: Array, seen: int) -> F32:
        deviation = np.sqrt(np.maximum(squares / seen - (sums / seen) ** 2, 0))
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-6)
        result: F32 = ((rows - sums / seen) * scale).clip(-CLIP, CLIP).astype(np.float32)
        return result

    for first in range(0, len(labels), chunk):
        raw, truth = matrix[first : first + chunk].astype(np.float64), labels[first : first + chunk]
        if first:
            logits = unroll(weights, scaled(raw, first), state) @ weights.outputs
            right.append((logits + weights.output_bias).argmax(axis=1) == truth)
        sums += raw.sum(axis=0)
        squares += np.square(raw).sum(axis=0)
        rows = scaled(raw, first + len(raw))
        for start in range(0, len(rows), TRUNCATION):
            part = slice(start, start + TRUNCATION)
            slopes, state = gradients(weights, rows[part], truth[part], state)
            for array, slope in zip(weights, slopes, strict=True):
                array -= STEP * slope
    return right
