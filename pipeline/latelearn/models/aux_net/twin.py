"""Aux-Net and ODL in torch, where autograd finds the gradients. Equation numbers are the paper's.

The state is the compiled model's, seen through tensors. A row's active layers are taken out of it
as one stack, trained, and put back, which leaves the layers of absent features frozen.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.aux_net.base import HedgedChain, HedgedNetwork
from latelearn.models.aux_net.network import MEAN, SQUARE, VALUE
from latelearn.models.aux_net.options import (
    EPSILON,
    FIRST_DECAY,
    NEGLIGIBLE,
    SECOND_DECAY,
    step_size,
)


class _Row(NamedTuple):
    layers: Tensor  # the chain, then the auxiliary layers of the features that are present
    indices: Tensor
    values: Tensor
    fed: Tensor  # for each index, its place in `layers`


class _Weights(NamedTuple):
    inputs: Tensor  # [index, unit]
    biases: Tensor  # [layer, unit]
    links: Tensor  # [layer, unit, unit of the next layer]
    heads: Tensor  # [layer, class, unit and bias]


class AuxNetTwin(HedgedNetwork):
    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._resize(schema)
        net = self.network
        for kind, row, label, _, replaces, weight in zip(*(p.tolist() for p in steps), strict=True):
            if kind & PREDICT and net.classes[0]:
                table.probabilities[row, : net.classes[0]] = self._predict(self._read(table, row))
            if kind & OBSERVE:
                scaling.observe_row(self.scaler, table, row)
                indices = table.indices[table.start[row] : table.start[row + 1]]
                net.active_features[0] = (net.layer_of[indices] > 0).sum()
            if kind & LEARN:
                net.classes[0] = max(net.classes[0], label + 1)
                former = int(replaces) if replaces < net.classes[0] else -1
                if max(label, former) >= 0:
                    self._learn(self._read(table, row), label, former, weight)

    def _read(self, table: Table, row: int) -> _Row:
        """Eq. 8: the part of the network that this row uses."""
        present = table.indices[table.start[row] : table.start[row + 1]]
        scaled = np.zeros(len(present), np.float32)
        scaling.scale_row(self.scaler, table, row, scaled)
        places = {layer: layer for layer in range(self.rule.chain)}
        indices, values, fed = [], [], []
        for index, value in zip(present.tolist(), scaled.tolist(), strict=True):
            if self.scaler.seen[index]:
                place = places.setdefault(int(self.network.layer_of[index]), len(places))
                if abs(value) > NEGLIGIBLE:
                    indices.append(index)
                    values.append(value)
                    fed.append(place)
        whole = torch.int64
        return _Row(
            torch.tensor(list(places)),
            torch.tensor(indices, dtype=whole),
            torch.tensor(values, dtype=torch.float32),
            torch.tensor(fed, dtype=whole),
        )

    def _stored(self, row: _Row, part: int) -> list[tuple[Tensor, Tensor]]:
        """For each field of `_Weights`, a view of its values or a moment, and the row's index."""
        net, units = self.network, self.rule.units
        return [
            (torch.from_numpy(net.inputs[:, part, :units]), row.indices),
            (torch.from_numpy(net.biases[:, part, :units]), row.layers),
            (torch.from_numpy(net.links[:, :, part, :units]), row.layers),
            (torch.from_numpy(net.heads[:, : net.classes[0], part, : units + 1]), row.layers),
        ]

    def _taken(self, row: _Row, part: int) -> _Weights:
        return _Weights(*(view.index_select(0, index) for view, index in self._stored(row, part)))

    def _forward(self, row: _Row, weights: _Weights, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """Each active layer's output, and its classifier's log-probabilities."""
        middle, chain = self.rule.middle, self.rule.chain
        gamma = alpha[chain:] / (alpha[middle] + alpha[chain:].sum())  # Eq. 3
        sums = weights.biases.index_add(0, row.fed, row.values[:, None] * weights.inputs)
        chain_sums, auxiliary_sums = sums[:chain], sums[chain:]
        chain_links, auxiliary_links = weights.links[:chain], weights.links[chain:]
        auxiliary = auxiliary_sums.relu()
        joining = (gamma[:, None] * auxiliary).flatten() @ auxiliary_links.flatten(0, 1)

        outputs, carried = [], torch.zeros(())
        for layer, (own, links) in enumerate(zip(chain_sums, chain_links, strict=True)):
            outputs.append((own + carried).relu())
            carried = outputs[-1] @ links
            if layer == middle:
                carried = (1 - gamma.sum()) * carried + joining
        hidden = torch.cat([torch.stack(outputs), auxiliary])
        logits = weights.heads @ torch.nn.functional.pad(hidden, (0, 1), value=1)[:, :, None]
        return hidden, logits.squeeze(2).log_softmax(1)

    @torch.inference_mode()
    def _predict(self, row: _Row) -> F32:
        alpha = torch.from_numpy(self.network.alpha)[row.layers].float()
        _, votes = self._forward(row, self._taken(row, VALUE), alpha)
        return (alpha @ votes.exp() / alpha.sum()).numpy()  # Eq. 1

    def _learn(self, row: _Row, label: int, former: int, weight: float) -> None:
        rule, all_alpha = self.rule, torch.from_numpy(self.network.alpha)
        alpha = all_alpha[row.layers]
        share = alpha / alpha.sum()
        weights = _Weights(*(part.requires_grad_() for part in self._taken(row, VALUE)))
        hidden, votes = self._forward(row, weights, alpha.float())
        losses = -weight * votes[:, label] * (label >= 0)
        taken_back = -weight * votes[:, former] * (former >= 0)
        silent_bias = (weights.biases * (hidden == 0)).sum(1)
        loss = share.float() @ (losses - taken_back - rule.nudge * silent_bias)  # Eq. 2
        gradients = _Weights(*torch.autograd.grad(loss, weights))
        with torch.no_grad():
            self._descend(row, weights, gradients, firing=hidden > 0)
            if label < 0:
                return
            self.network.loss[0] += float(share @ losses.double())
            share = (share * rule.discount**losses).clamp(min=rule.smoothing / len(share))  # Eq. 6
            all_alpha[row.layers] = alpha.sum() * share / share.sum()

    def _descend(self, row: _Row, weights: _Weights, gradients: _Weights, firing: Tensor) -> None:
        """Eq. 4 and 5, by Adam. Each layer counts its own steps."""
        rule, layers = self.rule, row.layers.numpy()
        self.network.updates[layers] += 1
        rate = torch.tensor([step_size(rule, n) for n in self.network.updates[layers].tolist()])
        firing[rule.chain - 1] = False  # the last layer's links lead nowhere
        moving, one = firing[:, :, None].float(), torch.ones(())
        rates = _Weights(
            inputs=rate[row.fed, None],
            biases=rate[:, None],
            links=rate[:, None, None] * rule.link_factor * moving,
            heads=rate[:, None, None],
        )
        means, squares = self._taken(row, MEAN), self._taken(row, SQUARE)
        for value, mean, square, gradient, step, moves in zip(
            weights, means, squares, gradients, rates, (one, one, moving, one), strict=True
        ):
            mean.lerp_(gradient, moves * (1 - FIRST_DECAY))
            square.lerp_(gradient.square(), moves * (1 - SECOND_DECAY))
            value -= step * (rule.weight_decay * value).addcdiv_(mean, square.sqrt().add_(EPSILON))
        for part, trained in (VALUE, weights), (MEAN, means), (SQUARE, squares):
            for (view, index), new in zip(self._stored(row, part), trained, strict=True):
                view.index_copy_(0, index, new)


class ODLTwin(AuxNetTwin, HedgedChain):
    pass
