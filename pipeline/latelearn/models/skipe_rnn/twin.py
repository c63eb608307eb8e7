"""SkipE-RNN in torch, a row at a time: slow, but autograd derives every gradient.

It works on the compiled model's arrays, so either can go on from the other's state. Scaling, the
choice of trends and the tracker are no part of the paper and have no gradients, so the two share
their code.
"""

import math

import numpy as np
import torch
from torch import Tensor

from latelearn.features.scaling import CLIP
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, Array
from latelearn.jit.compiled import kernel
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions import (
    averaging,
    corrections,
    lending,
    prior,
    schedule,
    skip,
    tracker_control,
)
from latelearn.models.skipe_rnn.base import SkipERNNBase
from latelearn.models.skipe_rnn.context import (
    CONFIDENCE,
    COUNT_MASK,
    GUESS,
    LATEST,
    LENT,
    MODE_THEN,
    RECENCY,
    ROWS_THEN,
    SAMPLE,
    SAMPLED_INDEX,
    SAMPLES,
    TRENDS,
    UPDATES_THEN,
)
from latelearn.models.skipe_rnn.inputs import reading, trends
from latelearn.models.skipe_rnn.inputs.reading import LANES
from latelearn.models.skipe_rnn.paper import mapping, network, penalty
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.steps import Target
from latelearn.models.skipe_rnn.tracking import mixtures, tracker
from latelearn.models.skipe_rnn.tracking.drift import has_drifted
from latelearn.models.skipe_rnn.twin_structure import adapt, grow
from latelearn.models.skipe_rnn.weights import AVERAGE, FIRST_SNAPSHOT, LIVE, SNAPSHOTS


def _leaves(*arrays: Array) -> list[Tensor]:
    """Tensors that share the arrays' memory."""
    return [torch.from_numpy(array).requires_grad_() for array in arrays]


def _descend(loss: Tensor, leaves: list[Tensor], steps: list[float]) -> None:
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    for leaf, gradient, step in zip(leaves, gradients, steps, strict=True):
        leaf.detach().sub_(gradient, alpha=step)


@kernel
def _read_row(learnt: at.Learnt, table: Table, row: int, x: F32, sketch: F32) -> None:
    reading.read_row(learnt.scaler, learnt.flags, table, row, learnt.counts[at.WIDTH], x, sketch)


@kernel
def _observe_row(learnt: at.Learnt, table: Table, row: int) -> None:
    rows, width = learnt.counts[at.ROWS], learnt.counts[at.WIDTH]
    width = reading.observe_row(learnt.scaler, learnt.flags, table, row, rows, width)
    learnt.counts[at.WIDTH] = width


