"""What the labels have been like: their means over three spans, and how far numbers spread."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import ANY_COUNT, F64, check_range, enlarged
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN
from latelearn.models.panel.part import Part, Sizes, Step
from latelearn.models.panel.shared import units
from latelearn.models.panel.shared.units import ORIGIN, UNIT, Units

SPANS = (8, 100, 2000)  # labels
LATEST, RECENT, USUAL = range(3)
# The spread is the mean distance from the usual number, and 0 for classes. The excess is the mean
# of what was cut off the far numbers.
COUNT, SPREAD, LOWEST, _EXCESS = range(4)
# What the label in hand says, and the level and count from before it came. A residual is
# the distance from the usual label, in spreads, and is about class 1 where there are classes.
# The reach is `typical`, to which members limit an error to estimate a median, or else infinite.
TARGET, FORMER, RESIDUAL, FORMER_RESIDUAL, LEVEL, REACH, COUNT_BEFORE = range(7)
_WILDEST = 30.0  # spreads from the usual label, to which a label is drawn in
_ABSURD = 30.0  # times as far, where it is taken for a mistake
_EXCESS_SPAN = 20_000  # labels


class Record(NamedTuple):
    means: F64  # [span, class or 0]
    counts: F64  # by class
    totals: F64
    units: Units  # all the other numbers are in these


class InHand(NamedTuple):
    label: F64


class Labels(Part):
    learnt: Record

    def build(self) -> None:
        totals = np.array([0.0, self.panel.is_regression, 0, 0])
        self.learnt = Record(np.zeros((len(SPANS), 0)), np.zeros(0), totals, units.new_units())
        self.in_hand = InHand(np.zeros(COUNT_BEFORE + 1))

    def resize(self, sizes: Sizes) -> None:
        own, classes = self.learnt, sizes.classes
        means, counts = enlarged(own.means, 0, classes), enlarged(own.counts, classes)
        self.learnt = own._replace(means=means, counts=counts)

    def calls(self) -> dict[int, Call]:
        if self.panel.is_regression:
            return {LEARN: (_take_number, self.learnt, self.in_hand, self.panel.of_mean)}
        return {LEARN: (_take_class, self.learnt, self.in_hand)}

    def check(self) -> None:
        """Kernels tell numbers from classes by the spread."""
        totals, is_regression = self.learnt.totals, self.panel.is_regression
        check_range("totals", totals[COUNT], ANY_COUNT)
        if not (totals[SPREAD] > 0 if is_regression else totals[SPREAD] == 0):
            raise ValueError("the spread is that of another task")

    def attend(self) -> bool:
        if units.wants_change(self.learnt.units):
            units.change(self.learnt.units)
        return False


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
def _size(labels: Record) -> float:
    """Where most labels are 0, the others are many spreads away, but only a step or so."""
    return float(max(labels.totals[SPREAD], units.usual_step(labels.units) / 2))


@inlined
def typical(labels: Record) -> float:
    """The spread, unless a long tail has made that far more than labels mostly differ by."""
    return float(min(labels.totals[SPREAD], 1.5 * units.usual_step(labels.units)))


@inlined
def _reach(labels: Record) -> float:
    return float(_size(labels) * min(_WILDEST, 5 + labels.totals[COUNT] / 10))


@inner
def drawn_in(labels: Record, label: float, is_former: bool) -> float:
    """A number as the members are to see it. NaN stays NaN."""
    target, level, reach = units.in_units(labels.units, label), usual(labels, 0), _reach(labels)
    if not abs(target - level) > reach:
        return target
    is_suspect = is_former or units.is_in_burst(labels.units)
    return level + math.copysign(labels.totals[SPREAD] if is_suspect else reach, target - level)


@inlined
def as_label(labels: Record, estimate: float, of_mean: bool) -> float:
    """A mean gets back what was cut off the far labels, the more the higher it is."""
    lowest, level, scale = labels.totals[LOWEST], usual(labels, 0), labels.units.scale
    if of_mean and level > lowest:
        estimate += labels.totals[_EXCESS] * max(0.0, estimate - lowest) / (level - lowest)
    return float(scale[ORIGIN] + scale[UNIT] * estimate)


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
def _take_number(step: Step, labels: Record, in_hand: InHand, of_mean: int) -> bool:
    label, totals, level = in_hand.label, labels.totals, usual(labels, 0)
    if step.label >= 0:
        units.begin(labels.units, step.target, totals[COUNT] == 0)
    target = drawn_in(labels, step.target, step.label < 0)
    former = drawn_in(labels, step.replaces, step.former >= 0)
    is_due = step.label >= 0 and _note_extent(step, labels, target)
    label[TARGET], label[RESIDUAL] = target, (target - level) / totals[SPREAD]
    label[FORMER], label[FORMER_RESIDUAL] = former, (former - level) / totals[SPREAD]
    label[LEVEL], label[COUNT_BEFORE] = level, totals[COUNT]
    label[REACH] = np.inf if of_mean else typical(labels)
    totals[COUNT] += step.added > 0
    if step.label >= 0 and labels.units.scale[UNIT]:
        rate = min(1.0, step.weight / min(totals[COUNT] + 3, 500))
        totals[SPREAD] = max(1e-6, totals[SPREAD] + rate * (abs(target - level) - totals[SPREAD]))
    change = (target if step.label >= 0 else 0.0) - (former if step.former >= 0 else 0.0)
    _follow(step, labels, 0, change)
    return is_due


@inlined
def _note_extent(step: Step, labels: Record, target: float) -> bool:
    """Take in a number that was drawn in to `target`. Returns whether the units are to change."""
    totals, cut = labels.totals, units.in_units(labels.units, step.target) - target
    is_tail = abs(cut) < _ABSURD * _reach(labels) and not units.is_in_burst(labels.units)
    change = cut if is_tail else 0.0
    rate = step.weight / min(totals[COUNT] + 1000, _EXCESS_SPAN)
    excess = totals[_EXCESS] + rate * (change - step.added * totals[_EXCESS])
    totals[_EXCESS] = excess * (abs(excess) > 1e-30)
    if not cut:
        totals[LOWEST] = min(totals[LOWEST], target)
    distance = abs(target - usual(labels, 0)) / _size(labels)
    return units.watch(labels.units, step.target, distance, cut != 0)


@inlined
def _follow(step: Step, labels: Record, output: int, change: float) -> None:
    """`change` is the new label less the former, where one that is absent counts as 0."""
    for span in range(len(SPANS)):
        rate = min(1.0, step.weight / min(labels.totals[COUNT] + 1, SPANS[span]))
        labels.means[span, output] += rate * (change - step.added * labels.means[span, output])
