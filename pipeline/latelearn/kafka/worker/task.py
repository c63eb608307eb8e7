"""A worker's hold on one partition, from restoring it to its last checkpoint."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from latelearn.formats.events import RegistryAway, size_of
from latelearn.formats.registry import Registry
from latelearn.kafka.checkpoints.schedule import CheckpointSchedule
from latelearn.kafka.checkpoints.version_records import part_bytes
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.input_warnings import RefusalWarning, UnmatchedWarning
from latelearn.kafka.offsets import OffsetRange, start_offsets
from latelearn.kafka.settings import WorkerSettings, start_time
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Fetched, Partition, Transport, UnavailableError, Writer
from latelearn.kafka.worker.output import Output, publish
from latelearn.kafka.worker.restore import Inputs, begin
from latelearn.kafka.worker.trainer import Formats, Start, Trainer
from latelearn.kafka.worker.versioning import Versioning, warm_up_once
from latelearn.metrics.prometheus.metrics import Metrics
from latelearn.metrics.prometheus.status import PartitionStatus
from latelearn.storage.given import GivenSettings

_log = logging.getLogger(__name__)
_REGISTRY_SECONDS = 1.0  # between attempts while it is away
_MOST_HELD = 100_000  # records that wait for a checkpoint, under --exactly-once
_MOST_HELD_BYTES = 32 << 20
_MOST_UNSAVED = 20_000  # more waiting rows; writing copies them several times, and holds rows up


@dataclass(frozen=True)
class Context:
    """What all of a worker's tasks share."""

    transport: Transport
    topics: Topics
    given: GivenSettings
    settings: WorkerSettings
    metrics: Metrics
    registry: Registry | None = None


class InMemoryState(NamedTuple):
    """Of a task that was lost. They are needed only if its checkpoint turns out to be gone."""

    start: Start
    writing: Future[int] | None
    in_transaction: list[Output]
    held: list[Output]

    def unpublished(self) -> list[Output]:
        has_failed = self.writing is not None and self.writing.exception() is not None
        return self.in_transaction * has_failed + self.held


