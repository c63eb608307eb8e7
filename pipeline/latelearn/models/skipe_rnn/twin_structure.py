"""The twin's growing and pruning."""

import math

import numpy as np

from latelearn.jit.arrays import F32, F64
from latelearn.models.skipe_rnn.additions import sizing
from latelearn.models.skipe_rnn.options import MAX_UNITS
from latelearn.models.skipe_rnn.paper import structure as rules
from latelearn.models.skipe_rnn.paper.structure import (
    GROWN,
    PRUNED,
    RATE,
    SINCE_CHANGE,
    SPARE_UNIT_LABELS,
    UNITS,
)
from latelearn.models.skipe_rnn.state import CLASSES, Learnt


def adapt(learnt: Learnt, seed: int, hidden: F32, label: int, probability: float) -> None:
    """Grow or prune, now that the network has given `probability` to a true label."""
    counts, errors, expected, activity = learnt.structure
    units, classes = counts[UNITS], learnt.counts[CLASSES]
    activity[:units] += RATE * (abs(hidden) - activity[:units])
    expected[label] += RATE * (probability - expected[label])
    counts[SINCE_CHANGE] += 1
    settled = counts[SINCE_CHANGE] >= rules.PATIENCE
    underfits = _is_high(errors[rules.BIAS], (1 - probability) ** 2, 1, settled)
    overfits = _is_high(errors[rules.VARIANCE], (probability - expected[label]) ** 2, 2, settled)
    spare = units - min(MAX_UNITS, sizing.UNITS_PER_CLASS * classes)
    counts[SPARE_UNIT_LABELS] += max(0, spare)
    if spare < 0:
        if probability < sizing.GOOD_ANSWER:
            grow(learnt, seed)
    elif underfits:
        if units < MAX_UNITS:
            grow(learnt, seed)
    elif spare and (
        overfits or (settled and counts[SPARE_UNIT_LABELS] > sizing.SPARE_UNIT_LIMIT * classes)
    ):
        _prune(learnt, int(activity[:units].argmin()))


def _is_high(errors: F64, error: float, factor: int, settled: bool) -> bool:
    errors[:2] += RATE * (np.array([error, error**2]) - errors[:2])
    mean, square, least_mean, least_deviation = errors.tolist()
    deviation = math.sqrt(max(0, square - mean**2))
    confidence = factor * (1.3 * math.exp(-mean) + 0.7)
    high = mean + deviation > least_mean + confidence * least_deviation
    if settled and (high or mean + deviation < least_mean + least_deviation):
        errors[2:] = mean, deviation
    return bool(settled and high)


def grow(learnt: Learnt, seed: int) -> None:
    counts, weights, classes = learnt.structure.counts, learnt.weights, learnt.counts[CLASSES]
    unit = counts[UNITS]
    weights.hidden[:, unit] = weights.output[:, unit] = learnt.structure.activity[unit] = 0
    weights.hidden_bias[:, unit], weights.norm[:, unit] = 1 / classes, 1
    for label in range(classes):
        weights.output[:, unit, label] = rules.first_weight(seed, counts[GROWN], label)
    counts[[UNITS, GROWN]] += 1
    counts[SINCE_CHANGE] = 0


def _prune(learnt: Learnt, unit: int) -> None:
    counts, activity = learnt.structure.counts, learnt.structure.activity
    counts[[UNITS, PRUNED]] += -1, 1
    counts[[SINCE_CHANGE, SPARE_UNIT_LABELS]] = 0
    activity[unit] = activity[counts[UNITS]]
    for by_unit in learnt.weights[:4]:
        by_unit[:, unit] = by_unit[:, counts[UNITS]]
