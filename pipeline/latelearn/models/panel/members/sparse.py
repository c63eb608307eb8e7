"""A regression with a weight for every number, id, word and pair of ids.

Inputs are hashed straight to cells, with no keys, so the weights never need more memory.
A weight is its evidence over its precision plus a penalty, and is learnt by a diagonal Newton
step. So an id that is new moves far on its first labels, and a common one little. All the weights
of one feature, or of one pair of features, share a penalty, which follows the gradient of the loss
on labels not yet learnt. That is how pairs earn their weight, and how a useless id loses it.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, scaled
from latelearn.features.schema import Schema
from latelearn.features.table import is_word, token_feature
from latelearn.jit.arrays import F32, F64, I32, I64, Bools, State, check_range, fill
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.prefetch import prefetch
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.pooling import cast_scores, to_probabilities
from latelearn.models.panel.part import Member, Sizes, Step, Votes
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.categories import ENCODED, Categories, Summary
from latelearn.models.panel.shared.labels import InHand, Labels, Record
from latelearn.models.panel.shared.scaling import Scaling

# The cells have a part for each, so that the many pairs cannot crowd out the rest.
_NUMBER_BITS, _TOKEN_BITS, _PAIR_BITS = 17, 20, 19
_FIRST_TOKEN = 1 << _NUMBER_BITS
_FIRST_PAIR = _FIRST_TOKEN + (1 << _TOKEN_BITS)
_CELLS = _FIRST_PAIR + (1 << _PAIR_BITS)
_GROUP_BITS = 12
_PAIRED = 12  # ids of a row
_OWN_INPUTS = 1 + ENCODED  # the bias and the target encodings come before the indices

_EVIDENCE, _PRECISION = range(2)
_PENALTY, _SQUARES = range(2)
_BIAS_PENALTY, _NUMBER_PENALTY, _WORD_PENALTY, _ID_PENALTY, _PAIR_PENALTY = 0.25, 8, 1, 14, 40
_PENALTY_RATE = 0.2
_LARGEST_ERROR = 3.0  # spreads
# Precision stops growing at these, so that weights follow drift.
_NUMBER_PRECISION, _TOKEN_PRECISION = 200.0, 1000.0


class Weights(NamedTuple):
    sums: F32  # [cell, field]. The cells of an input's classes follow one another.
    used: I64  # [1]: how many cells hold anything
    groups: F32  # [group, field]; 0 until the group has been learnt from


class Terms(NamedTuple):
    """Scratch: the inputs of the row in hand, and what they give."""

    cell: I64  # by input, as are the next three
    group: I64
    penalty: F64
    value: F64
    ids: I64  # positions among the row's tokens
    score: F64  # by output, as are the next three
    variance: F64
    error: F64
    curvature: F64


class Sparse(Member):
    tasks = ("classification", "regression")
    share = 0.15
    reads_tokens = reads_words = True
    learnt: Weights

    def build(self) -> None:
        self._scaling, self._labels = self.panel.need(Scaling), self.panel.need(Labels)
        self._categories = self.panel.need(Categories)
        sums, groups = (np.zeros((size, 2), np.float32) for size in (_CELLS, 1 << _GROUP_BITS))
        self.learnt = Weights(sums, np.zeros(1, np.int64), groups)

    def resize(self, sizes: Sizes) -> None:
        size = _OWN_INPUTS + sizes.indices + sizes.tokens + _PAIRED * _PAIRED // 2
        cell, group, ids = (np.zeros(length, np.int64) for length in (size, size, _PAIRED))
        by_output = np.zeros((4, sizes.classes))
        self._terms = Terms(cell, group, np.zeros(size), np.zeros(size), ids, *by_output)

    def calls(self) -> dict[int, Call]:
        scaler, summary = self._scaling.learnt.scaler, self._categories.summary
        arguments = self.learnt, self._terms, scaler, summary, self._labels.learnt
        return {
            PREDICT: (_vote, *arguments, self.votes),
            LEARN: (_train, *arguments, self._labels.in_hand),
        }

    def forget(self, indices: I32) -> None:
        _forget(self.learnt, indices, len(self._terms.score))

    def state(self) -> State:
        """Only the cells in use, with a bitmap of them."""
        in_use = self._in_use()
        cells = np.flatnonzero(in_use)
        bitmap = np.packbits(in_use[: cells.max(initial=-1) + 1])
        own = self.learnt
        return {"cells": bitmap, "sums": own.sums.take(cells, 0), "groups": own.groups.copy()}

    def restore(self, state: State, schema: Schema) -> None:
        cells = np.flatnonzero(np.unpackbits(state["cells"]).view(np.bool_))
        check_range("cells", cells, _CELLS)
        sums = np.zeros((len(cells), 2), np.float32)
        fill({"sums": sums, "groups": self.learnt.groups}, state)
        self.learnt.sums[cells], self.learnt.used[0] = sums, len(cells)

    def size(self, schema: Schema) -> tuple[int, int]:
        return int(self.learnt.used[0]), 0

    def _in_use(self) -> Bools:
        return self.learnt.sums.view(np.uint64).ravel().astype(np.bool_)


@inlined
def _cell_of(key: np.uint64, bits: int) -> int:
    mixed = (key ^ (key >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(64 - bits)))


@inlined
def _pair_of(first: np.uint64, second: np.uint64) -> np.uint64:
    return (first ^ (first >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + second


@inlined
def _add(
    terms: Terms, at: int, groups: F32, cell: int, group: np.uint64, penalty: float, value: float
) -> int:
    terms.cell[at], terms.group[at], terms.value[at] = cell, _cell_of(group, _GROUP_BITS), value
    learnt = groups[terms.group[at], _PENALTY]
    terms.penalty[at] = learnt if learnt > 0 else penalty
    return at + 1


@inlined
def _number_cell(number: int) -> int:
    return _cell_of(np.uint64(number), _NUMBER_BITS)


@inner
def _gather(step: Step, sums: F32, scaler: Scaler, encodings: F64, terms: Terms) -> int:
    """Write a row's inputs, and return their number."""
    size = _add(terms, 0, sums, _number_cell(0), np.uint64(0), _BIAS_PENALTY, 1.0)
    for place in range(ENCODED):
        if not math.isnan(encodings[place]):
            cell, group = _number_cell(1 + place), np.uint64(1 + place)
            size = _add(terms, size, sums, cell, group, _NUMBER_PENALTY, 2 * encodings[place])
    for entry in range(len(step.indices)):
        index = step.indices[entry]
        if not scaler.is_category[index]:  # a category comes as a token too
            cell, group = _number_cell(_OWN_INPUTS + index), np.uint64(_OWN_INPUTS + index)
            value = scaled(scaler, index, step.values[entry])
            size = _add(terms, size, sums, cell, group, _NUMBER_PENALTY, value)
    ids = 0
    for entry in range(len(step.tokens)):
        token = step.tokens[entry]
        cell, group = _FIRST_TOKEN + _cell_of(token, _TOKEN_BITS), _group(token)
        size = _add(
            terms, size, sums, cell, group, _WORD_PENALTY if is_word(token) else _ID_PENALTY, 1.0
        )
        # Of a list's items, which come together, only the first is paired.
        is_further = ids > 0 and _group(step.tokens[terms.ids[ids - 1]]) == group
        if is_word(token) or is_further or ids == _PAIRED:
            continue
        for i in range(ids):
            other = step.tokens[terms.ids[i]]
            cell = _FIRST_PAIR + _cell_of(_pair_of(other, token), _PAIR_BITS)
            size = _add(terms, size, sums, cell, _pair_of(_group(other), group), _PAIR_PENALTY, 1.0)
        terms.ids[ids] = entry
        ids += 1
    return size


