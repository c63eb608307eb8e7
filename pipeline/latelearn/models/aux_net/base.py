"""What both backends share: the state, its growth, and the view inside."""

from itertools import count

import numpy as np

from latelearn.features import scaling
from latelearn.features.roles import FREE
from latelearn.features.schema import Schema
from latelearn.jit.arrays import (
    ANY_COUNT,
    I32,
    State,
    capacity,
    check_range,
    fill,
    prefixed,
    section,
)
from latelearn.models.aux_net import network
from latelearn.models.aux_net.network import NO_LAYER
from latelearn.models.aux_net.options import Options, rule_of
from latelearn.models.contract import Internals, Model
from latelearn.models.spec import ModelSpec


class HedgedNetwork(Model):
    """A chain of hedged layers for the base features, and a layer for each other feature."""

    max_features = 2048

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.options = self._read_options(Options)
        self.rule = rule_of(self.options)
        self.network = network.new_network(self.options, spec.seed)
        self.scaler = scaling.new_scaler()
        self._auxiliary: dict[str, int] = {}  # layer by feature name
        self._free: list[int] = []  # indices that have been evicted, the lowest last

    def state(self) -> State:
        arrays = {name: array.copy() for name, array in network.by_name(self.network).items()}
        return arrays | prefixed("scaler", scaling.stored(self.scaler))

    def restore(self, state: State, schema: Schema) -> None:
        indices, layers = len(state["layer_of"]), len(state["alpha"])
        check_range("alpha", layers, self.options.chain + capacity(indices) + 1)
        check_range("heads", state["heads"].shape[1], capacity(len(schema.classes)) + 1)
        net = network.resized(self.network, indices, layers)
        self.network = net = network.with_classes(net, state["heads"].shape[1])
        fill(network.by_name(net), state)
        check_range("updates", net.updates, ANY_COUNT)
        self.scaler = scaling.restored(section("scaler", state))
        pairs = list(zip(schema.columns[:indices], net.layer_of.tolist(), strict=True))
        self._auxiliary = {column.name: layer for column, layer in pairs if layer > 0}
        self._free = np.flatnonzero(net.layer_of == NO_LAYER)[::-1].tolist()
        own = set(self._auxiliary.values())
        if (
            any(layer != NO_LAYER and layer != self._layer_for(c.name) for c, layer in pairs)
            or len(own & set(range(self.options.chain, layers))) != len(self._auxiliary)
            or len(self.scaler.seen) < indices
            or not 0 <= net.classes[0] <= min(len(schema.classes), net.heads.shape[1])
        ):
            raise ValueError("they were made for other features, classes or options")
        self._resize(schema)

    def forget(self, indices: I32) -> None:
        """A layer goes with the last of its indices."""
        scaling.forget(self.scaler, indices)
        emptied = network.drop_features(self.network, indices)
        self._auxiliary = {n: layer for n, layer in self._auxiliary.items() if layer not in emptied}
        self._free = sorted([*self._free, *indices.tolist()], reverse=True)

    def internals(self, schema: Schema) -> Internals:
        options, net = self.options, self.network
        auxiliary = sorted(self._auxiliary, key=self._auxiliary.__getitem__)
        alpha = net.alpha[[*range(options.chain), *sorted(self._auxiliary.values())]]
        layers, units, weights = len(alpha), options.units, (alpha / alpha.sum()).tolist()
        names = [
            *(f"base {n + 1}" for n in range(options.base_layers)),
            "middle",
            *(f"end {n + 1}" for n in range(options.end_layers)),
            *(f"aux {name}" for name in auxiliary),
        ]
        into_units = len(net.layer_of) - len(self._free) + layers + (layers - 1) * units
        return Internals(
            hidden_units=layers * units,
            parameters=into_units * units + layers * int(net.classes[0]) * (units + 1),
            active_features=int(net.active_features[0]),
            layer_weights=dict(zip(names, weights, strict=True)),
        )

    def _layer_for(self, name: str) -> int:
        """The layer that a feature feeds. The categories of a text feature share it."""
        if name in self.spec.base_features:
            return 0
        if name not in self._auxiliary:
            taken = set(self._auxiliary.values())
            self._auxiliary[name] = next(n for n in count(self.options.chain) if n not in taken)
        return self._auxiliary[name]

    def _resize(self, schema: Schema) -> None:
        net, columns, indices = self.network, schema.columns, []
        while self._free and columns[self._free[-1]] != FREE:
            indices.append(self._free.pop())
        if indices := [*indices, *range(len(net.layer_of), len(columns))]:
            before, options, seed = {0, *self._auxiliary.values()}, self.options, self.spec.seed
            layers = {index: self._layer_for(columns[index].name) for index in indices}
            net = network.with_indices(net, layers, options, seed)
            net = network.with_layers(net, set(layers.values()) - before, options, seed)
            self.scaler = scaling.fitted(self.scaler, schema)
        if len(schema.classes) > net.heads.shape[1]:
            net = network.with_classes(net, network.class_capacity(len(schema.classes)))
        self.network = net


class HedgedChain(HedgedNetwork):
    """The chain alone. Every feature is a base feature, so an absent one counts as its mean."""

    max_features = 16_384

    def _layer_for(self, name: str) -> int:
        return 0
