"""Makes one answer of the mixture's and those of the other members.

Their answers are first averaged, with shares that follow the loss. A small regression then corrects
the average: it may sharpen or soften it, lean towards a member, and follow the labels' recent
level. For classes it works on log probabilities and minimises log loss, which calibrates the
result even where a class is rare. For numbers it minimises squared error, or for a median absolute
error.

Both learn from the answers given on arrival, which wait in the context. With more than four
classes the context holds the likeliest three, and the rest as one.

Where classes come in runs, their mix *swings* while a row waits. A run's labels then say nearly the
same thing, about a time that is over. So each counts for less, and the members that are
refitted, which remember every class, are kept in play.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import is_word
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, F64, I64, Bools, check_range
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.contract import Standing
from latelearn.models.panel.part import Assembly, Combiner, Member, Sizes, Step, Votes
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.labels import RECENT, SPANS, USUAL, Labels, Record, usual
from latelearn.models.panel.shared.units import UNIT

# The voters are the mixture and then the members. After them come the mean labels over `SPANS`,
# and then their average. The regression has an input for each of all these.
_MIXTURE, _MIXTURE_SHARE = 0, 0.7
_AVERAGE = len(SPANS)
# A context holds the number of classes, those that are listed, and the votes before `USUAL`.
_LISTED = 3
_FIRST_VOTE = _VOTE_WIDTH = _LISTED + 1

_SCORED, _ERROR, _SWING = range(3)
_CALM_SWING = 10.0  # independent labels give about 1
_FITTED_SHARE = 5e-5  # added at each label, for each unit of swing beyond that
_SHARE_RATE, _LEAST_SHARE = 0.01, 1e-4
_FLOOR = 3e-5  # added to a probability before its logarithm is taken
_FADE = 0.999  # a label, of the members' records
# The variance of a weight before any label, and how fast it returns there.
_FOR_CLASSES, _FOR_NUMBERS = (0.001, 2e-5), (0.003, 3e-4)


class Weights(NamedTuple):
    shares: F64  # by voter, as is the next
    right: F64  # fading count of right classes, or of numbers nearer than the usual label
    weights: F64  # by input
    covariance: F64  # of the weights
    totals: F64


class _Voters(NamedTuple):
    first_share: F64
    reads_words: Bools
    is_refitted: Bools
    has_mixture: Bools  # [1]
    cast: F32  # [voter, class or 0, lane]


class _Scratch(NamedTuple):
    votes: F64  # [input, class or 0]; a voter that has no answer begins with NaN
    inputs: F64
    average: F64  # by class, as are the next two
    pooled: F64
    truth: F64  # 1 for the label, and -1 for the former one
    gradient: F64  # by input, as is the next
    gain: F64
    listed: I64


class Stack(Combiner):
    learnt: Weights

    def __init__(self, panel: Assembly, name: str, members: list[Member], has_mixture: bool):
        self._has_mixture = has_mixture
        super().__init__(panel, name, members)

    def build(self) -> None:
        self._labels = self.panel.need(Labels)
        self._first_shares = np.array([_MIXTURE_SHARE, *(member.share for member in self.members)])
        voters = len(self._first_shares)
        self.context_width = _FIRST_VOTE + (voters + USUAL) * _VOTE_WIDTH
        variance, _ = _FOR_NUMBERS if self.panel.is_regression else _FOR_CLASSES
        identity = np.eye(voters + _AVERAGE + 1)
        self.learnt = Weights(
            shares=self._first_shares.copy(),
            right=np.zeros(voters),
            weights=identity[-1].copy(),
            covariance=variance * identity,
            totals=np.zeros(_SWING + 1),
        )

    def resize(self, sizes: Sizes) -> None:
        inputs, width = len(self.learnt.weights), max(sizes.classes, _VOTE_WIDTH)
        by_both, by_class, by_input = map(np.zeros, ((2, inputs, width), (3, width), (2, inputs)))
        self._work = _Scratch._make((*by_both, *by_class, *by_input, np.zeros(_LISTED, np.int64)))
        self._voters = _Voters(
            self._first_shares,
            np.array([False, *(member.reads_words for member in self.members)]),
            np.array([False, *(member.is_refitted for member in self.members)]),
            np.array([self._has_mixture]),
            lanes.zeros(len(self._first_shares), sizes.classes, lanes.WIDTH),
        )

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._voters, self._work, self._labels.learnt, self.first_context
        of_mean = self.panel.of_mean
        train = (_train_number, *arguments, of_mean)
        return {
            PREDICT: (_combine, *arguments, of_mean),
            LEARN: train if self.panel.is_regression else (_train_class, *arguments),
        }

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        classes = max(1, len(schema.classes))
        check_range("context", contexts[:, 0], classes + 1)
        check_range("context", contexts[:, 1:_FIRST_VOTE], classes)

    def votes_of(self, member: Member) -> Votes:
        voter = 1 + self.members.index(member)
        return Votes(self._voters.cast[voter], self.learnt.shares[voter : voter + 1])

    def standing(self, member: Member) -> Standing:
        own, voter = self.learnt, 1 + self.members.index(member)
        accuracy = min(1.0, float(own.right[voter] / max(own.totals[_SCORED], 1)))
        return Standing(
            accuracy, float(own.shares[voter] / own.shares[0 if self._has_mixture else 1 :].sum())
        )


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
def _pool(stack: Weights, work: _Scratch, width: int, regression: bool) -> None:
    """From the votes to `average`, `inputs` and `pooled`."""
    votes, inputs, voters = work.votes, work.inputs, len(stack.shares)
    for c in range(width):
        total = mass = 0.0
        for voter in range(voters):
            if not math.isnan(votes[voter, 0]):
                total += stack.shares[voter] * votes[voter, c]
                mass += stack.shares[voter]
        prior = votes[voters + USUAL, c]
        work.average[c] = total / mass if mass > 0 else prior
        level, centre = _link(prior, regression), _link(work.average[c], regression)
        for voter in range(voters):
            is_absent = math.isnan(votes[voter, 0])
            inputs[voter, c] = 0.0 if is_absent else _link(votes[voter, c], regression) - centre
        for mean in range(voters, voters + USUAL):
            inputs[mean, c] = _link(0.9 * votes[mean, c] + 0.1 * prior, regression) - level
        inputs[voters + USUAL, c] = stack.totals[_ERROR] if regression else level  # a bias
        inputs[voters + _AVERAGE, c] = centre - regression * level
        work.pooled[c] = regression * level
        for i in range(len(stack.weights)):
            work.pooled[c] += stack.weights[i] * inputs[i, c]
    if not regression:
        softmax(work.pooled, width)


@inlined
def _link(vote: float, regression: bool) -> float:
    return vote if regression else float(math.log(np.float32(vote + _FLOOR)))


@kernel
def _combine(
    step: Step,
    stack: Weights,
    voters: _Voters,
    work: _Scratch,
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
    _pool(stack, work, width, regression)
    if regression:
        step.answer[0] = labels.as_label(record, work.pooled[0], of_mean > 0)
    for c in range(0 if regression else width):
        step.probabilities[c] = work.pooled[c]
    _note(work, width, len(stack.shares), step.context[at:])
    return False


@inlined
def _note(work: _Scratch, width: int, voters: int, context: F32) -> None:
    context[0] = width
    for place in range(min(width, _LISTED)):
        best = place
        for c in range(width if width > _LISTED + 1 else 0):
            best = c if work.average[c] > work.average[best] else best
        work.listed[place], work.average[best] = best, -1.0
        context[1 + place] = best
    for voter in range(voters + USUAL):
        at, rest, is_absent = (
            _FIRST_VOTE + voter * _VOTE_WIDTH,
            1.0,
            math.isnan(work.votes[voter, 0]),
        )
        for place in range(min(width, _LISTED)):
            context[at + place] = np.nan if is_absent else work.votes[voter, work.listed[place]]
            rest -= work.votes[voter, work.listed[place]]
        if width > _LISTED and not is_absent:
            context[at + _LISTED] = max(rest, 0.0)


@inner
def _recall(stack: Weights, work: _Scratch, record: Record, context: F32) -> int:
    """Put a context's votes back, and return how many classes they tell apart."""
    voters, width, rest = len(stack.shares), min(int(context[0]), _VOTE_WIDTH), 1.0
    for voter in range(voters + USUAL):
        for place in range(width):
            work.votes[voter, place] = context[_FIRST_VOTE + voter * _VOTE_WIDTH + place]
        if voter < voters and not stack.shares[voter]:
            work.votes[voter, 0] = np.nan
    for place in range(min(width, _LISTED)):
        work.listed[place] = int(context[1 + place])
        work.votes[voters + USUAL, place] = usual(record, work.listed[place])
        rest -= work.votes[voters + USUAL, place]
    work.votes[voters + USUAL, _LISTED] = max(rest, 0.0)
    return width


