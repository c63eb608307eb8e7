"""Weighs the learners by the predictions that they made when the features arrived.

Each learner is an expert. Until its label comes, a row keeps one number for each: the class
that it favoured, plus the probability that it gave it. The rest counts as evenly spread, which is
exact for two classes, and keeps the context's size independent of their number.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.jit.lanes import WIDTH, Lanes, if_equal, if_less, load, spread, store

EXPERTS = 2 * WIDTH
# Where each member's experts are.
LINEAR = range(16)
NETWORK = range(16, 20)
BAYES = range(20, 22)
NEIGHBOURS = range(22, 26)
FOREST = range(26, 29)
WRAPPED = range(29, 32)

ACTIVE_WEIGHT = 0.05  # the neighbours and the forest work less while their weight is below this

_FADE = 0.999  # a label
_SHARPNESS = 0.25  # a weight falls by e for each 1 / this of regret
# Where a class is rare, all losses are small. Between these impurities, sharpness makes up for it.
_RARE, _RAREST = 0.1, 0.02
_OWN_PART = 0.4
_FRACTION = 0.998  # keeps a probability of 1 clear of the next class's number


class Mixture(NamedTuple):
    weight: F32  # by expert, as are the next two
    regret: F32  # fading loss, less that of the best expert
    right: F32  # fading count
    scored: F32  # [1]: fading count of labels


class Votes(NamedTuple):
    """Scratch."""

    votes: F32  # [class, expert]
    in_use: F32  # by expert: 1 if its member is on the panel, else 0
    favourite: F32  # by expert, as is the next
    weighted_lead: F32
    by_class: F32


def new_mixture(in_use: F32) -> Mixture:
    zeros = (np.zeros(size, np.float32) for size in (EXPERTS, EXPERTS, 1))
    return Mixture(in_use / in_use.sum(), *zeros)


def new_votes(in_use: F32, classes: int) -> Votes:
    votes = lanes.zeros(classes, EXPERTS)
    return Votes(votes, in_use, *map(lanes.zeros, (EXPERTS, EXPERTS, classes)))


@inlined
def softmax(votes: F32, classes: int) -> None:
    """In place, for the first sixteen experts."""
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
def as_taught(votes: F32, classes: int, earlier: int) -> None:
    """For a correction, make the first sixteen experts sure of the label that it replaces.

    A step from there to the right label both takes back the earlier step and makes the new one.
    """
    for c in range(classes if earlier >= 0 else 0):
        store(votes, c, c == earlier)


@inlined
def combine(weight: F32, votes: F32, classes: int, out: F32, context: F32, row: int) -> None:
    """Write the weighted mean of the votes, and note each expert's favourite."""
    for c in range(classes):
        low, high = load(votes, (c, 0)), load(votes, (c, WIDTH))
        out[row, c] = lanes.total(low * load(weight, 0) + high * load(weight, WIDTH))
    for first in range(0, EXPERTS, WIDTH):
        favourite, highest = spread(0.0), load(votes, (0, first))
        for c in range(1, classes):
            vote = load(votes, (c, first))
            favourite = if_less(highest, vote, c, favourite)
            highest = lanes.maximum(vote, highest)
        store(context, (row, first), highest * _FRACTION + favourite + 1.0)


@inlined
def _recalled(context: F32, row: int, first: int, classes: int) -> tuple[Lanes, Lanes, Lanes]:
    """The favourite class, what it got above the others, and what each of those got."""
    note = load(context, (row, first))
    whole = lanes.floor(note)
    highest = (note - whole) * (1 / _FRACTION)
    other = (spread(1.0) - highest) * (1 / (classes - 1))
    return lanes.minimum(whole, classes) - 1.0, highest - other, other


