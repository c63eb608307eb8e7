"""A model that this worker owns: what it fetches, applies and reports."""

import logging
import time
from collections.abc import Mapping

from latelearn.formats.events import RegistryAway
from latelearn.kafka.checkpoints.version_records import part_bytes
from latelearn.kafka.inputs.warnings import UnmatchedWarning
from latelearn.kafka.transport import (
    Fetched,
    Partition,
    Request,
    TopicInfo,
    UnavailableError,
    Writer,
)
from latelearn.kafka.worker.checkpointer import Checkpointer
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.trainer import Trainer
from latelearn.kafka.worker.versioning import Versioning
from latelearn.metrics.prometheus.status import PartitionStatus
from latelearn.storage.versions import label_alarm_advice

_log = logging.getLogger(__name__)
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
        self._retry_at, self._undecoded = 0.0, dict[Partition, int]()
        self._measured: object = None
        self._sound_version: int | None = None  # the last before the label alarm's batch
        self._unmatched = UnmatchedWarning(
            self.name, trainer.learner.report(), trainer.start.models
        )

    @property
    def is_busy(self) -> bool:
        """Whether something will happen soon even if no record comes."""
        is_waiting = self.checkpointer.is_busy or self._versioning.is_preparing
        return is_waiting or not self.trainer.inbox.is_empty

    def request(self, now: float) -> Request:
        """For its inputs, and for its checkpoints, among which there may be requests."""
        request = self.trainer.inbox.request()
        if now < self._retry_at:
            request.wanted.update(dict.fromkeys(request.wanted, 0))
        request.positions[self._writer.partition] = self._writer.log.position
        return request

    def check_topics(self, topics: Mapping[str, TopicInfo]) -> None:
        inputs, counts = list(self.trainer.start.topic_ids), self.metadata.partitions
        for topic in *inputs, self._context.topics.checkpoints:
            if topic not in topics or topics[topic].id != self.metadata.ids[topic]:
                raise UnavailableError(f"the topic {topic} has been deleted")
        for topic in inputs:
            if topics[topic].partitions > counts[topic]:
                counts[topic] = topics[topic].partitions
                _log.info("%s now has %d partitions", topic, counts[topic])
                self.trainer.add_partitions(topic, counts[topic])

    def step(self, fetched: Mapping[Partition, Fetched], sender: Writer | None, now: float) -> None:
        """With no `sender`, the brokers are behind with predictions, and no more may be made."""
        context, began, steps = self._context, time.thread_time(), self.trainer.steps
        self.checkpointer.finish(wait=False)
        self._receive(fetched, now)
        if sender is None or self.checkpointer.holds_up_rows:
            return
        self._versioning.keep_if_due(now)
        self._versioning.obey(
            self._writer.log.requests, context.given, context.transport.restores, now
        )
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
        stalled = {"features": inbox.rows.stalled, "labels": inbox.labels.stalled}
        marks = trainer.steps, trainer.offsets(), lag, stalled, saved_at, trainer.history.current
        if marks == self._measured:
            return
        self._measured, report = marks, trainer.learner.report()
        self._note_sound_version(
            trainer.history.before_suspect_labels(report.signals.suspect_after)
        )
        status = PartitionStatus(
            report=report,
            dead_letters=dict(trainer.dead_letters),
            lag=lag,
            stalled=stalled,
            models=trainer.start.models,
            checkpoint_time=saved_at,
            checkpoint_bytes=self.checkpointer.saved_bytes,
            checkpoint_fallbacks=trainer.fallbacks,
            version=trainer.history.current,
            version_before_label_alarm=self._sound_version,
            changes=trainer.history.changes,
            counts={**trainer.counts, "tombstones": trainer.decoder.tombstones},
        )
        self._context.metrics.update(self.number, status)
        self._unmatched.note(report, now)

    def _note_sound_version(self, version: int | None) -> None:
        if version is not None and version != self._sound_version:
            _log.warning("in %s, %s", self.name, label_alarm_advice(version))
        self._sound_version = version

    def _hand_over_versions(self) -> None:
        self.checkpointer.entries += self._versioning.unsaved
        self._versioning.unsaved.clear()

    def _receive(self, fetched: Mapping[Partition, Fetched], now: float) -> None:
        if written := fetched.get(self._writer.partition):
            self._writer.follow(written)
        inbox = self.trainer.inbox
        try:
            inbox.add(fetched, now)
        except RegistryAway as error:
            self.waits_for, self._retry_at = str(error), now + _REGISTRY_SECONDS
            self._undecoded = inbox.unread(fetched)
        else:
            if self.waits_for and not self._undecoded.items() & inbox.request().positions.items():
                self.waits_for = None
