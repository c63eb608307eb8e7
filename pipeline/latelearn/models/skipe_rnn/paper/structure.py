"""Hidden layer adaptation: grow a unit on high bias, and prune one on high variance.

The paper's statistics are over all time. These fade, or growth would stall on a long stream.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.randomness import uniform
from latelearn.models.skipe_rnn.options import MAX_UNITS
from latelearn.models.skipe_rnn.weights import COPIES, Weights

UNITS, GROWN, PRUNED = range(3)
SINCE_CHANGE = 3  # labels
SPARE_UNIT_LABELS = 4  # units beyond the least number, summed over the labels since a pruning
BIAS, VARIANCE = range(2)
MEAN, SQUARE, LEAST_MEAN, LEAST_DEVIATION = range(4)
RATE = 0.005  # at which the statistics fade
PATIENCE = 100  # labels between changes


class Structure(NamedTuple):
    counts: I64
    errors: F64  # [BIAS or VARIANCE, statistic]
    expected: F32  # by class: the mean probability that its own rows give it
    activity: F32  # by unit: the mean of |h − 1|


def new_structure() -> Structure:
    errors = np.array([[0, 0, 1, 1]] * 2, np.float64)
    return Structure(
        np.zeros(SPARE_UNIT_LABELS + 1, np.int64),
        errors,
        np.zeros(8, np.float32),
        np.zeros(MAX_UNITS, np.float32),
    )


@inlined
def sigma_rules(
    structure: Structure, units: int, hidden: F32, label: int, probability: float
) -> tuple[bool, bool]:
    """Take in what the network gave a true label. Returns whether bias and variance are high."""
    for unit in range(units):
        change = abs(hidden[unit]) - structure.activity[unit]
        structure.activity[unit] += np.float32(RATE) * change
    expected = structure.expected[label] + RATE * (probability - structure.expected[label])
    structure.expected[label] = expected
    structure.counts[SINCE_CHANGE] += 1
    settled = structure.counts[SINCE_CHANGE] >= PATIENCE
    underfits = _is_high(structure.errors[BIAS], (1 - probability) ** 2, 1.0, settled)
    overfits = _is_high(structure.errors[VARIANCE], (probability - expected) ** 2, 2.0, settled)
    return underfits, overfits


@inlined
def _is_high(errors: F64, error: float, factor: float, settled: bool) -> bool:
    """The sigma rule, on fading statistics. Its minimum starts afresh each time that it fires."""
    errors[MEAN] += RATE * (error + 1e-12 - errors[MEAN])
    errors[SQUARE] += RATE * (error * error + 1e-12 - errors[SQUARE])
    if not settled:
        return False
    mean = errors[MEAN]
    deviation = math.sqrt(max(0.0, errors[SQUARE] - mean * mean))
    above = mean + deviation - errors[LEAST_MEAN]
    least = factor * errors[LEAST_DEVIATION]
    # The confidence is at least 1.17, so most rows need no exponential.
    high: bool = above > least and above > (1.3 * math.exp(-mean) + 0.7) * least
    if high or mean + deviation < errors[LEAST_MEAN] + errors[LEAST_DEVIATION]:
        errors[LEAST_MEAN], errors[LEAST_DEVIATION] = mean, deviation
    return high


@kernel
def first_weight(seed: int, number: int, label: int) -> float:
    """From the unit that is grown as this `number`, to the output for `label`."""
    return uniform(seed, number, label, number)


@inner
def grow(structure: Structure, weights: Weights, classes: int, seed: int) -> None:
    """Add a unit at distance 0 from every row, so that no prediction changes until it learns."""
    unit, number = structure.counts[UNITS], structure.counts[GROWN]
    for copy in range(COPIES):
        weights.hidden_bias[copy, unit] = 1 / classes
        weights.norm[copy, unit] = 1
        for label in range(classes):
            weights.output[copy, unit, label] = first_weight(seed, number, label)
    structure.activity[unit] = 0
    structure.counts[UNITS] += 1
    structure.counts[GROWN] += 1
    structure.counts[SINCE_CHANGE] = 0


@inner
def prune(structure: Structure, weights: Weights) -> None:
    """Drop the least active unit. The last takes its place."""
    last, unit = structure.counts[UNITS] - 1, 0
    for other in range(last + 1):
        if structure.activity[other] < structure.activity[unit]:
            unit = other
    for copy in range(COPIES):
        for rows in (weights.hidden[copy], weights.output[copy]):
            for i in range(rows.shape[1]):
                rows[unit, i] = rows[last, i]
                rows[last, i] = 0
        weights.hidden_bias[copy, unit] = weights.hidden_bias[copy, last]
        weights.norm[copy, unit] = weights.norm[copy, last]
    structure.activity[unit] = structure.activity[last]
    structure.counts[UNITS] -= 1
    structure.counts[PRUNED] += 1
    structure.counts[SPARE_UNIT_LABELS] = 0
    structure.counts[SINCE_CHANGE] = 0