@inlined
def reweigh(
    mixture: Mixture,
    cast: Votes,
    classes: int,
    context: F32,
    row: int,
    label: int,
    earlier: int,
    impurity: float,
) -> bool:
    """Exponential weights on a fading Brier loss. Returns whether the panel missed.

    Part of an expert's loss is its own. The other part is what it adds to the loss of the panel's
    mean, which keeps a weaker expert in play if it errs on other rows than the best.
    """
    if classes < 2 or context[row, 0] == 0:
        return False
    if earlier >= 0:
        _correct(mixture, classes, context, row, label, earlier)
        return False
    mean = cast.by_class
    _recall_mean(mixture.weight, cast, classes, context, row)
    for first in range(0, EXPERTS, WIDTH):
        favourite, lead, other = _recalled(context, row, first, classes)
        with_mean = other  # inner products of the expert's probabilities
        for c in range(classes):
            with_mean += if_equal(favourite, c, lead * mean[c], 0.0)
        with_itself = lead * (lead + other * 2.0) + other * other * classes
        hit = if_equal(favourite, label, 1.0, 0.0)
        with_truth = hit * lead + other
        loss = with_itself * _OWN_PART + with_mean * (2 - 2 * _OWN_PART) - with_truth * 2.0
        store(mixture.regret, first, load(mixture.regret, first) * _FADE + loss)
        store(mixture.right, first, lanes.maximum(load(mixture.right, first) * _FADE + hit, 1e-9))
    mixture.scored[0] = mixture.scored[0] * _FADE + 1.0
    _set_weights(mixture, cast.in_use, _SHARPNESS * max(1.0, _RARE / max(impurity, _RAREST)))
    missed = False
    for c in range(classes):
        missed |= mean[c] > mean[label]
    return missed


@inlined
def _correct(
    mixture: Mixture, classes: int, context: F32, row: int, label: int, earlier: int
) -> None:
    """Exchange the loss on the earlier label for that on the right one."""
    for first in range(0, EXPERTS, WIDTH):
        favourite, lead, _ = _recalled(context, row, first, classes)
        gain = if_equal(favourite, label, 1.0, 0.0) - if_equal(favourite, earlier, 1.0, 0.0)
        store(mixture.regret, first, load(mixture.regret, first) - gain * lead * 2.0)
        store(mixture.right, first, lanes.maximum(load(mixture.right, first) + gain, 1e-9))


@inlined
def _recall_mean(weight: F32, cast: Votes, classes: int, context: F32, row: int) -> None:
    """The votes of then under the weights of now, so that a long delay cannot make them swing."""
    evenly = 0.0
    for first in range(0, EXPERTS, WIDTH):
        favourite, lead, other = _recalled(context, row, first, classes)
        store(cast.favourite, first, favourite)
        store(cast.weighted_lead, first, lead * load(weight, first))
        evenly += lanes.total(other * load(weight, first))
    for c in range(classes):
        low = if_equal(load(cast.favourite, 0), c, load(cast.weighted_lead, 0), 0.0)
        high = if_equal(load(cast.favourite, WIDTH), c, load(cast.weighted_lead, WIDTH), 0.0)
        cast.by_class[c] = lanes.total(low + high) + evenly


@inlined
def _set_weights(mixture: Mixture, in_use: F32, sharpness: float) -> None:
    best, mass = spread(np.inf), spread(0.0)
    for first in range(0, EXPERTS, WIDTH):
        regret = if_equal(load(in_use, first), 0.0, np.inf, load(mixture.regret, first))
        best = lanes.minimum(regret, best)
    for first in range(0, EXPERTS, WIDTH):
        regret = (load(mixture.regret, first) - lanes.least(best)) * load(in_use, first)
        weight = lanes.exp(regret * -sharpness) * load(in_use, first)
        store(mixture.regret, first, regret)
        store(mixture.weight, first, weight)
        mass += weight
    scale = 1.0 / lanes.total(mass)
    for first in range(0, EXPERTS, WIDTH):
        store(mixture.weight, first, load(mixture.weight, first) * scale)
