"""What SkipE-RNN does when a row arrives and when its label does.

This is where the paper's parts and the additions meet. It holds their order, and no arithmetic.
"""

from typing import NamedTuple

from latelearn.features.table import Table
from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions import (
    averaging,
    corrections,
    lending,
    prior,
    schedule,
    sizing,
    skip,
    tracker_control,
    trend_choice,
)
from latelearn.models.skipe_rnn.context import (
    CONFIDENCE,
    COUNT_MASK,
    GUESS,
    LATEST,
    LENT,
    MODE_THEN,
    ROWS_THEN,
    SAMPLED_INDEX,
    TRENDS,
    UPDATES_THEN,
)
from latelearn.models.skipe_rnn.inputs import reading, trends
from latelearn.models.skipe_rnn.options import Settings
from latelearn.models.skipe_rnn.paper import mapping, network, penalty, structure
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.tracking import mixtures, tracker
from latelearn.models.skipe_rnn.tracking.drift import has_drifted
from latelearn.models.skipe_rnn.weights import LIVE


class Scratch(NamedTuple):
    sketch: F32
    network: network.Pass
    coding: mapping.Coding
    point: mixtures.Point


class Target(NamedTuple):
    label: int  # or -1, as is the next
    former: int
    weight: float
    is_true: bool  # and not lent


