"""From a model's output to the answer that a row gets."""

import numpy as np

from latelearn.core.arrays import F32, State
from latelearn.core.compiled import inlined, kernel
from latelearn.core.steps import PREDICT, Steps, Table
from latelearn.models.contract import Schema
from latelearn.models.spec import ModelSpec


class Decisions:
    """Part of the predictor, and so of a model file."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        """Write `table.answer` for each row that the model has just predicted."""
        if self._spec.task == "classification":
            _decide(steps, table, len(schema.classes))

    def state(self) -> State:
        return {}

    def restore(self, state: State, schema: Schema) -> None:
        """`state` is empty for a model of format 1."""


@inlined
def best_class(probabilities: F32, row: int, classes: int) -> int:
    """The first of the likeliest classes, or -1 if the row came before any was known."""
    best, highest = -1, 0.0
    for c in range(classes):
        if probabilities[row, c] > highest:
            best, highest = c, probabilities[row, c]
    return best


@kernel
def _decide(steps: Steps, table: Table, classes: int) -> None:
    for step in range(len(steps.kind)):
        if steps.kind[step] & PREDICT:
            best = best_class(table.probabilities, steps.row[step], classes)
            table.answer[steps.row[step], 0] = best if best >= 0 else np.nan
