"""Decisions and scores behind a model whose outputs are given."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.join.steps import ARRIVE, FINAL, LEARN, RESCORE, SCORE, steps_of
from latelearn.metrics.scores.kept import new_kept
from latelearn.metrics.scores.scores import Scores
from latelearn.models.spec import ModelSpec
from latelearn.predicting.decisions import Decisions


def table_of(outputs):
    """From probabilities by [row, class], or a regressor's estimates."""
    size, start = len(outputs), np.zeros(len(outputs) + 1, np.int64)
    answer = np.full((size, 3 if outputs.ndim == 1 else 1), np.nan)
    if outputs.ndim == 1:
        answer[:, 0], outputs = outputs, np.zeros((size, 0))
    return Table(
        *(start, np.zeros(0, np.int32), np.zeros(0), np.zeros((size, 0), np.float32)),
        *(outputs.astype(np.float32), start, np.zeros(0, np.uint64), answer),
    )


class Bench:
    def __init__(self, outputs, classes=(0, 1), **spec):
        self.spec, self.table = ModelSpec(**spec), table_of(outputs)
        self.schema = Schema(classes=list(classes) if outputs.ndim == 2 else [])
        self.decisions, self.scores = Decisions(self.spec), Scores(self.spec)
        known = {"counts": np.ones(len(self.schema.classes), np.int64)}
        self.decisions.restore(self.decisions.state() | known, self.schema)
        self.kept = new_kept(len(outputs), has_classes=outputs.ndim == 2)

    def play(self, labels, delay=0, batch=None, restart=False):
        """Row t's label follows row t + delay."""
        rows = np.arange(len(labels))
        order = np.argsort(np.concatenate((rows, rows + delay + 0.5)))
        kinds = np.repeat([ARRIVE, LEARN | FINAL | SCORE], len(rows))[order]
        targets = np.concatenate((np.full(len(rows), -1), labels))[order]
        steps = self._steps(kinds, np.tile(rows, 2)[order], targets)
        for first in range(0, len(order), batch or len(order)):
            self._run(steps.take(slice(first, first + (batch or len(order)))))
            if restart:
                self.restart()
        return self

    def correct(self, rows, former, labels):
        steps = self._steps([FINAL | SCORE | RESCORE] * len(rows), rows, labels)
        self._run(steps._replace(replaces=np.array(former, float)))

    def restart(self):
        decisions, scores = self.decisions.state(), self.scores.state()
        self.decisions, self.scores = Decisions(self.spec), Scores(self.spec)
        self.decisions.restore(decisions, self.schema)
        self.scores.restore(scores)

    def overall(self):
        return self.scores.overall(self.decisions.positive())

    def recent(self):
        return self.scores.recent(self.decisions.positive())

    def _steps(self, kinds, rows, targets):
        return steps_of(kinds, rows, targets, has_classes=bool(self.schema.classes))

    def _run(self, steps):
        self.decisions.run(steps, self.table, self.schema)
        self.scores.run(steps, self.table, self.kept, self.schema)
