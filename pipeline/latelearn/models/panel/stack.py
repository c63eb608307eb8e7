"""Makes one answer of the first stage's and those of the second stage's members.

Their answers are first averaged, with shares that follow the loss. A small regression then corrects
the average: it may sharpen or soften it, lean towards a member, and follow the labels' recent
level. For classes it works on log probabilities and minimises log loss, which calibrates the
result even where a class is rare. For numbers it minimises absolute error.

Both learn from the answers given on arrival, which wait in the context. With more than four
classes the context holds the likeliest three, and the rest as one.

Where classes come in runs, their mix *swings* while a row waits. A run's labels then say nearly the
same thing, about a time that is over. So each counts for less, and the trees and the
discriminant, which remember every class, are kept in play.

Beside the trees, the discriminant has no share, and so no effect, until there are three classes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, State, enlarged, fill
from latelearn.jit.compiled import inlined, inner
from latelearn.models.panel import history

# What is combined: four members, and the mean label over each of `_SPANS`.
FIRST_STAGE, SPARSE, BOOSTED, DISCRIMINANT, _LATEST, _RECENT, _USUAL = range(7)
MEMBERS = 4
_SPANS = (8, 100, 2000)  # labels
_AVERAGE = _USUAL + 1  # the regression has an input for each of those, and for the average
_INPUTS = _AVERAGE + 1
# A context holds the number of classes, which are listed, and all but the last of what is combined.
# The places are part of the stored format, which has the histories' context in the midst of them.
_LISTED = 3
HISTORY_CONTEXT = 24
_VOTE_AT = (4, 8, 12, HISTORY_CONTEXT + history.CONTEXT_WIDTH, 16, 20)
CONTEXT_WIDTH = max(_VOTE_AT) + _LISTED + 1

LABELS, SCORED, SPREAD, _ERROR, _SWING = range(5)  # the spread and error are mean absolute ones
_CALM_SWING = 10.0  # independent labels give about 1
_FITTED_SHARE = 5e-5  # added at each label, for each unit of swing beyond that
_FIRST_SHARES, _DISCRIMINANT_SHARE = (0.7, 0.15, 0.15), 0.2
_SHARE_RATE, _LEAST_SHARE = 0.01, 1e-4
_FLOOR = 3e-5  # added to a probability before its logarithm is taken
_FADE = 0.999  # a label, of the members' records
# The variance of a weight before any label, and how fast it returns there.
_FOR_CLASSES, _FOR_NUMBERS = (0.001, 2e-5), (0.003, 3e-4)


class Stack(NamedTuple):
    shares: F64  # by member, as is the next
    right: F64  # fading count of right classes, or of numbers nearer than the usual label
    weights: F64  # by input
    covariance: F64  # of the weights
    means: F64  # [span, class or 0]
    totals: F64


class StackScratch(NamedTuple):
    votes: F64  # [what is combined, class or 0]; a member that has no answer begins with NaN
    inputs: F64  # [input, class or 0]
    average: F64  # by class, as is the next
    pooled: F64
    gradient: F64  # by input, as is the next
    gain: F64
    listed: I64


def new_stack(regression: bool, with_discriminant: bool) -> Stack:
    variance, _ = _FOR_NUMBERS if regression else _FOR_CLASSES
    return Stack(
        shares=np.array((*_FIRST_SHARES, _DISCRIMINANT_SHARE * with_discriminant)),
        right=np.zeros(MEMBERS),
        weights=np.eye(_INPUTS)[_AVERAGE].copy(),
        covariance=variance * np.eye(_INPUTS),
        means=np.zeros((len(_SPANS), 0)),
        totals=np.zeros(_SWING + 1),
    )


def fitted_stack(stack: Stack, outputs: int) -> Stack:
    return stack._replace(means=enlarged(stack.means, len(_SPANS), outputs))


@inlined
def admit_discriminant(stack: Stack) -> None:
    stack.shares[DISCRIMINANT] = stack.shares[DISCRIMINANT] or _DISCRIMINANT_SHARE


def stored(stack: Stack, has_discriminant: bool) -> State:
    return {name: array[at].copy() for name, array, at in _stored_parts(stack, has_discriminant)}


def restore(stack: Stack, has_discriminant: bool, state: State) -> None:
    checked = stored(stack, has_discriminant)
    fill(checked, state)
    for name, array, at in _stored_parts(stack, has_discriminant):
        array[at] = checked[name]


def _stored_parts(stack: Stack, has_discriminant: bool) -> list[tuple[str, F64, Any]]:
    """The names are part of the stored format. A panel without the discriminant omits its place."""
    inputs = [i for i in range(_INPUTS) if has_discriminant or i != DISCRIMINANT]
    members = [i for i in inputs if i < MEMBERS]
    return [
        ("shares", stack.shares, members),
        ("right", stack.right, members),
        ("weights", stack.weights, inputs),
        ("covariance", stack.covariance, np.ix_(inputs, inputs)),
        ("means", stack.means, ...),
        ("totals", stack.totals, ...),
    ]


def new_stack_scratch(outputs: int) -> StackScratch:
    width = max(outputs, _LISTED + 1)
    return StackScratch(
        votes=np.zeros((_INPUTS, width)),
        inputs=np.zeros((_INPUTS, width)),
        average=np.zeros(width),
        pooled=np.zeros(width),
        gradient=np.zeros(_INPUTS),
        gain=np.zeros(_INPUTS),
        listed=np.zeros(_LISTED, np.int64),
    )


@inlined
def usual(stack: Stack, output: int) -> float:
    """The long-run mean of the labels, or a class's share of them."""
    return float(stack.means[_USUAL - MEMBERS, output])