@kernel
def take_steps(
    learnt: Learnt, settings: Settings, steps: Steps, first: int, table: Table, work: Scratch
) -> int:
    """Take the steps from `first`, until there is work for Python. Returns the next one."""
    counts = learnt.counts
    for step in range(first, len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        context, label, weight = table.context[row], steps.label[step], steps.weight[step]
        entries = slice(table.start[row], table.start[row + 1])
        indices, values = table.indices[entries], table.value[entries]
        reading.read_row(
            learnt.scaler, learnt.flags, table, row, counts[at.WIDTH], work.network.x, work.sketch
        )
        if kind != LEARN and settings.mapping:
            mapping.rebuild(learnt.autoencoder, work.sketch, at.lanes_of(learnt), work.coding)
        if kind != LEARN and counts[at.MODE] != at.IDLE:
            tracker.locate(learnt.tracker, indices, values, work.point)
        if kind & PREDICT and counts[at.CLASSES]:
            _predict(learnt, settings, context, table.probabilities[row], work)
        if kind & OBSERVE:
            _observe(learnt, settings, table, row, work)
            is_trusted = settings.always_lend or lending.is_trusted(learnt, context)
            label = int(context[LENT]) - 1 if is_trusted else -1
            weight = schedule.LENT_WEIGHT
        # A class that this model has never learnt leaves it nothing to take back.
        former = int(steps.replaces[step]) if steps.replaces[step] < counts[at.CLASSES] else -1
        if kind == LEARN:
            prior.admit_class(learnt, label)
        if kind == LEARN and label >= 0 and former >= 0:
            corrections.relabel(learnt, work.sketch, former, label, work.coding.distance)
        elif kind == LEARN and label >= 0:
            place = counts[at.LABELS] % MEMORY
            tracker.remember(learnt.tracker, place, indices, values, counts[at.WIDTH])
            _take_label(learnt, settings, context, label, weight, work)
        if (kind & OBSERVE and label >= 0) or (kind == LEARN and max(label, former) >= 0):
            target = Target(whole(label), former, weight, kind == LEARN)
            _train(learnt, settings, context, target, work.network)
        if kind & OBSERVE and tracker_control.should_start(counts, settings):
            return step + 1
        if kind == LEARN and trend_choice.should_choose(counts, settings):
            return step + 1
    return len(steps.kind)


@inlined
def _predict(learnt: Learnt, settings: Settings, context: F32, answer: F32, work: Scratch) -> None:
    counts, sizes, lanes = learnt.counts, at.sizes_of(learnt), at.lanes_of(learnt)
    x, _, output = work.network
    context[ROWS_THEN] = counts[at.ROWS] & COUNT_MASK
    context[UPDATES_THEN] = counts[at.UPDATES] & COUNT_MASK
    context[MODE_THEN] = counts[at.MODE]
    skip.note_latest_label(learnt, context)
    if settings.trends:
        trends.write_trends(
            learnt.trend, work.sketch, x, counts[at.ROWS], counts[at.WIDTH], context
        )
    trends.read_trends(learnt.trend, context, learnt.counts[at.ROWS], x)
    context[LENT] = 0
    if settings.mapping and counts[at.MODE] != at.ANSWERING:
        held, coding = min(counts[at.LABELS], MEMORY), work.coding
        place = mapping.nearest(learnt.memory.sketch, held, coding.rebuilt, lanes, coding.distance)
        context[LENT] = learnt.memory.label[place] + 1  # eq. 1
    copy = averaging.copy_that_predicts(learnt, settings)
    network.forward(learnt.weights, copy, sizes, settings.eta, work.network)  # eq. 2 and 3
    skip.add_labels(learnt.gains, context, output)
    context[GUESS] = network.argmax(output, sizes.classes) + 1
    if counts[at.MODE] == at.ANSWERING:
        tracker.score(learnt.tracker, lanes, work.point, output, sizes.classes)
        context[LENT] = network.argmax(output, sizes.classes) + 1
    network.softmax(output, sizes.classes)
    context[CONFIDENCE] = output[int(context[GUESS]) - 1]
    for label in range(sizes.classes):
        answer[label] = output[label]


@inlined
def _observe(learnt: Learnt, settings: Settings, table: Table, row: int, work: Scratch) -> None:
    counts, context, lanes = learnt.counts, table.context[row], at.lanes_of(learnt)
    rows, width = counts[at.ROWS], counts[at.WIDTH]
    if context[ROWS_THEN] != rows & COUNT_MASK:
        # It was predicted ahead of its turn, in a chunk, from a past that was out of date.
        context[LATEST] = context[SAMPLED_INDEX] = 0
        for lane in range(TRENDS):
            context[lane] = 0
    trends.follow_trends(learnt.trend, work.sketch, work.network.x, reading.padded(width))
    if settings.mapping:
        mapping.train_autoencoder(learnt.autoencoder, work.sketch, lanes, work.coding)
    if counts[at.MODE] != at.IDLE:
        tracker.follow(learnt.tracker, lanes, work.point)
    if counts[at.MODE] == at.FOLLOWING and has_drifted(learnt.tracker.histogram, lanes, work.point):
        counts[at.MODE] = at.ANSWERING
    counts[at.WIDTH] = reading.observe_row(learnt.scaler, learnt.flags, table, row, rows, width)
    counts[at.ROWS] += 1
    counts[at.SILENCE] += 1


@inlined
def _take_label(
    learnt: Learnt, settings: Settings, context: F32, label: int, weight: float, work: Scratch
) -> None:
    """Remember a true label, and hold it against what was lent and guessed for its row."""
    counts = learnt.counts
    mapping.remember(learnt.memory, counts[at.LABELS], work.sketch, at.lanes_of(learnt), label)
    counts[at.LABELS] += 1
    counts[at.NEW_LABELS] += 1
    counts[at.SILENCE] = 0
    while learnt.structure.counts[UNITS] < max(1, settings.units):
        structure.grow(learnt.structure, learnt.weights, counts[at.CLASSES], settings.seed)
    trends.note_samples(learnt.trend, context, label, counts[at.WIDTH])
    lent_right, guessed_right = context[LENT] == label + 1, context[GUESS] == label + 1
    if counts[at.MODE] != at.IDLE:
        tracker_control.check(learnt, context, lent_right, guessed_right)
    if not context[GUESS]:
        return
    age = (counts[at.UPDATES] - int(context[UPDATES_THEN])) & COUNT_MASK
    averaging.note_lag(learnt, age)
    if not context[LENT]:
        return
    lending.check(learnt, lent_right, guessed_right, weight)
    if not lent_right:  # eq. 5
        step = schedule.OUTPUT_STEP * settings.penalty
        penalty.penalise(learnt.weights, at.sizes_of(learnt), counts[at.UPDATES], age, step)


@inlined
def _train(
    learnt: Learnt, settings: Settings, context: F32, target: Target, work: network.Pass
) -> None:
    """One step of gradient descent on eq. 4, and then a change of size if one is due."""
    weights, layer, sizes = learnt.weights, learnt.structure, at.sizes_of(learnt)
    (x, hidden, output), (label, former, weight, is_true) = work, target
    trends.read_trends(learnt.trend, context, learnt.counts[at.ROWS], x)
    sharpness = network.forward(weights, LIVE, sizes, settings.eta, work)  # eq. 2 and 3
    if is_true:  # a lent label would only learn to predict itself through the skip connection
        skip.add_labels(learnt.gains, context, output)
    network.softmax(output, sizes.classes)
    probability = output[max(0, label)]
    if former >= 0:
        corrections.take_back(context, label, former, output, sizes.classes)
    else:
        output[label] -= 1
    if not is_true or settings.late_labels or not context[LENT]:
        step = schedule.next_step(learnt, x, sizes.inputs, weight)
        network.backward(weights, sizes, sharpness, step, work)  # eq. 6 and 7
        averaging.keep_average(learnt, settings, sizes)
        penalty.keep_snapshot(weights, sizes, learnt.counts[at.UPDATES])
    if is_true and settings.skip:
        skip.train_gains(learnt.gains, context, output, weight)
    if is_true and label >= 0 and not settings.units:
        underfits, overfits = structure.sigma_rules(layer, sizes.units, hidden, label, probability)
        change = sizing.wanted_change(layer, sizes, probability, underfits, overfits)
        if change > 0:
            structure.grow(layer, weights, sizes.classes, settings.seed)
        elif change < 0:
            structure.prune(layer, weights)
