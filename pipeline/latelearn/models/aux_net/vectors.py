"""The three operations on a layer's lanes in which Aux-Net spends its time."""

import numpy as np

from latelearn.models.arrays import F32
from latelearn.models.aux_net.network import MEAN, SQUARE, VALUE
from latelearn.models.aux_net.options import EPSILON, FIRST_DECAY, SECOND_DECAY
from latelearn.models.aux_net.simd import STEP, load, sqrt, store, total
from latelearn.models.compiled import inlined

# Added to every gradient. It is too small to matter, but the moments of an idle weight settle on
# it and its square, where they would otherwise decay into denormals, which are slow.
_FAINT = np.float32(1e-16)
_FIRST, _FIRST_REST = np.float32(FIRST_DECAY), np.float32(1 - FIRST_DECAY)
_SECOND, _SECOND_REST = np.float32(SECOND_DECAY), np.float32(1 - SECOND_DECAY)
_EPSILON, _ONE = np.float32(EPSILON), np.float32(1)


@inlined
def add(sums: F32, factor: np.float32, vector: F32) -> None:
    for at in range(0, len(sums), STEP):
        store(sums, at, load(sums, at) + factor * load(vector, at))


@inlined
def dot(first: F32, second: F32) -> np.float32:
    sums = load(first, 0) * load(second, 0)
    for at in range(STEP, len(first), STEP):
        sums = sums + load(first, at) * load(second, at)
    product: np.float32 = total(sums)
    return product


@inlined
def adam(
    trained: F32, factor: np.float32, vector: F32, rate: np.float32, decay: np.float32
) -> None:
    """One step, with decoupled weight decay, for weights whose gradient is `factor * vector`."""
    values, means, squares = trained[VALUE], trained[MEAN], trained[SQUARE]
    kept = _ONE - rate * decay
    for at in range(0, len(vector), STEP):
        gradient = factor * load(vector, at) + _FAINT
        mean = _FIRST * load(means, at) + _FIRST_REST * gradient
        square = _SECOND * load(squares, at) + _SECOND_REST * gradient * gradient
        store(means, at, mean)
        store(squares, at, square)
        store(values, at, kept * load(values, at) - rate * mean / (sqrt(square) + _EPSILON))
