"""The scores of a regressor, beside guessing the latest label and the mean of all so far."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, State, copied, fill
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.join.steps import FINAL, PREDICT, RESCORE, SCORE, Steps
from latelearn.metrics.scores.summary import (
    LATEST_GUESS,
    NUMBER,
    RECENT,
    USUAL_GUESS,
    Summary,
    ratio,
)

_LARGEST = 1e140  # an error is cut off here, so that the sum of squares stays finite
# Terms are summed apart by their size. Otherwise a wild label would round all others away, and
# they would stay lost when a correction took it back.
_SIZES, _DOUBLINGS_A_SIZE = 48, 8

_SCORED, _LABELS, _LABEL_SUM, _LATEST = range(4)
_ERROR, _LATEST_ERROR, _MEAN_ERROR, _COVERED, _WIDTH = range(5)
# Every term is a size, so estimates and labels are summed apart above and below 0.
_ESTIMATE, _ESTIMATE_BELOW, _LABEL, _LABEL_BELOW, _TERMS = range(5, 10)
_COUNT, _SUM, _SQUARES = range(3)


class _Tally(NamedTuple):
    totals: F64
    sums: F64  # [_COUNT..., term, size]
    recent: F64  # [term, label]: a ring; NaN where the row had no such guess
    withdrawn: F64  # [1]: of the labels that had been scored


class NumberScores:
    def __init__(self) -> None:
        totals, recent = np.array([0, 0, 0, np.nan]), np.full((_TERMS, RECENT), np.nan)
        self._tally = _Tally(totals, np.zeros((3, _TERMS, _SIZES)), recent, np.zeros(1))

    def run(self, steps: Steps, answers: F64, kept: F64) -> None:
        _score(self._tally, steps, answers, kept)

    def overall(self) -> Summary:
        return _summary(
            int(self._tally.totals[_SCORED] - self._tally.withdrawn[0]),
            *self._tally.sums.sum(axis=2),
        )

    def recent(self) -> Summary:
        totals, recent = self._tally.totals, self._tally.recent
        terms, counts = np.fmax(recent, 0), (recent >= 0).sum(axis=1)
        scored = min(RECENT, int(totals[_SCORED]))
        return _summary(scored, counts, terms.sum(axis=1), (terms * terms).sum(axis=1))

    def state(self) -> State:
        return copied(self._arrays())

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)

    def _arrays(self) -> State:
        return {
            "totals": self._tally.totals,
            "sums": self._tally.sums,
            "recent": self._tally.recent,
            "withdrawn": self._tally.withdrawn,
        }


def _summary(scored: int, counts: F64, sums: F64, squares: F64) -> Summary:
    means = list(map(ratio, sums.clip(0), counts))
    roots = list(map(ratio, np.sqrt(squares.clip(0)), np.sqrt(counts)))
    return Summary(
        scored=scored,
        unanswered=scored - int(counts[_ERROR]),
        mae=means[_ERROR],
        rmse=roots[_ERROR],
        sum_ratio=ratio(sums[_ESTIMATE] - sums[_ESTIMATE_BELOW], sums[_LABEL] - sums[_LABEL_BELOW]),
        coverage=means[_COVERED],
        interval_width=means[_WIDTH],
        last_value_mae=means[_LATEST_ERROR],
        last_value_rmse=roots[_LATEST_ERROR],
        running_mean_mae=means[_MEAN_ERROR],
        running_mean_rmse=roots[_MEAN_ERROR],
    )


@kernel
def _score(tally: _Tally, steps: Steps, answers: F64, kept: F64) -> None:
    totals = tally.totals
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        label, former = steps.target[step], steps.replaces[step]
        if kind & PREDICT:
            kept[row, LATEST_GUESS] = totals[_LATEST]
            kept[row, USUAL_GUESS] = totals[_LABEL_SUM] / totals[_LABELS]
        if kind & FINAL and math.isnan(former):
            totals[_LABELS] += 1
            totals[_LABEL_SUM] += label
            totals[_LATEST] = label
        elif kind & FINAL and math.isnan(label):
            totals[_LABELS] -= 1
            totals[_LABEL_SUM] -= former
            tally.withdrawn[0] += kind & SCORE != 0
        elif kind & FINAL:
            totals[_LABEL_SUM] += label - former
        if kind & RESCORE:
            _count(tally, answers[row], kept[row], former, whole(-1))
        elif kind & SCORE:
            kept[row, NUMBER] = totals[_SCORED]
            totals[_SCORED] += 1
        if kind & SCORE:
            _count(tally, answers[row], kept[row], label, whole(1))


@inner
def _count(tally: _Tally, answer: F64, kept: F64, label: float, sign: int) -> None:
    """The baselines are scored on the rows that the model answered."""
    low, high, number = answer[1], answer[2], int(kept[NUMBER])
    covered = np.nan if math.isnan(low) or math.isnan(label) else 1.0 * (low <= label <= high)
    latest, mean = kept[LATEST_GUESS], kept[USUAL_GUESS]
    errors = label - answer[0], label - latest, label - mean, covered, high - low
    parts = max(0.0, answer[0]), min(0.0, answer[0]), max(0.0, label), min(0.0, label)
    for term, value in enumerate(errors + parts):
        size = np.nan if math.isnan(answer[0] + value + label) else min(abs(value), _LARGEST)
        if tally.totals[_SCORED] - number <= RECENT:
            tally.recent[term, number % RECENT] = size
        if not math.isnan(size):
            _add(tally.sums, term, size, sign)


@inlined
def _add(sums: F64, term: int, value: float, sign: int) -> None:
    place = math.log2(max(value, 1e-300)) / _DOUBLINGS_A_SIZE + _SIZES / 2
    at = int(min(max(place, 0.0), _SIZES - 1.0))
    sums[_COUNT, term, at] += sign
    is_in_use = sums[_COUNT, term, at] > 0
    sums[_SUM, term, at] = (sums[_SUM, term, at] + sign * value) * is_in_use
    sums[_SQUARES, term, at] = (sums[_SQUARES, term, at] + sign * value * value) * is_in_use
