"""Weighs the online members by the predictions that they made when the features arrived.

A member has one or more experts. Until its label comes, a row keeps one number for each: the class
that it favoured, plus the probability that it gave it. The rest counts as evenly spread, which is
exact for two classes, and keeps the context's size independent of their number.
"""

from typing import NamedTuple, cast

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.lanes import WIDTH, Lanes, if_equal, if_less, load, spread, store
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.contract import Standing
from latelearn.models.panel.combiners.change import Cusum, has_just_changed, new_cusum, note_label
from latelearn.models.panel.combiners.sleep import is_asleep, note_needs, sits_out, wake
from latelearn.models.panel.part import (
    SERIAL,
    Combiner,
    Kept,
    Member,
    Sizes,
    Step,
    Votes,
    serial_of,
)
from latelearn.models.panel.shared.labels import Labels, Record, impurity

ACTIVE_WEIGHT = 0.05  # the neighbours and the forest work less while their weight is below this

_FADE = 0.999  # a label
_SHARPNESS = 0.25  # a weight falls by e for each 1 / this of regret
# Where a class is rare, all losses are small. Between these impurities, sharpness makes up for it.
_RARE, _RAREST = 0.1, 0.02
_OWN_PART = 0.4
_LEAST_WEIGHT = 1e-20
FRACTION = 0.998  # keeps a probability of 1 clear of the next class's number


class Weights(NamedTuple):
    weight: F32  # by expert, as are the next two
    regret: F32  # fading loss, less that of the best expert
    right: F32  # fading count
    scored: F32  # [1]: fading count of labels
    cusum: Cusum
    idle: I64  # by member: labels since it was last needed


class _Scratch(NamedTuple):
    by_member: F32  # [member, class, lane]: as they were cast
    first: I64  # by member: its first expert
    share: F64  # [1]: the mixture's, in the panel's answer
    votes: F32  # [class, expert]
    in_use: F32  # by expert, as are the next five: 0 for those that only fill the last lanes
    awake_weight: F32
    has_voted: F32
    then_weight: F32  # among those that voted on the row in hand
    favourite: F32
    weighted_lead: F32
    by_class: F32


class Mixture(Combiner):
    learnt: Weights

    def build(self) -> None:
        self._labels = self.panel.need(Labels)
        self._first = np.cumsum([0, *(member.experts for member in self.members)])
        experts = int(self._first[-1])
        self.context_width = width = lanes.filled_up(experts)
        self._in_use = (np.arange(width) < experts).astype(np.float32)
        regret, right, scored = (np.zeros(size, np.float32) for size in (width, width, 1))
        weight, idle = self._in_use / self._in_use.sum(), np.zeros(len(self.members), np.int64)
        self.learnt = Weights(weight, regret, right, scored, new_cusum(), idle)
        self.share = np.ones(1)

    def context_kinds(self) -> list[Kept]:
        return [Kept.FAVOURITE if is_used else Kept.NOTHING for is_used in self._in_use]

    def resize(self, sizes: Sizes) -> None:
        classes, width = sizes.classes, self.context_width
        self._work = _Scratch(
            lanes.zeros(len(self.members), classes, WIDTH),
            self._first,
            self.share,
            lanes.zeros(classes, width + WIDTH),
            self._in_use,
            *map(lanes.zeros, (width + WIDTH, width + WIDTH, width, width, width, classes)),
        )

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._work, self.first_context
        return {PREDICT: (_combine, *arguments), LEARN: (_train, *arguments, self._labels.learnt)}

    def votes_of(self, member: Member) -> Votes:
        own, number = self.learnt, self.members.index(member)
        weight, idle = own.weight[self._experts_of(member)], own.idle[number : number + 1]
        return Votes(self._work.by_member[number], weight, idle)

    def standing(self, member: Member) -> Standing:
        """A member's accuracy is that of its weightiest expert."""
        own, experts = self.learnt, self._experts_of(member)
        accuracy = own.right[experts][own.regret[experts].argmin()] / max(own.scored[0], 1)
        return Standing(min(1.0, float(accuracy)), float(own.weight[experts].sum()))

    def _experts_of(self, member: Member) -> slice:
        number = self.members.index(member)
        return slice(*self._first[number : number + 2])