class Task:
    def __init__(
        self, number: int, context: Context, in_memory: InMemoryState | None, *, may_be_stale: bool
    ) -> None:
        """Fence the former owner, then restore. This is slow, and runs in a thread."""
        transport, topics, settings = context.transport, context.topics, context.settings
        self.number, self.name = number, f"partition {number} of {topics.stream}"
        self._context, began = context, transport.now()
        self.metadata = metadata = transport.metadata()
        if number >= (count := metadata.partitions[topics.labels]):
            raise UnavailableError(f"{topics.labels} has only {count} partitions: add more to it")
        formats = _formats(context, metadata.largest_value(topics.predictions))
        self._writer = CheckpointWriter(transport, topics, metadata, number)
        inputs = self._inputs(may_be_stale)
        from_memory = in_memory.start if in_memory else None
        start, loaded = begin(inputs, self._writer.archive, context.given, settings, from_memory)
        warm_up_once(start.learner.predictor.model.spec)
        self.trainer = trainer = Trainer(start, settings, formats)
        for topic, side in trainer.sides.items():
            side.least_end = inputs.ranges[topic].end
        now = transport.now()
        if loaded:
            generation = loaded.header.generation
            _log.info("restored %s, generation %d, in %.1f s", self.name, generation, now - began)
        most_bytes = part_bytes(metadata, topics.checkpoints)
        self._versioning = Versioning(number, trainer, settings, most_bytes, now)
        self._schedule = CheckpointSchedule(settings, now)
        self.saved_offsets = loaded.header.offsets if loaded else {}
        self._snapshot_offsets = dict(start.offsets)
        self._saved_at = loaded.header.time if loaded else None
        self._was_stored = bool(loaded or in_memory)
        self._saved_bytes = loaded.stored_bytes if loaded else 0
        self._writing: Future[int] | None = None
        self._snapshot_at, self._waiting_then = now, start.learner.join.rows_waiting
        self._held = in_memory.unpublished() if in_memory and not loaded else []
        self._in_transaction: list[Output] = []
        self._held_records = self._held_bytes = 0
        # What the flags changed, and a fallback, must be stored even if no record ever comes.
        self._must_save = not loaded or bool(loaded.damage) or settings.change_settings
        self._must_save |= start.offsets != self.saved_offsets
        self._must_save |= bool(loaded and loaded.header.topic_ids != start.topic_ids)
        self.is_confirmed = True  # False while another worker may have had the partition
        self.waits_for: str | None = None  # something besides Kafka
        self._retry_at, self._undecoded = 0.0, set[str]()
        self._measured: object = None
        self._refusals = {topic: RefusalWarning(topic) for topic in trainer.sides}
        self._unmatched = UnmatchedWarning(self.name, start.learner.report())

    @property
    def is_changed(self) -> bool:
        return self._is_urgent or self.trainer.offsets() != self._snapshot_offsets

    @property
    def is_writing(self) -> bool:
        return self._writing is not None

    @property
    def is_busy(self) -> bool:
        """Whether something will happen soon even if no record comes."""
        holds = self._held or any(side.records for side in self.trainer.sides.values())
        return bool(holds) or self.is_writing or self._is_urgent or self._versioning.is_preparing

    @property
    def _is_urgent(self) -> bool:
        return self._must_save or bool(self._versioning.unsaved)

    @property
    def _holds_too_much(self) -> bool:
        return self._held_records > _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES

    def positions(self) -> dict[Partition, int]:
        """Of its two inputs, and of its checkpoints, among which there may be requests."""
        sides = self.trainer.sides.items()
        own = {(topic, self.number): side.position for topic, side in sides}
        return own | {self._writer.place: self._writer.position}

    def full(self, now: float) -> list[Partition]:
        waits = now < self._retry_at
        return [(t, self.number) for t, s in self.trainer.sides.items() if waits or not s.has_room]

    def is_quiet(self, now: float) -> bool:
        """Whether labels are held only because no later row has come."""
        rows, labels = self.trainer.inbox.rows, self.trainer.inbox.labels
        return bool(labels.records) and now - rows.arrived_at > 0.5

    def check_topics(self, ids: Mapping[str, str]) -> None:
        for topic in (*self.trainer.sides, self._context.topics.checkpoints):
            if ids.get(topic) != self.metadata.ids[topic]:
                raise UnavailableError(f"the topic {topic} has been deleted")

    def step(self, fetched: Mapping[Partition, Fetched], sender: Writer | None, now: float) -> None:
        """With no `sender`, the brokers are behind with predictions, and no more may be made."""
        context, began, steps = self._context, time.thread_time(), self.trainer.steps
        self.finish_checkpoint(wait=False)
        self._receive(fetched, now)
        if sender is None or not self.is_confirmed or self._holds_too_much:
            return
        self._versioning.keep_if_due(now)
        self._versioning.obey(self._writer.requests, context.given, context.transport.restores, now)
        output = self.trainer.advance(now)
        if output.rows or output.dead_letters:
            self._publish(output, sender)
        if self.trainer.steps != steps or output.dead_letters:
            self._schedule.note_work(time.thread_time() - began, now)

    def is_due(self, now: float) -> bool:
        if self.is_writing or not self.is_changed:
            return False
        has_grown = self.trainer.learner.join.rows_waiting - self._waiting_then > _MOST_UNSAVED
        is_pressed = self._is_urgent or has_grown or self._holds_too_much
        return is_pressed or self._schedule.is_due(now, self._saved_bytes)

    def suspend(self) -> None:
        """Pause until a checkpoint has been committed, which proves that nobody has fenced us."""
        self.is_confirmed, self._must_save = False, True

    def start_checkpoint(self, now: float) -> None:
        """What was published outside the transaction must have been delivered by now."""
        self.finish_checkpoint(wait=True)
        self._snapshot_at, self._must_save = now, False
        self._schedule.note_checkpoint(now)
        snapshot = self.trainer.snapshot(now)
        self._snapshot_offsets = snapshot.header.offsets
        self._waiting_then = self.trainer.learner.join.rows_waiting
        self._in_transaction, self._held = self._held, []
        self._held_records = self._held_bytes = 0
        more, self._versioning.unsaved = self._versioning.unsaved, []
        write = self._writer.write, snapshot, more, partial(self._send, self._in_transaction)
        self._writing = self._context.transport.writes.submit(*write)

    def finish_checkpoint(self, *, wait: bool) -> None:
        """Take the outcome of the checkpoint being written, which may be a `BrokerError`."""
        if self._writing is None or not (wait or self._writing.done()):
            return
        self._saved_bytes, self._writing = self._writing.result(), None
        self._saved_at, self.saved_offsets = self._snapshot_at, self._snapshot_offsets
        self._was_stored = True
        self.is_confirmed |= not self._must_save
        while self._in_transaction:
            self._note_latency(self._in_transaction.pop())

    def in_memory(self) -> InMemoryState | None:
        if not self._was_stored:
            return None
        return InMemoryState(
            self.trainer.handed_on(), self._writing, self._in_transaction, self._held
        )

    def update_metrics(self, now: float) -> None:
        trainer, inbox = self.trainer, self.trainer.inbox
        lag = {"features": inbox.rows.lag, "labels": inbox.labels.lag}
        marks = trainer.steps, trainer.offsets(), lag, self._saved_at, trainer.history.current
        if marks == self._measured:
            return
        self._measured, report = marks, trainer.learner.report()
        status = PartitionStatus(
            report=report,
            dead_letters=dict(trainer.dead_letters),
            lag=lag,
            checkpoint_time=self._saved_at,
            checkpoint_bytes=self._saved_bytes,
            checkpoint_fallbacks=trainer.fallbacks,
            version=trainer.history.current,
            changes=trainer.history.changes,
            counts={**trainer.counts, "tombstones": trainer.decoder.tombstones},
        )
        self._context.metrics.update(self.number, status)
        self._unmatched.note(report, now)

    def _inputs(self, may_be_stale: bool) -> Inputs:
        transport, topics = self._context.transport, self._context.topics
        ranges = transport.offset_ranges(
            [(t, self.number) for t in (topics.features, topics.labels)]
        )
        inputs = {t: OffsetRange(*found, self.metadata.ids[t]) for (t, _), found in ranges.items()}

        def offsets() -> dict[str, int]:
            found = start_offsets(transport, ranges, start_time(self._context.settings.start_from))
            return {topic: offset for (topic, _), offset in found.items()}

        return Inputs(
            name=self.name,
            ranges=inputs,
            start_offsets=offsets,
            sign_of_loss=lambda: self._sign_of_loss(inputs[topics.features].first),
            partitions=self.metadata.partitions[topics.features],
            may_be_stale=may_be_stale,
        )

    def _sign_of_loss(self, first_row: int) -> str | None:
        topics = self._context.topics
        if self._writer.has_lost_records:
            return f"records were deleted from {topics.checkpoints}, which must be compacted"
        place = topics.features, self.number
        if committed := self._context.transport.committed(topics.group, [place]).get(place):
            # The first release left no note, and committed its start before any checkpoint.
            is_old = (
                not (committed.note or topics.checkpoints_topic) and committed.offset > first_row
            )
            if is_old or committed.note == topics.checkpoints:
                return f"the offsets of the group {topics.group} show that it had one"
        return None

    def _receive(self, fetched: Mapping[Partition, Fetched], now: float) -> None:
        if written := fetched.get(self._writer.place):
            self._writer.follow(_readable(written))
        for topic, side in self.trainer.sides.items():
            if own := fetched.get((topic, self.number)):
                held, refused = len(side.records), len(side.rejected)
                try:
                    side.add(_readable(own), now)
                except RegistryAway as error:
                    self.waits_for, self._retry_at = str(error), now + _REGISTRY_SECONDS
                    self._undecoded.add(topic)
                    return
                if own.records:
                    self._undecoded.discard(topic)
                    self.waits_for = self.waits_for if self._undecoded else None
                    bad = [side.rejected[i] for i in range(refused, len(side.rejected))]
                    self._refusals[topic].note(len(side.records) - held, bad, now)

    def _publish(self, output: Output, sender: Writer) -> None:
        if self._context.settings.exactly_once:
            records = [*output.rows, *(rejected.record for _, rejected in output.dead_letters)]
            self._held.append(output)
            self._held_records += len(records)
            self._held_bytes += size_of(records)
        else:
            self._send([output], sender)
            self._note_latency(output)

    def _send(self, outputs: list[Output], writer: Writer) -> None:
        for output in outputs:
            publish(writer, output, self.number, self._context.topics, self.metadata)

    def _note_latency(self, output: Output) -> None:
        if output.rows:
            stamps = np.fromiter(filter(None, map(attrgetter("timestamp"), output.rows)), np.int64)
            waited = np.maximum(0, self._context.transport.now() - stamps[stamps > 0] / 1000)
            self._context.metrics.observe_latency(self.number, waited)


def _formats(context: Context, most_bytes: int) -> Formats:
    if context.registry is None or context.settings.predictions_format == "json":
        return Formats(context.registry, most_bytes=most_bytes)
    try:
        rewrite = context.registry.prediction_writer(context.topics.predictions)
    except RegistryAway as error:
        raise UnavailableError(str(error)) from None
    return Formats(context.registry, rewrite, most_bytes)


def _readable(fetched: Fetched) -> Fetched:
    if fetched.failure:
        raise UnavailableError(fetched.failure)
    return fetched
