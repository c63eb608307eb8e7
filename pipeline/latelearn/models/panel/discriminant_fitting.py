"""Fits the discriminant to a batch of examples.

Each number is taken as it is or by its logarithm, whichever makes it likelier as a normal variable
within the classes. Logarithms turn a common factor into a common shift, which whitening removes.
"""

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.models.panel.discriminant import Discriminant, new_discriminant
from latelearn.models.panel.examples import TARGET, WEIGHT, Batch

_KNEES = (0.05, 1000.0)  # times the geometric mean of the sizes: logarithmic, and all but straight
_SAMPLE = 2000  # rows, about, from which the ranges are taken
_QUANTILES = (0.01, 0.5, 0.99)  # values are clipped twice as far from the median as the outer two
# Added to each variance, which is at most 1. The second is times the inputs for each example.
_RIDGE, _RIDGE_WHILE_FEW = 0.003, 0.1


def fit(batch: Batch, origin: F64, classes: int) -> Discriminant:
    """`origin` is by column: what its values are counted from."""
    low, high = _ranges(batch.values[:: 1 + len(batch.values) // _SAMPLE])
    used = np.flatnonzero((high > low) & ~batch.is_code)
    if not len(used):
        return new_discriminant()
    values = batch.values[:, used].clip(low[used], high[used]) + origin[used]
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
    return Discriminant(
        used.astype(np.uint8),
        np.column_stack((low[used], high[used], origin[used], knees, centre)),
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
