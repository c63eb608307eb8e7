"""A regression with a weight for every number, id, word and pair of ids, in a hash table.

A weight is its evidence over its precision plus a penalty, and is learnt by a diagonal Newton
step. So an id that is new moves far on its first labels, and a common one little. All the weights
of one feature, or of one pair of features, share a penalty, which follows the gradient of the loss
on labels not yet learnt. That is how pairs earn their weight, and how a useless id loses it.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, scaled
from latelearn.features.table import Table, is_word, token_feature
from latelearn.jit.arrays import F32, F64, I32, I64, Bools
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.models.panel import history
from latelearn.models.panel.hashing import cell_of, pair_of

# The table has a part for each, so that the many pairs cannot crowd out the rest.
_NUMBER_BITS, _TOKEN_BITS, _PAIR_BITS = 17, 20, 19
_FIRST_TOKEN = 1 << _NUMBER_BITS
_FIRST_PAIR = _FIRST_TOKEN + (1 << _TOKEN_BITS)
_CELLS = _FIRST_PAIR + (1 << _PAIR_BITS)
_GROUP_BITS = 12
_PAIRED = 12  # ids of a row
_OWN_INPUTS = 1 + history.CONTEXT_WIDTH  # the bias and the histories come before the indices

_EVIDENCE, _PRECISION = range(2)
_PENALTY, _SQUARES = range(2)
_BIAS_PENALTY, _NUMBER_PENALTY, _WORD_PENALTY, _ID_PENALTY, _PAIR_PENALTY = 0.25, 8, 1, 14, 40
_PENALTY_RATE = 0.2
# Precision stops growing at these, so that weights follow drift.
_NUMBER_PRECISION, _TOKEN_PRECISION = 200.0, 1000.0


class Weights(NamedTuple):
    sums: F32  # [cell, field]. The cells of an input's classes follow one another.
    used: I64  # [1]: how many cells hold anything


class Groups(NamedTuple):
    sums: F32  # [group, field]; 0 until the group has been learnt from


class Terms(NamedTuple):
    """Scratch: the inputs of the row in hand, and what they give."""

    cell: I64  # by input, as are the next three
    group: I64
    penalty: F64
    value: F64
    ids: I64  # entries of the table's tokens
    score: F64  # by output, as are the next three
    variance: F64
    error: F64
    curvature: F64


def new_weights() -> Weights:
    return Weights(np.zeros((_CELLS, 2), np.float32), np.zeros(1, np.int64))


def in_use(weights: Weights) -> Bools:
    """By cell."""
    return weights.sums.view(np.uint64).ravel().astype(np.bool_)


def new_groups() -> Groups:
    return Groups(np.zeros((1 << _GROUP_BITS, 2), np.float32))


def new_terms(entries: int, outputs: int) -> Terms:
    """For rows of up to so many indices and tokens together."""
    size = _OWN_INPUTS + entries + _PAIRED * _PAIRED // 2
    cell, group, ids = (np.zeros(length, np.int64) for length in (size, size, _PAIRED))
    return Terms(cell, group, np.zeros(size), np.zeros(size), ids, *np.zeros((4, outputs)))


@inlined
def _add(
    terms: Terms, at: int, groups: F32, cell: int, group: np.uint64, penalty: float, value: float
) -> int:
    terms.cell[at], terms.group[at], terms.value[at] = cell, cell_of(group, _GROUP_BITS), value
    learnt = groups[terms.group[at], _PENALTY]
    terms.penalty[at] = learnt if learnt > 0 else penalty
    return at + 1


@inlined
def _number_cell(number: int) -> int:
    return cell_of(np.uint64(number), _NUMBER_BITS)


@inlined
def gather(
    groups: Groups, scaler: Scaler, table: Table, row: int, histories: F64, terms: Terms
) -> int:
    """Write a row's inputs, and return their number."""
    sums = groups.sums
    size = _add(terms, 0, sums, _number_cell(0), np.uint64(0), _BIAS_PENALTY, 1.0)
    for place in range(history.CONTEXT_WIDTH):
        if not math.isnan(histories[place]):
            cell, group = _number_cell(1 + place), np.uint64(1 + place)
            size = _add(terms, size, sums, cell, group, _NUMBER_PENALTY, 2 * histories[place])
    for entry in range(table.start[row], table.start[row + 1]):
        index = table.indices[entry]
        if not scaler.is_category[index]:  # a category comes as a token too
            cell, group = _number_cell(_OWN_INPUTS + index), np.uint64(_OWN_INPUTS + index)
            value = scaled(scaler, index, table.value[entry])
            size = _add(terms, size, sums, cell, group, _NUMBER_PENALTY, value)
    ids = 0
    for entry in range(table.token_start[row], table.token_start[row + 1]):
        token = table.token[entry]
        cell, group = _FIRST_TOKEN + cell_of(token, _TOKEN_BITS), _group(token)
        size = _add(
            terms, size, sums, cell, group, _WORD_PENALTY if is_word(token) else _ID_PENALTY, 1.0
        )
        # Of a list's items, which come together, only the first is paired.
        is_further = ids > 0 and _group(table.token[terms.ids[ids - 1]]) == group
        if is_word(token) or is_further or ids == _PAIRED:
            continue
        for i in range(ids):
            other = table.token[terms.ids[i]]
            cell = _FIRST_PAIR + cell_of(pair_of(other, token), _PAIR_BITS)
            size = _add(terms, size, sums, cell, pair_of(_group(other), group), _PAIR_PENALTY, 1.0)
        terms.ids[ids] = entry
        ids += 1
    return size


