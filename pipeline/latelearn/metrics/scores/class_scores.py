"""The scores of a classifier, beside guessing the latest label and the commonest one."""

from typing import Any, NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.formats.labels import Label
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
from latelearn.metrics.scores.probability_scores import (
    OVERALL,
    WINDOW,
    ProbabilityScores,
    advance,
    count_outcome,
    new_probability_scores,
    note_answer,
)
from latelearn.metrics.scores.summary import LATEST_GUESS, NUMBER, RECENT, USUAL_GUESS, Summary
from latelearn.predicting.positive import NamedClass

_SCORED, _NO_CHANGE_RIGHT, _MAJORITY_RIGHT, _LATEST, _MAJORITY = range(5)
_LABELS, _TRUE, _GUESSED, _RIGHT = range(4)


class _Tally(NamedTuple):
    totals: I64
    by_class: I64  # [class, _LABELS...]
    recent: I32  # a ring: [label, (truth, guess, no-change guess, majority guess)]


class ClassScores:
    def __init__(self, positive: Label | None) -> None:
        self._tally = _Tally(
            np.array([0, 0, 0, -1, -1], np.int64),
            np.zeros((0, 4), np.int64),
            np.zeros((RECENT, 4), np.int32),
        )
        self._probabilities, self._named = new_probability_scores(), NamedClass(positive)

    def run(self, steps: Steps, table: Table, kept: F64, schema: Schema) -> None:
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
        _score(self._tally, probabilities, self._named.is_chosen, steps, table, kept)

    def guess_at_first(self, label: int) -> None:
        if self._tally.totals[_LATEST] < 0:
            self._tally.totals[_LATEST] = self._tally.totals[_MAJORITY] = label

    def switch(self, positive: Label | None, renumbered: I64, classes: int) -> None:
        totals, former, recent = self._tally
        by_class = np.zeros((classes, 4), np.int64)
        np.add.at(by_class, renumbered[: len(former)], former)
        or_none = np.append(renumbered, -1)
        totals[_LATEST:] = or_none[totals[_LATEST:]]
        recent[: totals[_SCORED]] = or_none[recent[: totals[_SCORED]]]
        probability_scores.renumber(self._probabilities, renumbered)
        self._tally, self._named = _Tally(totals, by_class, recent), NamedClass(positive)

    def overall(self, positive: int) -> Summary:
        totals, by_class, _ = self._tally
        baselines = totals[_NO_CHANGE_RIGHT], totals[_MAJORITY_RIGHT]
        true, guessed, right = by_class.T[_TRUE:]
        return self._summary(_accuracies(true, guessed, right, *baselines), OVERALL, positive)

    def recent(self, positive: int) -> Summary:
        totals, by_class, recent = self._tally
        recent = recent[: totals[_SCORED]]
        truth, guess, no_change, majority = recent[recent[:, 0] >= 0].T  # less those withdrawn
        counted = (truth, guess[guess >= 0], truth[truth == guess])
        true, guessed, right = (np.bincount(part, minlength=len(by_class)) for part in counted)
        baselines = (truth == no_change).sum(), (truth == majority).sum()
        return self._summary(_accuracies(true, guessed, right, *baselines), WINDOW, positive)

    def state(self) -> State:
        probabilities = probability_scores.stored(self._probabilities)
        return copied(self._arrays()) | prefixed("probabilities", probabilities)

    def restore(self, state: State) -> None:
        self._tally = self._tally._replace(by_class=np.zeros((len(state["by_class"]), 4), np.int64))
        fill(self._arrays(), state)
        probability_scores.restore(self._probabilities, section("probabilities", state))

    def _arrays(self) -> State:
        own = self._tally
        return {"totals": own.totals, "by_class": own.by_class, "recent": own.recent}

    def _summary(self, fields: dict[str, Any], blocks: slice, positive: int) -> Summary:
        scores, tracked = self._probabilities, probability_scores.tracked(self._probabilities)
        is_mirrored = {tracked, positive} == {0, 1} and len(self._tally.by_class) == 2
        if is_mirrored or positive == tracked >= 0:
            fields |= probability_scores.of_class(scores, blocks, is_mirrored=is_mirrored)
        return Summary(**fields, log_loss=probability_scores.log_loss(scores, blocks))


