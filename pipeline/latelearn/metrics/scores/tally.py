"""Scores for groups of rows, from sums that can be added and taken apart again.

Any score that ranks rows will do, be it a probability or a number of points.
"""

from typing import NamedTuple, Self

import numpy as np

from latelearn.jit.arrays import F64, I64, Bools, State, fill
from latelearn.metrics.scores.probability_scores import LEAST_PROBABILITY

_ROWS, _POSITIVES, _RIGHT, _FLAGGED, _FOUND, _PREDICTED, _LOSS, _SQUARES, _TERMS = range(9)
# From 0 to 1 the bins are even in the log odds, and outside in the log of the distance.
_FURTHEST, _INNER_BINS, _OUTER_BINS = 16, 2048, 4096
_BINS = _INNER_BINS + 2 * _OUTER_BINS
_LARGEST_ERROR = 1e140  # so that the sum of squares stays finite


class Judged(NamedTuple):
    """How one model did on each of some rows."""

    terms: F64  # [term, row]
    bins: I64

    @classmethod
    def of_classes(
        cls, is_positive: Bools, is_right: Bools, is_flagged: Bools, score: F64, loss: F64
    ) -> Self:
        terms = np.zeros((_TERMS, len(score)))
        terms[_ROWS], terms[_POSITIVES], terms[_RIGHT] = 1, is_positive, is_right
        terms[_FLAGGED], terms[_FOUND] = is_flagged, is_flagged & is_positive
        terms[_PREDICTED], terms[_LOSS] = score.clip(0, 1), loss
        return cls(terms, _bins(score))

    @classmethod
    def of_numbers(cls, errors: F64) -> Self:
        terms, sizes = np.zeros((_TERMS, len(errors))), np.minimum(abs(errors), _LARGEST_ERROR)
        terms[_ROWS], terms[_LOSS], terms[_SQUARES] = 1, sizes, sizes**2
        return cls(terms, np.zeros(len(errors), np.int64))

    @property
    def weights(self) -> F64:
        return np.asarray(self.terms[_ROWS])

    @property
    def is_positive(self) -> I64:
        return np.asarray(self.terms[_POSITIVES], np.int64)

    @property
    def losses(self) -> F64:
        """The log loss, or the absolute error."""
        return np.asarray(self.terms[_LOSS])

    @property
    def squares(self) -> F64:
        return np.asarray(self.terms[_SQUARES])


class Totals(NamedTuple):
    sums: F64  # [term]
    ranks: F64  # [is positive, bin]

    @property
    def rows(self) -> float:
        return float(self.sums[_ROWS])

    @property
    def positives(self) -> float:
        return float(self.sums[_POSITIVES])

    @property
    def flagged(self) -> float:
        return float(self.sums[_FLAGGED])

    def scores(self) -> dict[str, float]:
        """By the fields of `Summary`, for both tasks. One that is not defined is NaN."""
        sums, (negatives, positives) = self.sums, self.ranks[:, ::-1]
        found, above = positives.cumsum(), (positives + negatives).cumsum()
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = negatives @ (found - positives / 2)
            precisions = (positives * found / above)[positives > 0].sum()
            scores = {
                "accuracy": sums[_RIGHT] / sums[_ROWS],
                "log_loss": sums[_LOSS] / sums[_ROWS],
                "positive_share": sums[_POSITIVES] / sums[_ROWS],
                "roc_auc": pairs / (found[-1] * negatives.sum()),
                "pr_auc": precisions / found[-1],
                "precision": sums[_FOUND] / sums[_FLAGGED],
                "recall": sums[_FOUND] / sums[_POSITIVES],
                "calibration": sums[_PREDICTED] / (sums[_POSITIVES] or np.nan),
                "flagged_share": sums[_FLAGGED] / sums[_ROWS],
                "mae": sums[_LOSS] / sums[_ROWS],
                "rmse": np.sqrt(max(0, sums[_SQUARES]) / sums[_ROWS]),
            }
        return {name: float(value) for name, value in scores.items()}

    def mirrored(self) -> "Totals":
        """Of two classes, with the other one as the positive."""
        sums, rows = self.sums.copy(), self.sums[_ROWS]
        sums[_FOUND] += rows - sums[_POSITIVES] - sums[_FLAGGED]
        sums[[_POSITIVES, _FLAGGED, _PREDICTED]] = rows - sums[[_POSITIVES, _FLAGGED, _PREDICTED]]
        return Totals(sums, self.ranks[::-1, ::-1])

    def recall_at(self, flagged: float) -> float:
        """If that many rows were flagged, from the highest score down."""
        ranks = np.pad(self.ranks[:, ::-1], ((0, 0), (1, 0))).cumsum(axis=1)
        return float(np.interp(flagged, ranks.sum(axis=0), ranks[1]) / (ranks[1, -1] or np.nan))


class Tally:
    def __init__(self, groups: int) -> None:
        self.sums, self.ranks = np.zeros((groups, _TERMS)), np.zeros((groups, 2, _BINS))

    def add(self, groups: I64, rows: Judged, weights: F64 | float = 1.0) -> None:
        """A negative weight takes a row back."""
        np.add.at(self.sums, groups, (rows.terms * weights).T)
        np.add.at(self.ranks, (groups, rows.is_positive, rows.bins), weights)

    def clear(self, groups: I64) -> None:
        self.sums[groups] = self.ranks[groups] = 0

    def state(self) -> State:
        """Most bins are empty, so only the others are stored."""
        places = np.flatnonzero(self.ranks).astype(np.int32)
        return {"sums": self.sums.copy(), "places": places, "weights": self.ranks.take(places)}

    def restore(self, state: State) -> None:
        fill({"sums": self.sums}, state)
        self.ranks.put(state["places"], state["weights"])

    def halve(self) -> None:
        """Join the groups in pairs, which leaves the second half empty."""
        for array in self.sums, self.ranks:
            array[: len(array) // 2], array[len(array) // 2 :] = array[::2] + array[1::2], 0

    def totals(self, groups: I64) -> Totals:
        return Totals(self.sums[groups].sum(axis=0), self.ranks[groups].sum(axis=0))

    def without_each(self, groups: I64) -> list[Totals]:
        """For each of these groups, the totals of the others."""
        sums, ranks = self.totals(groups)
        return [Totals(sums - self.sums[group], ranks - self.ranks[group]) for group in groups]


def log_losses(chances: F64) -> F64:
    """From the probability that each row's true class was given."""
    return np.asarray(-np.log(chances.clip(LEAST_PROBABILITY, 1)))


def _bins(scores: F64) -> I64:
    inside = scores.clip(0, 1)
    with np.errstate(divide="ignore"):
        log_odds = (np.log(inside) - np.log1p(-inside)).clip(-_FURTHEST, _FURTHEST)
    beyond = np.sign(scores - inside) * np.log1p(abs(scores - inside)).clip(0, _FURTHEST)
    place = (log_odds * _INNER_BINS / 2 + beyond * _OUTER_BINS) / _FURTHEST + _BINS / 2
    return np.asarray(place.clip(0, _BINS - 1), np.int64)
