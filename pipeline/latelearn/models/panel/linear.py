"""Sixteen softmax regressions, one to a lane, which differ in how they step."""

from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined, inner
from latelearn.jit.lanes import WIDTH, enlarged, load, spread, store
from latelearn.models.panel.inputs import Row
from latelearn.models.panel.mixture import as_taught, softmax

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


class Linear(NamedTuple):
    weights: F32  # [place, class, lane]
    squares: F32  # [place, lane]


def new_linear() -> Linear:
    return Linear(lanes.zeros(0, 0, WIDTH), lanes.zeros(0, WIDTH))


def fitted_linear(linear: Linear, places: int, classes: int) -> Linear:
    return Linear(enlarged(linear.weights, places, classes), enlarged(linear.squares, places))


@inner
def vote(linear: Linear, row: Row, size: int, classes: int, votes: F32) -> None:
    for c in range(classes):
        score = spread(0.0)
        for i in range(size):
            score += load(linear.weights, (row.place[i], c)) * row.value[i]
        store(votes, c, score)
    softmax(votes, classes)


@inlined
def learn(
    linear: Linear, row: Row, size: int, classes: int, label: int, earlier: int, votes: F32
) -> None:
    vote(linear, row, size, classes, votes)
    likelihood = load(votes, label)
    trust = likelihood / (likelihood + load(_SETTINGS, _NOISE))
    as_taught(votes, classes, earlier)
    store(votes, label, load(votes, label) - 1.0)
    error = spread(1e-9)
    for c in range(classes):
        gradient = load(votes, c) * trust
        store(votes, c, gradient)
        error += gradient * gradient
    for i in range(size):
        place, value = row.place[i], row.value[i]
        squares = load(linear.squares, place) * load(_SETTINGS, _FADE) + error * (value * value)
        store(linear.squares, place, squares)
        rate = load(_SETTINGS, _RATE) * load(_SETTINGS, _SEES + row.kind[i])
        step = rate * value / lanes.sqrt(squares + 1.0)
        for c in range(classes):
            weights = load(linear.weights, (place, c))
            store(linear.weights, (place, c), weights - step * load(votes, c))
