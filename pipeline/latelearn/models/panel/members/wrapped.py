"""A model in its own right, such as SkipE-RNN, as a member."""

from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I32, State, enlarged
from latelearn.jit.compiled import kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import PREDICT, Steps
from latelearn.models.panel.part import Member, Step, Votes
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec


class _Answers(NamedTuple):
    probabilities: F32  # [step, class]


class Wrapped(Member):
    """The model takes each batch before the panel does."""

    is_default = False
    needs_encodings = True

    def build(self) -> None:
        spec = self.panel.spec
        self._model = build(
            ModelSpec(name=self.name, seed=spec.seed, base_features=spec.base_features)
        )
        self.context_width, self.max_features = self._model.context_width, self._model.max_features
        self._answers = _Answers(np.zeros((0, 0), np.float32))

    def calls(self) -> dict[int, Call]:
        return {PREDICT: (_vote, self._answers, self.votes)}

    def begin(self, steps: Steps, table: Table, schema: Schema) -> bool:
        """The model sees a table of its own, of which only the steps' rows are ever touched."""
        own = slice(self.first_context, self.first_context + self.context_width)
        context = np.zeros((len(table.context), self.context_width), np.float32)
        context[steps.row] = table.context[steps.row, own]
        probabilities = np.zeros(table.probabilities.shape, np.float32)
        self._model.run(steps, table._replace(context=context, probabilities=probabilities), schema)
        table.context[steps.row, own] = context[steps.row]
        size, classes, before = len(steps.row), len(schema.classes), self._answers.probabilities
        self._answers = _Answers(enlarged(before, size, classes))
        self._answers.probabilities[:size, :classes] = probabilities[steps.row, :classes]
        return self._answers.probabilities is not before

    def forget(self, indices: I32) -> None:
        self._model.forget(indices)

    def state(self) -> State:
        return self._model.state()

    def restore(self, state: State, schema: Schema) -> None:
        self._model.restore(state, schema)

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        self._model.check_contexts(contexts, schema)

    def size(self, schema: Schema) -> tuple[int, int]:
        internals = self._model.internals(schema)
        return internals.parameters, internals.hidden_units


@kernel
def _vote(step: Step, answers: _Answers, votes: Votes) -> bool:
    for c in range(step.classes):
        votes.cast[c, 0] = answers.probabilities[step.number, c]
    return False