@inlined
def expect_words(stack: Stack, share: float) -> None:
    """Only the sparse regression reads words. Until it has a record, trust it by their share."""
    if stack.totals[SCORED] == 0:
        for member in range(len(_FIRST_SHARES)):
            wanted = _FIRST_SHARES[member] * (1 - share) + share * (member == SPARSE)
            stack.shares[member] += (wanted - stack.shares[member]) / (stack.totals[LABELS] + 2)


@inlined
def to_probabilities(scores: F64, outputs: int) -> None:
    """In place. With fewer than three outputs, the second is the log odds of class 1."""
    if outputs <= 2:
        scores[0] = 0.0
    softmax(scores, max(2, outputs))


@inlined
def softmax(scores: F64, width: int) -> None:
    highest, mass = -np.inf, 0.0
    for c in range(width):
        highest = max(highest, scores[c])
    for c in range(width):
        scores[c] = math.exp(max(-40.0, scores[c] - highest))
        mass += scores[c]
    for c in range(width):
        scores[c] /= mass


@inner
def _pool(stack: Stack, work: StackScratch, width: int, regression: bool) -> None:
    """From the votes to `average`, `inputs` and `pooled`."""
    votes, inputs = work.votes, work.inputs
    for c in range(width):
        total = mass = 0.0
        for member in range(MEMBERS):
            if not math.isnan(votes[member, 0]):
                total += stack.shares[member] * votes[member, c]
                mass += stack.shares[member]
        average = work.average[c] = total / mass if mass > 0 else votes[_USUAL, c]
        level = _link(votes[_USUAL, c], regression)
        centre = _link(average, regression)
        for member in range(MEMBERS):
            is_absent = math.isnan(votes[member, 0])
            inputs[member, c] = 0.0 if is_absent else _link(votes[member, c], regression) - centre
        for mean in range(MEMBERS, _USUAL):
            inputs[mean, c] = (
                _link(0.9 * votes[mean, c] + 0.1 * votes[_USUAL, c], regression) - level
            )
        inputs[_USUAL, c] = stack.totals[_ERROR] if regression else level  # a bias, to scale
        inputs[_AVERAGE, c] = centre - regression * level
        work.pooled[c] = regression * level
        for i in range(_INPUTS):
            work.pooled[c] += stack.weights[i] * inputs[i, c]
    if not regression:
        softmax(work.pooled, width)


@inlined
def _link(vote: float, regression: bool) -> float:
    return vote if regression else float(math.log(np.float32(vote + _FLOOR)))


@inlined
def combine(
    stack: Stack,
    work: StackScratch,
    width: int,
    regression: bool,
    context: F32,
    row: int,
    first: int,
) -> None:
    """Leave the answer to the members' votes in `work.pooled`, and note them in the context."""
    for span in range(len(_SPANS)):
        for c in range(width):
            work.votes[MEMBERS + span, c] = stack.means[span, c]
    _pool(stack, work, width, regression)
    context[row, first] = width
    for place in range(min(width, _LISTED)):
        best = place
        for c in range(width if width > _LISTED + 1 else 0):
            best = c if work.average[c] > work.average[best] else best
        work.listed[place], work.average[best] = best, -1.0
        context[row, first + 1 + place] = best
    for voter in range(_USUAL):
        at, rest = first + _VOTE_AT[voter], 1.0
        for place in range(min(width, _LISTED)):
            is_absent = math.isnan(work.votes[voter, 0])
            context[row, at + place] = (
                np.nan if is_absent else work.votes[voter, work.listed[place]]
            )
            rest -= work.votes[voter, work.listed[place]]
        if width > _LISTED and not math.isnan(work.votes[voter, 0]):
            context[row, at + _LISTED] = max(rest, 0.0)