@inlined
def _place_of(listed: I64, width: int, label: int) -> int:
    for place in range(min(width, _LISTED)):
        if listed[place] == label:
            return place
    return _LISTED


@kernel
def _train_class(
    step: Step, stack: Weights, voters: _Voters, work: _Scratch, record: Record, at: int
) -> bool:
    context = step.context[at:]
    if context[0] > max(1, step.label, step.former):  # the row's answer had these classes
        width = _recall(stack, work, record, context)
        _pool(stack, work, width, False)
        _note_swing(stack, work, record, width)
        for c in range(width):
            work.truth[c] = 0
        work.truth[_place_of(work.listed, width, step.label)] += step.label >= 0
        work.truth[_place_of(work.listed, width, step.former)] -= step.former >= 0
        for voter in range(len(stack.shares)):
            work.gradient[voter], votes, favourite = -step.added, work.votes[voter], 0
            for c in range(width):
                ratio = (votes[c] + _FLOOR) / (work.average[c] + _FLOOR)
                work.gradient[voter] += work.truth[c] * ratio
                favourite = c if votes[c] > votes[favourite] else favourite
            if not math.isnan(votes[0]):
                stack.right[voter] += step.weight * work.truth[favourite]
        _move_shares(step, stack, voters, work)
        for i in range(len(stack.weights)):
            work.gradient[i] = 0.0
            for c in range(width):
                error = work.truth[c] - step.added * work.pooled[c]
                work.gradient[i] += step.weight * error * work.inputs[i, c]
        _newton_step(stack, work, 1.0, 1.0 + _excess_swing(stack), _FOR_CLASSES)
    _expect_words(step, stack, voters, record.totals[labels.COUNT])
    return False


