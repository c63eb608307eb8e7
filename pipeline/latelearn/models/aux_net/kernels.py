"""Aux-Net's steps, compiled. Equation numbers are the paper's.

A row's active layers are listed by *place*: the chain's layers under their own numbers, then the
auxiliary layers of the features that are present. No other layer is read or written.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import Scaler, observe, scaled
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.jit.lanes import WIDTH, if_less, load, maximum, store, zeros
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.aux_net.network import VALUE, Network, lanes
from latelearn.models.aux_net.options import NEGLIGIBLE, Rule, step_size
from latelearn.models.aux_net.vectors import adam, add, dot, pass_on, prefetch_moments

_LOWEST_LOGIT = np.float32(-20)  # below the highest, so that no gradient is a denormal
_step_size = inner(step_size)


class Scratch(NamedTuple):
    """One row's pass through the network, by place."""

    is_unit: F32  # [lane]: 1 for a unit, 0 for the lanes that fill the register
    layer: I32
    hidden: F32  # [place, lane]
    firing: I32  # [place, k]: the units whose output is not 0
    firing_count: I32
    gamma: F32  # the factor on the layer's output
    share: F64  # α over the active layers
    votes: F32  # [place, class]
    delta: F32  # [place, lane]: the loss's gradient before the ReLU
    nudged: F32  # [lane]: the same for the biases
    indices: I32  # the row's inputs that are not 0, their values, and the places that they feed
    value: F32
    fed: I32
    rate: F64  # the layer's step size


def new_scratch(network: Network, units: int) -> Scratch:
    places, classes = network.heads.shape[:2]
    indices = len(network.inputs)
    return Scratch(
        is_unit=(np.arange(lanes(units)) < units).astype(np.float32),
        layer=np.arange(places, dtype=np.int32),
        hidden=zeros(places, lanes(units)),
        firing=np.zeros((places, units), np.int32),
        firing_count=np.zeros(places, np.int32),
        gamma=np.ones(places, np.float32),
        share=np.zeros(places),
        votes=np.zeros((places, classes), np.float32),
        delta=zeros(places, lanes(units)),
        nudged=zeros(lanes(units)),
        indices=np.zeros(indices, np.int32),
        value=np.zeros(indices, np.float32),
        fed=np.zeros(indices, np.int32),
        rate=np.zeros(places),
    )


@inner
def _gather(
    net: Network, scaler: Scaler, rule: Rule, work: Scratch, table: Table, row: int
) -> tuple[int, int]:
    """List the row's active layers (Eq. 8) and its inputs, and count both."""
    places, inputs = rule.chain, 0
    for entry in range(table.start[row], table.start[row + 1]):
        index, value = table.indices[entry], table.value[entry]
        if scaler.seen[index] == 0:
            continue
        layer = net.layer_of[index]
        if layer > 0 and layer != work.layer[places - 1] and places < len(work.layer):
            work.layer[places] = layer
            places += 1
        value = scaled(scaler, index, value) if rule.scale_inputs else value
        if abs(value) > NEGLIGIBLE:
            work.indices[inputs], work.value[inputs] = index, value
            work.fed[inputs] = places - 1 if layer else 0
            inputs += 1
    return places, inputs


@inner
def _weigh(net: Network, rule: Rule, work: Scratch, places: int) -> float:
    """Set each active layer's share and γ. Returns their α in all."""
    mass, joining = 0.0, 0.0
    for place in range(places):
        work.share[place] = net.alpha[work.layer[place]]
        mass += work.share[place]
        if place == rule.middle or place >= rule.chain:
            joining += work.share[place]
    for place in range(places):
        if place == rule.middle or place >= rule.chain:
            work.gamma[place] = work.share[place] / joining  # Eq. 3
        work.share[place] /= mass  # Eq. 8
    return mass


@inlined
def _place_at(turn: int, rule: Rule, places: int) -> int:
    """The order of the forward pass: auxiliary layers, then the chain."""
    return turn + rule.chain if turn + rule.chain < places else turn + rule.chain - places


@inlined
def _next_place(place: int, rule: Rule) -> int:
    return place + 1 if place < rule.chain else rule.middle + 1


@inner
def _forward(net: Network, rule: Rule, work: Scratch, places: int, inputs: int) -> None:
    width = work.hidden.shape[1]
    for place in range(places):
        for at in range(0, width, WIDTH):
            store(work.hidden[place], at, load(net.biases[work.layer[place], VALUE], at))
    for k in range(inputs):
        add(work.hidden[work.fed[k]], work.value[k], net.inputs[work.indices[k], VALUE])
    for turn in range(places):
        place = _place_at(turn, rule, places)
        layer, hidden, firing = work.layer[place], work.hidden[place], work.firing[place]
        for at in range(0, width, WIDTH):
            store(hidden, at, maximum(load(hidden, at), 0.0) * load(work.is_unit, at))
        hidden[rule.units] = 1
        count = 0
        for unit in range(rule.units):  # without a branch, which could not be predicted
            firing[count] = unit
            count += (hidden[unit] > 0) | (not rule.skip_silent)
        work.firing_count[place] = count
        if place != rule.chain - 1:
            after, links = work.hidden[_next_place(place, rule)], net.links[layer]
            pass_on(after, work.gamma[place], hidden, links, firing[:count])
        _vote(net.heads[layer], hidden, work.votes[place], net.classes[0])


