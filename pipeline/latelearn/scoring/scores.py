"""Scores of the predictions that were made when the features arrived, beside two baselines."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from latelearn.core.arrays import F32, F64, I32, I64, Array, State, enlarged, from_state, to_state
from latelearn.core.compiled import inlined, kernel
from latelearn.core.steps import FINAL, PREDICT, SCORE, Steps, Table
from latelearn.models.contract import Schema
from latelearn.models.spec import ModelSpec

RECENT = 1000  # scored labels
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


class Scores:
    def __init__(self, spec: ModelSpec) -> None:
        totals = np.zeros(8, np.int64)
        totals[[_LATEST, _MAJORITY]] = -1
        self._tally = _Tally(
            totals,
            np.zeros(2),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros((RECENT, 4), np.int32),
            np.zeros(RECENT, np.float32),
        )

    @property
    def rows(self) -> int:
        return int(self._tally.totals[_ROWS])

    @property
    def learnt(self) -> int:
        return int(self._tally.totals[_LEARNT])

    def switch(self, spec: ModelSpec, renumbered: I64, classes: int) -> None:
        """Another model takes over, whose class `renumbered[c]` is the old one's c."""

    def run(self, steps: Steps, table: Table, baselines: F64, schema: Schema) -> None:
        """Score steps that the predictor has run.

        `baselines` keeps their predictions for each row of the table until its label comes.
        """
        classes = len(schema.classes)
        if classes > len(self._tally.learnt):
            by_class = ("learnt", "true", "guessed", "right")
            wider = {name: enlarged(getattr(self._tally, name), classes) for name in by_class}
            self._tally = self._tally._replace(**wider)
        if classes or table.answer.shape[1] == 1:
            _score(self._tally, steps, table, baselines)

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
def surprise(probability: float) -> float:
    return -math.log(max(probability, _LEAST_PROBABILITY))


@kernel
def _score(tally: _Tally, steps: Steps, table: Table, guesses: F64) -> None:
    totals = tally.totals
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], steps.label[step]
        if kind & PREDICT:
            guesses[row, 0], guesses[row, 1] = totals[_LATEST], totals[_MAJORITY]
            totals[_ROWS] += 1
        if kind & SCORE:
            _count_outcome(tally, table, guesses, row, label)
        if kind & FINAL:
            _count_label(tally, label)


@inlined
def _count_outcome(tally: _Tally, table: Table, guesses: F64, row: int, label: int) -> None:
    guess = int(table.answer[row, 0]) if table.answer[row, 0] >= 0 else -1
    loss = surprise(table.probabilities[row, label])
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
def _count_label(tally: _Tally, label: int) -> None:
    totals = tally.totals
    totals[_LEARNT] += 1
    totals[_LATEST] = label
    tally.learnt[label] += 1
    if totals[_MAJORITY] < 0 or tally.learnt[label] > tally.learnt[totals[_MAJORITY]]:
        totals[_MAJORITY] = label
