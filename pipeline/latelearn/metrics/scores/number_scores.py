"""The scores of a regressor, beside guessing the latest label and the mean of all so far."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64, State, copied, fill
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.join.steps import FINAL, PREDICT, RESCORE, SCORE, Steps
from latelearn.metrics.scores.kept import LATEST_GUESS, USUAL_GUESS, Kept
from latelearn.metrics.scores.summary import RECENT, Summary, added, ratio

_LARGEST = 1e140  # an error is cut off here, so that the sum of squares stays finite
# Terms are summed apart by their size. Otherwise a wild label would round all others away, and
# they would stay lost when a correction took it back.
_SIZES, _DOUBLINGS_A_SIZE = 48, 8

_SCORED, _LABELS, _LABEL_SUM, _LATEST = range(4)
_ERROR, _LATEST_ERROR, _MEAN_ERROR, _COVERED, _WIDTH = range(5)
# Every term is a size, so estimates and labels are summed apart above and below 0.
_ESTIMATE, _ESTIMATE_BELOW, _LABEL, _LABEL_BELOW, _TERMS = range(5, 10)
_WEIGHT, _SUM, _SQUARES = range(3)
_ROWS, _ANSWERED = range(2)  # of the rows that were scored and not withdrawn
_BLOCKS = 5  # as which others may keep the recent window; one of them is open


class _Tally(NamedTuple):
    totals: F64
    sums: F64  # [_WEIGHT..., term, size]
    recent: F64  # [term, label]: a ring; NaN where the row had no such guess
    recent_weights: F64
    standing: I64


class NumberScores:
    def __init__(self) -> None:
        totals, recent = np.array([0, 0, 0, np.nan]), np.full((_TERMS, RECENT), np.nan)
        sums = np.zeros((3, _TERMS, _SIZES))
        self._tally = _Tally(totals, sums, recent, np.zeros(RECENT), np.zeros(2, np.int64))

    def run(self, steps: Steps, answers: F64, kept: Kept) -> None:
        _score(self._tally, steps, answers, kept)

    def window_starts(self) -> I64:
        size, places = RECENT // (_BLOCKS - 1), np.arange(_BLOCKS)
        latest = int(self._tally.totals[_SCORED]) // size
        return (latest - (latest - places) % _BLOCKS) * size

    def overall(self) -> Summary:
        scored, answered = self._tally.standing.tolist()
        return _summary(scored, answered, *self._tally.sums.sum(axis=2))

    def recent(self) -> Summary:
        totals, _, recent, weights, _ = self._tally
        terms, is_counted = np.fmax(recent, 0), recent >= 0
        scored, answered = min(RECENT, int(totals[_SCORED])), int(is_counted[_ERROR].sum())
        return _summary(scored, answered, is_counted @ weights, terms @ weights, terms**2 @ weights)

    def state(self) -> State:
        return copied(self._arrays())

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)

    def _arrays(self) -> State:
        return self._tally._asdict()


def _summary(scored: int, answered: int, weights: F64, sums: F64, squares: F64) -> Summary:
    means = list(map(ratio, sums.clip(0), weights))
    roots = list(map(ratio, np.sqrt(squares.clip(0)), np.sqrt(weights)))
    return Summary(
        scored=scored,
        unanswered=scored - answered,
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
def _score(tally: _Tally, steps: Steps, answers: F64, kept: Kept) -> None:
    totals = tally.totals
    for step in range(len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        label, former, weight = steps.target[step], steps.replaces[step], steps.weight[step]
        if kind & PREDICT:
            kept.guesses[row, LATEST_GUESS] = totals[_LATEST]
            kept.guesses[row, USUAL_GUESS] = totals[_LABEL_SUM] / totals[_LABELS]
        if kind & FINAL and math.isnan(former):
            totals[_LABELS] += weight
            totals[_LABEL_SUM] += weight * label
            totals[_LATEST] = label
        elif kind & FINAL and math.isnan(label):
            totals[_LABELS] = added(totals[_LABELS], -weight)
            totals[_LABEL_SUM] -= weight * former
        elif kind & FINAL:
            totals[_LABEL_SUM] += weight * (label - former)
        if kind & RESCORE:
            _count(tally, answers[row], kept, row, former, weight, whole(-1))
        elif kind & SCORE:
            kept.number[row] = totals[_SCORED]
            totals[_SCORED] += 1
        if kind & SCORE:
            _count(tally, answers[row], kept, row, label, weight, whole(1))


@inner
def _count(
    tally: _Tally, answer: F64, kept: Kept, row: int, label: float, weight: float, sign: int
) -> None:
    """The baselines are scored on the rows that the model answered."""
    low, high, number = answer[1], answer[2], kept.number[row]
    covered = np.nan if math.isnan(low) or math.isnan(label) else 1.0 * (low <= label <= high)
    latest, mean = kept.guesses[row, LATEST_GUESS], kept.guesses[row, USUAL_GUESS]
    errors = label - answer[0], label - latest, label - mean, covered, high - low
    parts = max(0.0, answer[0]), min(0.0, answer[0]), max(0.0, label), min(0.0, label)
    tally.standing[_ROWS] += sign * (not math.isnan(label))
    tally.standing[_ANSWERED] += sign * (not math.isnan(errors[0]))
    for term, value in enumerate(errors + parts):
        size = np.nan if math.isnan(answer[0] + value + label) else min(abs(value), _LARGEST)
        if tally.totals[_SCORED] - number <= RECENT:
            tally.recent[term, number % RECENT] = size
            tally.recent_weights[number % RECENT] = weight
        if not math.isnan(size):
            _add(tally.sums, term, size, sign * weight)


@inlined
def _add(sums: F64, term: int, value: float, change: float) -> None:
    place = math.log2(max(value, 1e-300)) / _DOUBLINGS_A_SIZE + _SIZES / 2
    at = int(min(max(place, 0.0), _SIZES - 1.0))
    sums[_WEIGHT, term, at] = added(sums[_WEIGHT, term, at], change)
    is_in_use = sums[_WEIGHT, term, at] > 0
    sums[_SUM, term, at] = (sums[_SUM, term, at] + change * value) * is_in_use
    sums[_SQUARES, term, at] = (sums[_SQUARES, term, at] + change * value * value) * is_in_use
