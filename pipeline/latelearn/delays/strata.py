"""Sorts rows by the delay that their features promise, such as a booking's lead time.

Such a delay does no harm by itself, even if the feature also predicts the label. So classes are
compared, and brought into balance, within a stratum.
"""

from typing import NamedTuple

import numpy as np

from latelearn.delays.groups import centred, cohorts, ranks
from latelearn.delays.sample import DELAY, NUMBER, TARGET, Sample
from latelearn.jit.arrays import F64, I64, Array, Bools, enlarged

MOST_STRATA = 6
_LEAST_LABELS, _COHORT = 60, 200
_MOST_FEATURES, _LEAST_ERRORS = 12, 4.0  # standard errors, of a feature's link to the delay
_LEAST_EXPLAINED = 0.2  # of the variance of the delay's logarithm
_RIDGE, _NOISE = 0.01, 3.0  # the second in variances of a slope
_MOST_CLASSES = 3  # the commonest, that are tried


class Strata(NamedTuple):
    coefficients: F64  # by feature index, for as many as there were
    edges: F64  # between the strata's scores

    def scores(self, sample: Sample) -> F64:
        return (
            _scores(self.coefficients, sample) if len(self.edges) else np.zeros(len(sample.records))
        )

    def of(self, scores: F64) -> I64:
        return np.searchsorted(self.edges, scores)


ONE_STRATUM = Strata(np.zeros(0), np.zeros(0))


def fit_strata(sample: Sample, has_classes: bool, is_usable: Bools) -> Strata:
    """By the class whose delay the features tell best, as a stay's is told by its departure."""
    kinds = sample.records[:, TARGET] * has_classes  # NaN for a row with no label
    counts = np.bincount(kinds[sample.has_label].astype(np.int64))
    candidates = [
        coefficients
        for kind in np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
        if counts[kind] >= _LEAST_LABELS
        for coefficients in _regressions(sample.take(kinds == kind), is_usable)
    ]
    if not candidates:
        return ONE_STRATUM
    # Labelled rows are the quick ones, so the choice goes by all. Those that wait rank last.
    groups = cohorts(np.zeros(len(kinds)), sample.records[:, NUMBER], _COHORT)
    lateness = ranks(np.nan_to_num(sample.records[:, DELAY], nan=1e300), groups)
    all_scores = [_scores(each, sample) for each in candidates]
    best = int(np.argmax([_correlation(centred(each, groups), lateness) for each in all_scores]))
    coefficients, scores = candidates[best], all_scores[best]
    edges = np.quantile(scores, np.arange(1, MOST_STRATA) / MOST_STRATA)
    # Many rows may have one score. An edge must not split them by a rounding error.
    return Strata(coefficients, np.unique(edges + 1e-4 * scores.std()))


def _correlation(first: F64, second: F64) -> float:
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-300))


def _regressions(labelled: Sample, is_usable: Bools) -> list[F64]:
    """Coefficients for the delay's logarithm within cohorts, that explain enough of it.

    One regression has the best feature alone, which holds up further beyond the delays seen.
    """
    delays, size = labelled.records[:, DELAY], len(labelled.records)
    if not delays.any():
        return []
    groups = cohorts(np.zeros(size), labelled.records[:, NUMBER], _COHORT)
    target = centred(np.log(delays + np.quantile(delays[delays > 0], 0.1)), groups)
    if target.var() < 1e-3 or not len(chosen := _likeliest_features(labelled, target, is_usable)):
        return []
    places = np.full(len(is_usable), len(chosen))
    places[chosen] = np.arange(len(chosen))
    columns = np.zeros((len(chosen) + 1, size))
    columns[places[labelled.indices], labelled.rows_of_entries()] = labelled.values
    inputs = np.stack([centred(column, groups) for column in columns[:-1]])
    alone = int(np.argmax([abs(_correlation(column, target)) for column in inputs]))
    found = []
    for part in slice(alone, alone + 1), slice(None):
        gram = inputs[part] @ inputs[part].T
        ridge = np.diag(_RIDGE * gram.diagonal() + 1e-9)
        weights = np.linalg.solve(gram + ridge, inputs[part] @ target)
        found.append(np.bincount(chosen[part], weights, len(is_usable)).astype(np.float64))
    # A feature may have more categories than were chosen. Each gets what the others leave over.
    found[-1] += _slopes(labelled, target - weights @ inputs, is_usable)
    left = [centred(_scores(each, labelled), groups) - target for each in found]
    most = (1 - _LEAST_EXPLAINED) * target.var()
    return [each for each, errors in zip(found, left, strict=True) if errors.var() < most]


def _slopes(labelled: Sample, target: F64, is_usable: Bools) -> F64:
    """Each feature's own, shrunk by its noise."""
    values, size = labelled.values.astype(np.float64), len(is_usable)
    sums = np.bincount(labelled.indices, values * target[labelled.rows_of_entries()], size)
    squares = np.bincount(labelled.indices, values**2, size) + 1e-300
    signal = (1 - _NOISE * target.var() * squares / (sums**2 + 1e-300)).clip(0)
    return np.asarray(is_usable * signal * sums / squares)


def _scores(coefficients: F64, sample: Sample) -> F64:
    terms = (
        enlarged(coefficients, sample.indices.max(initial=0) + 1)[sample.indices] * sample.values
    )
    return np.asarray(np.bincount(sample.rows_of_entries(), terms, len(sample.records)), float)


def _likeliest_features(labelled: Sample, target: F64, is_usable: Bools) -> I64:
    def mean(values: Array) -> Array:
        return np.bincount(labelled.indices, values, len(is_usable)) / len(target)

    values = labelled.values.astype(np.float64)
    variances = mean(values**2) - mean(values) ** 2
    covariances = mean(values * target[labelled.rows_of_entries()])
    errors = abs(covariances) * np.sqrt(len(target) / (variances.clip(1e-9) * target.var()))
    best = np.argsort(-errors * is_usable, kind="stable")[:_MOST_FEATURES]
    return np.asarray(best[is_usable[best] & (errors[best] > _LEAST_ERRORS)])
