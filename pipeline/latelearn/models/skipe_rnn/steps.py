"""What SkipE-RNN does when a row arrives and when its label does."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, I64
from latelearn.core.compiled import inlined, kernel, whole
from latelearn.models import scaling
from latelearn.models.contract import LEARN, OBSERVE, PREDICT, Steps, Table
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions import inputs
from latelearn.models.skipe_rnn.additions.inputs import LANES, TRENDS
from latelearn.models.skipe_rnn.options import Settings
from latelearn.models.skipe_rnn.paper import mapping, network, structure
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.paper.network import AVERAGE, LIVE, Shape
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.tracking import tracker

RATE = 0.005  # at which the means fade
HASTE, HASTE_UPDATES = 8.0, 200.0  # the first steps are this much longer, for about this long
HORIZON_PER_LAG, LONGEST_HORIZON = 8.0, 500.0  # of the average, in updates
LENT_PACE = 0.5  # of a step on a lent label
PROOF = 0.75  # lent labels are trusted while they make under this share of the network's mistakes
PATIENCE = 20  # rows without a label before the tracker starts
LONG_SILENCE = 1000  # rows without a label before it starts, however lately it has tried
LEAST_LABELS = 20  # new labels that it needs to start from
FORFEIT = 200  # labels that it may not use, after it has lost to the network
MOST_CREDIT = 10.0  # in labels
TOLL, PROMPT_ROWS = 0.01, 200  # a label that comes within so many rows costs the tracker credit


class Scratch(NamedTuple):
    sketch: F32
    network: network.Pass
    coding: mapping.Coding
    point: tracker.Point


@kernel
def take_steps(
    learnt: Learnt, settings: Settings, steps: Steps, first: int, table: Table, work: Scratch
) -> int:
    """Take the steps from `first`, until the tracker is to be started. Returns the next one."""
    counts = learnt.counts
    for step in range(first, len(steps.kind)):
        kind, row = steps.kind[step], steps.row[step]
        memo, label = table.memo[row], steps.label[step]
        inputs.read_row(learnt.scaler, table, row, counts[at.WIDTH], work.network.x, work.sketch)
        if kind != LEARN and settings.mapping:
            mapping.rebuild(learnt.autoencoder, work.sketch, _lanes(learnt), work.coding)
        if kind != LEARN and counts[at.MODE] != at.IDLE:
            entries = slice(table.start[row], table.start[row + 1])
            tracker.locate(learnt.tracker, table.slot[entries], table.value[entries], work.point)
        if kind & PREDICT and counts[at.CLASSES]:
            _predict(learnt, settings, memo, table.probabilities[row], work)
        if kind & OBSERVE:
            _observe(learnt, settings, table, row, work)
            label = _label_to_learn(learnt, settings, memo)
        if kind == LEARN:
            _take_label(learnt, settings, memo, label, work)
        if kind != PREDICT and label >= 0:
            _train(learnt, settings, memo, label, kind == LEARN, work.network)
        if kind & OBSERVE and _wants_tracker(counts, settings):
            return step + 1
    return len(steps.kind)


def wants_tracker(counts: I64, settings: Settings) -> bool:
    stopped = counts[at.SILENCE] >= PATIENCE and counts[at.UNSPENT] >= LEAST_LABELS
    rested = counts[at.ROWS] >= counts[at.NEXT_TRY] or counts[at.SILENCE] == LONG_SILENCE
    free = counts[at.MODE] == at.IDLE and rested
    return bool(stopped and free and settings.mapping and settings.tracking)


_wants_tracker = inlined(wants_tracker)


@inlined
def _lanes(learnt: Learnt) -> int:
    lanes: int = max(1, min(learnt.counts[at.WIDTH], LANES))
    return lanes


@inlined
def _shape(learnt: Learnt) -> Shape:
    width, classes = learnt.counts[at.WIDTH], learnt.counts[at.CLASSES]
    return Shape(learnt.structure.counts[structure.UNITS], inputs.padded(width), classes)


@inlined
def _predict(learnt: Learnt, settings: Settings, memo: F32, answer: F32, work: Scratch) -> None:
    counts, shape, lanes = learnt.counts, _shape(learnt), _lanes(learnt)
    x, _, output = work.network
    memo[at.ROWS_THEN] = counts[at.ROWS] & at.CLOCK
    memo[at.UPDATES_THEN] = counts[at.UPDATES] & at.CLOCK
    memo[at.MODE_THEN] = counts[at.MODE]
    memo[at.LATEST] = learnt.memory.label[(counts[at.LABELS] - 1) & (MEMORY - 1)] + 1
    memo[at.RECENCY] = 1 / (1 + counts[at.SILENCE])
    if settings.trends:
        inputs.write_trends(learnt.trend, work.sketch, memo)
    for lane in range(TRENDS):
        x[lane] = memo[lane]
    memo[at.LENT] = 0
    if settings.mapping and counts[at.MODE] != at.LEADING:
        held, coding = min(counts[at.LABELS], MEMORY), work.coding
        place = mapping.nearest(learnt.memory.sketch, held, coding.rebuilt, lanes, coding.distance)
        memo[at.LENT] = learnt.memory.label[place] + 1
    copy = AVERAGE if _horizon(learnt, settings) > network.AVERAGE_EVERY else LIVE
    network.forward(learnt.weights, copy, shape, settings.eta, work.network)
    _add_skip(learnt.gains, memo, output)
    memo[at.GUESS] = network.argmax(output, shape.classes) + 1
    if counts[at.MODE] == at.LEADING:
        tracker.score(learnt.tracker, lanes, work.point, output, shape.classes)
        memo[at.LENT] = network.argmax(output, shape.classes) + 1
    network.softmax(output, shape.classes)
    for label in range(shape.classes):
        answer[label] = output[label]


@inlined
def _horizon(learnt: Learnt, settings: Settings) -> float:
    """The later the labels are, the less the latest few should count."""
    lag: float = learnt.means[at.LAG] * settings.averaging
    return min(HORIZON_PER_LAG * lag, LONGEST_HORIZON, learnt.counts[at.UPDATES] / 8)


@inlined
def _add_skip(gains: F32, memo: F32, logits: F32) -> None:
    if memo[at.LENT] and memo[at.MODE_THEN] != at.LEADING:
        logits[int(memo[at.LENT]) - 1] += gains[0]
    if memo[at.LATEST]:
        logits[int(memo[at.LATEST]) - 1] += gains[1] * memo[at.RECENCY]


@inlined
def _observe(learnt: Learnt, settings: Settings, table: Table, row: int, work: Scratch) -> None:
    counts, memo, lanes = learnt.counts, table.memo[row], _lanes(learnt)
    if memo[at.ROWS_THEN] != counts[at.ROWS] & at.CLOCK:
        # It was predicted ahead of its turn, in a chunk, from a past that was out of date.
        memo[at.LATEST] = 0
        for lane in range(TRENDS):
            memo[lane] = 0
    inputs.follow_trends(learnt.trend, work.sketch)
    if settings.mapping:
        mapping.train_autoencoder(learnt.autoencoder, work.sketch, lanes, work.coding)
    if counts[at.MODE] != at.IDLE and tracker.follow(learnt.tracker, lanes, work.point):
        counts[at.MODE] = at.LEADING
    width = counts[at.WIDTH]
    for entry in range(np.uint64(table.start[row]), np.uint64(table.start[row + 1])):
        slot = np.uint32(table.slot[entry])
        scaling.observe(learnt.scaler, slot, table.value[entry])  # type: ignore[arg-type]
        width = max(width, slot + 1)
    counts[at.WIDTH] = width
    counts[at.ROWS] += 1
    counts[at.SILENCE] += 1


@inlined
def _label_to_learn(learnt: Learnt, settings: Settings, memo: F32) -> int:
    """The lent label if the network should learn from it, or else −1."""
    means, silence = learnt.means, learnt.counts[at.SILENCE]
    if memo[at.MODE_THEN] == at.LEADING:  # while labels come, the network is the tracker's rival
        trusted = silence > MEMORY
    else:
        trusted = silence <= MEMORY and means[at.LENT_ERROR] < PROOF * means[at.NETWORK_ERROR]
    return int(memo[at.LENT]) - 1 if trusted or settings.always_lend else -1


@inlined
def _take_label(learnt: Learnt, settings: Settings, memo: F32, label: int, work: Scratch) -> None:
    """Remember a true label, and hold it against what was lent and guessed for its row."""
    counts, means = learnt.counts, learnt.means
    mapping.remember(learnt.memory, counts[at.LABELS], work.sketch, _lanes(learnt), label)
    counts[at.CLASSES] = max(counts[at.CLASSES], label + 1)
    counts[at.LABELS] += 1
    counts[at.UNSPENT] += 1
    counts[at.SILENCE] = 0
    while learnt.structure.counts[structure.UNITS] < max(1, settings.units):
        structure.grow(learnt.structure, learnt.weights, counts[at.CLASSES], settings.seed)
    lent_right, guessed_right = memo[at.LENT] == label + 1, memo[at.GUESS] == label + 1
    if counts[at.MODE] != at.IDLE:
        lead = int(lent_right) - int(guessed_right) if memo[at.MODE_THEN] == at.LEADING else 0
        is_prompt = (counts[at.ROWS] - int(memo[at.ROWS_THEN])) & at.CLOCK <= PROMPT_ROWS
        means[at.CREDIT] = min(MOST_CREDIT, means[at.CREDIT] + lead - TOLL * is_prompt)
        if means[at.CREDIT] < 0:
            counts[at.MODE] = at.IDLE
            if lead < 0:
                counts[at.UNSPENT] = -FORFEIT
    if not memo[at.GUESS]:
        return
    age = (counts[at.UPDATES] - int(memo[at.UPDATES_THEN])) & at.CLOCK
    means[at.LAG] += RATE * (age + 1e-12 - means[at.LAG])
    if not memo[at.LENT]:
        return
    counts[at.LENT_CHECKED] += 1
    counts[at.LENT_RIGHT] += lent_right
    rate = max(RATE, 1 / counts[at.LENT_CHECKED])
    means[at.NETWORK_ERROR] += rate * (1 + 1e-12 - guessed_right - means[at.NETWORK_ERROR])
    means[at.LENT_ERROR] += rate * (1 + 1e-12 - lent_right - means[at.LENT_ERROR])
    then = network.snapshot_near(counts[at.UPDATES], age)
    if settings.penalty and not lent_right and then != LIVE:
        share = network.OUTPUT_STEP * settings.penalty
        network.blend(learnt.weights, whole(LIVE), then, share, _shape(learnt))  # eq. 5


@inlined
def _train(
    learnt: Learnt, settings: Settings, memo: F32, label: int, is_true: bool, work: network.Pass
) -> None:
    """One step of gradient descent on eq. 4."""
    counts, means, weights, shape = learnt.counts, learnt.means, learnt.weights, _shape(learnt)
    x, hidden, output = work
    for lane in range(TRENDS):
        x[lane] = memo[lane]
    sharpness = network.forward(weights, LIVE, shape, settings.eta, work)
    if is_true:  # a lent label would only learn to predict itself through the skip connection
        _add_skip(learnt.gains, memo, output)
    network.softmax(output, shape.classes)
    probability = output[label]
    output[label] -= 1
    if not is_true or settings.late_labels or not memo[at.LENT]:
        counts[at.UPDATES] += 1
        energy = np.float32(1)
        for i in range(shape.inputs):
            energy += x[i] * x[i]
        means[at.ENERGY] += max(RATE, 1 / counts[at.UPDATES]) * (energy - means[at.ENERGY])
        pace = (1 + HASTE / (1 + counts[at.UPDATES] / HASTE_UPDATES)) * (
            1 if is_true else LENT_PACE
        )
        network.backward(weights, shape, sharpness, pace, math.sqrt(means[at.ENERGY]), work)
        _keep_copies(learnt, settings, shape)
    if is_true and settings.skip:
        if memo[at.LENT] and memo[at.MODE_THEN] != at.LEADING:
            learnt.gains[0] -= network.GAIN_STEP * output[int(memo[at.LENT]) - 1]
        if memo[at.LATEST]:
            error = output[int(memo[at.LATEST]) - 1]
            learnt.gains[1] -= network.GAIN_STEP * memo[at.RECENCY] * error
    if is_true and not settings.units:
        change = structure.wanted_change(learnt.structure, shape, hidden, label, probability)
        if change > 0:
            structure.grow(learnt.structure, weights, shape.classes, settings.seed)
        elif change < 0:
            structure.prune(learnt.structure, weights)


@inlined
def _keep_copies(learnt: Learnt, settings: Settings, shape: Shape) -> None:
    updates, live = learnt.counts[at.UPDATES], whole(LIVE)
    if updates % network.AVERAGE_EVERY == 0:
        share = network.AVERAGE_EVERY / max(_horizon(learnt, settings), network.AVERAGE_EVERY)
        network.blend(learnt.weights, whole(AVERAGE), live, share, shape)
    if updates % network.SNAPSHOT_EVERY == 0:
        copy = network.FIRST_SNAPSHOT + updates // network.SNAPSHOT_EVERY % network.SNAPSHOTS
        network.blend(learnt.weights, copy, live, 1.0, shape)
