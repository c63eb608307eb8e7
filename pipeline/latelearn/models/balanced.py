"""Corrects any model for rare classes."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, State, check_range, enlarged, prefixed, section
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
        self.reads_tokens, self.takes_back = model.reads_tokens, model.takes_back
        self._model = model
        self._counts: F64 = np.zeros(0)

    def context_width_for(self, classes: int, tokens: int) -> int:
        return self._model.context_width_for(classes, tokens)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._model.run(steps, table, schema)
        self._counts = enlarged(self._counts, len(schema.classes))
        _divide_by_shares(self._counts, steps, table.probabilities)

    def state(self) -> State:
        return prefixed("model", self._model.state()) | {"counts": self._counts.copy()}

    def restore(self, state: State, schema: Schema) -> None:
        self._model.restore(section("model", state), schema)
        self._counts = state["counts"].astype(np.float64).ravel()
        check_range("counts", len(self._counts), len(schema.classes) + 1)

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        self._model.check_contexts(contexts, schema)

    def forget(self, indices: I32) -> None:
        self._model.forget(indices)

    def internals(self, schema: Schema) -> Internals:
        return self._model.internals(schema)


@kernel
def _divide_by_shares(counts: F64, steps: Steps, probabilities: F32) -> None:
    for step in range(len(steps.kind)):
        row = steps.row[step]
        if steps.kind[step] == LEARN:
            for c in range(len(counts)):
                change = int(c == steps.label[step]) - int(c == steps.replaces[step])
                counts[c] = counts[c] + change * steps.weight[step]
                counts[c] *= counts[c] > 1e-9
        elif steps.kind[step] & PREDICT:
            mass = 0.0
            for c in range(len(counts)):
                if probabilities[row, c] > 0:
                    mass += probabilities[row, c] / (counts[c] or 1.0)
            for c in range(len(counts) if mass > 0 else 0):
                probabilities[row, c] /= (counts[c] or 1.0) * mass
