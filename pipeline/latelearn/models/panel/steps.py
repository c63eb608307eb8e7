"""The loop that takes the panel's own members through a list of steps.

It is one function because handing the whole state to another would cost more than a member does.
"""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, I64
from latelearn.core.compiled import kernel
from latelearn.models.contract import LEARN, OBSERVE, PREDICT, Steps, Table
from latelearn.models.panel import bayes, forest, linear, memory, neighbours, network
from latelearn.models.panel.bayes import Bayes
from latelearn.models.panel.change import Watch, has_changed, labels_since_change
from latelearn.models.panel.forest import Forest
from latelearn.models.panel.growing import Bench
from latelearn.models.panel.inputs import Inputs, Row, expand, observe_row
from latelearn.models.panel.linear import Linear
from latelearn.models.panel.memory import Memory
from latelearn.models.panel.network import Networks, Pass
from latelearn.models.panel.votes import (
    GUESTS,
    Ballot,
    Weighing,
    combine,
    reweigh,
)

_FIRST_GUEST = GUESTS.start


class Seats(NamedTuple):
    """Which of its own members the panel has."""

    linear: bool
    network: bool
    bayes: bool
    neighbours: bool
    forest: bool


class Learnt(NamedTuple):
    classes: I64  # [1]
    inputs: Inputs
    linear: Linear
    networks: Networks
    bayes: Bayes
    memory: Memory
    forest: Forest
    weighing: Weighing
    watch: Watch


class Scratch(NamedTuple):
    row: Row
    point: F32  # the row in hand, by the memory's columns
    network: Pass
    query: neighbours.Query
    bench: Bench
    ballot: Ballot


@kernel
def take_steps(
    learnt: Learnt, work: Scratch, seats: Seats, seed: int, steps: Steps, table: Table, guests: F32
) -> None:
    """`guests` holds the other models' probabilities, by [guest, row, class]."""
    inputs, scaler, weight = learnt.inputs, learnt.inputs.scaler, learnt.weighing.weight
    votes, point, bench = work.ballot.votes, work.point, work.bench
    remembers = seats.neighbours or seats.forest
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], int(np.int64(steps.label[step]))
        classes = learnt.classes[0]
        if kind & PREDICT and classes:
            size = expand(inputs, table, row, kind == LEARN, work.row)
            memory.lay_out(learnt.memory, table, row, point)
            if seats.linear:
                linear.vote(learnt.linear, work.row, size, classes, votes)
            if seats.network:
                network.vote(learnt.networks, work.row, size, classes, work.network, votes)
            if seats.bayes:
                bayes.vote(learnt.bayes, scaler, table, row, classes, votes, work.ballot.by_class)
            if seats.neighbours:
                size = neighbours.prepare(learnt.memory, scaler.scale, point, work.query)
                since = labels_since_change(learnt.watch)
                neighbours.vote(learnt.memory, work.query, size, since, weight, classes, votes)
            if seats.forest:
                forest.vote(learnt.forest.trees, point, classes, bench.leaf, votes)
            for guest in range(len(guests)):
                for c in range(classes):
                    votes[c, _FIRST_GUEST + guest] = guests[guest, row, c]
            combine(weight, votes, classes, table.probabilities, table.memo, row)
        if kind & OBSERVE:
            observe_row(inputs, table, row)
        if kind == LEARN:
            classes = learnt.classes[0] = max(classes, label + 1)
            missed = reweigh(learnt.weighing, work.ballot, classes, table.memo, row, label)
            changed = has_changed(learnt.watch, missed)
            size = expand(inputs, table, row, kind == LEARN, work.row)
            if seats.linear:
                linear.learn(learnt.linear, work.row, size, classes, label, votes)
            if seats.network:
                network.learn(learnt.networks, work.row, size, classes, label, work.network, seed)
            if seats.bayes or remembers:  # the memory ranks features by its statistics
                bayes.learn(learnt.bayes, scaler, table, row, label)
            if remembers:
                memory.admit(learnt.memory, learnt.bayes, table, row, classes)
                memory.lay_out(learnt.memory, table, row, point)
                memory.remember(learnt.memory, point, label)
            if seats.forest:
                since = labels_since_change(learnt.watch)
                forest.renew(
                    learnt.forest, learnt.memory, since, changed, weight, classes, bench, seed
                )