@kernel
def _train_number(
    step: Step,
    stack: Weights,
    voters: _Voters,
    work: _Scratch,
    record: Record,
    at: int,
    of_mean: int,
) -> bool:
    totals, context, spread = stack.totals, step.context[at:], record.totals[labels.SPREAD]
    if context[0] > 0 and record.units.scale[UNIT]:
        _pool(stack, work, _recall(stack, work, record, context), True)
        target = labels.drawn_in(record, step.target, step.label < 0)
        former = labels.drawn_in(record, step.replaces, step.former >= 0)
        scale, estimate, average = totals[_ERROR] or spread, work.pooled[0], work.average[0]
        if of_mean:  # it will not be given out below the lowest label
            estimate = max(estimate, record.totals[labels.LOWEST])
            scale *= math.sqrt(0.5 + 0.5 * abs(average - usual(record, 0)) / spread)
        bound = np.inf if of_mean else 1.0
        scale = scale if of_mean else min(scale, labels.typical(record))
        pull = _pull(target - average, scale, bound) - _pull(former - average, scale, bound)
        for voter in range(len(stack.shares)):
            work.gradient[voter] = pull * _pull(work.inputs[voter, 0], scale, 1.0)
            is_nearer = abs(work.votes[voter, 0] - target) < abs(usual(record, 0) - target)
            stack.right[voter] += step.weight * is_nearer * (step.added > 0)
        _move_shares(step, stack, voters, work)
        for i in range(len(stack.weights)):
            work.gradient[i] = work.inputs[i, 0] / scale
        # A far label counts as a noisy one, which turns least squares into least absolute error.
        bound, error = bound / 2, target - estimate
        pull = _pull(error, scale, bound) - _pull(former - estimate, scale, bound)
        noise = 1.0 if of_mean else max(abs(error) / scale, bound) if step.added > 0 else bound
        _newton_step(
            stack,
            work,
            pull * (1.0 if of_mean else noise / bound),
            noise / step.weight,
            _FOR_NUMBERS,
        )
        if step.added > 0:
            _note_error(totals, abs(error), record, of_mean > 0)
    _expect_words(step, stack, voters, record.totals[labels.COUNT])
    return False


