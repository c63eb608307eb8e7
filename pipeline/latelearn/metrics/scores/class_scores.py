"""The scores of a classifier, beside guessing the latest label and the commonest one."""

import math
from typing import Any, NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import (
    F64,
    I32,
    I64,
    Array,
    State,
    copied,
    enlarged,
    fill,
    prefixed,
    section,
)
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.join.steps import FINAL, PREDICT, RESCORE, SCORE, Steps
from latelearn.metrics.scores import probability_scores
from latelearn.metrics.scores.kept import LATEST_GUESS, USUAL_GUESS, Kept
from latelearn.metrics.scores.probability_scores import (
    OVERALL,
    WINDOW,
    Outcome,
    ProbabilityScores,
    advance,
    count_outcome,
    new_probability_scores,
    note_answer,
)
from latelearn.metrics.scores.summary import RECENT, Summary, added
from latelearn.models.spec import ModelSpec
from latelearn.predicting.positive import NamedClass

_SCORED, _STANDING, _UNANSWERED, _LATEST, _MAJORITY = range(5)  # standing: scored and not withdrawn
_NO_CHANGE, _USUAL = range(2)
_LABELS, _TRUE, _GUESSED, _RIGHT = range(4)


class _Tally(NamedTuple):
    totals: I64
    by_class: F64  # [class, _LABELS...], by weight, as is the next
    baselines_right: F64
    recent: I32  # a ring: [label, (truth, guess, no-change guess, majority guess)]
    recent_weights: F64


class ClassScores:
    def __init__(self, spec: ModelSpec) -> None:
        self._tally = _Tally(
            np.array([0, 0, 0, -1, -1], np.int64),
            np.zeros((0, 4)),
            np.zeros(2),
            np.zeros((RECENT, 4), np.int32),
            np.zeros(RECENT),
        )
        self._probabilities, self._named = new_probability_scores(), NamedClass(spec.positive)
        self._has_amounts = bool(spec.amount)

    def run(self, steps: Steps, table: Table, kept: Kept, schema: Schema, amounts: F64) -> None:
        tally, probabilities, known = self._tally, self._probabilities, len(self._tally.by_class)
        tracked, wanted = (
            probability_scores.tracked(probabilities),
            self._named.among(schema.classes),
        )
        if wanted < 0 and not self._named.is_chosen:
            wanted = max(0, tracked)
        if wanted != tracked:
            is_new = not 0 <= wanted < known
            probability_scores.track(probabilities, wanted, tally.totals[_SCORED], is_new=is_new)
        if known < len(schema.classes):
            self._tally = tally._replace(by_class=enlarged(tally.by_class, len(schema.classes)))
        _score(self._tally, probabilities, self._named.is_chosen, steps, table, kept, amounts)

    def window_starts(self) -> I64:
        return probability_scores.window_starts(self._probabilities)

    def guess_at_first(self, label: int) -> None:
        if self._tally.totals[_LATEST] < 0:
            self._tally.totals[_LATEST] = self._tally.totals[_MAJORITY] = label

    def switch(self, spec: ModelSpec, renumbered: I64, classes: int) -> None:
        totals, former, _, recent, _ = self._tally
        by_class = np.zeros((classes, 4))
        np.add.at(by_class, renumbered[: len(former)], former)
        or_none = np.append(renumbered, -1)
        totals[_LATEST:] = or_none[totals[_LATEST:]]
        recent[: totals[_SCORED]] = or_none[recent[: totals[_SCORED]]]
        probability_scores.renumber(self._probabilities, renumbered)
        self._tally = self._tally._replace(by_class=by_class)
        self._named, self._has_amounts = NamedClass(spec.positive), bool(spec.amount)

    def overall(self, positive: int) -> Summary:
        totals, by_class, baselines, _, _ = self._tally
        true, guessed, right = by_class.T[_TRUE:]
        counts = {"scored": int(totals[_STANDING]), "unanswered": int(totals[_UNANSWERED])}
        accuracies = _accuracies(true, guessed, right, baselines)
        return self._summary(counts | accuracies, OVERALL, positive)

    def recent(self, positive: int) -> Summary:
        totals, by_class, _, recent, weights = self._tally
        standing = np.flatnonzero(recent[: totals[_SCORED], 0] >= 0)
        (truth, guess, *others), weights = recent[standing].T, weights[standing]
        true = np.bincount(truth, weights, len(by_class))
        guessed = np.bincount(guess + 1, weights, len(by_class) + 1)[1:]
        right = np.bincount(truth, weights * (truth == guess), len(by_class))
        counts = {"scored": len(truth), "unanswered": int(np.count_nonzero(guess < 0))}
        accuracies = _accuracies(true, guessed, right, (truth == others) @ weights)
        return self._summary(counts | accuracies, WINDOW, positive)

    def state(self) -> State:
        probabilities = probability_scores.stored(self._probabilities)
        return copied(self._arrays()) | prefixed("probabilities", probabilities)

    def restore(self, state: State) -> None:
        self._tally = self._tally._replace(by_class=np.zeros((len(state["by_class"]), 4)))
        fill(self._arrays(), state)
        probability_scores.restore(self._probabilities, section("probabilities", state))

    def _arrays(self) -> State:
        return self._tally._asdict()

    def _summary(self, fields: dict[str, Any], blocks: slice, positive: int) -> Summary:
        scores, tracked = self._probabilities, probability_scores.tracked(self._probabilities)
        is_mirrored = {tracked, positive} == {0, 1} and len(self._tally.by_class) == 2
        if is_mirrored or positive == tracked >= 0:
            fields |= probability_scores.of_class(
                scores, blocks, is_mirrored=is_mirrored, has_amounts=self._has_amounts
            )
        return Summary(**fields, log_loss=probability_scores.log_loss(scores, blocks))


