"""SkipE-RNN in torch, a row at a time: slow, but autograd derives every gradient.

It works on the compiled model's arrays, so either can go on from the other's state. The tracker
is no part of the paper and has no gradients, so the two share its code.
"""

import math

import numpy as np
import torch
from torch import Tensor

from latelearn.core.arrays import F32, Array
from latelearn.models.contract import (
    LEARN,
    OBSERVE,
    PREDICT,
    Schema,
    Steps,
    Table,
)
from latelearn.models.scaling import CLIP
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions import averaging, lending, schedule, skip, trends
from latelearn.models.skipe_rnn.additions.inputs import LANES
from latelearn.models.skipe_rnn.additions.trends import TRENDS
from latelearn.models.skipe_rnn.base import SkipERNNBase
from latelearn.models.skipe_rnn.memo import (
    COUNT_MASK,
    GUESS,
    LATEST,
    LENT,
    MODE_THEN,
    RECENCY,
    ROWS_THEN,
    UPDATES_THEN,
)
from latelearn.models.skipe_rnn.paper import mapping, network, penalty
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.tracking import control, tracker
from latelearn.models.skipe_rnn.tracking.seeding import start_tracker
from latelearn.models.skipe_rnn.twin_structure import adapt, grow
from latelearn.models.skipe_rnn.weights import (
    AVERAGE,
    FIRST_SNAPSHOT,
    LIVE,
    SNAPSHOTS,
)


def _leaves(*arrays: Array) -> list[Tensor]:
    """Tensors that share the arrays' memory."""
    return [torch.from_numpy(array).requires_grad_() for array in arrays]


def _descend(loss: Tensor, leaves: list[Tensor], steps: list[float]) -> None:
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    for leaf, gradient, step in zip(leaves, gradients, steps, strict=True):
        leaf.detach().sub_(gradient, alpha=step)