class SkipERNNTwin(SkipERNNBase):
    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._resize(schema)
        counts = self._learnt.counts
        point = mixtures.new_point(len(self._learnt.tracker.mixtures.share))
        columns = steps.kind, steps.row, steps.label, steps.replaces, steps.weight
        for kind, row, label, replaces, weight in zip(*(c.tolist() for c in columns), strict=True):
            entries, context = slice(table.start[row], table.start[row + 1]), table.context[row]
            indices, values = table.indices[entries], table.value[entries]
            x, sketch = self._read(table, row)
            if counts[at.MODE] != at.IDLE:
                tracker.locate(self._learnt.tracker, indices, values, point)
            if kind & PREDICT and counts[at.CLASSES]:
                table.probabilities[row, : counts[at.CLASSES]] = self._predict(
                    x, sketch, context, point
                )
            if kind & OBSERVE:
                self._observe(x, sketch, context, point)
                _observe_row(self._learnt, table, row)
                counts[[at.ROWS, at.SILENCE]] += 1
                if context[LENT] and self._trusts_lent_label(context):
                    self._train(
                        x, context, Target(int(context[LENT]) - 1, -1, schedule.LENT_WEIGHT, False)
                    )
            if kind == LEARN:
                former = int(replaces) if replaces < counts[at.CLASSES] else -1
                self._admit_class(label)
                if label >= 0 and former >= 0:
                    self._relabel(sketch, former, label)
                elif label >= 0:
                    place = counts[at.LABELS] % MEMORY
                    tracker.remember(self._learnt.tracker, place, indices, values, counts[at.WIDTH])
                    self._take_label(sketch, context, label, weight)
                if max(label, former) >= 0:
                    self._train(x, context, Target(label, former, weight, True))
            self._finish_step(kind)

    # Inputs

    def _read(self, table: Table, row: int) -> tuple[F32, F32]:
        """The scaled row, after places for its trends, and its sketch."""
        x, sketch = np.zeros_like(self._learnt.trend.level), np.zeros(LANES, np.float32)
        _read_row(self._learnt, table, row, x, sketch)
        return x, sketch

    def _write_trends(self, x: F32, sketch: F32, context: F32) -> None:
        trend, (rows, width) = self._learnt.trend, self._learnt.counts[[at.ROWS, at.WIDTH]]
        gate = (trends.GATE_SLOPE * (1 - trend.spread / trend.extent)).clip(0, 1)
        change = (np.r_[sketch[:TRENDS], x[TRENDS:]] - trend.level) / trend.spread
        every = gate * change.clip(-CLIP, CLIP)
        context[:TRENDS] = every[trend.source]
        if width > TRENDS:
            first = trends.first_sample(rows, width)
            context[SAMPLED_INDEX] = first + 1
            context[SAMPLE : SAMPLE + SAMPLES] = every[
                TRENDS + (first + np.arange(SAMPLES)) % width
            ]

    def _inputs(self, x: F32, context: F32) -> Tensor:
        rows, width = self._learnt.counts[[at.ROWS, at.WIDTH]]
        then = rows - ((rows - int(context[ROWS_THEN])) & COUNT_MASK)
        kept = context[:TRENDS] * (then >= self._learnt.trend.since)
        return torch.from_numpy(np.r_[kept, x[TRENDS : TRENDS + width]])

    @property
    def _lanes(self) -> int:
        return int(self._learnt.counts[at.WIDTH].clip(1, LANES))

    # The label mapping unit

    def _rebuild(self, sketch: F32) -> tuple[Tensor, list[Tensor]]:
        coder, lanes = self._learnt.autoencoder, self._lanes
        encoder, code_bias, decoder, output_bias = leaves = _leaves(
            coder.encoder[:lanes], coder.code_bias, coder.decoder[:lanes], coder.output_bias[:lanes]
        )
        code = torch.sigmoid(torch.from_numpy(sketch[:lanes]) @ encoder + code_bias) - 0.5
        return decoder @ code + output_bias, leaves

    def _lend(self, sketch: F32) -> int:
        memory, held = self._learnt.memory, min(self._learnt.counts[at.LABELS], MEMORY)
        rows = torch.from_numpy(memory.sketch[: self._lanes, :held]).T
        distances = (self._rebuild(sketch)[0].detach() - rows).square().sum(dim=1)
        return int(memory.label[int(distances.argmin())])  # eq. 1

    def _trusts_lent_label(self, context: F32) -> bool:
        counts, means = self._learnt.counts, self._learnt.means
        if self._settings.always_lend:
            return True
        if context[MODE_THEN] == at.ANSWERING:
            return bool(counts[at.SILENCE] > MEMORY)
        lent, own = means[[at.LENT_ERROR, at.NETWORK_ERROR]]
        proven = lent < lending.ERROR_RATIO * own and lent < own - lending.LEAST_GAIN
        return bool(proven and counts[at.SILENCE] <= MEMORY)

    # The feature learning unit

    def _weights(self, copy: int, width: int) -> list[Array]:
        """Views of U, b, Vᵀ and c."""
        units, classes = self._learnt.structure.counts[UNITS], self._learnt.counts[at.CLASSES]
        hidden, hidden_bias, _, output, output_bias = (
            array[copy] for array in self._learnt.weights
        )
        return [
            hidden[:units, :width],
            hidden_bias[:units],
            output[:units, :classes],
            output_bias[:classes],
        ]

    def _forward(self, x: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The logits, and h − 1. As in eq. 7, A and the square root count as constants."""
        u, b, v, c = weights
        classes = len(c)
        distance = (1 - classes * (b + u @ x)) / (
            1 + u.detach().square().sum(dim=1)
        ).sqrt()  # eq. 3
        farthest = distance.detach().abs().max() + network.LEAST_A * classes
        hidden = torch.exp(-self._settings.eta * distance / farthest) - 1  # eq. 2
        return c + hidden @ v, hidden

    def _skip(self, context: F32) -> Tensor:
        """The lent label and the latest true one, as rows of one-hot vectors."""
        one_hot = torch.zeros(2, 1 + self._learnt.counts[at.CLASSES])
        one_hot[0, int(context[LENT])] = float(context[MODE_THEN] != at.ANSWERING)
        one_hot[1, int(context[LATEST])] = float(context[RECENCY])
        return one_hot[:, 1:]

    @property
    def _horizon(self) -> float:
        lag = self._learnt.means[at.LAG] * self._settings.averaging
        updates = self._learnt.counts[at.UPDATES]
        return float(min(averaging.HORIZON_PER_LAG * lag, averaging.LONGEST_HORIZON, updates / 8))

    def _blend(self, into: int, source: int, share: float) -> None:
        width = TRENDS + self._learnt.counts[at.WIDTH]
        for ours, theirs in zip(
            self._weights(into, width), self._weights(source, width), strict=True
        ):
            ours += np.float32(share) * (theirs - ours)
        self._note_norms(into)

    def _note_norms(self, copy: int) -> None:
        hidden = self._weights(copy, TRENDS + self._learnt.counts[at.WIDTH])[0]
        self._learnt.weights.norm[copy, : len(hidden)] = np.sqrt(1 + np.square(hidden).sum(axis=1))

    # The steps

    def _predict(self, x: F32, sketch: F32, context: F32, point: mixtures.Point) -> F32:
        learnt, counts = self._learnt, self._learnt.counts
        context[[ROWS_THEN, UPDATES_THEN]] = counts[[at.ROWS, at.UPDATES]] & COUNT_MASK
        context[MODE_THEN] = counts[at.MODE]
        context[LATEST] = learnt.memory.label[(counts[at.LABELS] - 1) % MEMORY] + 1
        context[RECENCY] = 1 / (1 + counts[at.SILENCE])
        if self._settings.trends:
            self._write_trends(x, sketch, context)
        context[LENT] = self._lend(sketch) + 1 if self._settings.mapping else 0
        has_stopped = self._settings.averaging and counts[at.SILENCE] >= averaging.STOPPED
        copy = AVERAGE if has_stopped or self._horizon > averaging.EVERY else LIVE
        row = self._inputs(x, context)
        weights = [torch.from_numpy(array) for array in self._weights(copy, len(row))]
        logits, _ = self._forward(row, weights)
        logits += torch.from_numpy(learnt.gains) @ self._skip(context)
        context[GUESS] = int(logits.argmax()) + 1
        if counts[at.MODE] == at.ANSWERING:
            tracker.score(learnt.tracker, self._lanes, point, logits.numpy(), len(logits))
            context[LENT] = int(logits.argmax()) + 1
        probabilities = logits.softmax(dim=0).numpy()
        context[CONFIDENCE] = probabilities[int(context[GUESS]) - 1]
        return probabilities

    def _observe(self, x: F32, sketch: F32, context: F32, point: mixtures.Point) -> None:
        counts, trend = self._learnt.counts, self._learnt.trend
        if context[ROWS_THEN] != counts[at.ROWS] & COUNT_MASK:  # predicted ahead of its turn
            context[:TRENDS] = context[LATEST] = context[SAMPLED_INDEX] = 0
        row = np.r_[sketch[:TRENDS], x[TRENDS : reading.input_count(counts[at.WIDTH])]]
        level, spread, extent = (a[: len(row)] for a in (trend.level, trend.spread, trend.extent))
        change = row - level
        level += trends.LEVEL_RATE * change
        for mean, distance in (spread, change), (extent, row):
            mean[:] = (mean + trends.SPREAD_RATE * (abs(distance) - mean)).clip(trends.LEAST_SPREAD)
        if self._settings.mapping:
            rebuilt, leaves = self._rebuild(sketch)
            loss = (rebuilt - torch.from_numpy(sketch[: self._lanes])).square().sum() / 2
            _descend(loss, leaves, [mapping.STEP / max(self._lanes, 8)] * len(leaves))
        mode, tracked = counts[at.MODE], self._learnt.tracker
        if mode != at.IDLE:
            tracker.follow(tracked, self._lanes, point)
        if mode == at.FOLLOWING and has_drifted(tracked.histogram, self._lanes, point):
            counts[at.MODE] = at.ANSWERING

    def _admit_class(self, label: int) -> None:
        counts = self._learnt.counts
        if counts[at.CLASSES] == 1 and label > 0 and counts[at.LABELS] >= prior.LEAST_ODDS:
            odds = min(counts[at.LABELS], prior.MOST_ODDS)
            self._learnt.weights.output_bias[:, 0] += math.log(odds)
        counts[at.CLASSES] = max(counts[at.CLASSES], label + 1)

    def _take_label(self, sketch: F32, context: F32, label: int, weight: float) -> None:
        learnt, counts, means = self._learnt, self._learnt.counts, self._learnt.means
        learnt.memory.sketch[:, counts[at.LABELS] % MEMORY] = sketch
        learnt.memory.label[counts[at.LABELS] % MEMORY] = label
        counts[[at.LABELS, at.NEW_LABELS]] += 1
        counts[at.SILENCE] = 0
        while learnt.structure.counts[UNITS] < max(1, self._settings.units):
            grow(learnt, self._settings.seed)
        if context[SAMPLED_INDEX] and counts[at.WIDTH] > TRENDS:
            indices = (int(context[SAMPLED_INDEX]) - 1 + np.arange(SAMPLES)) % counts[at.WIDTH]
            samples = context[SAMPLE : SAMPLE + SAMPLES, None]
            learnt.trend.sampled[indices, label] += samples ** np.arange(3)
        lent_right, guessed_right = (int(context[i] == label + 1) for i in (LENT, GUESS))
        then = context[[ROWS_THEN, UPDATES_THEN]].astype(int)
        wait, age = (counts[[at.ROWS, at.UPDATES]] - then) & COUNT_MASK
        if counts[at.MODE] != at.IDLE:
            lead = (lent_right - guessed_right) * (context[MODE_THEN] == at.ANSWERING)
            cost = tracker_control.PROMPT_PENALTY * (wait <= tracker_control.PROMPT_ROWS)
            means[at.TRACKER_LEAD] = min(
                tracker_control.GREATEST_LEAD, means[at.TRACKER_LEAD] + lead - cost
            )
            if means[at.TRACKER_LEAD] < 0:
                counts[at.MODE] = at.IDLE
                if lead < 0:
                    counts[at.NEW_LABELS] = -tracker_control.BACKOFF_LABELS
        if context[GUESS]:
            means[at.LAG] += at.RATE * (age - means[at.LAG])
        if context[LENT]:
            counts[[at.LENT_CHECKED, at.LENT_RIGHT]] += 1, lent_right
            rate = min(1.0, weight * max(at.RATE, 1 / counts[at.LENT_CHECKED]))
            means[at.NETWORK_ERROR] += rate * (1 - guessed_right - means[at.NETWORK_ERROR])
            means[at.LENT_ERROR] += rate * (1 - lent_right - means[at.LENT_ERROR])
            if not lent_right:
                self._penalise(age)

    def _relabel(self, sketch: F32, former: int, label: int) -> None:
        counts, memory = self._learnt.counts, self._learnt.memory
        distances = np.square(memory.sketch.T[: counts[at.LABELS]] - sketch).sum(axis=1)
        place = distances.argmin()
        if memory.label[place] == former and distances[place] <= corrections.SAME_ROW * self._lanes:
            memory.label[place] = label

    def _penalise(self, age: int) -> None:
        """A step on eq. 5, towards the stored weights that are nearest to `age` updates ago."""
        now, every = self._learnt.counts[at.UPDATES], penalty.SNAPSHOT_EVERY
        kept = range(now // every, 0, -1)[:SNAPSHOTS]
        taken = {LIVE: now} | {FIRST_SNAPSHOT + n % SNAPSHOTS: n * every for n in kept}
        nearest = min(taken, key=lambda copy: abs(now - age - taken[copy]))
        width = TRENDS + self._learnt.counts[at.WIDTH]
        live, then = _leaves(*self._weights(LIVE, width)), _leaves(*self._weights(nearest, width))
        gaps = [(a - b).square().sum() for a, b in zip(live, then, strict=True)]
        loss = self._settings.penalty / 2 * torch.stack(gaps).sum()
        _descend(loss, live, [schedule.OUTPUT_STEP] * len(live))
        self._note_norms(LIVE)

    def _train(self, x: F32, context: F32, target: Target) -> None:
        label, former, weight, is_true = target
        learnt, settings, counts = self._learnt, self._settings, self._learnt.counts
        row = self._inputs(x, context)
        *weights, gains = leaves = _leaves(*self._weights(LIVE, len(row)), learnt.gains)
        logits, hidden = self._forward(row, weights)
        if is_true:
            logits = logits + gains @ self._skip(context)
        loss = -logits.log_softmax(dim=0)[label]  # eq. 4
        probability = math.exp(-loss.item())
        loss = loss * (label >= 0)
        if former >= 0:  # less a loss with the former label's gradient
            then = logits.detach().softmax(dim=0)
            if confidence := float(context[CONFIDENCE]):
                then[:] = (1 - confidence) / max(1, len(logits) - 1)
                then[int(context[GUESS]) - 1] = confidence
            loss = loss - (then @ logits - logits[former])
        learns = not is_true or settings.late_labels or not context[LENT]
        if learns:
            counts[at.UPDATES] += 1
            change = 1 + float(row @ row) - learnt.means[at.SQUARED_LENGTH]
            learnt.means[at.SQUARED_LENGTH] += max(at.RATE, 1 / counts[at.UPDATES]) * change
        updates = counts[at.UPDATES]
        factor = learns * (1 + schedule.FIRST_BOOST / (1 + updates / schedule.BOOST_UPDATES))
        factor = min(schedule.MOST_FACTOR, factor * weight)
        inner = factor * schedule.HIDDEN_STEP / math.sqrt(learnt.means[at.SQUARED_LENGTH])
        outer = [factor * schedule.OUTPUT_STEP, factor * schedule.BIAS_STEP]
        _descend(loss, leaves, [inner, inner, *outer, skip.GAIN_STEP * weight * settings.skip])
        self._note_norms(LIVE)
        if learns and updates % averaging.EVERY == 0:
            is_spare = learnt.means[at.LAG] * averaging.HORIZON_PER_LAG <= averaging.EVERY
            horizon = min(averaging.SPARE_HORIZON, updates / 3) if is_spare else self._horizon
            self._blend(AVERAGE, LIVE, averaging.EVERY / max(horizon, averaging.EVERY))
        if learns and updates % penalty.SNAPSHOT_EVERY == 0:
            self._blend(FIRST_SNAPSHOT + updates // penalty.SNAPSHOT_EVERY % SNAPSHOTS, LIVE, 1.0)
        if is_true and label >= 0 and not settings.units:
            adapt(learnt, settings.seed, hidden.detach().numpy(), label, probability)