@inlined
def _group(token: np.uint64) -> np.uint64:
    return np.uint64(2 * token_feature(token) + is_word(token) + 1) << np.uint64(32)


@inlined
def _beside(cell: int, output: int) -> int:
    return cell + output - (_CELLS if cell + output >= _CELLS else 0)


@inner
def _score(weights: Weights, terms: Terms, size: int, first: int, stop: int) -> None:
    """Write the scores of these outputs, and their variances."""
    for i in range(size):
        prefetch(weights.sums, terms.cell[i] + first)
    for output in range(first, stop):
        total = variance = 0.0
        for i in range(size):
            cell = _beside(terms.cell[i], output)
            reach = terms.value[i] / (weights.sums[cell, _PRECISION] + terms.penalty[i])
            total += reach * weights.sums[cell, _EVIDENCE]
            variance += reach * terms.value[i]
        terms.score[output], terms.variance[output] = total, variance


@inlined
def _outputs(step: Step, record: Record) -> tuple[int, int]:
    """The first and the stop. Of two classes, only the second has a score."""
    return (0, step.classes) if record.totals[labels.SPREAD] or step.classes > 2 else (1, 2)


@kernel
def _vote(
    step: Step,
    weights: Weights,
    terms: Terms,
    scaler: Scaler,
    summary: Summary,
    record: Record,
    votes: Votes,
) -> bool:
    size = _gather(step, weights.groups, scaler, summary.fading_mean, terms)
    _score(weights, terms, size, *_outputs(step, record))
    if record.totals[labels.SPREAD]:
        terms.score[0] += labels.usual(record, 0)
    else:
        to_probabilities(terms.score, step.classes)
    cast_scores(terms.score, step.classes, step.classes, votes)
    return False


