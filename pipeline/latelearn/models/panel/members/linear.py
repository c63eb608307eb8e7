"""Sixteen softmax regressions, one to a lane, which differ in how they step."""

from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I32, State, by_name
from latelearn.jit.compiled import inner, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.lanes import WIDTH, enlarged, load, spread, store
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.mixture import softmax, to_errors
from latelearn.models.panel.part import Member, Sizes, Step, Votes
from latelearn.models.panel.shared.inputs import Inputs, Row

# rate: the step is this over the root of an input's summed squared gradients (AdaGrad).
# fade: of that sum. Below 1 the step stops shrinking, so the learner follows drift.
# noise: how far it disregards a label that it finds unlikely, as noise.
# The last three say how much it sees of each kind of input.
_RATE, _FADE, _NOISE, _SEES = range(4)
_SETTINGS = np.array(
    [
        (0.1, 1.0, 0.0, 1, 0.3, 0),
        (0.3, 1.0, 0.0, 1, 1, 0),
        (1.0, 1.0, 0.0, 1, 1, 0),
        (0.02, 0.999, 0.0, 1, 1, 0),
        (0.1, 0.999, 0.0, 1, 1, 0),
        (0.3, 0.999, 0.0, 1, 1, 0),
        (3.0, 0.999, 0.0, 1, 1, 0),
        (1.0, 0.99, 0.0, 1, 1, 0),
        (0.3, 1.0, 0.1, 1, 1, 0),
        (1.0, 1.0, 0.1, 1, 1, 0),
        (0.3, 0.999, 0.1, 1, 1, 0),
        (1.0, 0.999, 0.1, 1, 1, 0),
        (0.1, 1.0, 0.0, 1, 1, 1),
        (0.5, 1.0, 0.0, 1, 1, 1),
        (0.3, 0.999, 0.0, 1, 1, 1),
        (1.0, 0.99, 0.0, 1, 1, 1),
    ],
    np.float32,
).T.copy()


class Weights(NamedTuple):
    weights: F32  # [position, class, lane]
    squares: F32  # [position, lane]


class Linear(Member):
    experts = WIDTH
    learnt: Weights

    def build(self) -> None:
        self._inputs = self.panel.need(Inputs)
        self.learnt = Weights(lanes.zeros(0, 0, WIDTH), lanes.zeros(0, WIDTH))

    def resize(self, sizes: Sizes) -> None:
        """Spare positions take no memory until they are written, so they are not copied."""
        (weights, squares), most = self.stored().values(), self._inputs.most
        self.learnt = Weights(enlarged(weights, most, sizes.classes), enlarged(squares, most))

    def calls(self) -> dict[int, Call]:
        arguments = self.learnt, self._inputs.row, self.votes
        return {PREDICT: (_vote, *arguments), LEARN: (_train, *arguments)}

    def forget(self, indices: I32) -> None:
        for array in self.learnt:
            array[self._inputs.positions_of(indices)] = 0

    def stored(self) -> State:
        return {name: array[: self._inputs.used] for name, array in by_name(self.learnt).items()}

    def size(self, schema: Schema) -> tuple[int, int]:
        return WIDTH * self._inputs.used * len(schema.classes), 0


@inner
def _forward(linear: Weights, row: Row, classes: int, votes: F32) -> None:
    for c in range(classes):
        score = spread(0.0)
        for i in range(row.size[0]):
            score += load(linear.weights, (row.position[i], c)) * row.value[i]
        store(votes, c, score)
    softmax(votes, classes)


@kernel
def _vote(step: Step, linear: Weights, row: Row, votes: Votes) -> bool:
    _forward(linear, row, step.classes, votes.cast)
    return False


@kernel
def _train(step: Step, linear: Weights, row: Row, scratch: Votes) -> bool:
    classes, votes = max(2, step.classes), scratch.cast
    _forward(linear, row, classes, votes)
    likelihood = load(votes, step.label if step.label >= 0 else step.former)
    trust = likelihood / (likelihood + load(_SETTINGS, _NOISE))
    to_errors(step, votes, classes)
    error = spread(1e-9)
    for c in range(classes):
        gradient = load(votes, c) * trust
        store(votes, c, gradient)
        error += gradient * gradient
    for i in range(row.size[0]):
        position, value = row.position[i], row.value[i]
        squares = load(linear.squares, position) * load(_SETTINGS, _FADE) + error * (value * value)
        store(linear.squares, position, squares)
        rate = load(_SETTINGS, _RATE) * load(_SETTINGS, _SEES + row.kind[i])
        move = rate * value / lanes.sqrt(squares + 1.0)
        for c in range(classes):
            weights = load(linear.weights, (position, c))
            store(linear.weights, (position, c), weights - move * load(votes, c))
    return False
