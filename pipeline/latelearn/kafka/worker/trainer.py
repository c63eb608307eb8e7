"""One model: records in, records out. It does no I/O, so tests drive it with bytes alone."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter

import msgspec
import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Rejected
from latelearn.formats.predictions import encode_predictions
from latelearn.formats.shape import RecordShape
from latelearn.kafka.headers import served_answers, served_values
from latelearn.kafka.inputs.buffer import TopicBuffer
from latelearn.kafka.inputs.inbox import Inbox, Taken
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Partition
from latelearn.kafka.worker.output import Formats, Output, predictions_output
from latelearn.storage.checkpoint import Header, Journal, Snapshot
from latelearn.storage.versions import History
from latelearn.training.learner import Applied, Learner


@dataclass(kw_only=True)
class Start:
    """Where a model begins: afresh, or from a checkpoint."""

    number: int
    models: int  # it reads the partitions p with p % models == number
    learner: Learner
    shape: RecordShape
    offsets: dict[Partition, int]
    watermarks: dict[Partition, float] = field(default_factory=dict)
    topic_ids: dict[str, str]  # features, then labels
    journal: Journal = field(default_factory=Journal)
    history: History = field(default_factory=History)
    dead_letters: dict[str, int] = field(default_factory=dict)
    fallbacks: int = 0


class Trainer:
    """`ends` says where the partitions ended at the time `now`. What lies before is a backlog."""

    def __init__(
        self,
        start: Start,
        topics: Topics,
        settings: WorkerSettings,
        formats: Formats,
        ends: Mapping[Partition, int] = {},
        now: float = 0.0,
    ) -> None:
        self.learner, self.history = start.learner, start.history
        regression = not start.learner.predictor.has_classes
        self.decoder = Decoder(
            start.shape,
            regression=regression,
            registry=formats.registry,
            topics=(topics.features, topics.labels),
            amount=start.learner.predictor.model.spec.amount,
        )
        rows = TopicBuffer(topics.features, NO_ROWS, self.decoder.rows, has_labels=False)
        labels = TopicBuffer(topics.labels, NO_LABELS, self.decoder.labels, has_labels=True)
        self.inbox, self._topics = Inbox(rows, labels, settings.max_idle), topics
        self._buffers = {buffer.topic: buffer for buffer in self.inbox.buffers}
        for where, offset in sorted(start.offsets.items()):
            watermark = start.watermarks.get(where, -math.inf)
            self._buffers[where[0]].assign(where[1], offset, watermark, ends.get(where, 0), now)
        self.dead_letters = dict.fromkeys(RecordError.REASONS, 0) | start.dead_letters
        self.fallbacks = start.fallbacks
        self.counts = Counter[str]()  # of headers, since this worker took the model
        self.steps = 0  # it rises whenever the learner may have changed
        self.learning_seconds = 0.0
        self.start, self._formats, self._reasons = start, formats, settings.reasons

    def offsets(self) -> dict[str, int]:
        """By topic, summed over its partitions."""
        return {topic: sum(own) for topic, own in self.partition_offsets().items()}

    def partition_offsets(self) -> dict[str, list[int]]:
        """As a checkpoint has them."""
        return {t: [s.applied for s in b.partitions.values()] for t, b in self._buffers.items()}

    def add_partitions(self, topic: str, count: int) -> None:
        buffer = self._buffers[topic]
        for number in range(self.start.number, count, self.start.models):
            if number not in buffer.partitions:
                buffer.assign(number, 0)

    def advance(self, now: float) -> Output:
        """Apply all that the inbox lets go."""
        self.decoder.amount = self.learner.predictor.model.spec.amount  # the model may have changed
        rows, labels, order, is_idle = taken = self.inbox.take(now)
        output = Output([], [], [], None, [])
        if len(order) or (is_idle and self.learner.join.has_deferred):
            output = self._apply(taken, now)
        for topic, bad in zip(self._buffers, (rows.rejected, labels.rejected), strict=True):
            for rejected in bad:
                output.dead_letters.append((topic, rejected))
                self.dead_letters[rejected.error.reason] += 1
        return output

    def snapshot(self, now: float) -> Snapshot:
        """The next generation. If it is not then written, this trainer must be dropped."""
        journal = self.start.journal
        state, needed_by_last = self.learner.state(), journal.oldest
        change = journal.advance(self.learner)
        header = Header(
            generation=journal.generation,
            oldest=journal.oldest,
            time=now,
            models=self.start.models,
            offsets=self.partition_offsets(),
            watermarks={  # JSON has null for a partition that has had no record
                topic: [state.watermark for state in buffer.partitions.values()]
                for topic, buffer in self._buffers.items()
            },
            shape=self.start.shape,
            learner=self.learner.header(),
            dead_letters=dict(self.dead_letters),
            fallbacks=self.fallbacks,
            report=msgspec.to_builtins(self.learner.report()),
            topic_ids=self.start.topic_ids,
            history=self.history,
        )
        return Snapshot(header, state, change, needed_by_last)

    def handed_on(self) -> Start:
        """For going on from memory when what was stored has gone. This one is of no more use."""
        self.start.journal.must_restart = True
        return replace(
            self.start,
            offsets=self.inbox.offsets(),
            history=self.history,
            dead_letters=self.dead_letters,
        )

    def _apply(self, taken: Taken[Rows, Labels], now: float) -> Output:
        (rows, records, _), labels, order, is_idle = taken
        headers = list(map(attrgetter("headers"), records))
        served = {}
        if any(headers):
            rewrite = self._formats.rewrite
            served = served_answers(headers, rows.ids, self._topics, rewrite, self.counts)
        answers = {i: answer for i, (answer, _) in served.items()}
        store = self.learner.entities
        inputs = (
            served_values(headers, served, store.selections[0].values, self.counts) if store else {}
        )
        began = time.perf_counter()
        applied = self.learner.apply(
            rows,
            labels.batch,
            order,
            served=answers,
            served_values=inputs,
            now=now,
            is_idle=is_idle,
        )
        self.learning_seconds += time.perf_counter() - began
        self.steps += 1
        for i in applied.refused.tolist():
            why = f"there are {self.learner.join.limits.max_classes} classes already"
            labels.rejected.append(
                Rejected(labels.records[i], RecordError("too_many_classes", why))
            )
        if not records:
            return Output([], [], [], None, [])
        values = self._encode(rows, applied)
        for i, (_, value) in served.items():
            values[i] = value
        return predictions_output(taken.rows, values, self._formats, self.counts)

    def _encode(self, rows: Rows, applied: Applied) -> list[bytes]:
        predictor, predictions, reasons = self.learner.predictor, applied.predictions, None
        if self._reasons and (positive := predictor.decisions.positive()) >= 0:
            flagged = np.flatnonzero(predictions.best == positive)
            values = applied.entity_values and applied.entity_values.take(flagged)
            found = predictor.reasons(
                rows.features.take(flagged), rows.times[flagged], self._reasons, values
            )
            reasons = list(
                map(dict(zip(flagged.tolist(), found, strict=True)).get, range(len(rows)))
            )
        name, version = predictor.model.spec.name, self.history.current
        return encode_predictions(predictions, name, version, reasons)
