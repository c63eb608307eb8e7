"""A `torch.nn.Module` under the model contract.

The module maps [1, features] to logits [1, classes]. When a label brings more of either, the
factory builds a larger module, and what has been learnt moves into the leading corner of each
tensor, in the optimiser too.
"""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from latelearn.core.arrays import F32, State, from_state, prefixed, section, to_state
from latelearn.core.compiled import kernel
from latelearn.core.errors import LatelearnError, SettingsError
from latelearn.models import scaling
from latelearn.models.contract import (
    LEARN,
    OBSERVE,
    PREDICT,
    Internals,
    Model,
    Schema,
    Steps,
    Table,
)
from latelearn.models.own.user_errors import raised_in
from latelearn.models.scaling import Scaler, observe, scaled
from latelearn.models.spec import ModelSpec

_LEARNING_RATE = 0.003


class TorchModel(Model):
    max_slots = 4096

    def __init__(
        self, spec: ModelSpec, factory: Callable[[int, int], Any], learning_rate: Any = None
    ) -> None:
        rate = _LEARNING_RATE if learning_rate is None else learning_rate
        if not isinstance(rate, int | float) or not 0 < rate < math.inf:
            raise SettingsError(f"learning_rate must be a number above 0, not {rate!r}")
        options = spec.options | {"learning_rate": rate}
        super().__init__(msgspec.structs.replace(spec, options=options))
        self._factory = factory
        self._scaler = scaling.new_scaler()
        self._sizes = (0, 0)  # the features and classes that the module was built for
        self._updates = 0
        self._module: nn.Module = nn.Identity()
        self._optimiser: torch.optim.Adam | None = None

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._scaler = scaling.fitted(self._scaler, schema)
        with raised_in(self.spec.name), torch.random.fork_rng(devices=[]):
            for kind, row, label in zip(*(part.tolist() for part in steps[:3]), strict=True):
                if kind & PREDICT and self._updates:
                    with torch.no_grad():
                        answer = self._logits(table, row, training=False).softmax(1)[0]
                    table.probabilities[row, : len(answer)] = answer.numpy()
                if kind & OBSERVE:
                    _observe_row(self._scaler, table, row)
                if kind & LEARN:
                    self._learn(table, row, label)

    def _learn(self, table: Table, row: int, label: int) -> None:
        observed = max(1, int(np.count_nonzero(self._scaler.seen)))
        if (sizes := (observed, max(self._sizes[1], label + 1))) != self._sizes:
            self._rebuild(*sizes, self._tensors())
        assert self._optimiser is not None
        self._optimiser.zero_grad()
        logits = self._logits(table, row, training=True)
        torch.autograd.backward(nn.functional.cross_entropy(logits, torch.tensor([label])))
        self._optimiser.step()
        self._updates += 1

    def _logits(self, table: Table, row: int, *, training: bool) -> Tensor:
        features, classes = self._sizes
        inputs = np.zeros(features, np.float32)
        _scale_row(self._scaler, table, row, inputs)
        self._seed()
        logits: Tensor = self._module.train(training)(torch.from_numpy(inputs)[None])
        if logits.shape != (1, max(2, classes)):
            raise SettingsError(
                f"{self.spec.name} must give logits of the shape [1, {max(2, classes)}], "
                f"not {list(logits.shape)}"
            )
        if not logits.isfinite().all():
            raise LatelearnError(f"{self.spec.name} has diverged: lower its learning_rate")
        return logits[:, :classes]

    def _seed(self) -> None:
        """New weights and dropout follow from the seed and the count of labels alone."""
        torch.default_generator.manual_seed(hash((self.spec.seed, self._updates)) % 2**63)

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"module.{name}": part for name, part in self._module.state_dict().items()}
        for name, parameter in self._module.named_parameters():
            moments = self._optimiser.state.get(parameter, {}) if self._optimiser else {}
            tensors |= {f"adam.{moment}.{name}": part for moment, part in moments.items()}
        return tensors

    def _rebuild(self, features: int, classes: int, learnt: dict[str, Tensor]) -> None:
        self._seed()
        module = self._factory(features, max(2, classes))
        if not isinstance(module, nn.Module):
            kind = type(module).__name__
            raise SettingsError(f"{self.spec.name} returned a {kind}, not a torch.nn.Module")
        with torch.no_grad():
            module.eval()(torch.zeros(1, features))  # gives lazy layers their shapes
        optimiser = torch.optim.Adam(module.parameters(), self.spec.options["learning_rate"])
        for name, parameter in module.named_parameters():
            if f"adam.step.{name}" in learnt:
                optimiser.state[parameter] = {
                    "step": torch.zeros(()),
                    "exp_avg": torch.zeros_like(parameter),
                    "exp_avg_sq": torch.zeros_like(parameter),
                }
        self._module, self._optimiser, self._sizes = module, optimiser, (features, classes)
        for name, tensor in self._tensors().items():
            if name in learnt:
                corner = tuple(map(slice, map(min, tensor.shape, learnt[name].shape)))
                tensor[corner] = learnt[name][corner]

    def state(self) -> State:
        arrays = {name: tensor.numpy().copy() for name, tensor in self._tensors().items()}
        counts = np.array([*self._sizes, self._updates], np.int64)
        return (
            prefixed("torch", arrays)
            | prefixed("scaler", to_state(self._scaler))
            | {"counts": counts}
        )

    def restore(self, state: State, schema: Schema) -> None:
        self._scaler = from_state(self._scaler, section("scaler", state))
        features, classes, self._updates = state["counts"].tolist()
        if self._updates:
            stored = {name: torch.tensor(array) for name, array in section("torch", state).items()}
            with raised_in(self.spec.name), torch.random.fork_rng(devices=[]):
                self._rebuild(features, classes, stored)
            built = self._tensors()
            if {n: t.shape for n, t in built.items()} != {n: t.shape for n, t in stored.items()}:
                raise ValueError("the factory now builds a different module")

    def internals(self, schema: Schema) -> Internals:
        widths = [m.out_features for m in self._module.modules() if isinstance(m, nn.Linear)]
        parameters = sum(parameter.numel() for parameter in self._module.parameters())
        return Internals(hidden_units=sum(widths[:-1]), parameters=parameters)


@kernel
def _observe_row(scaler: Scaler, table: Table, row: int) -> None:
    for entry in range(table.start[row], table.start[row + 1]):
        observe(scaler, table.slot[entry], table.value[entry])


@kernel
def _scale_row(scaler: Scaler, table: Table, row: int, inputs: F32) -> None:
    for entry in range(table.start[row], table.start[row + 1]):
        if table.slot[entry] < len(inputs):
            inputs[table.slot[entry]] = scaled(scaler, table.slot[entry], table.value[entry])
