"""Scores each answer against the label that the data has for its row.

That is apart from the join, so a row counts even if its label came too late to be learnt, or never.
"""

import math
import sys
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.formats.batches import Answer, Predictions
from latelearn.formats.labels import Label, label_text
from latelearn.jit.arrays import F32, F64, Bools, enlarged
from latelearn.join.steps import FINAL, PREDICT, SCORE, steps_of
from latelearn.metrics.report import Report
from latelearn.metrics.scores.kept import new_kept
from latelearn.metrics.scores.scores import Scores, Summary
from latelearn.models.spec import ModelSpec
from latelearn.predicting.decisions import NO_AMOUNTS
from latelearn.predicting.targets import Classes, Numbers

_DIGITS = 7  # of a probability in a prediction record, so that the records give the same scores


class Answers(NamedTuple):
    """By row, with classes in the scores' own numbers."""

    target: F64  # NaN for a row with no label
    answer: F64
    probabilities: F32
    guesses: F64
    due: F64  # from when its window runs: -inf if it is scored at once, and inf if never
    weight: F64
    amount: F64  # NaN for a row that has none

    def take(self, rows: Bools) -> Self:
        parts: list[Any] = [part[rows] for part in self]
        return type(self)(*parts)


class _Quiet(Classes):
    """The learner has warned of the same classes."""

    def _say(self, topic: str, message: str) -> None: ...