class SkipERNNTwin(SkipERNNBase):
    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._make_room(schema)
        counts, point = self._learnt.counts, tracker.new_point()
        for kind, row, label in zip(*(column.tolist() for column in steps[:3]), strict=True):
            entries, memo = slice(table.start[row], table.start[row + 1]), table.memo[row]
            slots, values = table.slot[entries], table.value[entries]
            x, sketch = self._read(slots, values)
            if counts[at.MODE] != at.IDLE:
                tracker.locate(self._learnt.tracker, slots, values, point)
            if kind & PREDICT and counts[at.CLASSES]:
                table.probabilities[row, : counts[at.CLASSES]] = self._predict(
                    x, sketch, memo, point
                )
            if kind & OBSERVE:
                self._observe(sketch, memo, point)
                self._scale_by(slots, values)
                if memo[LENT] and self._trusts_lent_label(memo):
                    self._train(x, memo, int(memo[LENT]) - 1, is_true=False)
                if control.wants_tracker(counts, self._settings):
                    start_tracker(self._learnt)
            if kind == LEARN:
                self._take_label(sketch, memo, label)
                self._train(x, memo, label, is_true=True)

    # Inputs

    def _read(self, slots: Array, values: Array) -> tuple[F32, F32]:
        scaler, width = self._learnt.scaler, self._learnt.counts[at.WIDTH]
        x = np.zeros(len(scaler.seen), np.float32)
        numbers = ((values - scaler.mean[slots]) * scaler.scale[slots]).clip(-CLIP, CLIP)
        x[slots] = np.where(scaler.is_category[slots], scaler.seen[slots] > 0, numbers)
        sketch = np.bincount(slots % LANES, x[slots], LANES) * math.sqrt(LANES / max(width, LANES))
        return x[:width], sketch.astype(np.float32)

    def _scale_by(self, slots: Array, values: Array) -> None:
        (seen, mean, squares, scale, _), counts = self._learnt.scaler, self._learnt.counts
        seen[slots] += 1
        before = values - mean[slots]
        mean[slots] += before / seen[slots]
        squares[slots] += before * (values - mean[slots])
        varied = slots[squares[slots] > 1e-280]
        scale[varied] = np.sqrt(seen[varied] / squares[varied])
        counts[at.WIDTH] = max(counts[at.WIDTH], slots.max(initial=-1) + 1)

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

    def _trusts_lent_label(self, memo: F32) -> bool:
        counts, means = self._learnt.counts, self._learnt.means
        if self._settings.always_lend:
            return True
        if memo[MODE_THEN] == at.ANSWERING:
            return bool(counts[at.SILENCE] > MEMORY)
        proven = means[at.LENT_ERROR] < lending.ERROR_RATIO * means[at.NETWORK_ERROR]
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

    def _skip(self, memo: F32) -> Tensor:
        """The lent label and the latest true one, as rows of one-hot vectors."""
        one_hot = torch.zeros(2, 1 + self._learnt.counts[at.CLASSES])
        one_hot[0, int(memo[LENT])] = float(memo[MODE_THEN] != at.ANSWERING)
        one_hot[1, int(memo[LATEST])] = float(memo[RECENCY])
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

    def _predict(self, x: F32, sketch: F32, memo: F32, point: tracker.Point) -> F32:
        learnt, counts = self._learnt, self._learnt.counts
        memo[[ROWS_THEN, UPDATES_THEN]] = counts[[at.ROWS, at.UPDATES]] & COUNT_MASK
        memo[MODE_THEN] = counts[at.MODE]
        memo[LATEST] = learnt.memory.label[(counts[at.LABELS] - 1) % MEMORY] + 1
        memo[RECENCY] = 1 / (1 + counts[at.SILENCE])
        if self._settings.trends:
            level, spread, extent = learnt.trend
            gate = (trends.GATE_SLOPE * (1 - spread / extent)).clip(0, 1)
            memo[:TRENDS] = gate * ((sketch[:TRENDS] - level) / spread).clip(-CLIP, CLIP)
        memo[LENT] = self._lend(sketch) + 1 if self._settings.mapping else 0
        copy = AVERAGE if self._horizon > averaging.EVERY else LIVE
        weights = [torch.from_numpy(array) for array in self._weights(copy, TRENDS + len(x))]
        logits, _ = self._forward(torch.from_numpy(np.r_[memo[:TRENDS], x]), weights)
        logits += torch.from_numpy(learnt.gains) @ self._skip(memo)
        memo[GUESS] = int(logits.argmax()) + 1
        if counts[at.MODE] == at.ANSWERING:
            tracker.score(learnt.tracker, self._lanes, point, logits.numpy(), len(logits))
            memo[LENT] = int(logits.argmax()) + 1
        return logits.softmax(dim=0).numpy()

    def _observe(self, sketch: F32, memo: F32, point: tracker.Point) -> None:
        counts, (level, spread, extent) = self._learnt.counts, self._learnt.trend
        if memo[ROWS_THEN] != counts[at.ROWS] & COUNT_MASK:  # predicted ahead of its turn
            memo[:TRENDS] = memo[LATEST] = 0
        change = sketch[:TRENDS] - level
        level += trends.LEVEL_RATE * change
        for mean, distance in (spread, change), (extent, sketch[:TRENDS]):
            mean[:] = (mean + trends.SPREAD_RATE * (abs(distance) - mean)).clip(trends.LEAST_SPREAD)
        if self._settings.mapping:
            rebuilt, leaves = self._rebuild(sketch)
            loss = (rebuilt - torch.from_numpy(sketch[: self._lanes])).square().sum() / 2
            _descend(loss, leaves, [mapping.STEP / max(self._lanes, 8)] * len(leaves))
        if counts[at.MODE] != at.IDLE and tracker.follow(self._learnt.tracker, self._lanes, point):
            counts[at.MODE] = at.ANSWERING
        counts[[at.ROWS, at.SILENCE]] += 1

    def _take_label(self, sketch: F32, memo: F32, label: int) -> None:
        learnt, counts, means = self._learnt, self._learnt.counts, self._learnt.means
        learnt.memory.sketch[:, counts[at.LABELS] % MEMORY] = sketch
        learnt.memory.label[counts[at.LABELS] % MEMORY] = label
        counts[[at.LABELS, at.NEW_LABELS]] += 1
        counts[[at.CLASSES, at.SILENCE]] = max(counts[at.CLASSES], label + 1), 0
        while learnt.structure.counts[UNITS] < max(1, self._settings.units):
            grow(learnt, self._settings.seed)
        lent_right, guessed_right = (int(memo[i] == label + 1) for i in (LENT, GUESS))
        then = memo[[ROWS_THEN, UPDATES_THEN]].astype(int)
        wait, age = (counts[[at.ROWS, at.UPDATES]] - then) & COUNT_MASK
        if counts[at.MODE] != at.IDLE:
            lead = (lent_right - guessed_right) * (memo[MODE_THEN] == at.ANSWERING)
            cost = control.PROMPT_PENALTY * (wait <= control.PROMPT_ROWS)
            means[at.TRACKER_LEAD] = min(
                control.GREATEST_LEAD, means[at.TRACKER_LEAD] + lead - cost
            )
            if means[at.TRACKER_LEAD] < 0:
                counts[at.MODE] = at.IDLE
                if lead < 0:
                    counts[at.NEW_LABELS] = -control.BACKOFF_LABELS
        if memo[GUESS]:
            means[at.LAG] += at.RATE * (age - means[at.LAG])
        if memo[LENT]:
            counts[[at.LENT_CHECKED, at.LENT_RIGHT]] += 1, lent_right
            rate = max(at.RATE, 1 / counts[at.LENT_CHECKED])
            means[at.NETWORK_ERROR] += rate * (1 - guessed_right - means[at.NETWORK_ERROR])
            means[at.LENT_ERROR] += rate * (1 - lent_right - means[at.LENT_ERROR])
            if not lent_right:
                self._penalise(age)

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

    def _train(self, x: F32, memo: F32, label: int, *, is_true: bool) -> None:
        learnt, settings, counts = self._learnt, self._settings, self._learnt.counts
        row = torch.from_numpy(np.r_[memo[:TRENDS], x])
        *weights, gains = leaves = _leaves(*self._weights(LIVE, len(row)), learnt.gains)
        logits, hidden = self._forward(row, weights)
        if is_true:
            logits = logits + gains @ self._skip(memo)
        loss = -logits.log_softmax(dim=0)[label]  # eq. 4
        learns = not is_true or settings.late_labels or not memo[LENT]
        if learns:
            counts[at.UPDATES] += 1
            change = 1 + float(row @ row) - learnt.means[at.SQUARED_LENGTH]
            learnt.means[at.SQUARED_LENGTH] += max(at.RATE, 1 / counts[at.UPDATES]) * change
        updates = counts[at.UPDATES]
        factor = learns * (1 + schedule.FIRST_BOOST / (1 + updates / schedule.BOOST_UPDATES))
        factor *= 1 if is_true else schedule.LENT_WEIGHT
        inner = factor * schedule.HIDDEN_STEP / math.sqrt(learnt.means[at.SQUARED_LENGTH])
        outer = [factor * schedule.OUTPUT_STEP, factor * schedule.BIAS_STEP]
        _descend(loss, leaves, [inner, inner, *outer, skip.GAIN_STEP * settings.skip])
        self._note_norms(LIVE)
        if learns and updates % averaging.EVERY == 0:
            every = averaging.EVERY
            self._blend(AVERAGE, LIVE, every / max(self._horizon, every))
        if learns and updates % penalty.SNAPSHOT_EVERY == 0:
            self._blend(FIRST_SNAPSHOT + updates // penalty.SNAPSHOT_EVERY % SNAPSHOTS, LIVE, 1.0)
        if is_true and not settings.units:
            adapt(learnt, settings.seed, hidden.detach().numpy(), label, math.exp(-loss.item()))
