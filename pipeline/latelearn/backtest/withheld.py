"""Scores against labels that the model never sees, for `--delay never`."""

from collections.abc import Sequence

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.formats.batches import Answer, Predictions
from latelearn.formats.labels import Label, label_text
from latelearn.jit.arrays import F32, F64
from latelearn.join.steps import FINAL, PREDICT, SCORE, steps_of
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Scores, Summary
from latelearn.metrics.scores.summary import NUMBER
from latelearn.models.spec import ModelSpec
from latelearn.predicting.targets import targets_of

_DIGITS = 7  # of a probability in a prediction record, so that the topic gives the same scores


class WithheldScores:
    """Has classes of its own, since the withheld labels may hold some that the model lacks."""

    def __init__(self, spec: ModelSpec) -> None:
        self._scores, self._schema = Scores(spec), Schema()
        self._targets = targets_of(spec.task, self._schema.classes, 2**31)
        self._has_classes = spec.task == "classification"

    def note_delivered(self, labels: Sequence[Label]) -> None:
        """The baselines know only the labels that did arrive."""
        if labels:
            self._run(FINAL, self._numbers(labels), np.full((len(labels), 3), np.nan), None)

    def add(self, truths: Sequence[Label | None], predictions: Predictions) -> None:
        """A truth of None is not scored."""
        rows = np.flatnonzero([truth is not None for truth in truths])
        targets = self._numbers([truth for truth in truths if truth is not None])
        if predictions.estimates is not None:
            self._run(PREDICT | SCORE, targets, predictions.estimates[rows], None)
            return
        numbers = self._numbers(predictions.classes)
        probabilities = self._no_probabilities(len(rows))
        given = predictions.probabilities[rows].astype(np.float64).round(_DIGITS)
        probabilities[:, numbers.astype(np.intp)] = given
        answers = np.append(numbers, np.nan)[predictions.best[rows], None]
        self._run(PREDICT | SCORE, targets, answers, probabilities)

    def add_answers(self, truths: Sequence[Label | None], answers: Sequence[Answer]) -> None:
        """Like `add`, from prediction records."""
        texts = list(dict.fromkeys(text for answer in answers for text in answer.probabilities))
        chances = [[answer.probabilities.get(text, 0) for text in texts] for answer in answers]
        best, estimates = np.full(len(answers), -1, np.int32), None
        if self._has_classes:
            numbers = {text: number for number, text in enumerate(texts)}
            best[:] = [
                -1 if a.prediction is None else numbers[label_text(a.prediction)] for a in answers
            ]
        else:
            rows = [(answer.prediction, *(answer.interval or (None, None))) for answer in answers]
            estimates = np.array(rows, np.float64).reshape(-1, 3)
        probabilities = np.array(chances, np.float32).reshape(len(answers), len(texts))
        self.add(truths, Predictions([], [*texts], probabilities, best, best, estimates))

    def summaries(self, report: Report) -> tuple[Summary, Summary]:
        """Overall and recent. They are the report's own if no label has been withheld."""
        if not self._scores.rows:
            return report.overall, report.recent
        positive = -1 if report.positive is None else int(self._numbers([report.positive])[0])
        return self._scores.overall(positive), self._scores.recent(positive)

    def _numbers(self, labels: Sequence[Label]) -> F64:
        return self._targets.targets(self._targets.values(labels), np.ones(len(labels), np.bool_))

    def _no_probabilities(self, rows: int) -> F32:
        return np.zeros((rows, max(2, len(self._schema.classes))), np.float32)

    def _run(self, kind: int, targets: F64, answers: F64, probabilities: F32 | None) -> None:
        size = len(targets)
        steps = steps_of([kind] * size, np.arange(size), targets, has_classes=self._has_classes)
        start, none = np.zeros(size + 1, np.int64), np.zeros(0)
        table = Table(
            start=start,
            indices=none.astype(np.int32),
            value=none,
            context=np.zeros((size, 0), np.float32),
            probabilities=self._no_probabilities(size) if probabilities is None else probabilities,
            token_start=start,
            token=none.astype(np.uint64),
            answer=answers,
        )
        self._scores.run(steps, table, np.zeros((size, NUMBER + 1)), self._schema)