@inlined
def _vote(head: F32, hidden: F32, votes: F32, classes: int) -> None:
    """A layer's softmax classifier."""
    highest, total = np.float32(-np.inf), np.float32(0)
    for c in range(classes):
        votes[c] = dot(head[c, VALUE], hidden)
        highest = max(highest, votes[c])
    for c in range(classes):
        votes[c] = np.exp(max(votes[c] - highest, _LOWEST_LOGIT))
        total += votes[c]
    for c in range(classes):
        votes[c] /= total


@inner
def _backward(
    net: Network,
    rule: Rule,
    work: Scratch,
    places: int,
    inputs: int,
    target: tuple[int, int, float],
) -> None:
    """Descend the loss of Eq. 2. Each weight passes the gradient back before it is changed.

    `target` is the label, the one that it replaces, and the row's weight. Either label may be -1.
    """
    decay, (label, former, weight) = rule.weight_decay, target
    added = int(label >= 0) - int(former >= 0)
    for turn in range(places - 1, -1, -1):
        place = _place_at(turn, rule, places)
        layer, hidden, delta = work.layer[place], work.hidden[place], work.delta[place]
        net.updates[layer] += 1
        rate = work.rate[place] = _step_size(rule, net.updates[layer])
        for at in range(0, len(delta), WIDTH):
            store(delta, at, 0.0)
        for c in range(net.classes[0]):
            truth = np.float32(int(c == label) - int(c == former))
            error = weight * work.share[place] * (work.votes[place, c] * np.float32(added) - truth)
            add(delta, error, net.heads[layer, c, VALUE])
            adam(net.heads[layer, c], error, hidden, rate, decay)  # Eq. 4
        if place != rule.chain - 1:
            after, gamma = work.delta[_next_place(place, rule)], work.gamma[place]
            link_rate, links = rate * rule.link_factor, net.links[layer]
            for k in range(work.firing_count[place]):
                unit = work.firing[place, k]
                prefetch_moments(links[work.firing[place, min(k + 2, rule.units - 1)]])
                back = adam(links[unit], gamma * hidden[unit], after, link_rate, decay)  # Eq. 5
                delta[unit] += gamma * back
        nudge = -rule.nudge * work.share[place]
        for at in range(0, len(delta), WIDTH):
            output, is_unit = load(hidden, at), load(work.is_unit, at)
            store(work.nudged, at, is_unit * if_less(0.0, output, load(delta, at), nudge))
            store(delta, at, is_unit * if_less(0.0, output, load(delta, at), 0.0))
        adam(net.biases[layer], 1.0, work.nudged, rate, decay)
    for k in range(inputs):
        place = work.fed[k]
        adam(net.inputs[work.indices[k]], work.value[k], work.delta[place], work.rate[place], decay)


@inner
def _hedge(
    net: Network, rule: Rule, work: Scratch, places: int, mass: float, label: int, weight: float
) -> None:
    """Share the active layers' α out again among them."""
    total, log_discount = 0.0, math.log(rule.discount)
    for place in range(places):
        loss = -weight * math.log(work.votes[place, label])
        net.loss[0] += work.share[place] * loss  # Eq. 2
        discounted = work.share[place] * math.exp(log_discount * loss)  # Eq. 6
        work.share[place] = max(discounted, rule.smoothing / places)
        total += work.share[place]
    if not rule.keep_absent_weight:  # Eq. 10: the active layers get 1, then all are normalised
        everything = 0.0
        for layer in range(len(net.alpha)):
            everything += net.alpha[layer]
        shrink = everything / (2 * everything - mass)
        for layer in range(len(net.alpha)):
            net.alpha[layer] *= shrink
        mass = everything * shrink
    for place in range(places):
        net.alpha[work.layer[place]] = mass * work.share[place] / total


@kernel
def run_steps(
    net: Network, scaler: Scaler, rule: Rule, work: Scratch, steps: Steps, table: Table
) -> None:
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], whole(steps.label[step])
        if kind & LEARN:
            net.classes[0] = max(net.classes[0], label + 1)
        former = int(steps.replaces[step]) if steps.replaces[step] < net.classes[0] else -1
        if (kind & PREDICT or (kind & LEARN and max(label, former) >= 0)) and net.classes[0]:
            places, inputs = _gather(net, scaler, rule, work, table, row)
            mass = _weigh(net, rule, work, places)
            _forward(net, rule, work, places, inputs)
            if kind & LEARN:
                _backward(net, rule, work, places, inputs, (label, former, steps.weight[step]))
                if label >= 0:
                    _hedge(net, rule, work, places, mass, label, steps.weight[step])
            else:
                for c in range(net.classes[0]):
                    probability = 0.0
                    for place in range(places):
                        probability += work.share[place] * work.votes[place, c]  # Eq. 1
                    table.probabilities[row, c] = probability
        if kind & OBSERVE:
            net.active_features[0] = 0
            for entry in range(table.start[row], table.start[row + 1]):
                observe(scaler, table.indices[entry], table.value[entry])
                net.active_features[0] += net.layer_of[table.indices[entry]] > 0
