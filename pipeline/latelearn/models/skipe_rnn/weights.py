"""The network's weights, and the copies that the penalty and the averaging keep of them."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, I64
from latelearn.jit.compiled import inlined, inner
from latelearn.models.skipe_rnn.inputs.reading import input_count
from latelearn.models.skipe_rnn.options import MAX_UNITS

# The copies: the weights that learn, their fading average, and a ring of snapshots.
LIVE, AVERAGE, FIRST_SNAPSHOT = 0, 1, 2
SNAPSHOTS = 4
COPIES = FIRST_SNAPSHOT + SNAPSHOTS


class Weights(NamedTuple):
    """Each is indexed by copy first."""

    hidden: F32  # U: [copy, unit, input]
    hidden_bias: F32  # b
    norm: F32  # √(1 + ‖U_i‖²), kept up to date with U
    output: F32  # Vᵀ: [copy, unit, class]
    output_bias: F32  # c


class Sizes(NamedTuple):
    units: int
    inputs: int
    classes: int


def new_weights() -> Weights:
    tails = (MAX_UNITS, input_count(0)), (MAX_UNITS,), (MAX_UNITS,), (MAX_UNITS, 8), (8,)
    return Weights(*(np.zeros((COPIES, *tail), np.float32) for tail in tails))


def clear_inputs(weights: Weights, units: int, inputs: I64) -> None:
    """Unlearn these inputs, in every copy."""
    hidden = weights.hidden[:, :units]
    lost = np.square(hidden[:, :, inputs]).sum(axis=2)
    hidden[:, :, inputs] = 0
    weights.norm[:, :units] = np.sqrt((np.square(weights.norm[:, :units]) - lost).clip(1))


@inner
def blend(weights: Weights, into: int, source: int, share: float, sizes: Sizes) -> None:
    """Move one copy of the weights a share of the way to another."""
    rate = np.float32(share)
    for unit in range(sizes.units):
        squares = _towards(
            weights.hidden[into, unit], weights.hidden[source, unit], rate, sizes.inputs
        )
        weights.norm[into, unit] = math.sqrt(np.float32(1) + squares)
        _towards(weights.output[into, unit], weights.output[source, unit], rate, sizes.classes)
    _towards(weights.hidden_bias[into], weights.hidden_bias[source], rate, sizes.units)
    _towards(weights.output_bias[into], weights.output_bias[source], rate, sizes.classes)


@inlined
def _towards(values: F32, goal: F32, rate: np.float32, count: int) -> np.float32:
    """Returns the new values' sum of squares."""
    squares = np.float32(0)
    for i in range(count):
        value = values[i] + rate * (goal[i] - values[i])
        values[i] = value
        squares += value * value
    return squares