def _accuracies(
    true: Array, guessed: Array, right: Array, no_change: int, majority: int
) -> dict[str, Any]:
    """From counts by class, and how often each baseline was right."""
    if not (scored := int(true.sum())):
        return {}
    accuracy = int(right.sum()) / scored
    by_chance = float((true / scored) @ (guessed / scored))
    return {
        "scored": scored,
        "unanswered": scored - int(guessed.sum()),
        "accuracy": accuracy,
        "balanced_accuracy": float((right[true > 0] / true[true > 0]).mean()),
        "kappa": (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0,
        "no_change_accuracy": int(no_change) / scored,
        "majority_accuracy": int(majority) / scored,
    }


@inlined
def guess_of(table: Table, row: int) -> int:
    """The class that the row was answered with, or -1."""
    return int(table.answer[row, 0]) if table.answer[row, 0] >= 0 else -1


@kernel
def _score(
    tally: _Tally, scores: ProbabilityScores, is_chosen: bool, steps: Steps, table: Table, kept: F64
) -> None:
    totals = tally.totals
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], whole(steps.label[step])
        if kind & PREDICT:
            kept[row, LATEST_GUESS], kept[row, USUAL_GUESS] = totals[_LATEST], totals[_MAJORITY]
            if guess_of(table, row) >= 0:
                note_answer(scores, guess_of(table, row))
        former = int(steps.replaces[step]) if steps.replaces[step] >= 0 else -1
        if kind & FINAL:
            _count_label(tally, label, former)
        if kind & RESCORE:
            _count(tally, scores, table, kept, row, former, whole(-1))
            if label >= 0:
                _count(tally, scores, table, kept, row, label, whole(1))
        elif kind & SCORE:
            kept[row, NUMBER] = totals[_SCORED]
            totals[_SCORED] += 1
            _count(tally, scores, table, kept, row, label, whole(1))
            advance(scores, totals[_SCORED], label, totals[_MAJORITY], is_chosen)


@inlined
def _count(
    tally: _Tally,
    scores: ProbabilityScores,
    table: Table,
    kept: F64,
    row: int,
    label: int,
    sign: int,
) -> None:
    totals, by_class, recent = tally
    guess, number = guess_of(table, row), int(kept[row, NUMBER])
    no_change, majority = int(kept[row, LATEST_GUESS]), int(kept[row, USUAL_GUESS])
    by_class[label, _TRUE] += sign
    by_class[label, _RIGHT] += sign * (guess == label)
    totals[_NO_CHANGE_RIGHT] += sign * (no_change == label)
    totals[_MAJORITY_RIGHT] += sign * (majority == label)
    if guess >= 0:
        by_class[guess, _GUESSED] += sign
        count_outcome(scores, table.probabilities[row], guess, label, number, sign)
    if totals[_SCORED] - number <= RECENT:
        at = number % RECENT
        recent[at, 0], recent[at, 1] = label if sign > 0 else -1, guess
        recent[at, 2], recent[at, 3] = no_change, majority


@inlined
def _count_label(tally: _Tally, label: int, former: int) -> None:
    """What the baselines learn. A correction is old news, and so is not the latest label."""
    totals, counts = tally.totals, tally.by_class[:, _LABELS]
    counts[label] += label >= 0
    if former < 0:
        totals[_LATEST] = label
        if totals[_MAJORITY] < 0 or counts[label] > counts[totals[_MAJORITY]]:
            totals[_MAJORITY] = label
        return
    counts[former] -= 1
    for other in range(len(counts)):
        if counts[other] > counts[totals[_MAJORITY]]:
            totals[_MAJORITY] = other
