"""A model that this worker owns: what it fetches, applies and reports."""

import time
from collections.abc import Mapping

from latelearn.formats.events import RegistryAway
from latelearn.kafka.checkpoints.version_records import part_bytes
from latelearn.kafka.input_warnings import RefusalWarning, UnmatchedWarning
from latelearn.kafka.transport import Fetched, Partition, UnavailableError, Writer
from latelearn.kafka.worker.checkpointer import Checkpointer
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.trainer import Trainer
from latelearn.kafka.worker.versioning import Versioning
from latelearn.metrics.prometheus.status import PartitionStatus

_REGISTRY_SECONDS = 1.0  # between attempts while it is away


class Task:
    def __init__(
        self, name: str, context: Context, trainer: Trainer, checkpointer: Checkpointer
    ) -> None:
        self.name, self.trainer, self.checkpointer = name, trainer, checkpointer
        self._context, self._writer = context, checkpointer.writer
        self.number, self.metadata = self._writer.number, self._writer.metadata
        most_bytes = part_bytes(self.metadata, context.topics.checkpoints)
        self._versioning = Versioning(
            self.number, trainer, context.settings, most_bytes, context.transport.now()
        )
        self._hand_over_versions()
        self.waits_for: str | None = None  # something besides Kafka
        self._retry_at, self._undecoded = 0.0, set[str]()
        self._measured: object = None
        self._refusals = {topic: RefusalWarning(topic) for topic in trainer.sides}
        self._unmatched = UnmatchedWarning(self.name, trainer.learner.report())

    @property
    def is_busy(self) -> bool:
        """Whether something will happen soon even if no record comes."""
        holds = any(side.records for side in self.trainer.sides.values())
        return holds or self.checkpointer.is_busy or self._versioning.is_preparing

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
        self.checkpointer.finish(wait=False)
        self._receive(fetched, now)
        if sender is None or not self.checkpointer.is_confirmed or self.checkpointer.is_full:
            return
        self._versioning.keep_if_due(now)
        self._versioning.obey(self._writer.requests, context.given, context.transport.restores, now)
        self._hand_over_versions()
        output = self.trainer.advance(now)
        if output.rows or output.dead_letters:
            self.checkpointer.publish(output, sender)
        if self.trainer.steps != steps or output.dead_letters:
            self.checkpointer.schedule.note_work(time.thread_time() - began, now)

    def update_metrics(self, now: float) -> None:
        trainer, inbox = self.trainer, self.trainer.inbox
        saved_at = self.checkpointer.saved.time if self.checkpointer.saved else None
        lag = {"features": inbox.rows.lag, "labels": inbox.labels.lag}
        marks = trainer.steps, trainer.offsets(), lag, saved_at, trainer.history.current
        if marks == self._measured:
            return
        self._measured, report = marks, trainer.learner.report()
        status = PartitionStatus(
            report=report,
            dead_letters=dict(trainer.dead_letters),
            lag=lag,
            checkpoint_time=saved_at,
            checkpoint_bytes=self.checkpointer.saved_bytes,
            checkpoint_fallbacks=trainer.fallbacks,
            version=trainer.history.current,
            changes=trainer.history.changes,
            counts={**trainer.counts, "tombstones": trainer.decoder.tombstones},
        )
        self._context.metrics.update(self.number, status)
        self._unmatched.note(report, now)

    def _hand_over_versions(self) -> None:
        self.checkpointer.entries += self._versioning.unsaved
        self._versioning.unsaved.clear()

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


def _readable(fetched: Fetched) -> Fetched:
    if fetched.failure:
        raise UnavailableError(fetched.failure)
    return fetched