def cusum_of(member: Member) -> Cusum:
    """For a member of the mixture that wants to know of sudden changes."""
    return cast(Mixture, member.combiner).learnt.cusum


@inlined
def softmax(votes: F32, classes: int) -> None:
    """In place, for sixteen experts."""
    highest = load(votes, 0)
    for c in range(1, classes):
        highest = lanes.maximum(load(votes, c), highest)
    mass = spread(0.0)
    for c in range(classes):
        share = lanes.exp(load(votes, c) - highest)
        store(votes, c, share)
        mass += share
    scale = spread(1.0) / mass
    for c in range(classes):
        store(votes, c, load(votes, c) * scale)


@inlined
def to_errors(step: Step, votes: F32, classes: int) -> None:
    """From sixteen experts' probabilities to the gradient of their loss, by their logits.

    A former label's gradient is subtracted, so a correction steps from that label to the new one.
    """
    for c in range(classes):
        truth = int(c == step.label) - int(c == step.former)
        store(votes, c, (load(votes, c) * step.added - truth) * step.weight)


@kernel
def _combine(step: Step, mixture: Weights, work: _Scratch, at: int) -> bool:
    """Write the weighted mean of the waking members' votes, and note each expert's favourite."""
    votes, classes, experts = work.votes, step.classes, len(mixture.weight)
    for member in range(len(work.by_member)):  # each overwrites the spare lanes of the one before
        first, has_voted = (
            work.first[member],
            not sits_out(mixture.idle, member, serial_of(step.rows)),
        )
        store(work.awake_weight, first, 1.0 - is_asleep(mixture.idle, member))
        store(work.has_voted, first, 1.0 * has_voted)
        for c in range(classes):
            store(
                votes, (c, first), load(work.by_member, (member, c)) if has_voted else spread(0.0)
            )
    mass = spread(0.0)
    for first in range(0, experts, WIDTH):
        store(
            work.awake_weight, first, load(mixture.weight, first) * load(work.awake_weight, first)
        )
        mass += load(work.awake_weight, first)
    scale = 1 / lanes.total(mass)
    for c in range(classes):
        mean = spread(0.0)
        for first in range(experts - WIDTH, -1, -WIDTH):
            mean += load(votes, (c, first)) * load(work.awake_weight, first)
        step.probabilities[c] = lanes.total(mean) * scale
    for first in range(0, experts, WIDTH):
        favourite, highest = spread(0.0), load(votes, (0, first))
        for c in range(1, classes):
            vote = load(votes, (c, first))
            favourite = if_less(highest, vote, c, favourite)
            highest = lanes.maximum(vote, highest)
        note = highest * FRACTION + favourite + 1.0
        store(step.context, at + first, note * load(work.has_voted, first))
    return False


@inlined
def _recalled(context: F32, first: int, classes: int) -> tuple[Lanes, Lanes, Lanes]:
    """The favourite class, what it got above the others, and what each of those got."""
    note = load(context, first)
    whole = lanes.floor(note)
    highest = (note - whole) * (1 / FRACTION)
    other = (spread(1.0) - highest) * (1 / (classes - 1))
    return lanes.minimum(whole, classes) - 1.0, highest - other, other


@kernel
def _train(step: Step, mixture: Weights, work: _Scratch, at: int, labels: Record) -> bool:
    context, missed = step.context[at:], False
    if step.classes > 1 and _recall_mean(mixture, work, step.classes, context):
        missed = _reweigh(step, mixture, work, context, impurity(labels, step.classes))
    if step.added > 0:
        note_label(mixture.cusum, missed)
        if has_just_changed(mixture.cusum):
            wake(mixture.idle, abs(serial_of(step.rows) - int(step.context[SERIAL])))
        note_needs(mixture.idle, work.first, mixture.weight, work.share[0])
    return False


