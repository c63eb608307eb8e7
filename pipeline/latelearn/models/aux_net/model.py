"""Aux-Net and ODL, compiled."""

from latelearn.models import scaling
from latelearn.models.arrays import State, from_state, prefixed, section, to_state
from latelearn.models.aux_net import network
from latelearn.models.aux_net.kernels import Rule, new_scratch, run_steps
from latelearn.models.aux_net.options import Options
from latelearn.models.contract import Column, Internals, Model, Schema, Steps, Table
from latelearn.models.spec import ModelSpec


class AuxNet(Model):
    """A chain of hedged layers for the base features, and a layer for each other feature."""

    max_slots = 2048

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        options = self.options = self._read_options(Options)
        T = network.T
        self.rule = Rule(
            units=options.units,
            middle=options.base_layers,
            chain=options.chain,
            rate=options.learning_rate,
            link_rate=options.learning_rate * T["link_rate"],
            discount=options.discount,
            smoothing=options.smoothing,
            head_rate=T["head_rate"],
            in_rate=T["in_rate"],
            bias_rate=T["bias_rate"],
            decay=T["decay"],
        )
        self.network = network.new_network(options, spec.seed)
        self.scaler = scaling.new_scaler()
        self._auxiliary: dict[str, int] = {}  # layer by feature name
        self._scratch = new_scratch(self.network, options.units)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._make_room(schema)
        run_steps(self.network, self.scaler, self.rule, self._scratch, steps, table)

    def state(self) -> State:
        return to_state(self.network) | prefixed("scaler", to_state(self.scaler))

    def restore(self, state: State, schema: Schema) -> None:
        self.network = from_state(self.network, state)
        self.scaler = from_state(self.scaler, section("scaler", state))
        self._assign_layers(schema.columns[: len(self.network.layer_of)])
        self._scratch = new_scratch(self.network, self.options.units)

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

    def _is_base(self, name: str) -> bool:
        return name in self.spec.base_features

    def _assign_layers(self, columns: list[Column]) -> list[int]:
        """The layer that each column feeds. The categories of a text feature share one."""
        chain, known = self.options.chain, self._auxiliary
        return [
            0 if self._is_base(name) else known.setdefault(name, chain + len(known))
            for name, _ in columns
        ]

    def _make_room(self, schema: Schema) -> None:
        net, options, seed = self.network, self.options, self.spec.seed
        if columns := schema.columns[len(net.layer_of) :]:
            first = options.chain + len(self._auxiliary)
            net = network.with_slots(net, self._assign_layers(columns), options, seed)
            new = range(first, options.chain + len(self._auxiliary))
            net = network.with_layers(net, new, options, seed)
            self.scaler = scaling.fitted(self.scaler, schema)
        if len(schema.classes) > net.heads.shape[1]:
            net = network.with_classes(net, len(schema.classes))
        if net is not self.network:
            self.network, self._scratch = net, new_scratch(net, options.units)


class ODL(AuxNet):
    """The chain alone. Every feature is a base feature, so an absent one counts as its mean."""

    max_slots = 16_384

    def _is_base(self, name: str) -> bool:
        return True
