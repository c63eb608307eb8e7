"""Seeded streams with drift, which need no download. A longer one begins as a shorter one does."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from latelearn.jit.arrays import F64, I64, Bools
from latelearn_producers.chance import Purpose, generator
from latelearn_producers.payments import payments
from latelearn_producers.source import Block, Matrix, Source, numbered, rows_per_block

_ROWS = 50_000
_DECIMALS = 6  # keeps the records short

_SEA_THRESHOLDS = np.array([8, 9, 7, 9.5])
_SEA_CONCEPT_ROWS = 12_500
_HYPERPLANE_WIDTH = 10
_HYPERPLANE_TURN_ROWS = 200_000

# The classes of some rows, from their features and their positions in the stream.
_Concept = Callable[[F64, I64], Bools]


def sea(seed: int, size: int = _ROWS) -> Source:
    """Street and Kim's concepts: x1 + x2 is under a threshold that jumps. x3 is irrelevant."""

    def concept(x: F64, position: I64) -> Bools:
        phase = position // _SEA_CONCEPT_ROWS % len(_SEA_THRESHOLDS)
        return x[:, 0] + x[:, 1] <= _SEA_THRESHOLDS[phase]

    blocks = partial(_blocks, concept, seed, size, width=3, top=10, noise=0.1)
    return Source(numbered(3), blocks, size, resized=partial(sea, seed))


def hyperplane(seed: int, size: int = _ROWS) -> Source:
    """After Hulten, Spencer and Domingos: a plane through the unit cube's centre turns steadily."""
    directions = generator(seed, Purpose.CONCEPT).normal(size=(_HYPERPLANE_WIDTH, 2))
    axes = np.linalg.qr(directions).Q

    def concept(x: F64, position: I64) -> Bools:
        angle = 2 * np.pi * position / _HYPERPLANE_TURN_ROWS
        along, across = ((x - 0.5) @ axes).T
        above: Bools = along * np.cos(angle) + across * np.sin(angle) > 0
        return above

    blocks = partial(_blocks, concept, seed, size, width=_HYPERPLANE_WIDTH, top=1, noise=0.05)
    return Source(numbered(_HYPERPLANE_WIDTH), blocks, size, resized=partial(hyperplane, seed))


def _blocks(
    concept: _Concept, seed: int, size: int, *, width: int, top: float, noise: float
) -> Iterator[Block]:
    random, step = generator(seed, Purpose.ROWS), rows_per_block(width)
    for first in range(0, size, step):
        position = np.arange(first, min(first + step, size))
        draws = random.random((len(position), width + 1))
        x = (top * draws[:, 1:]).round(_DECIMALS)
        labels = concept(x, position) ^ (draws[:, 0] < noise)
        yield Block(Matrix(numbered(width), x), labels.astype(np.int64).tolist())


GENERATORS = {
    "synthetic-sea": sea,
    "synthetic-hyperplane": hyperplane,
    "synthetic-payments": payments,
}