@inlined
def _recall(stack: Stack, work: StackScratch, context: F32, row: int, first: int) -> int:
    """Put a context's votes back, and return how many classes they tell apart."""
    width, rest = min(int(context[row, first]), _LISTED + 1), 1.0
    for voter in range(_USUAL):
        for place in range(width):
            work.votes[voter, place] = context[row, first + _VOTE_AT[voter] + place]
    if not stack.shares[DISCRIMINANT]:  # a stored context may end before its place
        work.votes[DISCRIMINANT, 0] = np.nan
    for place in range(min(width, _LISTED)):
        work.listed[place] = int(context[row, first + 1 + place])
        work.votes[_USUAL, place] = usual(stack, work.listed[place])
        rest -= work.votes[_USUAL, place]
    work.votes[_USUAL, _LISTED] = max(rest, 0.0)
    return width


@inlined
def _place_of(listed: I64, width: int, label: int) -> int:
    for place in range(min(width, _LISTED)):
        if listed[place] == label:
            return place
    return _LISTED


@inlined
def learn_class(
    stack: Stack, work: StackScratch, context: F32, row: int, first: int, label: int, earlier: int
) -> None:
    """`earlier` is the class that the row was taught before, or -1."""
    if context[row, first] > max(1, label, earlier):  # the row's answer had these classes
        width = _recall(stack, work, context, row, first)
        _pool(stack, work, width, False)
        _note_swing(stack, work, width)
        place, undone = _place_of(work.listed, width, label), _place_of(work.listed, width, earlier)
        for member in range(MEMBERS):
            vote, favourite = work.votes[member, place], 0
            work.gradient[member] = (vote + _FLOOR) / (work.average[place] + _FLOOR) - 1
            for c in range(width):
                favourite = (
                    c if work.votes[member, c] > work.votes[member, favourite] else favourite
                )
            stack.right[member] += earlier < 0 and favourite == place and not math.isnan(vote)
        _move_shares(stack, work, earlier < 0)
        for i in range(_INPUTS):
            work.gradient[i] = work.inputs[i, place]
            for c in range(width):
                expected = work.pooled[c] if earlier < 0 else 1.0 * (c == undone)
                work.gradient[i] -= expected * work.inputs[i, c]
        _newton_step(stack, work, 1.0, 1.0 + _excess_swing(stack), _FOR_CLASSES)
    stack.totals[LABELS] += earlier < 0
    for c in range(stack.means.shape[1]):
        _follow(stack, c, 1.0 * (c == label), 1.0 * (c == earlier) if earlier >= 0 else np.nan)
        for span in range(len(_SPANS)):
            stack.means[span, c] *= stack.means[span, c] > 1e-30


@inlined
def learn_number(
    stack: Stack,
    work: StackScratch,
    context: F32,
    row: int,
    first: int,
    target: float,
    earlier: float,
) -> None:
    """`earlier` is the number that the row was taught before, or NaN."""
    totals, is_new = stack.totals, math.isnan(earlier)
    if context[row, first] > 0 and is_new:
        _pool(stack, work, _recall(stack, work, context, row, first), True)
        error, scale = target - work.pooled[0], totals[_ERROR] or totals[SPREAD]
        pull = min(1.0, max(-1.0, (target - work.average[0]) / scale))
        for member in range(MEMBERS):
            work.gradient[member] = pull * min(1.0, max(-1.0, work.inputs[member, 0] / scale))
            stack.right[member] += abs(work.votes[member, 0] - target) < abs(
                usual(stack, 0) - target
            )
        _move_shares(stack, work, True)
        for i in range(_INPUTS):
            work.gradient[i] = work.inputs[i, 0] / scale
        # A far label counts as a noisy one, which turns least squares into least absolute error.
        _newton_step(stack, work, error / scale, max(abs(error) / scale, 0.5), _FOR_NUMBERS)
        scale += (min(abs(error), 5 * scale) - scale) / min(totals[SCORED] + 3, 500)
        totals[_ERROR] = max(scale, 1e-6 * totals[SPREAD])
    if is_new:
        totals[LABELS] += 1
        deviation = abs(target - usual(stack, 0))
        totals[SPREAD] += (deviation - totals[SPREAD]) / min(totals[LABELS] + 3, 500)
        totals[SPREAD] = max(totals[SPREAD], 1e-6)
    _follow(stack, 0, target, earlier)


