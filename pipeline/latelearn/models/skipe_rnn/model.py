"""SkipE-RNN, compiled."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.shortcut import Shortcut
from latelearn.join.steps import Steps
from latelearn.models.skipe_rnn.base import SkipERNNBase
from latelearn.models.skipe_rnn.inputs.reading import LANES
from latelearn.models.skipe_rnn.paper.mapping import new_coding
from latelearn.models.skipe_rnn.paper.network import Pass
from latelearn.models.skipe_rnn.steps import Scratch, take_steps
from latelearn.models.skipe_rnn.tracking.mixtures import new_point
from latelearn.models.spec import ModelSpec


class SkipERNN(SkipERNNBase):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._work: Scratch | None = None
        self._take_steps = Shortcut(take_steps)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        if self._resize(schema) or self._work is None:
            weights = self._learnt.weights
            (_, units, inputs), classes = weights.hidden.shape, weights.output.shape[2]
            sketch, *layers = (np.zeros(n, np.float32) for n in (LANES, inputs, units, classes))
            self._work = Scratch(sketch, Pass(*layers), new_coding(), new_point(classes))
        step = 0
        while step < len(steps.kind):
            step = self._take_steps(self._learnt, self._settings, steps, step, table, self._work)
            self._finish_step(steps.kind[step - 1])
