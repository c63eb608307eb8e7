"""The arrays of the network, and how they grow. Both backends start from these.

Layers are numbered base, middle, end, and then auxiliary, which take the lowest free number. Each
owns the links that lead *out* of it, so an auxiliary layer holds its own block of the first end
layer, and all that must freeze with it has the same index.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I32, I64, State, capacity, enlarged
from latelearn.jit.lanes import WIDTH
from latelearn.jit.lanes import enlarged as aligned
from latelearn.models.aux_net.options import Options

# A trained vector lies beside Adam's moments of it: [3, lanes].
VALUE, MEAN, SQUARE = range(3)
NO_LAYER = -1  # of an index that has been evicted


class Network(NamedTuple):
    inputs: F32  # [index, 3, lane]: from an index into its layer
    biases: F32  # [layer, 3, lane]
    links: F32  # [layer, unit, 3, lane]: from a unit into the next layer
    heads: F32  # [layer, class, 3, lane]; the lane after the units is the bias
    alpha: F64  # [layer]: the hedge's weights. A layer starts at 1, and their mean stays 1.
    updates: I64  # [layer]: for Adam's bias correction
    layer_of: I32  # [index]: 0 for a base feature
    classes: I64  # [1]: how many have been learnt
    loss: F64  # [1]: the loss of Eq. 2, summed over all labels
    active_features: I64  # [1]: auxiliary features of the latest row observed


def by_name(network: Network) -> State:
    """The arrays themselves, by their stored names."""
    return {
        "inputs": network.inputs,
        "biases": network.biases,
        "links": network.links,
        "heads": network.heads,
        "alpha": network.alpha,
        "updates": network.updates,
        "layer_of": network.layer_of,
        "classes": network.classes,
        "loss": network.loss,
        "active_features": network.active_features,
    }


def lanes(units: int) -> int:
    """Enough for the units and a constant 1, in whole vector registers."""
    return (units // WIDTH + 1) * WIDTH


def new_network(options: Options, seed: int) -> Network:
    width = lanes(options.units)
    network = Network(
        inputs=np.zeros((0, 3, width), np.float32),
        biases=np.zeros((0, 3, width), np.float32),
        links=np.zeros((0, options.units, 3, width), np.float32),
        heads=np.zeros((0, 2, 3, width), np.float32),
        alpha=np.zeros(0),
        updates=np.zeros(0, np.int64),
        layer_of=np.zeros(0, np.int32),
        classes=np.zeros(1, np.int64),
        loss=np.zeros(1),
        active_features=np.zeros(1, np.int64),
    )
    return with_layers(network, range(options.chain), options, seed)


def resized(network: Network, indices: int, layers: int) -> Network:
    return network._replace(
        inputs=aligned(network.inputs, indices and capacity(indices)),
        layer_of=enlarged(network.layer_of, indices),
        biases=aligned(network.biases, layers),
        links=aligned(network.links, layers),
        heads=aligned(network.heads, layers),
        alpha=enlarged(network.alpha, layers),
        updates=enlarged(network.updates, layers),
    )


def with_layers(network: Network, new: Collection[int], options: Options, seed: int) -> Network:
    """`network` with these layers made. Heads start at 0, so a new layer favours no class."""
    auxiliary, units = max(0, max(new, default=0) + 1 - options.chain), options.units
    network = resized(network, 0, options.chain + (auxiliary and capacity(auxiliary)))
    for layer in new:
        drawn = _uniform(seed, 0, layer, (units + 1, units))
        network.links[layer, :, VALUE, :units] = drawn[1:] * math.sqrt(6 / units)
        # The biases of an auxiliary layer spread its units' kinks over the feature's range.
        network.biases[layer, VALUE, :units] = drawn[0] * (0.1 if layer < options.chain else 1.0)
        network.alpha[layer] = 1
    return network


def with_indices(
    network: Network, layers: Mapping[int, int], options: Options, seed: int
) -> Network:
    """`network` with these indices made, and feeding these layers."""
    network = resized(network, max(layers) + 1, 0)
    for index, layer in layers.items():
        drawn = _uniform(seed, 1, index, (options.units,))
        network.inputs[index, VALUE, : options.units] = drawn * (1.0 if layer else 0.3)
        network.layer_of[index] = layer
    return network


def drop_features(network: Network, indices: I32) -> set[int]:
    """Clear these indices, and the auxiliary layers that no other feeds. Returns those layers."""
    fed = set(network.layer_of[indices].tolist())
    network.inputs[indices], network.layer_of[indices] = 0, NO_LAYER
    emptied = fed - {0, *network.layer_of.tolist()}
    for array in network.biases, network.links, network.heads, network.alpha, network.updates:
        array[sorted(emptied)] = 0
    return emptied


def class_capacity(classes: int) -> int:
    return classes if classes <= 8 else capacity(classes)


def with_classes(network: Network, classes: int) -> Network:
    return network._replace(heads=aligned(network.heads, 0, classes))


def _uniform(seed: int, kind: int, index: int, shape: tuple[int, ...]) -> F64:
    return np.random.default_rng([seed % 2**64, kind, index]).uniform(-1, 1, shape)