def _accuracies(true: Array, guessed: Array, right: Array, baselines: Array) -> dict[str, Any]:
    """From weights by class, and those of the rows on which each baseline was right."""
    if not (scored := float(true.sum())):
        return {}
    accuracy = float(right.sum()) / scored
    by_chance = float((true / scored) @ (guessed / scored))
    return {
        "accuracy": accuracy,
        "balanced_accuracy": float((right[true > 0] / true[true > 0]).mean()),
        "kappa": (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0,
        "no_change_accuracy": float(baselines[_NO_CHANGE]) / scored,
        "majority_accuracy": float(baselines[_USUAL]) / scored,
    }


@inlined
def guess_of(table: Table, row: int) -> int:
    """The class that the row was answered with, or -1."""
    return int(table.answer[row, 0]) if table.answer[row, 0] >= 0 else -1


@kernel
def _score(
    tally: _Tally,
    scores: ProbabilityScores,
    is_chosen: bool,
    steps: Steps,
    table: Table,
    kept: Kept,
    amounts: F64,
) -> None:
    totals = tally.totals
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], whole(steps.label[step])
        weight, amount = steps.weight[step], 0.0
        if len(amounts) and not math.isnan(amounts[row]):
            amount = amounts[row]
        if kind & PREDICT:
            kept.guesses[row, LATEST_GUESS] = totals[_LATEST]
            kept.guesses[row, USUAL_GUESS] = totals[_MAJORITY]
            if guess_of(table, row) >= 0:
                note_answer(scores, guess_of(table, row), weight)
        former = int(steps.replaces[step]) if steps.replaces[step] >= 0 else -1
        if kind & FINAL:
            _count_label(tally, label, former, weight)
        if kind & RESCORE:
            _count(tally, scores, table, kept, row, (former, weight, amount), whole(-1))
            if label >= 0:
                _count(tally, scores, table, kept, row, (label, weight, amount), whole(1))
        elif kind & SCORE:
            kept.number[row] = totals[_SCORED]
            totals[_SCORED] += 1
            _count(tally, scores, table, kept, row, (label, weight, amount), whole(1))
            advance(scores, totals[_SCORED], label, totals[_MAJORITY], is_chosen)


@inlined
def _count(
    tally: _Tally,
    scores: ProbabilityScores,
    table: Table,
    kept: Kept,
    row: int,
    truth: tuple[int, float, float],
    sign: int,
) -> None:
    totals, by_class, baselines, recent, recent_weights = tally
    label, weight, amount = truth
    guess, number = guess_of(table, row), kept.number[row]
    no_change, majority = int(kept.guesses[row, LATEST_GUESS]), int(kept.guesses[row, USUAL_GUESS])
    change = sign * weight
    totals[_STANDING] += sign
    totals[_UNANSWERED] += sign * (guess < 0)
    by_class[label, _TRUE] = added(by_class[label, _TRUE], change)
    by_class[label, _RIGHT] = added(by_class[label, _RIGHT], change * (guess == label))
    baselines[_NO_CHANGE] = added(baselines[_NO_CHANGE], change * (no_change == label))
    baselines[_USUAL] = added(baselines[_USUAL], change * (majority == label))
    if guess >= 0:
        by_class[guess, _GUESSED] = added(by_class[guess, _GUESSED], change)
        outcome = Outcome(guess, label, number, weight, amount)
        count_outcome(scores, table.probabilities[row], outcome, sign)
    if totals[_SCORED] - number <= RECENT:
        at = number % RECENT
        recent[at, 0], recent[at, 1] = label if sign > 0 else -1, guess
        recent[at, 2], recent[at, 3] = no_change, majority
        recent_weights[at] = weight


@inlined
def _count_label(tally: _Tally, label: int, former: int, weight: float) -> None:
    """What the baselines learn. A correction is old news, and so is not the latest label."""
    totals, counts = tally.totals, tally.by_class[:, _LABELS]
    counts[label] += weight * (label >= 0)
    if former < 0:
        totals[_LATEST] = label
        if totals[_MAJORITY] < 0 or counts[label] > counts[totals[_MAJORITY]]:
            totals[_MAJORITY] = label
        return
    counts[former] = added(counts[former], -weight)
    for other in range(len(counts)):
        if counts[other] > counts[totals[_MAJORITY]]:
            totals[_MAJORITY] = other
