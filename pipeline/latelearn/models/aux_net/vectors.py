"""The operations on a layer's lanes in which Aux-Net spends its time."""

from latelearn.jit.arrays import F32, I32
from latelearn.jit.compiled import inlined
from latelearn.jit.lanes import WIDTH, load, spread, sqrt, store, total
from latelearn.jit.prefetch import prefetch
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
def pass_on(sums: F32, factor: float, outputs: F32, links: F32, units: I32) -> None:
    """Add these units' links, each times its output. Four at a time spare loads and stores."""
    fours = len(units) - len(units) % 4
    for k in range(0, fours, 4):
        a, b, c, d = units[k], units[k + 1], units[k + 2], units[k + 3]
        of_a, of_b = factor * outputs[a], factor * outputs[b]
        of_c, of_d = factor * outputs[c], factor * outputs[d]
        for at in range(0, len(sums), WIDTH):
            first = load(links, (a, VALUE, at)) * of_a + load(links, (b, VALUE, at)) * of_b
            second = load(links, (c, VALUE, at)) * of_c + load(links, (d, VALUE, at)) * of_d
            store(sums, at, load(sums, at) + first + second)
    for unit in units[fours:]:
        add(sums, factor * outputs[unit], links[unit, VALUE])


@inlined
def dot(first: F32, second: F32) -> float:
    sums = load(first, 0) * load(second, 0)
    for at in range(WIDTH, len(first), WIDTH):
        sums += load(first, at) * load(second, at)
    return total(sums)


@inlined
def prefetch_moments(trained: F32) -> None:
    """The forward pass has read the values alone."""
    for at in range(0, trained.shape[1], WIDTH):
        prefetch(trained[MEAN], at)
        prefetch(trained[SQUARE], at)


@inlined
def adam(trained: F32, factor: float, vector: F32, rate: float, decay: float) -> float:
    """One step, with decoupled weight decay, for weights whose gradient is `factor * vector`.

    Returns the dot product of `vector` and the weights as they were.
    """
    values, means, squares = trained[VALUE], trained[MEAN], trained[SQUARE]
    kept, sums = 1 - rate * decay, spread(0.0)
    for at in range(0, len(vector), WIDTH):
        gradient = load(vector, at) * factor + _FAINT
        mean = load(means, at) * FIRST_DECAY + gradient * (1 - FIRST_DECAY)
        square = load(squares, at) * SECOND_DECAY + gradient * gradient * (1 - SECOND_DECAY)
        store(means, at, mean)
        store(squares, at, square)
        sums += load(values, at) * load(vector, at)
        store(values, at, load(values, at) * kept - mean * rate / (sqrt(square) + EPSILON))
    return total(sums)
