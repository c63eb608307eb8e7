"""Aux-Net and ODL, compiled."""

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.join.steps import Steps
from latelearn.models.aux_net.base import HedgedChain, HedgedNetwork
from latelearn.models.aux_net.kernels import new_scratch, run_steps
from latelearn.models.spec import ModelSpec


class AuxNet(HedgedNetwork):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._sized_for = self.network
        self._scratch = new_scratch(self.network, self.options.units)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._resize(schema)
        run_steps(self.network, self.scaler, self.rule, self._scratch, steps, table)

    def firing_share(self) -> float:
        """The share of the chain's units that fired in the latest pass."""
        return float((self._scratch.hidden[: self.rule.chain, : self.rule.units] > 0).mean())

    def _resize(self, schema: Schema) -> None:
        super()._resize(schema)
        if self.network is not self._sized_for:
            self._sized_for = self.network
            self._scratch = new_scratch(self.network, self.options.units)


class ODL(AuxNet, HedgedChain):
    pass
