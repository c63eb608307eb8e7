"""How the stack makes its answer of the votes, and keeps them in the row's context."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, Bools
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.models.panel.part import Step, Votes
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.labels import SPANS, USUAL, Record, usual

# The voters are the mixture and then the members. After them come the mean labels over `SPANS`,
# and then their average. The regression has an input for each of all these.
_MIXTURE = 0
AVERAGE = len(SPANS)
# A context holds the number of classes, those that are listed, and the votes before `USUAL`.
LISTED = 3
FIRST_VOTE = VOTE_WIDTH = LISTED + 1

SCORED, ERROR, SWING = range(3)
FLOOR = 3e-5  # added to a probability before its logarithm is taken


class Weights(NamedTuple):
    shares: F64  # by voter, as is the next
    right: F64  # fading count of right classes, or of numbers nearer than the usual label
    weights: F64  # by input
    covariance: F64  # of the weights
    totals: F64


class Voters(NamedTuple):
    first_share: F64
    reads_words: Bools
    is_refitted: Bools
    has_mixture: Bools  # [1]
    cast: F32  # [voter, class or 0, lane]


class Scratch(NamedTuple):
    votes: F64  # [input, class or 0]; a voter that has no answer begins with NaN
    inputs: F64
    average: F64  # by class, as are the next two
    pooled: F64
    truth: F64  # 1 for the label, and -1 for the former one
    gradient: F64  # by input, as is the next
    gain: F64
    listed: I64


@inlined
def cast_scores(scores: F64, known: int, classes: int, votes: Votes) -> None:
    """For a member that has scores for the first `known` classes, which may be none."""
    for c in range(classes):
        votes.cast[c, 0] = scores[c] if c < known else 0.0 if known else np.nan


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
def pool(stack: Weights, work: Scratch, width: int, regression: bool) -> None:
    """From the votes to `average`, `inputs` and `pooled`."""
    votes, inputs, voters = work.votes, work.inputs, len(stack.shares)
    for c in range(width):
        total = mass = 0.0
        for voter in range(voters):
            if not math.isnan(votes[voter, 0]):
                total += stack.shares[voter] * votes[voter, c]
                mass += stack.shares[voter]
        work.average[c] = total / mass if mass > 0 else votes[voters + USUAL, c]
    work.pooled[0], first_prior = 0.0, votes[voters + USUAL, 0]
    for c in range(0 if regression else 1, width):
        prior = votes[voters + USUAL, c]
        level = _link(prior, first_prior, regression)
        centre = _link(work.average[c], work.average[0], regression)
        for voter in range(voters):
            own, first = votes[voter, c], votes[voter, 0]
            inputs[voter, c] = 0.0 if math.isnan(first) else _link(own, first, regression) - centre
        for mean in range(voters, voters + USUAL):
            own, first = (
                0.9 * votes[mean, c] + 0.1 * prior,
                0.9 * votes[mean, 0] + 0.1 * first_prior,
            )
            inputs[mean, c] = _link(own, first, regression) - level
        inputs[voters + USUAL, c] = stack.totals[ERROR] if regression else level  # a bias
        inputs[voters + AVERAGE, c] = centre - regression * level
        work.pooled[c] = regression * level
        for i in range(len(stack.weights)):
            work.pooled[c] += stack.weights[i] * inputs[i, c]
    if not regression:
        softmax(work.pooled, width)


@inlined
def _link(vote: float, first: float, regression: bool) -> float:
    """A class's inputs are log odds against the first class, whose own are therefore 0."""
    return vote if regression else float(math.log(np.float32((vote + FLOOR) / (first + FLOOR))))


@kernel
def combine(
    step: Step,
    stack: Weights,
    voters: Voters,
    work: Scratch,
    record: Record,
    at: int,
    of_mean: int,
) -> bool:
    """The mixture has left its answer in the row's probabilities."""
    width, regression = step.classes, record.totals[labels.SPREAD] > 0
    for c in range(width):
        work.votes[_MIXTURE, c] = step.probabilities[c] if voters.has_mixture[0] else np.nan
        for voter in range(1, len(stack.shares)):
            work.votes[voter, c] = voters.cast[voter, c, 0]
        for span in range(len(SPANS)):
            work.votes[len(stack.shares) + span, c] = record.means[span, c]
    pool(stack, work, width, regression)
    if regression:
        step.answer[0] = labels.as_label(record, work.pooled[0], of_mean > 0)
    for c in range(0 if regression else width):
        step.probabilities[c] = work.pooled[c]
    _note(work, width, len(stack.shares), step.context[at:])
    return False


@inlined
def _note(work: Scratch, width: int, voters: int, context: F32) -> None:
    context[0] = width
    for place in range(min(width, LISTED)):
        best = place
        for c in range(width if width > LISTED + 1 else 0):
            best = c if work.average[c] > work.average[best] else best
        work.listed[place], work.average[best] = best, -1.0
        context[1 + place] = best
    for voter in range(voters + USUAL):
        at, rest, is_absent = (
            FIRST_VOTE + voter * VOTE_WIDTH,
            1.0,
            math.isnan(work.votes[voter, 0]),
        )
        for place in range(min(width, LISTED)):
            context[at + place] = np.nan if is_absent else work.votes[voter, work.listed[place]]
            rest -= work.votes[voter, work.listed[place]]
        if width > LISTED and not is_absent:
            context[at + LISTED] = max(rest, 0.0)


@inner
def recall(stack: Weights, work: Scratch, record: Record, context: F32) -> int:
    """Put a context's votes back, and return how many classes they tell apart."""
    voters, width, rest = len(stack.shares), min(int(context[0]), VOTE_WIDTH), 1.0
    for voter in range(voters + USUAL):
        for place in range(width):
            work.votes[voter, place] = context[FIRST_VOTE + voter * VOTE_WIDTH + place]
        if voter < voters and not stack.shares[voter]:
            work.votes[voter, 0] = np.nan
    for place in range(min(width, LISTED)):
        work.listed[place] = int(context[1 + place])
        work.votes[voters + USUAL, place] = usual(record, work.listed[place])
        rest -= work.votes[voters + USUAL, place]
    work.votes[voters + USUAL, LISTED] = max(rest, 0.0)
    return width
