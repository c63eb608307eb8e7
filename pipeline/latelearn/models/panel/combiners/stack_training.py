"""How the stack learns its shares and its regression from a label."""

import math

import numpy as np

from latelearn.features.table import is_word
from latelearn.jit.arrays import F64, I64
from latelearn.jit.compiled import inlined, kernel
from latelearn.models.panel.combiners.pooling import (
    ERROR,
    FLOOR,
    LISTED,
    SCORED,
    SWING,
    Scratch,
    Voters,
    Weights,
    pool,
    recall,
)
from latelearn.models.panel.part import Step
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.labels import RECENT, SPANS, USUAL, Record, usual
from latelearn.models.panel.shared.units import UNIT

_CALM_SWING = 10.0  # independent labels give about 1
_FITTED_SHARE = 5e-5  # added at each label, for each unit of swing beyond that
_SHARE_RATE, _LEAST_SHARE = 0.01, 1e-4
_FADE = 0.999  # a label, of the members' records
# The variance of a weight before any label, and how fast it returns there.
FOR_CLASSES, FOR_NUMBERS = (0.001, 2e-5), (0.003, 3e-4)


@inlined
def _place_of(listed: I64, width: int, label: int) -> int:
    for place in range(min(width, LISTED)):
        if listed[place] == label:
            return place
    return LISTED


@kernel
def train_class(
    step: Step, stack: Weights, voters: Voters, work: Scratch, record: Record, at: int
) -> bool:
    context = step.context[at:]
    if context[0] > max(1, step.label, step.former):  # the row's answer had these classes
        width = recall(stack, work, record, context)
        pool(stack, work, width, False)
        _note_swing(stack, work, record, width)
        for c in range(width):
            work.truth[c] = 0
        work.truth[_place_of(work.listed, width, step.label)] += step.label >= 0
        work.truth[_place_of(work.listed, width, step.former)] -= step.former >= 0
        for voter in range(len(stack.shares)):
            work.gradient[voter], votes, favourite = -step.added, work.votes[voter], 0
            for c in range(width):
                ratio = (votes[c] + FLOOR) / (work.average[c] + FLOOR)
                work.gradient[voter] += work.truth[c] * ratio
                favourite = c if votes[c] > votes[favourite] else favourite
            if not math.isnan(votes[0]):
                stack.right[voter] += step.weight * work.truth[favourite]
        _move_shares(step, stack, voters, work)
        for i in range(len(stack.weights)):
            work.gradient[i] = 0.0
            for c in range(1, width):
                error = work.truth[c] - step.added * work.pooled[c]
                work.gradient[i] += step.weight * error * work.inputs[i, c]
        _newton_step(stack, work, 1.0, 1.0 + _excess_swing(stack), FOR_CLASSES)
    _expect_words(step, stack, voters, record.totals[labels.COUNT])
    return False


@kernel
def train_number(
    step: Step,
    stack: Weights,
    voters: Voters,
    work: Scratch,
    record: Record,
    at: int,
    of_mean: int,
) -> bool:
    context = step.context[at:]
    if context[0] > 0 and record.units.scale[UNIT]:
        pool(stack, work, recall(stack, work, record, context), True)
        _judge_number(step, stack, voters, work, record, of_mean > 0)
    _expect_words(step, stack, voters, record.totals[labels.COUNT])
    return False


@inlined
def _judge_number(
    step: Step, stack: Weights, voters: Voters, work: Scratch, record: Record, of_mean: bool
) -> None:
    target = labels.drawn_in(record, step.target, step.label < 0)
    former = labels.drawn_in(record, step.replaces, step.former >= 0)
    spread, level, average = record.totals[labels.SPREAD], usual(record, 0), work.average[0]
    scale, estimate, bound = stack.totals[ERROR] or spread, work.pooled[0], 1.0
    if of_mean:
        # Errors are taken to grow with the estimate, which is not given out below the lowest label.
        scale *= math.sqrt(0.5 + 0.5 * abs(average - level) / spread)
        estimate, bound = max(estimate, record.totals[labels.LOWEST]), np.inf
    else:
        scale = min(scale, labels.typical(record))
    pull = _pull(target - average, scale, bound) - _pull(former - average, scale, bound)
    for voter in range(len(stack.shares)):
        work.gradient[voter] = pull * _pull(work.inputs[voter, 0], scale, 1.0)
        is_nearer = abs(work.votes[voter, 0] - target) < abs(level - target)
        stack.right[voter] += step.weight * is_nearer * (step.added > 0)
    _move_shares(step, stack, voters, work)
    for i in range(len(stack.weights)):
        work.gradient[i] = work.inputs[i, 0] / scale
    error, noise = target - estimate, 1.0
    pull = _pull(error, scale, bound / 2) - _pull(former - estimate, scale, bound / 2)
    if not of_mean:  # a far label counts as a noisy one, which gives least absolute error
        noise = max(abs(error) / scale, 0.5) if step.added > 0 else 0.5
        pull *= 2 * noise
    _newton_step(stack, work, pull, noise / step.weight, FOR_NUMBERS)
    if step.added > 0:
        _note_error(stack.totals, abs(error), record, of_mean)


