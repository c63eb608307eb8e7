"""What the labels have been like: their means over three spans, and how far numbers spread."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, enlarged
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN
from latelearn.models.panel.part import Part, Sizes, Step

SPANS = (8, 100, 2000)  # labels
LATEST, RECENT, USUAL = range(3)
COUNT, SPREAD = range(2)  # the spread is the mean distance from the usual number; 0 for classes
# What the label in hand says, and the level, spread and count from before it came. A residual is
# the distance from the usual label, in spreads, and is about class 1 where there are classes.
TARGET, FORMER, RESIDUAL, FORMER_RESIDUAL, LEVEL, SPREAD_BEFORE, COUNT_BEFORE = range(7)
_WILDEST = 30.0  # spreads from the usual label, to which a label is drawn in


class Record(NamedTuple):
    means: F64  # [span, class or 0]
    counts: F64  # by class
    totals: F64


class InHand(NamedTuple):
    label: F64


class Labels(Part):
    learnt: Record

    def build(self) -> None:
        totals = np.array([0.0, self.panel.is_regression])
        self.learnt = Record(np.zeros((len(SPANS), 0)), np.zeros(0), totals)
        self.in_hand = InHand(np.zeros(COUNT_BEFORE + 1))

    def resize(self, sizes: Sizes) -> None:
        means, counts, totals = self.learnt
        classes = sizes.classes
        self.learnt = Record(enlarged(means, 0, classes), enlarged(counts, classes), totals)

    def calls(self) -> dict[int, Call]:
        kernel = _take_number if self.panel.is_regression else _take_class
        return {LEARN: (kernel, self.learnt, self.in_hand)}


@inlined
def usual(labels: Record, output: int) -> float:
    """The long-run mean of the labels, or a class's share of them."""
    return float(labels.means[USUAL, output])


@inlined
def impurity(labels: Record, classes: int) -> float:
    """Gini's, of the labels so far: the Brier loss of answering with the classes' shares."""
    rows = squares = 0.0
    for c in range(classes):
        rows += labels.counts[c]
        squares += labels.counts[c] ** 2
    return 1 - squares / rows**2 if rows else 1.0


@inlined
def drawn_in(labels: Record, target: float) -> float:
    level, totals = usual(labels, 0), labels.totals
    reach = totals[SPREAD] * min(_WILDEST, 5 + totals[COUNT] / 10)
    return target if math.isnan(target) else level + min(reach, max(-reach, target - level))


@kernel
def _take_class(step: Step, labels: Record, in_hand: InHand) -> bool:
    label, count, rate = in_hand.label, labels.totals[COUNT], usual(labels, 1)
    spread = math.sqrt(rate * (1 - min(rate, 1.0)) + 1 / (count + 4))
    label[TARGET], label[FORMER] = step.target, step.replaces
    label[RESIDUAL] = ((step.label == 1) - rate) / spread if step.label >= 0 else np.nan
    label[FORMER_RESIDUAL] = ((step.former == 1) - rate) / spread if step.former >= 0 else np.nan
    label[LEVEL], label[COUNT_BEFORE] = usual(labels, max(0, step.label)), count
    labels.totals[COUNT] += step.added > 0
    for c in range(len(labels.counts)):
        change = int(c == step.label) - int(c == step.former)
        labels.counts[c] = max(0.0, labels.counts[c] + change * step.weight)
        _follow(step, labels, c, 1.0 * change)
        for span in range(len(SPANS)):
            labels.means[span, c] *= labels.means[span, c] > 1e-30
    return False


@kernel
def _take_number(step: Step, labels: Record, in_hand: InHand) -> bool:
    label, totals, level = in_hand.label, labels.totals, usual(labels, 0)
    target, former = drawn_in(labels, step.target), drawn_in(labels, step.replaces)
    label[TARGET], label[RESIDUAL] = target, (target - level) / totals[SPREAD]
    label[FORMER], label[FORMER_RESIDUAL] = former, (former - level) / totals[SPREAD]
    label[LEVEL], label[COUNT_BEFORE] = level, totals[COUNT]
    label[SPREAD_BEFORE] = totals[SPREAD]
    if step.added > 0:
        totals[COUNT] += 1
        rate = min(1.0, step.weight / min(totals[COUNT] + 3, 500))
        totals[SPREAD] = max(1e-6, totals[SPREAD] + rate * (abs(target - level) - totals[SPREAD]))
    change = (target if step.label >= 0 else 0.0) - (former if step.former >= 0 else 0.0)
    _follow(step, labels, 0, change)
    return False


@inlined
def _follow(step: Step, labels: Record, output: int, change: float) -> None:
    """`change` is the new label less the former, where one that is absent counts as 0."""
    for span in range(len(SPANS)):
        rate = min(1.0, step.weight / min(labels.totals[COUNT] + 1, SPANS[span]))
        labels.means[span, output] += rate * (change - step.added * labels.means[span, output])