@inlined
def _pull(error: float, scale: float, bound: float) -> float:
    """0 for a label that is absent."""
    return 0.0 if math.isnan(error) else min(bound, max(-bound, error / scale))


@inlined
def _note_error(totals: F64, error: float, record: Record, of_mean: bool) -> None:
    """Its usual size is a root mean square for a mean, and otherwise a mean."""
    spread = record.totals[labels.SPREAD]
    scale, count = (
        totals[_ERROR] or spread,
        record.totals[labels.COUNT] if of_mean else totals[_SCORED],
    )
    rate = 1 / min(count + 3, 5000 if of_mean else 500)
    if of_mean:
        scale = math.sqrt(scale**2 + rate * (error**2 - scale**2))
    else:
        scale += rate * (min(error, 5 * scale) - scale)
    totals[_ERROR] = max(scale, 1e-6 * spread)


@inlined
def _expect_words(step: Step, stack: Weights, voters: _Voters, count: float) -> None:
    """Until the voters have a record, those that read words are trusted by the share of words."""
    if stack.totals[_SCORED] == 0:
        words = 0
        for token in step.tokens:
            words += is_word(token)
        share = words / (words + len(step.indices) + 1)
        for voter in range(len(stack.shares)):
            wanted = voters.first_share[voter] * (1 - share) + share * voters.reads_words[voter]
            if voters.first_share[voter]:
                stack.shares[voter] += (wanted - stack.shares[voter]) / (count + 3)


@inlined
def _note_swing(stack: Weights, work: _Scratch, record: Record, width: int) -> None:
    """How far the classes' recent shares have moved since the row came, over their variance."""
    then, moved, variance = work.votes[len(stack.shares) :], 0.0, 1e-3
    for place in range(min(width, _LISTED)):
        moved += (record.means[RECENT, work.listed[place]] - then[RECENT, place]) ** 2
        variance += then[USUAL, place] * (1 - then[USUAL, place])
    swing = SPANS[RECENT] * min(1.0, moved / variance)
    span = min(record.totals[labels.COUNT] + 1, SPANS[USUAL])
    stack.totals[_SWING] += (swing - stack.totals[_SWING]) / span


@inlined
def _excess_swing(stack: Weights) -> float:
    return float(max(0.0, stack.totals[_SWING] - _CALM_SWING))


@inlined
def _move_shares(step: Step, stack: Weights, voters: _Voters, work: _Scratch) -> None:
    """Each by its part of `work.gradient`."""
    shares, fade, excess = stack.shares, _FADE if step.added > 0 else 1.0, _excess_swing(stack)
    rate = step.weight * max(_SHARE_RATE, 1 / (stack.totals[_SCORED] + 20)) / (1 + excess)
    stack.totals[_SCORED] = max(1e-9, stack.totals[_SCORED] + step.added * step.weight) * fade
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
def _favour_refitted(
    shares: F64, voters: _Voters, work: _Scratch, added: float, rate: float
) -> None:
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
    stack: Weights, work: _Scratch, error: float, noise: float, prior: tuple[float, float]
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