@inlined
def _note_swing(stack: Stack, work: StackScratch, width: int) -> None:
    """How far the classes' recent shares have moved since the row came, over their variance."""
    moved, variance = 0.0, 1e-3
    for place in range(min(width, _LISTED)):
        now = stack.means[_RECENT - MEMBERS, work.listed[place]]
        moved += (now - work.votes[_RECENT, place]) ** 2
        variance += work.votes[_USUAL, place] * (1 - work.votes[_USUAL, place])
    swing = _SPANS[_RECENT - MEMBERS] * min(1.0, moved / variance)
    span = min(stack.totals[LABELS] + 1, _SPANS[_USUAL - MEMBERS])
    stack.totals[_SWING] += (swing - stack.totals[_SWING]) / span


@inlined
def _excess_swing(stack: Stack) -> float:
    return float(max(0.0, stack.totals[_SWING] - _CALM_SWING))


@inlined
def _follow(stack: Stack, output: int, value: float, earlier: float) -> None:
    for span in range(len(_SPANS)):
        before = stack.means[span, output] if math.isnan(earlier) else earlier
        stack.means[span, output] += (value - before) / min(stack.totals[LABELS] + 1, _SPANS[span])


@inlined
def _move_shares(stack: Stack, work: StackScratch, is_new: bool) -> None:
    """Each by its part of `work.gradient`, which is at least -1."""
    fade, mass = _FADE if is_new else 1.0, 0.0
    excess = _excess_swing(stack)
    rate = max(_SHARE_RATE, 1 / (stack.totals[SCORED] + 20)) / (1 + excess)
    stack.totals[SCORED] = (stack.totals[SCORED] + is_new) * fade
    for member in range(MEMBERS if stack.shares[DISCRIMINANT] else DISCRIMINANT):
        stack.right[member] = max(stack.right[member] * fade, 1e-9)
        if not math.isnan(work.votes[member, 0]):
            stack.shares[member] *= 1 + rate * work.gradient[member]
        stack.shares[member] += _LEAST_SHARE
        mass += stack.shares[member]
    if excess > 0:
        _favour_fitted(stack.shares, work, excess * _FITTED_SHARE, excess * rate)
        mass += excess * _FITTED_SHARE
    for member in range(MEMBERS):
        stack.shares[member] /= mass


@inlined
def _favour_fitted(shares: F64, work: StackScratch, added: float, rate: float) -> None:
    """Neither follows the runs, so how they divide their share is learnt at the usual speed."""
    both = shares[BOOSTED] + shares[DISCRIMINANT]
    part = shares[DISCRIMINANT] / both
    if not (math.isnan(work.votes[BOOSTED, 0]) or math.isnan(work.votes[DISCRIMINANT, 0])):
        own = part * (1 + work.gradient[DISCRIMINANT])
        part += rate * (own / (own + (1 - part) * (1 + work.gradient[BOOSTED])) - part)
    shares[BOOSTED], shares[DISCRIMINANT] = (both + added) * (1 - part), (both + added) * part


@inlined
def _newton_step(
    stack: Stack, work: StackScratch, error: float, noise: float, prior: tuple[float, float]
) -> None:
    """Along `work.gradient`, as a Kalman filter takes it."""
    covariance, gain, (variance, drift) = stack.covariance, work.gain, prior
    for i in range(_INPUTS):
        gain[i] = 0.0
        for j in range(_INPUTS):
            gain[i] += covariance[i, j] * work.gradient[j]
        noise += gain[i] * work.gradient[i]
    for i in range(_INPUTS):
        stack.weights[i] += gain[i] * error / noise
        for j in range(i + 1):
            left = (covariance[i, j] - gain[i] * gain[j] / noise) * (1 - drift)
            covariance[i, j] = covariance[j, i] = left * (abs(left) > 1e-30)
        covariance[i, i] += drift * variance