@kernel
def _train(
    step: Step,
    weights: Weights,
    terms: Terms,
    scaler: Scaler,
    summary: Summary,
    record: Record,
    in_hand: InHand,
) -> bool:
    """A correction trains on the difference between the label and the former one."""
    size = _gather(step, weights.groups, scaler, summary.fading_mean, terms)
    (first, stop), spread, label = (
        _outputs(step, record),
        record.totals[labels.SPREAD],
        in_hand.label,
    )
    _score(weights, terms, size, first, stop)
    if spread:
        expected, most = label[labels.LEVEL] + terms.score[0], label[labels.REACH]
        new = label[labels.TARGET] if step.label >= 0 else expected
        error = new - (label[labels.FORMER] if step.former >= 0 else expected)
        terms.error[0] = step.weight * min(
            _LARGEST_ERROR * most, max(-_LARGEST_ERROR * most, error)
        )
        terms.curvature[0] = step.weight
    else:
        to_probabilities(terms.score, stop)
        for c in range(first, stop):
            chance = terms.score[c]
            error = int(c == step.label) - int(c == step.former) - step.added * chance
            terms.error[c] = step.weight * error
            terms.curvature[c] = step.weight * max(chance * (1 - chance), 0.1 * abs(error))
    _newton_step(weights, terms, size, first, stop, step.added > 0, spread or 1.0)
    return False


@inlined
def _newton_step(
    weights: Weights, terms: Terms, size: int, first: int, stop: int, is_new: bool, unit: float
) -> None:
    """A correction adds no precision. Where it moves the penalties, an error counts in `unit`s."""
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
        squares = weights.groups[group, _SQUARES] * 0.9999 + gradient * gradient + 1e-12
        penalty *= 1 - _PENALTY_RATE * gradient / math.sqrt(squares + 0.01)
        weights.groups[group, _PENALTY] = min(1e4, max(0.1, penalty))
        weights.groups[group, _SQUARES] = squares


@kernel
def _forget(weights: Weights, indices: I32, outputs: int) -> None:
    for index in indices:
        group = _cell_of(np.uint64(_OWN_INPUTS + index), _GROUP_BITS)
        weights.groups[group, _PENALTY] = weights.groups[group, _SQUARES] = 0
        for output in range(outputs):
            cell = _number_cell(_OWN_INPUTS + index) + output
            weights.used[0] -= weights.sums[cell, _PRECISION] > 0
            weights.sums[cell, _EVIDENCE] = weights.sums[cell, _PRECISION] = 0
