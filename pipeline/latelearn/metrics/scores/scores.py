"""Scores of the answers that rows got when they arrived, each against the row's final label."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I64, State
from latelearn.join.steps import FINAL, PREDICT, Steps
from latelearn.metrics.scores.class_scores import ClassScores
from latelearn.metrics.scores.kept import Kept
from latelearn.metrics.scores.number_scores import NumberScores
from latelearn.metrics.scores.summary import RECENT, Summary
from latelearn.models.spec import ModelSpec
from latelearn.predicting.decisions import NO_AMOUNTS

__all__ = ["RECENT", "Scores", "Summary"]


class Scores:
    def __init__(self, spec: ModelSpec) -> None:
        self.rows = 0  # predicted
        self.learnt = 0  # rows whose label is known
        self._own = NumberScores() if spec.task == "regression" else ClassScores(spec)

    def run(
        self, steps: Steps, table: Table, kept: Kept, schema: Schema, amounts: F64 = NO_AMOUNTS
    ) -> None:
        """Score steps that the predictor has run. `amounts` are by row of the table."""
        self.rows += int(np.count_nonzero(steps.kind & PREDICT))
        self.learnt += int(np.count_nonzero(np.isnan(steps.replaces) & (steps.kind & FINAL > 0)))
        if isinstance(self._own, ClassScores):
            self._own.run(steps, table, kept, schema, amounts)
        else:
            self._own.run(steps, table.answer, kept)

    def window_starts(self) -> I64:
        """The recent window as a ring of blocks: how many rows had been scored before each."""
        return self._own.window_starts()

    def guess_at_first(self, label: int) -> None:
        """The class that the baselines answer until a label is final, or -1."""
        if isinstance(self._own, ClassScores):
            self._own.guess_at_first(label)

    def switch(self, spec: ModelSpec, renumbered: I64, classes: int) -> None:
        """Another model takes over, whose class `renumbered[c]` is the old one's c."""
        if isinstance(self._own, ClassScores):
            self._own.switch(spec, renumbered, classes)

    def overall(self, positive: int = -1) -> Summary:
        """`positive` is the number that `Decisions.positive` gives."""
        own = self._own
        return own.overall(positive) if isinstance(own, ClassScores) else own.overall()

    def recent(self, positive: int = -1) -> Summary:
        own = self._own
        return own.recent(positive) if isinstance(own, ClassScores) else own.recent()

    def state(self) -> State:
        return self._own.state() | {"counts": np.array([self.rows, self.learnt], np.int64)}

    def restore(self, state: State) -> None:
        self.rows, self.learnt = state["counts"].tolist()
        self._own.restore(state)