@inlined
def _pull(error: float, scale: float, bound: float) -> float:
    """0 for a label that is absent."""
    return 0.0 if math.isnan(error) else min(bound, max(-bound, error / scale))


@inlined
def _note_error(totals: F64, error: float, record: Record, of_mean: bool) -> None:
    """Its usual size is a root mean square for a mean, and otherwise a mean."""
    spread = record.totals[labels.SPREAD]
    scale = totals[ERROR] or spread
    if of_mean:
        scale = math.sqrt(
            scale**2 + (error**2 - scale**2) / min(record.totals[labels.COUNT] + 3, 5000)
        )
    else:
        scale += (min(error, 5 * scale) - scale) / min(totals[SCORED] + 3, 500)
    totals[ERROR] = max(scale, 1e-6 * spread)


@inlined
def _expect_words(step: Step, stack: Weights, voters: Voters, count: float) -> None:
    """Until the voters have a record, those that read words are trusted by the share of words."""
    if stack.totals[SCORED] == 0:
        words = 0
        for token in step.tokens:
            words += is_word(token)
        share = words / (words + len(step.indices) + 1)
        for voter in range(len(stack.shares)):
            wanted = voters.first_share[voter] * (1 - share) + share * voters.reads_words[voter]
            if voters.first_share[voter]:
                stack.shares[voter] += (wanted - stack.shares[voter]) / (count + 3)


@inlined
def _note_swing(stack: Weights, work: Scratch, record: Record, width: int) -> None:
    """How far the classes' recent shares have moved since the row came, over their variance."""
    then, moved, variance = work.votes[len(stack.shares) :], 0.0, 1e-3
    for place in range(min(width, LISTED)):
        moved += (record.means[RECENT, work.listed[place]] - then[RECENT, place]) ** 2
        variance += then[USUAL, place] * (1 - then[USUAL, place])
    swing = SPANS[RECENT] * min(1.0, moved / variance)
    span = min(record.totals[labels.COUNT] + 1, SPANS[USUAL])
    stack.totals[SWING] += (swing - stack.totals[SWING]) / span


@inlined
def _excess_swing(stack: Weights) -> float:
    return float(max(0.0, stack.totals[SWING] - _CALM_SWING))


@inlined
def _move_shares(step: Step, stack: Weights, voters: Voters, work: Scratch) -> None:
    """Each by its part of `work.gradient`."""
    shares, fade, excess = stack.shares, _FADE if step.added > 0 else 1.0, _excess_swing(stack)
    rate = step.weight * max(_SHARE_RATE, 1 / (stack.totals[SCORED] + 20)) / (1 + excess)
    stack.totals[SCORED] = max(1e-9, stack.totals[SCORED] + step.added * step.weight) * fade
    for voter in range(len(shares)):
        if shares[voter]:
            stack.right[voter] = max(stack.right[voter] * fade, 1e-9)
            if not math.isnan(work.votes[voter, 0]):
                shares[voter] *= max(0.5, 1 + rate * work.gradient[voter])
            shares[voter] += _LEAST_SHARE
    if excess > 0 and step.added > 0:
        _favour_refitted(shares, voters, work, excess * _FITTED_SHARE, min(0.5, excess * rate))
    mass = 0.0
    for share in shares:
        mass += share
    for voter in range(len(shares)):
        shares[voter] /= mass


@inlined
def _favour_refitted(shares: F64, voters: Voters, work: Scratch, added: float, rate: float) -> None:
    """They do not follow the runs, so how they divide their share is learnt at the usual speed."""
    together = earned = 0.0
    for voter in range(len(shares)):
        if voters.is_refitted[voter] and shares[voter]:
            together += shares[voter]
            earned += shares[voter] * (1 + work.gradient[voter])  # NaN if it had no answer
    for voter in range(len(shares)):
        if voters.is_refitted[voter] and shares[voter]:
            part = shares[voter] / together
            if earned > 0:
                part += rate * (shares[voter] * (1 + work.gradient[voter]) / earned - part)
            shares[voter] = (together + added) * part


@inlined
def _newton_step(
    stack: Weights, work: Scratch, error: float, noise: float, prior: tuple[float, float]
) -> None:
    """Along `work.gradient`, as a Kalman filter takes it."""
    covariance, gain, (variance, drift) = stack.covariance, work.gain, prior
    for i in range(len(gain)):
        gain[i] = 0.0
        for j in range(len(gain)):
            gain[i] += covariance[i, j] * work.gradient[j]
        noise += gain[i] * work.gradient[i]
    for i in range(len(gain)):
        stack.weights[i] += gain[i] * error / noise
        for j in range(i + 1):
            left = (covariance[i, j] - gain[i] * gain[j] / noise) * (1 - drift)
            covariance[i, j] = covariance[j, i] = left * (abs(left) > 1e-30)
        covariance[i, i] += drift * variance
