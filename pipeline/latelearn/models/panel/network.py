"""Four networks with one hidden layer of rectifiers, which differ in how they step.

Steps follow AdaGrad with one sum of squares for each input and network, not for each weight.
Where a number is one to a network, the networks take the first four lanes.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit import lanes
from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined, inner
from latelearn.jit.lanes import WIDTH, enlarged, load, spread, store
from latelearn.jit.randomness import uniform
from latelearn.models.panel.inputs import Row
from latelearn.models.panel.mixture import NETWORK, as_taught, softmax

_FIRST = NETWORK.start
_NETWORKS = len(NETWORK)
_UNITS = 2 * WIDTH  # of each
HIDDEN_UNITS = _NETWORKS * _UNITS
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
    hidden: F32  # [place, unit]
    squares: F32  # [place, lane]; 0 until the place's weights have been drawn
    output: F32  # [class, unit]
    output_squares: F32  # [lane]


class NetworkScratch(NamedTuple):
    """Scratch."""

    activation: F32  # by unit, as is the next
    gradient: F32
    step: F32  # by lane
    error: F32  # [class, lane]


def new_networks() -> Networks:
    shapes = ((0, HIDDEN_UNITS), (0, WIDTH), (0, HIDDEN_UNITS), (WIDTH,))
    return Networks(*(lanes.zeros(*shape) for shape in shapes))


def fitted_networks(networks: Networks, places: int, classes: int) -> Networks:
    return networks._replace(
        hidden=enlarged(networks.hidden, places),
        squares=enlarged(networks.squares, places),
        output=enlarged(networks.output, classes),
    )


def new_network_scratch(classes: int) -> NetworkScratch:
    activation, gradient, step = map(lanes.zeros, (HIDDEN_UNITS, HIDDEN_UNITS, WIDTH))
    return NetworkScratch(activation, gradient, step, lanes.zeros(classes, WIDTH))


@inner
def _forward(networks: Networks, row: Row, size: int, classes: int, work: NetworkScratch) -> None:
    """Leaves the probabilities in `work.error`."""
    for c in range(classes):
        store(work.error, c, 0.0)
    for network in range(_NETWORKS):
        unit = network * _UNITS
        low = high = spread(0.0)
        for i in range(size):
            low += load(networks.hidden, (row.place[i], unit)) * row.value[i]
            high += load(networks.hidden, (row.place[i], unit + WIDTH)) * row.value[i]
        low, high = lanes.maximum(low, 0.0), lanes.maximum(high, 0.0)
        store(work.activation, unit, low)
        store(work.activation, unit + WIDTH, high)
        for c in range(classes):
            terms = low * load(networks.output, (c, unit))
            work.error[c, network] = lanes.total(
                terms + high * load(networks.output, (c, unit + WIDTH))
            )
    softmax(work.error, classes)


@inlined
def vote(
    networks: Networks, row: Row, size: int, classes: int, work: NetworkScratch, votes: F32
) -> None:
    _forward(networks, row, size, classes, work)
    for c in range(classes):
        for network in range(_NETWORKS):
            votes[c, _FIRST + network] = work.error[c, network]


@inlined
def _draw_new_weights(networks: Networks, row: Row, size: int, seed: int) -> None:
    for i in range(size):
        place = row.place[i]
        if networks.squares[place, 0] == 0:
            for unit in range(HIDDEN_UNITS):
                reach = _REACH * _SETTINGS[_SEES + row.kind[i], unit // _UNITS] / np.sqrt(size)
                networks.hidden[place, unit] = reach * uniform(seed, place, unit, 0)


@inlined
def learn(
    networks: Networks,
    row: Row,
    size: int,
    classes: int,
    label: int,
    earlier: int,
    work: NetworkScratch,
    seed: int,
) -> None:
    _draw_new_weights(networks, row, size, seed)
    _forward(networks, row, size, classes, work)
    as_taught(work.error, classes, earlier)
    store(work.error, label, load(work.error, label) - 1.0)
    error = spread(1e-9)
    for c in range(classes):
        error += load(work.error, c) * load(work.error, c)
    hidden_error = _learn_output(networks, classes, work, error)
    for i in range(size):
        place, value = row.place[i], row.value[i]
        squares = load(networks.squares, place) * load(_SETTINGS, _FADE)
        squares += hidden_error * (value * value)
        store(networks.squares, place, squares)
        rate = load(_SETTINGS, _RATE) * load(_SETTINGS, _SEES + row.kind[i])
        store(work.step, 0, rate * value / lanes.sqrt(squares + 0.3))
        for unit in range(0, HIDDEN_UNITS, WIDTH):
            change = load(work.gradient, unit) * work.step[unit // _UNITS]
            store(networks.hidden, (place, unit), load(networks.hidden, (place, unit)) - change)


@inlined
def _learn_output(
    networks: Networks, classes: int, work: NetworkScratch, error: lanes.Lanes
) -> lanes.Lanes:
    """Step the output layer. Leaves the hidden layer's gradient, and returns its squared length."""
    squares = load(networks.output_squares, 0) * load(_SETTINGS, _FADE)
    squares += error * _squared_lengths(work.activation, work.step)
    store(networks.output_squares, 0, squares)
    store(work.step, 0, load(_SETTINGS, _OUTPUT_RATE) / lanes.sqrt(squares + 1.0))
    for unit in range(0, HIDDEN_UNITS, WIDTH):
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
