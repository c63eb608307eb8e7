"""The loop that takes the first stage's own members through a list of steps."""

from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I64
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import kernel
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.panel import bayes, forest, linear, neighbours, network, window
from latelearn.models.panel.bayes import Bayes
from latelearn.models.panel.change import Cusum, has_changed, labels_since_change
from latelearn.models.panel.forest import Forest
from latelearn.models.panel.growing import TreeScratch
from latelearn.models.panel.inputs import Inputs, Row, expand, observe_row
from latelearn.models.panel.linear import Linear
from latelearn.models.panel.mixture import (
    WRAPPED,
    Mixture,
    Votes,
    combine,
    reweigh,
)
from latelearn.models.panel.network import Networks, NetworkScratch
from latelearn.models.panel.window import Window

_FIRST_WRAPPED = WRAPPED.start


class Enabled(NamedTuple):
    """Which of its own members the panel has."""

    linear: bool
    network: bool
    bayes: bool
    neighbours: bool
    forest: bool


class Online(NamedTuple):
    classes: I64  # [1]
    inputs: Inputs
    linear: Linear
    networks: Networks
    bayes: Bayes
    window: Window
    forest: Forest
    mixture: Mixture
    cusum: Cusum


class Scratch(NamedTuple):
    row: Row
    point: F32  # the row in hand, by the window's columns
    network: NetworkScratch
    query: neighbours.Query
    trees: TreeScratch
    cast: Votes


@kernel
def take_steps(
    learnt: Online,
    work: Scratch,
    enabled: Enabled,
    seed: int,
    steps: Steps,
    table: Table,
    wrapped: F32,
) -> None:
    """`wrapped` holds the other models' probabilities, by [model, row, class]."""
    learnt, work, table = by_reference(learnt), by_reference(work), by_reference(table)
    inputs, scaler, weight = learnt.inputs, learnt.inputs.scaler, learnt.mixture.weight
    votes, point, growing = work.cast.votes, work.point, work.trees
    keeps_rows = enabled.neighbours or enabled.forest
    for step in range(len(steps.kind)):
        kind, row, label = steps.kind[step], steps.row[step], int(np.int64(steps.label[step]))
        classes = learnt.classes[0]
        if kind & PREDICT and classes:
            size = expand(inputs, table, row, kind == LEARN, work.row)
            window.lay_out(learnt.window, table, row, point)
            if enabled.linear:
                linear.vote(learnt.linear, work.row, size, classes, votes)
            if enabled.network:
                network.vote(learnt.networks, work.row, size, classes, work.network, votes)
            if enabled.bayes:
                bayes.vote(learnt.bayes, scaler, table, row, classes, votes, work.cast.by_class)
            if enabled.neighbours:
                size = neighbours.prepare(learnt.window, scaler.scale, point, work.query)
                since = labels_since_change(learnt.cusum)
                neighbours.vote(learnt.window, work.query, size, since, weight, classes, votes)
            if enabled.forest:
                forest.vote(learnt.forest.trees, point, classes, growing.leaf, votes)
            for model in range(len(wrapped)):
                for c in range(classes):
                    votes[c, _FIRST_WRAPPED + model] = wrapped[model, row, c]
            combine(weight, votes, classes, table.probabilities, table.context, row)
        if kind & OBSERVE:
            observe_row(inputs, table, row)
        if kind == LEARN:
            classes = learnt.classes[0] = max(classes, label + 1)
            earlier = int(steps.replaces[step]) if steps.replaces[step] >= 0 else -1
            impurity = bayes.impurity(learnt.bayes, classes)
            missed = reweigh(
                learnt.mixture, work.cast, classes, table.context, row, label, earlier, impurity
            )
            changed = has_changed(learnt.cusum, missed)
            size = expand(inputs, table, row, kind == LEARN, work.row)
            outputs = max(2, classes)  # so that they know how rare a second class is when it comes
            if enabled.linear:
                linear.learn(learnt.linear, work.row, size, outputs, label, earlier, votes)
            if enabled.network:
                network.learn(
                    learnt.networks, work.row, size, outputs, label, earlier, work.network, seed
                )
            if enabled.bayes or keeps_rows:  # the window ranks features by its statistics
                bayes.learn(learnt.bayes, scaler, table, row, label)
            if keeps_rows:
                window.admit(learnt.window, learnt.bayes, table, row, classes)
                window.lay_out(learnt.window, table, row, point)
                window.remember(learnt.window, point, label)
            if enabled.forest:
                since = labels_since_change(learnt.cusum)
                forest.renew(
                    learnt.forest, learnt.window, since, changed, weight, classes, growing, seed
                )
