"""Target encoding: what the labels so far say about a row's ids and words, as numbers.

A feature's tokens each have a weight, and its encoding is their sum. The weights are fitted by a
Kalman filter with one variance for each, so a new id moves far on its first label, and a common
word little. A `Rule` says how soon they move and how soon they forget. A row is encoded when it is
predicted, so its encoding never holds its own label.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features import roles, scaling
from latelearn.features.scaling import Scaler
from latelearn.features.table import Table, token_feature
from latelearn.features.vocabulary import IndexTable
from latelearn.jit.arrays import F32, I32, I64, U64, State, prefixed, section
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.jit.hash_table import Entries, HashTable, combined, find, has_room, use
from latelearn.join.steps import LEARN, PREDICT, Steps

MAX_WEIGHTS = 2**18
MAX_OUTPUTS = 16  # further classes are told by a pair of outputs
# The evidence is the weight's precision, less the prior's. The time is that of its latest label.
_WEIGHT, _EVIDENCE, _TIME = range(3)
_TIME_MASK = 2**24 - 1  # times are counts of labels, of which a float32 holds this much
_OVERALL_SPAN = 1000.0  # labels


class Rule(NamedTuple):
    prior: float  # a weight's variance before any label
    noise: float  # a label's variance. With 0 the label is 0 or 1, and the weights are log odds.
    drift: float = 0.0  # added to a weight's variance with each label, so that it keeps moving
    fade: float = 0.0  # the share of its evidence that a weight loses with each label of the stream
    has_bias: bool = False


class Outcome(NamedTuple):
    """What a label says. Either number may be NaN."""

    target: float
    former: float  # the target that it takes back
    weight: float


_FOR_CLASSES = Rule(prior=1.0, noise=0.0, drift=5e-4, has_bias=True)
_FOR_NUMBERS = _FOR_CLASSES._replace(noise=2.0)
_RECENT = Rule(prior=0.5, noise=1.0, drift=1.0)  # each label moves the weight a third of the way


def new_weights() -> HashTable:
    return HashTable(MAX_WEIGHTS, 3, np.float32)


def outputs_for(classes: int) -> int:
    return 1 if classes <= 2 else min(classes, MAX_OUTPUTS)


class TargetEncoder:
    """Writes the inputs whose role is a target encoding.

    "labels" is a regression on the feature's tokens: logistic for a class against the rest, or
    linear for a number. "recent labels" is an entity's quickly fading mean, less the mean of all.
    """

    def __init__(self, *, is_regression: bool) -> None:
        self.table, self._is_regression = new_weights(), is_regression
        self._targets = scaling.new_scaler(1)  # in regression

    def run(self, steps: Steps, table: Table, indices: IndexTable) -> None:
        by_index, step = (indices.role, indices.argument, indices.name), 0
        given = self._is_regression, self._targets, by_index, steps, table
        while (step := _run(self.table.entries, *given, step)) >= 0:
            self.table.make_room()

    def state(self) -> State:
        return self.table.state() | prefixed("targets", scaling.stored(self._targets))

    def restore(self, state: State) -> None:
        self.table.restore(state)
        self._targets = scaling.restored(section("targets", state), 1)


@inlined
def encode(
    entries: Entries, tokens: U64, key: np.uint64, rule: Rule, now: int
) -> tuple[float, float]:
    """The sum of the tokens' weights, and its variance. `key` keeps encodings apart in a table."""
    total = variance = 0.0
    for token in tokens:
        weight, own_variance, place = 0.0, rule.prior, find(entries, combined(token, key))
        if place >= 0:
            weight, own_variance = _belief(entries.values[place], rule, now)
        total += weight
        variance += own_variance
    return total, variance


@inlined
def labels_seen(entries: Entries, token: np.uint64, key: np.uint64) -> float:
    """For a rule that has a noise of 1 and forgets nothing."""
    place = find(entries, combined(token, key))
    return float(entries.values[place, _EVIDENCE]) if place >= 0 else 0.0


@inlined
def train(
    entries: Entries, tokens: U64, key: np.uint64, rule: Rule, now: int, outcome: Outcome
) -> None:
    bias = use(entries, key) if rule.has_bias else -1
    expected, variance = encode(entries, tokens, key, rule, now)
    if bias >= 0:
        weight, own_variance = _belief(entries.values[bias], rule, now)
        expected += weight
        variance += own_variance
    if rule.noise:
        gain = curvature = 1 / (rule.noise + variance)
    else:  # the usual approximation of a logistic averaged over a normal distribution
        gain = 1 / math.sqrt(1 + math.pi * variance / 8)
        expected = 1 / (1 + math.exp(-gain * min(30.0, max(-30.0, expected))))
        curvature = gain**2 * expected * (1 - expected)
    error, count = _error(outcome, expected)
    # A row of weight n moves the weights as far as n such rows would, one after another.
    repeats = outcome.weight / (1 + (outcome.weight - 1) * curvature * variance)
    slope, curvature = repeats * gain * error, repeats * curvature * count
    if bias >= 0:
        _update(entries.values[bias], rule, now, slope, curvature)
    for token in tokens:
        place = use(entries, combined(token, key))
        if place >= 0:
            _update(entries.values[place], rule, now, slope, curvature)