@inlined
def _reweigh(step: Step, mixture: Weights, work: _Scratch, context: F32, impurity: float) -> bool:
    """Exponential weights on a fading Brier loss. Returns whether the panel missed.

    Part of an expert's loss is its own. The other part is what it adds to the loss of the panel's
    mean, which keeps a weaker expert in play if it errs on other rows than the best. An expert that
    did not vote keeps its place among the others.
    """
    classes, mean, weight = step.classes, work.by_class, step.weight
    fade = _FADE if step.added > 0 else 1.0
    scored, moved = mixture.scored[0] * fade + step.added * weight, spread(0.0)
    for first in range(0, len(mixture.weight), WIDTH):
        favourite, lead, other = _recalled(context, first, classes)
        with_mean = other  # inner products of the expert's probabilities
        for c in range(classes):
            with_mean += if_equal(favourite, c, lead * mean[c], 0.0)
        with_itself = lead * (lead + other * 2.0) + other * other * classes
        hit = if_equal(favourite, step.label, 1.0, 0.0) - if_equal(favourite, step.former, 1.0, 0.0)
        with_truth = hit * lead + other * step.added
        loss = (with_itself * _OWN_PART + with_mean * (2 - 2 * _OWN_PART)) * step.added
        loss -= with_truth * 2.0
        voted, regret = load(work.has_voted, first), load(mixture.regret, first)
        change = (regret * (fade - 1) + loss * weight) * voted
        moved += change * load(work.then_weight, first)
        store(mixture.regret, first, regret + change)
        right = load(mixture.right, first)
        usual = right * (step.added / max(mixture.scored[0], 1.0))
        right = right * fade + if_equal(voted, 0.0, usual, hit) * weight
        store(mixture.right, first, lanes.maximum(right, 1e-9))
    for first in range(0, len(mixture.weight), WIDTH):
        change = (spread(1.0) - load(work.has_voted, first)) * lanes.total(moved)
        store(mixture.regret, first, load(mixture.regret, first) + change)
    mixture.scored[0] = scored
    _set_weights(mixture, work.in_use, _SHARPNESS * max(1.0, _RARE / max(impurity, _RAREST)))
    missed = False
    for c in range(classes if step.added > 0 else 0):
        missed |= mean[c] > mean[step.label]
    return missed


@inlined
def _recall_mean(mixture: Weights, work: _Scratch, classes: int, context: F32) -> bool:
    """The votes of then under the weights of now, so that a long delay cannot make them swing.

    Returns whether there were any.
    """
    mass, evenly = 0.0, 0.0
    for first in range(0, len(mixture.weight), WIDTH):
        voted = if_less(load(context, first), 1.0, 0.0, load(work.in_use, first))
        store(work.has_voted, first, voted)
        store(work.then_weight, first, (load(mixture.weight, first) + _LEAST_WEIGHT) * voted)
        mass += lanes.total(load(work.then_weight, first))
    if not mass:
        return False
    for first in range(0, len(mixture.weight), WIDTH):
        favourite, lead, other = _recalled(context, first, classes)
        weight = load(work.then_weight, first) * (1 / mass)
        store(work.then_weight, first, weight)
        store(work.favourite, first, favourite)
        store(work.weighted_lead, first, lead * weight)
        evenly += lanes.total(other * weight)
    for c in range(classes):
        leads = spread(0.0)
        for first in range(0, len(mixture.weight), WIDTH):
            leads += if_equal(load(work.favourite, first), c, load(work.weighted_lead, first), 0.0)
        work.by_class[c] = lanes.total(leads) + evenly
    return True


@inlined
def _set_weights(mixture: Weights, in_use: F32, sharpness: float) -> None:
    best, mass = spread(np.inf), spread(0.0)
    for first in range(0, len(mixture.weight), WIDTH):
        regret = if_equal(load(in_use, first), 0.0, np.inf, load(mixture.regret, first))
        best = lanes.minimum(regret, best)
    for first in range(0, len(mixture.weight), WIDTH):
        regret = (load(mixture.regret, first) - lanes.least(best)) * load(in_use, first)
        weight = lanes.exp(regret * -sharpness) * load(in_use, first)
        store(mixture.regret, first, regret)
        store(mixture.weight, first, weight)
        mass += weight
    scale = 1.0 / lanes.total(mass)
    for first in range(0, len(mixture.weight), WIDTH):
        store(mixture.weight, first, load(mixture.weight, first) * scale)
