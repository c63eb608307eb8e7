"""Linear discriminant analysis: a row is likely to be of the class whose mean is near.

Distances are taken after whitening, so what moves all the numbers together, as a sensor's gain
does, counts for little. A label moves the mean of its own class alone. So a long run of one class
makes it forget no other, and a new class is known from its first label.

Each number is taken as it is or by its logarithm, whichever makes it likelier as a normal variable
within the classes. Logarithms turn a common factor into a common shift, which whitening removes.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit.arrays import F32, F64, I64, U8, State, check_range, enlarged
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.pooling import cast_scores, softmax
from latelearn.models.panel.part import Sizes, Step, Votes
from latelearn.models.panel.shared.examples import COLUMNS, TARGET, WEIGHT, Batch, Point
from latelearn.models.panel.shared.refits import Refitted

# Columns of `Whitened.curve`. A value is clipped, counted from 0 again, and bent at the knee.
LOW, HIGH, ORIGIN, KNEE, CENTRE = range(5)
_SPAN = 300.0  # labels of a class, over which its mean fades
_PRIOR_AXES = 4.0  # of belief that a row's variance is the usual one
_PRIOR_POWER = 0.5  # of a class's share, which may have changed
_SHARE = 0.2
# With two classes it adds nothing to the trees. It is kept ready for a third while there are fewer
# examples than this.
_YOUNG = 3000
_KNEES = (0.05, 1000.0)  # times the geometric mean of the sizes: logarithmic, and all but straight
_SAMPLE = 2000  # rows, about, from which the ranges are taken
_QUANTILES = (0.01, 0.5, 0.99)  # values are clipped twice as far from the median as the outer two
# Added to each variance, which is at most 1. The second is times the inputs for each example.
_RIDGE, _RIDGE_WHILE_FEW = 0.003, 0.1


class Whitened(NamedTuple):
    column: U8  # by input, as is the next; there are none until a fit
    curve: F64
    whitening: F32  # [axis, input], lower triangular
    means: F32  # [class, axis]
    counts: F64  # by class


class _Scratch(NamedTuple):
    """Scratch: the row in hand."""

    bent: F32  # by input
    white: F32  # by axis
    logits: F64  # by class


def _new_model(inputs: int = 0) -> Whitened:
    return Whitened(
        np.zeros(inputs, np.uint8),
        np.zeros((inputs, CENTRE + 1)),
        np.zeros((inputs, inputs), np.float32),
        np.zeros((0, inputs), np.float32),
        np.zeros(0),
    )


class Discriminant(Refitted):
    """Beside other refitted members it has no share, and so no effect, until a third class."""

    share = _SHARE
    learnt: Whitened

    def build(self) -> None:
        self.learnt, self._is_alone = _new_model(), len(self.refits.members) == 1
        self.share = _SHARE * self._is_alone

    def resize(self, sizes: Sizes) -> None:
        bent, white = np.zeros((2, COLUMNS), np.float32)
        self._work = _Scratch(bent, white, np.zeros(sizes.classes))
        self._use(self.learnt)

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._work, self.examples.point, self.votes
        return {PREDICT: (_vote, *arguments), LEARN: (_train, *arguments)}

    def fit(self, batch: Batch, classes: int, examples: int) -> Whitened:
        is_wanted = classes > 2 or examples < _YOUNG or self._is_alone
        return _fit(batch, classes) if is_wanted else _new_model()

    def take_over(self, fitted: Whitened, since: Batch) -> None:
        self._use(fitted)
        _catch_up(self.learnt, self._work, since)

    def restore(self, state: State, schema: Schema) -> None:
        check_range("column", inputs := len(state["column"]), COLUMNS + 1)
        self._use(_new_model(inputs))
        super().restore(state, schema)

    def size(self, schema: Schema) -> tuple[int, int]:
        return self.learnt.means.size, 0

    def _use(self, model: Whitened) -> None:
        classes = len(self._work.logits)
        means, counts = enlarged(model.means, classes), enlarged(model.counts, classes)
        self.learnt = model._replace(means=means, counts=counts)


@inlined
def _locate(model: Whitened, point: F32, work: _Scratch) -> None:
    """An absent value counts as the usual one."""
    curve, bent = model.curve, work.bent
    for i in range(len(model.column)):
        value, bent[i] = point[model.column[i]], 0
        if not math.isnan(value):
            whole = min(curve[i, HIGH], max(curve[i, LOW], value)) + curve[i, ORIGIN]
            size = math.log1p(abs(whole) / curve[i, KNEE])
            bent[i] = math.copysign(size, whole) - curve[i, CENTRE]
    for axis in range(len(model.column)):
        total = np.float32(0)
        for i in range(axis + 1):
            total += model.whitening[axis, i] * bent[i]
        work.white[axis] = total


@kernel
def _vote(step: Step, model: Whitened, work: _Scratch, point: Point, votes: Votes) -> bool:
    """A row that is far from every mean, as after a drift, gets a softer answer."""
    _locate(model, point.value, work)
    logits, least, classes = work.logits, math.inf, step.classes if len(model.column) else 0
    for c in range(classes):
        distance = np.float32(0)
        for axis in range(len(model.column)):
            distance += (work.white[axis] - model.means[c, axis]) ** 2
        logits[c] = distance if model.counts[c] > 0 else math.inf
        least = min(least, logits[c])
    variance = (least + _PRIOR_AXES) / (len(model.column) + _PRIOR_AXES)
    for c in range(classes):
        logits[c] = _PRIOR_POWER * math.log(max(1.0, model.counts[c])) - logits[c] / (2 * variance)
    softmax(logits, classes)
    cast_scores(logits, classes * (least < math.inf), step.classes, votes)
    return False


@kernel
def _train(step: Step, model: Whitened, work: _Scratch, point: Point, votes: Votes) -> bool:
    if len(model.column) and point.weight[0]:
        if step.former >= 0:
            _move_mean(model, point.value, work, step.former, -point.weight[0])
        if step.label >= 0:
            _move_mean(model, point.value, work, step.label, point.weight[0])
        if step.classes > 2 and not votes.weight[0]:
            votes.weight[0] = _SHARE
    return False


@inner
def _move_mean(model: Whitened, point: F32, work: _Scratch, label: int, weight: float) -> None:
    _locate(model, point, work)
    count = model.counts[label] = max(0.0, model.counts[label] + weight)
    rate = np.float32(weight / max(abs(weight), min(count, _SPAN)))
    for axis in range(len(model.column)):
        model.means[label, axis] += rate * (work.white[axis] - model.means[label, axis])


@kernel
def _catch_up(model: Whitened, work: _Scratch, batch: Batch) -> None:
    for row in range(len(batch.values) if len(model.column) else 0):
        about = batch.about[row]
        _move_mean(model, batch.values[row], work, int(about[TARGET]), float(about[WEIGHT]))


def _fit(batch: Batch, classes: int) -> Whitened:
    if not len(batch.values):
        return _new_model()
    low, high = _ranges(batch.values[:: 1 + len(batch.values) // _SAMPLE])
    used = np.flatnonzero((high > low) & ~batch.is_code)
    if not len(used):
        return _new_model()
    values = batch.values[:, used].clip(low[used], high[used]) + batch.origin[used]
    labels, weights = batch.about[:, TARGET].astype(np.int64), batch.about[:, WEIGHT].astype(float)
    weights *= 2 ** np.linspace(-0.5, 0.5, len(labels))  # the latest count double
    knees = _knees(values, labels)
    bent, centre = _bent(values, knees)
    spread = bent.std(axis=0).clip(1e-30)
    means, counts = _class_means(bent, labels, weights, classes)
    within = (bent - means[labels]) / spread * np.sqrt(weights / weights.sum())[:, None]
    ridge = _RIDGE + _RIDGE_WHILE_FEW * len(used) / len(labels)
    root = np.linalg.cholesky(within.T @ within + ridge * np.eye(len(used)))
    whitening = np.tril(np.linalg.inv(root)) / spread
    return Whitened(
        used.astype(np.uint8),
        np.column_stack((low[used], high[used], batch.origin[used], knees, centre)),
        np.ascontiguousarray(whitening, np.float32),
        np.ascontiguousarray(means @ whitening.T, np.float32),
        counts,
    )


def _ranges(sample: F32) -> tuple[F64, F64]:
    """By column. Both ends are NaN for one that has no value."""
    last = np.count_nonzero(~np.isnan(sample), axis=0) - 1
    places = np.rint(np.outer(_QUANTILES, last.clip(0))).astype(np.int64)
    low, median, high = np.take_along_axis(np.sort(sample, axis=0), places, 0).astype(float)
    return 2 * low - median, 2 * high - median


def _knees(values: F64, labels: I64) -> F64:
    sizes = abs(values)
    is_sized = sizes > 0
    logarithms = np.log(sizes, out=np.zeros_like(sizes), where=is_sized)
    choices = np.outer(_KNEES, np.exp(logarithms.sum(axis=0) / is_sized.sum(axis=0).clip(1)))
    costs = []  # minus the log-likelihood, the Jacobian included
    for knees in choices:
        bent, _ = _bent(values, knees)
        means, _ = _class_means(bent, labels, np.ones(len(labels)), labels.max() + 1)
        deviation = (bent - means[labels]).std(axis=0).clip(1e-30)
        costs.append(np.log(deviation) + np.nanmean(np.log(sizes + knees), axis=0))
    chosen: F64 = np.choose(np.argmin(costs, axis=0), choices)
    return chosen


def _bent(values: F64, knees: F64) -> tuple[F64, F64]:
    """The values about their mean, with 0 where absent, and that mean."""
    bent = np.copysign(np.log1p(abs(values) / knees), values)
    centre = np.nanmean(bent, axis=0)
    return np.nan_to_num(bent - centre), centre


def _class_means(values: F64, labels: I64, weights: F64, classes: int) -> tuple[F64, F64]:
    counts = np.bincount(labels, weights, classes).astype(float)
    sums = np.column_stack([np.bincount(labels, weights * each, classes) for each in values.T])
    return sums / counts.clip(1e-9)[:, None], counts