@inlined
def _error(outcome: Outcome, expected: float) -> tuple[float, int]:
    """With the change in the number of labels: 1, 0 for a correction, or -1 for a withdrawal."""
    has_target, has_former = not math.isnan(outcome.target), not math.isnan(outcome.former)
    new = outcome.target if has_target else expected
    return new - (outcome.former if has_former else expected), int(has_target) - int(has_former)


@inlined
def _belief(entry: F32, rule: Rule, now: int) -> tuple[float, float]:
    """A weight and its variance."""
    weight, evidence = np.float64(entry[_WEIGHT]), np.float64(entry[_EVIDENCE])
    if rule.fade:
        kept = math.exp(max(-20.0, -rule.fade * ((now - int(entry[_TIME])) & _TIME_MASK)))
        weight *= kept * (1 / rule.prior + evidence) / (1 / rule.prior + kept * evidence)
        evidence *= kept
    return float(weight), float(1 / (1 / rule.prior + evidence))


@inlined
def _update(entry: F32, rule: Rule, now: int, slope: float, curvature: float) -> None:
    weight, variance = _belief(entry, rule, now)
    entry[_WEIGHT], entry[_TIME] = weight + variance * slope, now & _TIME_MASK
    variance = min(rule.prior, variance * (1 - variance * curvature) + rule.drift)
    entry[_EVIDENCE] = 1 / variance - 1 / rule.prior


@kernel
def _run(
    entries: Entries,
    is_number: bool,
    targets: Scaler,
    by_index: tuple[I32, I32, I64],
    steps: Steps,
    table: Table,
    first_step: int,
) -> int:
    """Returns the step for which there was no room, or -1."""
    role, argument, name = by_index
    for step in range(first_step, len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        if not kind & (PREDICT | LEARN):
            continue
        row_tokens = table.token[table.token_start[row] : table.token_start[row + 1]]
        wanted = (table.start[row + 1] - table.start[row]) + 2 * MAX_OUTPUTS * len(row_tokens)
        if kind & LEARN and not has_room(entries, wanted):
            return step
        is_observed = False
        for entry in range(table.start[row], table.start[row + 1]):
            index = table.indices[entry]
            if role[index] < roles.LABELS:
                continue
            first, stop = _span(row_tokens, token_feature(np.uint64(name[index])))
            tokens = row_tokens[first:stop]
            key = combined(combined(name[index], argument[index]), role[index])
            rule = _FOR_NUMBERS if is_number else _FOR_CLASSES
            if kind & PREDICT:
                table.value[entry] = encode(entries, tokens, key, rule, whole(0))[0]
                continue
            target, former = steps.target[step], steps.replaces[step]
            if is_number and not (is_observed or math.isnan(target)):
                scaling.observe(targets, 0, target)
                is_observed = True
            if is_number:
                target, former = _standard(targets, target), _standard(targets, former)
            else:
                target, former = (
                    _is_output(target, argument[index]),
                    _is_output(former, argument[index]),
                )
            outcome = Outcome(target, former, steps.weight[step])
            if role[index] == roles.RECENT_LABELS:
                rule, outcome = _RECENT, _less_overall_mean(entries, key, outcome)
            train(entries, tokens, key, rule, whole(0), outcome)
    return -1


@inlined
def _span(tokens: U64, feature: int) -> tuple[int, int]:
    first = 0
    while first < len(tokens) and token_feature(tokens[first]) != feature:
        first += 1
    stop = first
    while stop < len(tokens) and token_feature(tokens[stop]) == feature:
        stop += 1
    return first, stop


@inlined
def _standard(targets: Scaler, target: float) -> float:
    deviations = (target - targets.mean[0]) * targets.scale[0]
    return target if math.isnan(target) else min(scaling.CLIP, max(-scaling.CLIP, deviations))


@inlined
def _is_output(target: float, output: int) -> float:
    if not target >= 0:
        return math.nan
    label = int(target)
    second = (label + label // MAX_OUTPUTS) % MAX_OUTPUTS
    return 1.0 if output in (label % MAX_OUTPUTS, second) else 0.0


@inlined
def _less_overall_mean(entries: Entries, key: np.uint64, outcome: Outcome) -> Outcome:
    """The mean takes in the outcome first."""
    place = use(entries, key)
    if place < 0:
        return outcome
    mean, weight = entries.values[place], outcome.weight
    error, count = _error(outcome, float(mean[_WEIGHT]))
    mean[_EVIDENCE] = min(_OVERALL_SPAN, max(0.0, mean[_EVIDENCE] + weight * count))
    mean[_WEIGHT] += error * weight / max(weight, mean[_EVIDENCE])
    return Outcome(outcome.target - mean[_WEIGHT], outcome.former - mean[_WEIGHT], weight)
