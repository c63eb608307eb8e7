"""Four networks with one hidden layer of rectifiers, which differ in how they step.

Steps follow AdaGrad with one sum of squares for each input and network, not for each weight.
Where a number is one to a network, the networks take the first four lanes.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.jit import lanes
from latelearn.jit.arrays import F32, I32, State, by_name
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.indirect import Call
from latelearn.jit.lanes import WIDTH, enlarged, load, spread, store
from latelearn.jit.randomness import uniform
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.mixture import softmax, to_errors
from latelearn.models.panel.part import Member, Sizes, Step
from latelearn.models.panel.shared.inputs import Inputs, Row

_NETWORKS = 4
_UNITS = 2 * WIDTH  # of each
_ALL_UNITS = _NETWORKS * _UNITS
_REACH = 3.0  # of a first weight, times the root of the number of inputs

# As for the linear learners, with a rate for each layer.
_RATE, _OUTPUT_RATE, _FADE, _SEES = range(4)
_SETTINGS = np.zeros((6, WIDTH), np.float32)
_SETTINGS[:, :_NETWORKS] = np.transpose(
    [
        (0.3, 0.3, 1.0, 1, 1, 0),
        (0.7, 2.0, 1.0, 1, 1, 0),
        (0.5, 1.5, 0.998, 1, 1, 0),
        (0.4, 0.7, 0.9995, 1, 1, 1),
    ]
)


class Networks(NamedTuple):
    hidden: F32  # [position, unit]
    squares: F32  # [position, lane]; 0 until the position's weights have been drawn
    output: F32  # [class, unit]
    output_squares: F32  # [lane]


class _Scratch(NamedTuple):
    activation: F32  # by unit, as is the next
    gradient: F32
    step: F32  # by lane
    error: F32  # [class, lane]


class Network(Member):
    experts = _NETWORKS
    learnt: Networks

    def build(self) -> None:
        self._inputs = self.panel.need(Inputs)
        shapes = (0, _ALL_UNITS), (0, WIDTH), (0, _ALL_UNITS), (WIDTH,)
        self.learnt = Networks(*(lanes.zeros(*shape) for shape in shapes))

    def resize(self, sizes: Sizes) -> None:
        used, most = self.stored(), self._inputs.most
        self.learnt = self.learnt._replace(
            hidden=enlarged(used["hidden"], most),
            squares=enlarged(used["squares"], most),
            output=enlarged(used["output"], sizes.classes),
        )

    def calls(self) -> dict[int, Call]:
        work = _Scratch._make((*map(lanes.zeros, (_ALL_UNITS, _ALL_UNITS, WIDTH)), self.votes.cast))
        arguments = self.learnt, self._inputs.row, work
        return {PREDICT: (_vote, *arguments), LEARN: (_train, *arguments, self.panel.seed)}

    def forget(self, indices: I32) -> None:
        positions = self._inputs.positions_of(indices)
        self.learnt.hidden[positions] = self.learnt.squares[positions] = 0

    def stored(self) -> State:
        own, used = self.learnt, self._inputs.used
        return by_name(own._replace(hidden=own.hidden[:used], squares=own.squares[:used]))

    def size(self, schema: Schema) -> tuple[int, int]:
        return _ALL_UNITS * (self._inputs.used + len(schema.classes)), _ALL_UNITS


@inner
def _forward(networks: Networks, row: Row, classes: int, work: _Scratch) -> None:
    """Leaves the probabilities in `work.error`."""
    for c in range(classes):
        store(work.error, c, 0.0)
    for network in range(_NETWORKS):
        unit = network * _UNITS
        low = high = spread(0.0)
        for i in range(row.size[0]):
            low += load(networks.hidden, (row.position[i], unit)) * row.value[i]
            high += load(networks.hidden, (row.position[i], unit + WIDTH)) * row.value[i]
        low, high = lanes.maximum(low, 0.0), lanes.maximum(high, 0.0)
        store(work.activation, unit, low)
        store(work.activation, unit + WIDTH, high)
        for c in range(classes):
            terms = low * load(networks.output, (c, unit))
            work.error[c, network] = lanes.total(
                terms + high * load(networks.output, (c, unit + WIDTH))
            )
    softmax(work.error, classes)


@kernel
def _vote(step: Step, networks: Networks, row: Row, work: _Scratch) -> bool:
    _forward(networks, row, step.classes, work)
    return False


@inlined
def _draw_new_weights(networks: Networks, row: Row, seed: int) -> None:
    for i in range(row.size[0]):
        position = row.position[i]
        if networks.squares[position, 0] == 0:
            for unit in range(_ALL_UNITS):
                reach = (
                    _REACH * _SETTINGS[_SEES + row.kind[i], unit // _UNITS] / np.sqrt(row.size[0])
                )
                networks.hidden[position, unit] = reach * uniform(seed, position, unit, 0)


@kernel
def _train(step: Step, networks: Networks, row: Row, work: _Scratch, seed: int) -> bool:
    classes = max(2, step.classes)
    _draw_new_weights(networks, row, seed)
    _forward(networks, row, classes, work)
    to_errors(step, work.error, classes)
    error = spread(1e-9)
    for c in range(classes):
        error += load(work.error, c) * load(work.error, c)
    hidden_error = _learn_output(networks, classes, work, error)
    for i in range(row.size[0]):
        position, value = row.position[i], row.value[i]
        squares = load(networks.squares, position) * load(_SETTINGS, _FADE)
        squares += hidden_error * (value * value)
        store(networks.squares, position, squares)
        rate = load(_SETTINGS, _RATE) * load(_SETTINGS, _SEES + row.kind[i])
        store(work.step, 0, rate * value / lanes.sqrt(squares + 0.3))
        for unit in range(0, _ALL_UNITS, WIDTH):
            change = load(work.gradient, unit) * work.step[unit // _UNITS]
            store(
                networks.hidden, (position, unit), load(networks.hidden, (position, unit)) - change
            )
    return False


@inlined
def _learn_output(
    networks: Networks, classes: int, work: _Scratch, error: lanes.Lanes
) -> lanes.Lanes:
    """Step the output layer. Leaves the hidden layer's gradient, and returns its squared length."""
    squares = load(networks.output_squares, 0) * load(_SETTINGS, _FADE)
    squares += error * _squared_lengths(work.activation, work.step)
    store(networks.output_squares, 0, squares)
    store(work.step, 0, load(_SETTINGS, _OUTPUT_RATE) / lanes.sqrt(squares + 1.0))
    for unit in range(0, _ALL_UNITS, WIDTH):
        network, activation = unit // _UNITS, load(work.activation, unit)
        gradient, step = spread(0.0), activation * work.step[network]
        for c in range(classes):
            weights = load(networks.output, (c, unit))
            gradient += weights * work.error[c, network]
            store(networks.output, (c, unit), weights - step * work.error[c, network])
        store(work.gradient, unit, lanes.if_less(0.0, activation, gradient, 0.0))
    return _squared_lengths(work.gradient, work.step)


@inlined
def _squared_lengths(by_unit: F32, scratch: F32) -> lanes.Lanes:
    store(scratch, 0, 0.0)
    for network in range(_NETWORKS):
        low, high = load(by_unit, network * _UNITS), load(by_unit, network * _UNITS + WIDTH)
        scratch[network] = lanes.total(low * low + high * high)
    return load(scratch, 0) + 1e-9