@inlined
def share_of_words(table: Table, row: int) -> float:
    """Among a row's words and indices."""
    words = 0
    for entry in range(table.token_start[row], table.token_start[row + 1]):
        words += is_word(table.token[entry])
    return float(words / (words + table.start[row + 1] - table.start[row] + 1))


@inlined
def _group(token: np.uint64) -> np.uint64:
    return np.uint64(2 * token_feature(token) + is_word(token) + 1) << np.uint64(32)


@inlined
def _beside(cell: int, output: int) -> int:
    return cell + output - (_CELLS if cell + output >= _CELLS else 0)


@inner
def score(weights: Weights, terms: Terms, size: int, first: int, stop: int) -> None:
    """Write the scores of these outputs, and their variances."""
    for output in range(first, stop):
        total = variance = 0.0
        for i in range(size):
            cell = _beside(terms.cell[i], output)
            reach = terms.value[i] / (weights.sums[cell, _PRECISION] + terms.penalty[i])
            total += reach * weights.sums[cell, _EVIDENCE]
            variance += reach * terms.value[i]
        terms.score[output], terms.variance[output] = total, variance


@inner
def learn(
    weights: Weights,
    groups: Groups,
    terms: Terms,
    size: int,
    first: int,
    stop: int,
    is_new: bool,
    unit: float,
) -> None:
    """Step on the `error` and `curvature` of what `score` gave. A correction adds no precision."""
    sums = weights.sums
    for i in range(size):
        value, penalty, gradient = terms.value[i], terms.penalty[i], 0.0
        most = _NUMBER_PRECISION if terms.cell[i] < _FIRST_TOKEN else _TOKEN_PRECISION
        for output in range(first, stop):
            cell = _beside(terms.cell[i], output)
            error, curvature = terms.error[output], terms.curvature[output]
            variance = 1 / (sums[cell, _PRECISION] + penalty)
            weight = sums[cell, _EVIDENCE] * variance
            gradient += error * value * weight * penalty * variance / unit**2
            # The row's other inputs explain their share of the error, and blur what it tells.
            damping = 1 + curvature * terms.variance[output]
            weight += value * variance * error / damping
            gained = is_new * curvature * value * value
            gained /= max(1.0, damping - gained * variance)
            weights.used[0] += sums[cell, _PRECISION] == 0
            sums[cell, _PRECISION] = min(most, sums[cell, _PRECISION] + gained + 1e-9)
            sums[cell, _EVIDENCE] = weight * (sums[cell, _PRECISION] + penalty)
        group = terms.group[i]
        squares = groups.sums[group, _SQUARES] * 0.9999 + gradient * gradient + 1e-12
        penalty *= 1 - _PENALTY_RATE * gradient / math.sqrt(squares + 0.01)
        groups.sums[group, _PENALTY] = min(1e4, max(0.1, penalty))
        groups.sums[group, _SQUARES] = squares


@kernel
def forget(weights: Weights, groups: Groups, indices: I32, outputs: int) -> None:
    for index in indices:
        group = cell_of(np.uint64(_OWN_INPUTS + index), _GROUP_BITS)
        groups.sums[group, _PENALTY] = groups.sums[group, _SQUARES] = 0
        for output in range(outputs):
            cell = _number_cell(_OWN_INPUTS + index) + output
            weights.used[0] -= weights.sums[cell, _PRECISION] > 0
            weights.sums[cell, _EVIDENCE] = weights.sums[cell, _PRECISION] = 0
