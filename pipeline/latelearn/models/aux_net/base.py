"""What both backends share: the state, its growth, and the view inside."""

from typing import Any

from latelearn.core.arrays import State, from_state, prefixed, section, to_state
from latelearn.models import scaling
from latelearn.models.aux_net import network
from latelearn.models.aux_net.options import Options, rule_of
from latelearn.models.contract import Internals, Model, Schema
from latelearn.models.spec import ModelSpec


class HedgedNetwork(Model):
    """A chain of hedged layers for the base features, and a layer for each other feature."""

    max_slots = 2048

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.options = self._read_options(Options)
        self.rule = rule_of(self.options)
        self.network = network.new_network(self.options, spec.seed)
        self.scaler = scaling.new_scaler()
        self._auxiliary: dict[str, int] = {}  # layer by feature name

    def state(self) -> State:
        return to_state(self.network) | prefixed("scaler", to_state(self.scaler))

    def restore(self, state: State, schema: Schema) -> None:
        self._make_room(schema)
        stored = from_state(self.network, state)
        scaler = from_state(self.scaler, section("scaler", state))
        # The kernels check no index, so these checks stand between a wrong file and a crash.
        pairs: list[tuple[Any, Any]] = [
            *zip((*stored, *scaler), (*self.network, *self.scaler), strict=True)
        ]
        if (
            any(given.shape != own.shape for given, own in pairs)
            or (stored.layer_of != self.network.layer_of).any()
            or not 0 <= stored.classes[0] <= len(schema.classes)
        ):
            raise ValueError("they were made for other features, classes or options")
        for given, own in pairs:
            own[...] = given

    def internals(self, schema: Schema) -> Internals:
        options, net = self.options, self.network
        layers, units = options.chain + len(self._auxiliary), options.units
        weights = (net.alpha[:layers] / net.alpha[:layers].sum()).tolist()
        names = [
            *(f"base {n + 1}" for n in range(options.base_layers)),
            "middle",
            *(f"end {n + 1}" for n in range(options.end_layers)),
            *(f"aux {name}" for name in self._auxiliary),
        ]
        into_units = len(net.layer_of) + layers + (layers - 1) * units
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
        return self._auxiliary.setdefault(name, self.options.chain + len(self._auxiliary))

    def _make_room(self, schema: Schema) -> None:
        net, options, seed = self.network, self.options, self.spec.seed
        if columns := schema.columns[len(net.layer_of) :]:
            first = options.chain + len(self._auxiliary)
            net = network.with_slots(net, [self._layer_for(c.name) for c in columns], options, seed)
            new = range(first, options.chain + len(self._auxiliary))
            net = network.with_layers(net, new, options, seed)
            self.scaler = scaling.fitted(self.scaler, schema)
        if len(schema.classes) > net.heads.shape[1]:
            net = network.with_classes(net, len(schema.classes))
        self.network = net


class HedgedChain(HedgedNetwork):
    """The chain alone. Every feature is a base feature, so an absent one counts as its mean."""

    max_slots = 16_384

    def _layer_for(self, name: str) -> int:
        return 0
