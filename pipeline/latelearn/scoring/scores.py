"""Scores of the predictions that were made when the features arrived, beside two baselines."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from latelearn.core.arrays import F32, F64, I32, I64, Array, State, enlarged, from_state, to_state
from latelearn.core.compiled import inlined, kernel
from latelearn.join.kernel import Plan
from latelearn.models.contract import LEARN, PREDICT

RECENT = 1000  # scored labels
DELAY_BUCKETS = (0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21600.0, 86400.0, 604800.0, 2592000.0)
_LEAST_PROBABILITY = 1e-7  # what a class gets in the log loss when it was given none

_ROWS, _LEARNT, _SCORED, _NO_CHANGE_RIGHT, _MAJORITY_RIGHT, _KNOWN, _LATEST, _MAJORITY = range(8)
_TRUTH, _GUESS, _NO_CHANGE_GUESS, _MAJORITY_GUESS = range(4)
_LOSS, _DELAY = range(2)


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Scores over some labels. Each is None while there are none."""

    scored: int = 0
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    kappa: float | None = None
    log_loss: float | None = None
    no_change_accuracy: float | None = None
    majority_accuracy: float | None = None


class _Tally(NamedTuple):
    totals: I64
    sums: F64
    learnt: I64  # by class, as are the next three
    true: I64
    guessed: I64
    right: I64
    recent: I32  # a ring: [label, (truth, guess, no-change guess, majority guess)]
    recent_loss: F32
    delays: I64  # by bucket, the last being unbounded


class Scores:
    def __init__(self, known_classes: int = 0) -> None:
        totals = np.zeros(8, np.int64)
        totals[[_KNOWN, _LATEST, _MAJORITY]] = known_classes, -1, -1
        self._tally = _Tally(
            totals,
            np.zeros(2),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros((RECENT, 4), np.int32),
            np.zeros(RECENT, np.float32),
            np.zeros(len(DELAY_BUCKETS) + 1, np.int64),
        )

    @property
    def rows(self) -> int:
        return int(self._tally.totals[_ROWS])

    @property
    def learnt(self) -> int:
        return int(self._tally.totals[_LEARNT])

    def run(
        self, plan: Plan, probabilities: F32, guesses: I32, classes: int, rows: int
    ) -> tuple[I32, I32]:
        """Score a plan that the model has run. Returns each new row's known and best class.

        `guesses` keeps the baselines' predictions for each row of the table until its label comes.
        """
        if classes > len(self._tally.learnt):
            by_class = ("learnt", "true", "guessed", "right")
            wider = {name: enlarged(getattr(self._tally, name), classes) for name in by_class}
            self._tally = self._tally._replace(**wider)
        known, best = np.empty((2, rows), np.int32)
        _score(self._tally, plan, probabilities, guesses, known, best)
        return known, best

    def overall(self) -> Summary:
        tally = self._tally
        baselines = tally.totals[[_NO_CHANGE_RIGHT, _MAJORITY_RIGHT]]
        return summarise(tally.true, tally.guessed, tally.right, tally.sums[_LOSS], *baselines)

    def recent(self) -> Summary:
        size, classes = min(RECENT, self._tally.totals[_SCORED]), len(self._tally.true)
        truth, guess, no_change, majority = self._tally.recent[:size].T
        counted = (truth, guess[guess >= 0], truth[truth == guess])
        true, guessed, right = (np.bincount(part, minlength=classes) for part in counted)
        loss = float(self._tally.recent_loss[:size].sum())
        baselines = (truth == no_change).sum(), (truth == majority).sum()
        return summarise(true, guessed, right, loss, *baselines)

    def delays(self) -> tuple[list[int], float]:
        """Labels in each of `DELAY_BUCKETS` and beyond, and the sum of their delays."""
        return self._tally.delays.tolist(), float(self._tally.sums[_DELAY])

    def state(self) -> State:
        return to_state(self._tally)

    def restore(self, state: State) -> None:
        self._tally = from_state(self._tally, state)


def summarise(
    true: Array, guessed: Array, right: Array, loss: float, no_change: int, majority: int
) -> Summary:
    """From counts by class, the summed log loss, and how often each baseline was right."""
    if not (scored := int(true.sum())):
        return Summary()
    accuracy = int(right.sum()) / scored
    by_chance = float((true / scored) @ (guessed / scored))
    return Summary(
        scored=scored,
        accuracy=accuracy,
        balanced_accuracy=float((right[true > 0] / true[true > 0]).mean()),
        kappa=(accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0,
        log_loss=float(loss) / scored,
        no_change_accuracy=int(no_change) / scored,
        majority_accuracy=int(majority) / scored,
    )


@inlined
def best_class(probabilities: F32, row: int, classes: int) -> int:
    """The first of the likeliest classes, or -1 if the row came before any was known."""
    best, highest = -1, 0.0
    for c in range(classes):
        if probabilities[row, c] > highest:
            best, highest = c, probabilities[row, c]
    return best


@inlined
def surprise(probability: float) -> float:
    return -math.log(max(probability, _LEAST_PROBABILITY))


@kernel
def _score(
    tally: _Tally, plan: Plan, probabilities: F32, guesses: I32, known: I32, best: I32
) -> None:
    totals, predicted = tally.totals, 0
    for step in range(len(plan.scored)):
        kind, row, label = plan.steps.kind[step], plan.steps.row[step], plan.steps.label[step]
        if kind & PREDICT:
            guesses[row, 0], guesses[row, 1] = totals[_LATEST], totals[_MAJORITY]
            known[predicted] = totals[_KNOWN]
            best[predicted] = best_class(probabilities, row, totals[_KNOWN])
            predicted += 1
        elif kind == LEARN:
            if plan.scored[step]:
                _count_outcome(tally, probabilities, guesses, row, label)
            _count_label(tally, label, plan.delay[step])
    totals[_ROWS] += predicted


@inlined
def _count_outcome(tally: _Tally, probabilities: F32, guesses: I32, row: int, label: int) -> None:
    guess = best_class(probabilities, row, tally.totals[_KNOWN])
    loss = surprise(probabilities[row, label])
    tally.true[label] += 1
    tally.right[label] += guess == label
    if guess >= 0:
        tally.guessed[guess] += 1
    tally.sums[_LOSS] += loss
    tally.totals[_NO_CHANGE_RIGHT] += guesses[row, 0] == label
    tally.totals[_MAJORITY_RIGHT] += guesses[row, 1] == label
    at, recent = tally.totals[_SCORED] % RECENT, tally.recent
    recent[at, _TRUTH], recent[at, _GUESS] = label, guess
    recent[at, _NO_CHANGE_GUESS], recent[at, _MAJORITY_GUESS] = guesses[row, 0], guesses[row, 1]
    tally.recent_loss[at] = loss
    tally.totals[_SCORED] += 1


@inlined
def _count_label(tally: _Tally, label: int, delay: float) -> None:
    totals = tally.totals
    totals[_LEARNT] += 1
    totals[_KNOWN] = max(totals[_KNOWN], label + 1)
    totals[_LATEST] = label
    tally.learnt[label] += 1
    if totals[_MAJORITY] < 0 or tally.learnt[label] > tally.learnt[totals[_MAJORITY]]:
        totals[_MAJORITY] = label
    bucket = 0
    for bound in DELAY_BUCKETS:
        bucket += delay > bound
    tally.delays[bucket] += 1
    tally.sums[_DELAY] += delay
