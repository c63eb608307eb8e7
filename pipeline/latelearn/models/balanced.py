"""Corrects any model for rare classes."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I32, I64, State, enlarged, prefixed, section
from latelearn.jit.compiled import kernel
from latelearn.join.steps import LEARN, PREDICT, Steps
from latelearn.models.contract import Internals, Model


class Balanced(Model):
    """Divides a model's probabilities by each class's share of the labels so far.

    They become what they would be if all classes were equally common, so the likeliest class is
    the best answer for balanced accuracy. The model itself learns as it would have.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model.spec)
        self.max_features, self.context_width = model.max_features, model.context_width
        self.reads_tokens = model.reads_tokens
        self._model = model
        self._counts: I64 = np.zeros(0, np.int64)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._model.run(steps, table, schema)
        self._counts = enlarged(self._counts, len(schema.classes))
        _divide_by_shares(self._counts, steps, table.probabilities)

    def state(self) -> State:
        return prefixed("model", self._model.state()) | {"counts": self._counts.copy()}

    def restore(self, state: State, schema: Schema) -> None:
        self._model.restore(section("model", state), schema)
        self._counts = state["counts"].astype(np.int64)

    def forget(self, indices: I32) -> None:
        self._model.forget(indices)

    def internals(self, schema: Schema) -> Internals:
        return self._model.internals(schema)


@kernel
def _divide_by_shares(counts: I64, steps: Steps, probabilities: F32) -> None:
    for step in range(len(steps.kind)):
        row = steps.row[step]
        if steps.kind[step] == LEARN:
            counts[steps.label[step]] += 1
        elif steps.kind[step] & PREDICT:
            mass = 0.0
            for c in range(len(counts)):
                if probabilities[row, c] > 0:
                    mass += probabilities[row, c] / max(1, counts[c])
            for c in range(len(counts) if mass > 0 else 0):
                probabilities[row, c] /= max(1, counts[c]) * mass
