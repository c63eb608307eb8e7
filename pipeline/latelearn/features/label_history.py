"""What the labels so far say about a row's ids and words, as numbers that any model can read.

Each feature has a regression of its own on its tokens: logistic for a class against the rest, or
linear for a number. It is fitted by a Kalman filter with one variance for each weight, so a new id
moves far on its first label, and a common word little. The index gets the sum of the weights as
they are when the row arrives, so it never holds the row's own label.

An entity also has its recent labels: a quickly fading mean, less the mean of all.
"""

import math

import numpy as np

from latelearn.features import roles, scaling
from latelearn.features.scaling import Scaler
from latelearn.features.table import Table, is_word, token_feature
from latelearn.features.vocabulary import IndexTable
from latelearn.jit.arrays import F32, I32, I64, U64, State, prefixed, section
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.hash_table import Entries, HashTable, combined, find, has_room, use
from latelearn.join.steps import LEARN, PREDICT, Steps

MAX_WEIGHTS = 2**18
MAX_OUTPUTS = 16  # further classes are told by a pair of outputs
_WEIGHT, _EVIDENCE = range(2)  # the evidence is the weight's precision, less the prior's
_ID_VARIANCE, _WORD_VARIANCE = 1.0, 1.0  # before any label
_NUMBER_NOISE = 2.0  # of a label in deviations, beside those variances
_DRIFT = 5e-4  # added to a weight's variance with each label, so that it never stops moving
_RECENT, _RECENT_OVERALL = 3.0, 1000.0  # labels


def outputs_for(classes: int) -> int:
    return 1 if classes <= 2 else min(classes, MAX_OUTPUTS)


class LabelHistory:
    def __init__(self) -> None:
        self.table = HashTable(MAX_WEIGHTS, 2, np.float32)
        self._targets = scaling.new_scaler(1)  # in regression

    def run(self, steps: Steps, table: Table, indices: IndexTable) -> None:
        by_index, step = (indices.role, indices.argument, indices.name), 0
        while (step := _run(self.table.entries, self._targets, by_index, steps, table, step)) >= 0:
            self.table.make_room()

    def state(self) -> State:
        return self.table.state() | prefixed("targets", scaling.stored(self._targets))

    def restore(self, state: State) -> None:
        self.table.restore(state)
        self._targets = scaling.restored(section("targets", state))
        if len(self._targets.seen) != 1:
            raise ValueError("the labels' scaler has the wrong size")


@kernel
def _run(
    entries: Entries,
    targets: Scaler,
    by_index: tuple[I32, I32, I64],
    steps: Steps,
    table: Table,
    first_step: int,
) -> int:
    """Returns the step for which there was no room, or -1."""
    role, argument, name = by_index
    for step in range(first_step, len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], steps.label[step]
        if not kind & (PREDICT | LEARN):
            continue
        begin, end, number = table.token_start[row], table.token_start[row + 1], math.nan
        wanted = (table.start[row + 1] - table.start[row]) + 2 * MAX_OUTPUTS * (end - begin)
        if kind & LEARN and not has_room(entries, wanted):
            return step
        for entry in range(table.start[row], table.start[row + 1]):
            index = table.indices[entry]
            if role[index] < roles.LABELS:
                continue
            first, feature = begin, token_feature(np.uint64(name[index]))
            while first < end and token_feature(table.token[first]) != feature:
                first += 1
            stop = first
            while stop < end and token_feature(table.token[stop]) == feature:
                stop += 1
            tokens, own = table.token[first:stop], combined(name[index], argument[index])
            own = combined(own, role[index])
            if kind & PREDICT:
                table.value[entry] = _sums(entries, tokens, own)[0]
                continue
            if label < 0 and math.isnan(number):
                scaling.observe(targets, 0, steps.target[step])
                number = (steps.target[step] - targets.mean[0]) * targets.scale[0]
                number = min(scaling.CLIP, max(-scaling.CLIP, number))
            target = number if label < 0 else _is_output(label, argument[index])
            if role[index] == roles.LABELS:
                _regress(entries, tokens, own, target, label >= 0)
            else:
                _follow(entries, tokens, own, target)
    return -1


@inlined
def _is_output(label: int, output: int) -> float:
    second = (label + label // MAX_OUTPUTS) % MAX_OUTPUTS
    return 1.0 if output in (label % MAX_OUTPUTS, second) else 0.0


@inlined
def _prior(token: np.uint64) -> float:
    return _WORD_VARIANCE if is_word(token) else _ID_VARIANCE


@inner
def _sums(entries: Entries, tokens: U64, own: np.uint64) -> tuple[float, float]:
    """Of the tokens' weights, and of their variances."""
    total = variance = 0.0
    for token in tokens:
        precision = 1 / _prior(token)
        place = find(entries, combined(token, own))
        if place >= 0:
            total += entries.values[place, _WEIGHT]
            precision += entries.values[place, _EVIDENCE]
        variance += 1 / precision
    return total, variance


@inner
def _regress(entries: Entries, tokens: U64, own: np.uint64, target: float, is_class: bool) -> None:
    bias = use(entries, own)
    if bias < 0:
        return
    total, variance = _sums(entries, tokens, own)
    total += entries.values[bias, _WEIGHT]
    variance += 1 / (1 / _ID_VARIANCE + entries.values[bias, _EVIDENCE])
    if is_class:
        # The usual approximation of a logistic averaged over a normal distribution.
        shrink = 1 / math.sqrt(1 + math.pi * variance / 8)
        chance = 1 / (1 + math.exp(-shrink * min(30.0, max(-30.0, total))))
        slope, curvature = shrink * (target - chance), shrink**2 * chance * (1 - chance)
    else:
        curvature = 1 / (_NUMBER_NOISE + variance)
        slope = curvature * (target - total)
    _update(entries.values[bias], _ID_VARIANCE, slope, curvature)
    for token in tokens:
        place = use(entries, combined(token, own))
        if place >= 0:
            _update(entries.values[place], _prior(token), slope, curvature)


@inlined
def _update(entry: F32, prior: float, slope: float, curvature: float) -> None:
    variance = 1 / (1 / prior + entry[_EVIDENCE])
    entry[_WEIGHT] += variance * slope
    variance = min(prior, variance * (1 - variance * curvature) + _DRIFT)
    entry[_EVIDENCE] = 1 / variance - 1 / prior


@inner
def _follow(entries: Entries, tokens: U64, own: np.uint64, target: float) -> None:
    overall = use(entries, own)
    if overall < 0:
        return
    mean = entries.values[overall]
    mean[_EVIDENCE] = min(_RECENT_OVERALL, mean[_EVIDENCE] + 1)
    mean[_WEIGHT] += (target - mean[_WEIGHT]) / mean[_EVIDENCE]
    for token in tokens:
        place = use(entries, combined(token, own))
        if place >= 0:
            recent = entries.values[place]
            recent[_WEIGHT] += (target - mean[_WEIGHT] - recent[_WEIGHT]) / _RECENT
