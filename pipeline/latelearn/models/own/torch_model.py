"""A `torch.nn.Module` under the model contract.

The module maps [1, features] to logits [1, classes], or in regression to [1, 1], which is the label
in deviations from its mean. When a label brings more features or classes, the factory builds a
larger module, and what has been learnt moves into the leading corner of each tensor, in the
optimiser too.
"""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from latelearn.errors import LatelearnError, SettingsError
from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import I32, State, check_range, prefixed, section
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.contract import Internals, Model
from latelearn.models.own.user_errors import raised_in
from latelearn.models.spec import ModelSpec

_LEARNING_RATE = 0.003
_FAR = 30.0  # deviations, beyond which an error pulls no harder on a mean
_WILD = 1e3  # deviations, at which a label is clipped so that float32 holds it


class TorchModel(Model):
    max_features = 4096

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
        self._labels = scaling.new_scaler(1)  # in regression
        self._least_outputs = 1 if spec.task == "regression" else 2
        self._sizes = (0, 0)  # the features and classes that the module was built for
        self._updates = 0
        self._module: nn.Module = nn.Identity()
        self._optimiser: torch.optim.Adam | None = None

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._scaler = scaling.fitted(self._scaler, schema)
        with raised_in(self.spec.name), torch.random.fork_rng(devices=[]):
            parts = steps.kind, steps.row, steps.target, steps.replaces, steps.weight
            for kind, row, target, former, weight in zip(
                *(part.tolist() for part in parts), strict=True
            ):
                if kind & PREDICT and self._updates:
                    self._predict(table, row)
                if kind & OBSERVE:
                    scaling.observe_row(self._scaler, table, row)
                if kind & LEARN:
                    self._learn(table, row, target, former, weight)

    @torch.no_grad()
    def _predict(self, table: Table, row: int) -> None:
        output, labels = self._logits(table, row, training=False)[0], self._labels
        if self.spec.task == "regression":
            deviation = 1 / labels.scale[0] if labels.scale[0] else 0.0
            table.answer[row, 0] = labels.mean[0] + float(output[0]) * deviation
        else:
            table.probabilities[row, : len(output)] = output.softmax(0).numpy()

    def _learn(self, table: Table, row: int, target: float, former: float, weight: float) -> None:
        """Descend the label's loss, less that of the label that it replaces."""
        is_regression = self.spec.task == "regression"
        if not (self._updates and (is_regression or former < self._sizes[1])):
            former = math.nan
        signed = [(y, sign) for y, sign in ((target, 1), (former, -1)) if not math.isnan(y)]
        if not signed:
            return
        observed = int(np.flatnonzero(self._scaler.seen).max(initial=0)) + 1
        classes = 1 if is_regression else int(signed[0][0]) + 1
        if (sizes := (max(self._sizes[0], observed), max(self._sizes[1], classes))) != self._sizes:
            self._rebuild(*sizes, self._tensors())
        assert self._optimiser is not None
        self._optimiser.zero_grad()
        output = self._logits(table, row, training=True)
        if is_regression and not math.isnan(target):
            scaling.observe_target(self._labels, target)
        torch.autograd.backward([weight * sign * self._loss(output, y) for y, sign in signed])
        self._optimiser.step()
        self._updates += 1

    def _loss(self, output: Tensor, target: float) -> Tensor:
        if self.spec.task != "regression":
            return nn.functional.cross_entropy(output, torch.tensor([int(target)]))
        wanted = np.clip((target - self._labels.mean) * self._labels.scale, -_WILD, _WILD)
        delta = 1.0 if self.spec.objective == "median" else _FAR
        return nn.functional.huber_loss(output[0], torch.tensor(wanted).to(output), delta=delta)

    def _logits(self, table: Table, row: int, *, training: bool) -> Tensor:
        features, classes = self._sizes
        indices = table.indices[table.start[row] : table.start[row + 1]]
        inputs, scaled = np.zeros(features, np.float32), np.zeros(len(indices), np.float32)
        scaling.scale_row(self._scaler, table, row, scaled)
        inputs[indices[indices < features]] = scaled[indices < features]
        self._seed()
        logits: Tensor = self._module.train(training)(torch.from_numpy(inputs)[None])
        if logits.shape != (1, outputs := max(self._least_outputs, classes)):
            what = "estimates" if self.spec.task == "regression" else "logits"
            raise SettingsError(
                f"{self.spec.name} must give {what} of the shape [1, {outputs}], "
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
        module = self._factory(features, max(self._least_outputs, classes))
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
            | prefixed("scaler", scaling.stored(self._scaler))
            | prefixed("labels", scaling.stored(self._labels))
            | {"counts": counts}
        )

    def restore(self, state: State, schema: Schema) -> None:
        self._scaler = scaling.restored(section("scaler", state))
        if self.spec.task == "regression":
            self._labels = scaling.restored(section("labels", state), 1)
        features, classes, self._updates = state["counts"].tolist()
        check_range("counts", features, len(schema.columns) + 2)
        check_range("counts", classes, len(schema.classes) + 2)
        if self._updates:
            stored = {name: torch.tensor(array) for name, array in section("torch", state).items()}
            with raised_in(self.spec.name), torch.random.fork_rng(devices=[]):
                self._rebuild(features, classes, stored)
            built = self._tensors()
            if {n: t.shape for n, t in built.items()} != {n: t.shape for n, t in stored.items()}:
                raise ValueError("the factory now builds a different module")

    def forget(self, indices: I32) -> None:
        """The module's first matrix that is as wide as its input is taken to read the input."""
        scaling.forget(self._scaler, indices)
        features, tensors = self._sizes[0], self._tensors()
        readers = (n for n, p in self._module.named_parameters() if p.shape[1:] == (features,))
        name = next(readers, None)
        for part in ("module", "adam.exp_avg", "adam.exp_avg_sq"):
            if f"{part}.{name}" in tensors:
                tensors[f"{part}.{name}"][:, indices[indices < features].tolist()] = 0

    def internals(self, schema: Schema) -> Internals:
        widths = [m.out_features for m in self._module.modules() if isinstance(m, nn.Linear)]
        parameters = sum(parameter.numel() for parameter in self._module.parameters())
        return Internals(hidden_units=sum(widths[:-1]), parameters=parameters)
