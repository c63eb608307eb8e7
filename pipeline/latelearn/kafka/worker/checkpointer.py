"""Writes a task's checkpoints, and publishes its output in step with them."""

from concurrent.futures import Future
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from latelearn.formats.events import size_of
from latelearn.kafka.checkpoints.schedule import CheckpointSchedule
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.transport import Entry, Writer
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.output import Output, publish
from latelearn.kafka.worker.trainer import Start, Trainer
from latelearn.storage.checkpoint import Loaded

_MOST_HELD = 100_000  # records that wait for a checkpoint, under --exactly-once
_MOST_HELD_BYTES = 32 << 20
_MOST_UNSAVED = 20_000  # more waiting rows; copying them holds rows up


class InMemoryState(NamedTuple):
    """Of a task that was lost. It is needed only if its checkpoint turns out to be gone."""

    start: Start
    writing: Future[int] | None
    in_transaction: list[Output]
    held: list[Output]

    def unpublished(self) -> list[Output]:
        has_failed = self.writing is not None and self.writing.exception() is not None
        return self.in_transaction * has_failed + self.held


class Checkpointer:
    def __init__(
        self,
        context: Context,
        writer: CheckpointWriter,
        trainer: Trainer,
        loaded: Loaded | None,
        in_memory: InMemoryState | None,
    ) -> None:
        self._context, self.writer, self._trainer = context, writer, trainer
        self.schedule = CheckpointSchedule(context.settings, context.transport.now())
        self.is_confirmed = True  # False while another worker may have had the model
        self.entries: list[Entry] = []  # versions and tombstones, for the next checkpoint
        self.saved = loaded.header if loaded else None
        self.saved_bytes = loaded.stored_bytes if loaded else 0
        self._latest, self._was_stored = self.saved, bool(loaded or in_memory)
        self._writing: Future[int] | None = None
        self._reads_learner = False  # the one being written does
        self._waiting_then = trainer.learner.join.rows_waiting
        self._held = in_memory.unpublished() if in_memory and not loaded else []
        self._in_transaction: list[Output] = []
        self._held_records = self._held_bytes = 0
        # What the flags changed, and a fallback, must be stored even if no record ever comes.
        self._must_save = (
            not loaded
            or bool(loaded.damage)
            or context.settings.change_settings
            or loaded.header.topic_ids != trainer.start.topic_ids
            or (loaded.header.models, loaded.header.offsets)
            != (trainer.start.models, trainer.partition_offsets())
        )

    @property
    def is_changed(self) -> bool:
        return (
            self._is_urgent
            or not self._latest
            or self._trainer.partition_offsets() != self._latest.offsets
        )

    @property
    def is_busy(self) -> bool:
        return bool(self._held or self._writing) or self._is_urgent

    @property
    def holds_up_rows(self) -> bool:
        return not self.is_confirmed or self._is_full or bool(self._writing and self._reads_learner)

    @property
    def _is_full(self) -> bool:
        return self._held_records > _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES

    @property
    def _is_urgent(self) -> bool:
        return self._must_save or bool(self.entries)

    def is_due(self, now: float) -> bool:
        if self._writing or not self.is_changed:
            return False
        has_grown = self._trainer.learner.join.rows_waiting - self._waiting_then > _MOST_UNSAVED
        is_pressed = self._is_urgent or has_grown or self._is_full
        return is_pressed or self.schedule.is_due(now, self.saved_bytes)

    def publish(self, output: Output, sender: Writer) -> None:
        if self._context.settings.exactly_once:
            records = [*output.rows, *(rejected.record for _, rejected in output.dead_letters)]
            self._held.append(output)
            self._held_records += len(records)
            self._held_bytes += size_of(records)
        else:
            self._send([output], sender)
            self._note_latency(output)

    def suspend(self) -> None:
        """Pause until a checkpoint has been committed, which proves that nobody has fenced us."""
        self.is_confirmed, self._must_save = False, True

    def start(self, now: float) -> None:
        """What was published outside the transaction must have been delivered by now."""
        self.finish(wait=True)
        self._must_save = False
        self.schedule.note_checkpoint(now)
        snapshot = self._trainer.snapshot(now)
        self._reads_learner = not snapshot.change.is_copied
        self._latest, self._waiting_then = snapshot.header, self._trainer.learner.join.rows_waiting
        self._in_transaction, self._held = self._held, []
        self._held_records = self._held_bytes = 0
        entries, self.entries = self.entries, []
        write = self.writer.write, snapshot, entries, partial(self._send, self._in_transaction)
        self._writing = self._context.transport.writes.submit(*write)

    def finish(self, *, wait: bool) -> None:
        """Take the outcome of the checkpoint being written, which may be a `BrokerError`."""
        if self._writing is None or not (wait or self._writing.done()):
            return
        self.saved_bytes, self._writing = self._writing.result(), None
        self.saved, self._was_stored = self._latest, True
        self.is_confirmed |= not self._must_save
        while self._in_transaction:
            self._note_latency(self._in_transaction.pop())

    def in_memory(self) -> InMemoryState | None:
        if not self._was_stored:
            return None
        return InMemoryState(
            self._trainer.handed_on(), self._writing, self._in_transaction, self._held
        )

    def _send(self, outputs: list[Output], writer: Writer) -> None:
        for output in outputs:
            publish(writer, output, self._context.topics, self.writer.metadata)

    def _note_latency(self, output: Output) -> None:
        if output.rows:
            stamps = np.fromiter(filter(None, map(attrgetter("timestamp"), output.rows)), np.int64)
            waited = np.maximum(0, self._context.transport.now() - stamps[stamps > 0] / 1000)
            self._context.metrics.observe_latency(self.writer.number, waited)