class BacktestScores:
    """It has classes of its own, since the data may hold some that the model never learnt.

    With `label_on_expiry`, that is the label of a row that has none. It cannot be told from a row
    whose label is still to come until its window has closed, so until then it is not scored.
    """

    def __init__(self, spec: ModelSpec, label_on_expiry: Label | None = None) -> None:
        self._scores, self._schema = Scores(spec), Schema()
        self._targets = (
            _Quiet(self._schema.classes, 2**31) if spec.task == "classification" else Numbers()
        )
        self._has_classes, self._on_expiry = spec.task == "classification", label_on_expiry
        self._open: deque[Answers] = deque()
        self._lacks_labels, self._closed_until = False, -sys.float_info.max

    @property
    def classes(self) -> list[Label] | None:
        return self._schema.classes if self._has_classes else None

    @property
    def rows_in_open_window(self) -> int:
        return sum(len(part.target) for part in self._open)

    def add(
        self,
        truths: Sequence[Label | None],
        answers: Predictions,
        guesses: F64,
        due: F64,
        counts: Bools,
        weights: F64 | None = None,
        amounts: F64 = NO_AMOUNTS,
    ) -> Answers:
        """`guesses` are the baselines', in the model's terms. `counts` picks the rows to score."""
        numbers = np.append(self._numbers(answers.classes), -1)
        target = self._numbers(truths)
        if answers.estimates is None:
            given = answers.probabilities.astype(np.float64).round(_DIGITS)
            probabilities = np.zeros((len(given), max(2, len(self._schema.classes))), np.float32)
            probabilities[:, numbers[:-1].astype(np.intp)] = given
            if (is_alone := answers.known == 1).any():  # the rest is for a class with no name yet
                probabilities[is_alone] = 1 - given[is_alone, :1]
                probabilities[is_alone, int(numbers[0])] = given[is_alone, 0]
            answer = np.where(answers.best < 0, np.nan, numbers[answers.best])[:, None]
            guesses = numbers[np.where(counts[:, None], guesses, -1).astype(np.intp)]
        else:
            answer, probabilities = answers.estimates, answers.probabilities
        is_unlabelled = counts & np.isnan(target)
        self._lacks_labels |= self._on_expiry is not None and bool(is_unlabelled.any())
        if self._lacks_labels:
            target[is_unlabelled] = self._numbers([self._on_expiry])
        is_known = counts & ~np.isnan(target)
        due = np.where(is_known, due if self._lacks_labels else -math.inf, math.inf)
        weights = np.ones(len(due)) if weights is None else weights
        amounts = amounts if len(amounts) else np.full(len(due), np.nan)
        whole = Answers(target, answer, probabilities, guesses, due, weights, amounts)
        self._run(PREDICT, whole._replace(guesses=guesses * 0).take(counts))
        if self._lacks_labels:
            self._open.append(whole.take(is_known))
        else:
            self._run(FINAL | SCORE, whole.take(is_known))
        return whole

    def are_scored(self, answers: Answers) -> Bools:
        """Which of the rows that `add` returned have been scored by now."""
        return answers.due < self._closed_until

    def number_of(self, label: Label | None) -> int:
        """Of a class, or -1 for None."""
        return -1 if label is None else int(self._numbers([label])[0])

    def close_windows(self, before: float) -> None:
        """Score the rows that were due before this time."""
        self._closed_until = before = max(self._closed_until, before)
        for _ in range(len(self._open)):
            part = self._open.popleft()
            if (is_closed := part.due < before).any():
                self._run(FINAL | SCORE, part.take(is_closed))
                part = part.take(~is_closed)
            if len(part.due):
                self._open.append(part)

    def add_records(
        self, truths: Sequence[Label | None], answers: Sequence[Answer], delivered: Sequence[Label]
    ) -> None:
        """Like `add`, from prediction records. The baselines know the `delivered` labels alone."""
        texts = list(dict.fromkeys(text for answer in answers for text in answer.probabilities))
        chances = [[answer.probabilities.get(text, 0) for text in texts] for answer in answers]
        best, estimates = np.full(len(answers), -1, np.int32), None
        if self._has_classes:
            numbers = {text: number for number, text in enumerate(texts)} | {None: -1}
            best[:] = [numbers[_text(answer.prediction)] for answer in answers]
            usual = [label for label, _ in Counter(delivered).most_common(1)]
            guesses = [
                numbers.get(_text(each[-1]), -1) if each else -1 for each in (delivered, usual)
            ]
        else:
            rows = [(answer.prediction, *(answer.interval or (None, None))) for answer in answers]
            estimates = np.array(rows, np.float64).reshape(-1, 3)
            values = self._numbers(delivered or [None])
            guesses = [values[-1], values.mean()]
        probabilities = np.array(chances, np.float32).reshape(len(answers), len(texts))
        known = np.array([len(answer.probabilities) for answer in answers], np.int32)
        predictions = Predictions([], [*texts], probabilities, known, best, estimates)
        counts = np.array([truth is not None for truth in truths], np.bool_)
        self.add(
            truths, predictions, np.tile(guesses, (len(answers), 1)), np.zeros(len(counts)), counts
        )

    def summaries(self, report: Report) -> tuple[Summary, Summary]:
        """Overall and recent, with the positive class of the report."""
        positive = self.number_of(report.positive)
        return self._scores.overall(positive), self._scores.recent(positive)

    def _numbers(self, labels: Sequence[Label | None]) -> F64:
        values = self._targets.values(labels)
        values[np.isinf(values)] = np.nan
        return self._targets.targets(values, ~np.isnan(values))

    def _run(self, kind: int, part: Answers) -> None:
        size, none = len(part.target), np.zeros(0)
        targets = np.full(size, -1) if kind == PREDICT else part.target
        steps = steps_of(
            np.full(size, kind), np.arange(size), targets, has_classes=self._has_classes
        )._replace(weight=part.weight)
        start = np.zeros(size + 1, np.int64)
        table = Table(
            start=start,
            indices=none.astype(np.int32),
            value=none,
            context=np.zeros((size, 0), np.float32),
            probabilities=enlarged(part.probabilities, size, max(2, len(self._schema.classes))),
            token_start=start,
            token=none.astype(np.uint64),
            answer=part.answer,
        )
        kept = new_kept(size, has_classes=self._has_classes)
        kept.guesses[:] = part.guesses
        self._scores.run(steps, table, kept, self._schema, part.amount)


def _text(label: Label | None) -> str | None:
    return None if label is None else label_text(label)
