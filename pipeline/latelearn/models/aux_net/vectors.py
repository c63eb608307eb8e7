"""The three operations on a layer's lanes in which Aux-Net spends its time."""

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.jit.lanes import WIDTH, load, sqrt, store, total
from latelearn.models.aux_net.network import MEAN, SQUARE, VALUE
from latelearn.models.aux_net.options import EPSILON, FIRST_DECAY, SECOND_DECAY

# Added to every gradient. It is too small to matter, but the moments of an idle weight settle on
# it and its square, where they would otherwise decay into denormals, which are slow.
_FAINT = 1e-16


@inlined
def add(sums: F32, factor: float, vector: F32) -> None:
    for at in range(0, len(sums), WIDTH):
        store(sums, at, load(sums, at) + load(vector, at) * factor)


@inlined
def dot(first: F32, second: F32) -> float:
    sums = load(first, 0) * load(second, 0)
    for at in range(WIDTH, len(first), WIDTH):
        sums += load(first, at) * load(second, at)
    return total(sums)


@inlined
def adam(trained: F32, factor: float, vector: F32, rate: float, decay: float) -> None:
    """One step, with decoupled weight decay, for weights whose gradient is `factor * vector`."""
    values, means, squares = trained[VALUE], trained[MEAN], trained[SQUARE]
    kept = 1 - rate * decay
    for at in range(0, len(vector), WIDTH):
        gradient = load(vector, at) * factor + _FAINT
        mean = load(means, at) * FIRST_DECAY + gradient * (1 - FIRST_DECAY)
        square = load(squares, at) * SECOND_DECAY + gradient * gradient * (1 - SECOND_DECAY)
        store(means, at, mean)
        store(squares, at, square)
        store(values, at, load(values, at) * kept - mean * rate / (sqrt(square) + EPSILON))
