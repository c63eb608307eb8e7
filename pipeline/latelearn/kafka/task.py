"""A worker's hold on one partition, from restoring it to its last checkpoint."""

import logging
import time
from concurrent.futures import Executor, Future
from functools import partial
from operator import attrgetter

import numpy as np

from latelearn.kafka.checkpoint_topic import CheckpointWriter, Cluster, sorting_failures
from latelearn.kafka.clients import Sender
from latelearn.kafka.opening import begin
from latelearn.kafka.operation import Operation
from latelearn.kafka.partition import Output, Partition
from latelearn.kafka.publishing import publish
from latelearn.kafka.topics import offset_range
from latelearn.monitoring.metrics import Metrics
from latelearn.monitoring.status import PartitionStatus
from latelearn.records.events import size_of
from latelearn.report import Report
from latelearn.state.choices import Choices
from latelearn.warm_up import warm_up

_log = logging.getLogger(__name__)
_MOST_HELD = 100_000  # records that wait for a checkpoint, under --exactly-once
_MOST_HELD_BYTES = 32 << 20
_MOST_UNSAVED = 20_000  # more waiting rows; writing copies them several times, and holds rows up
_LABELS_TO_JUDGE = 50
_SECONDS_BETWEEN_WARNINGS = 600


class PartitionTask:
    def __init__(
        self,
        number: int,
        cluster: Cluster,
        choices: Choices,
        operation: Operation,
        metrics: Metrics,
    ) -> None:
        """Fence the former owner, then restore. This is slow, and runs in a thread."""
        self.number, self.name = number, f"partition {number} of {cluster.topics.stream}"
        self._cluster, self._operation, self._metrics = cluster, operation, metrics
        began = time.monotonic()
        with sorting_failures():
            self._writer = CheckpointWriter(cluster, number)
            ranges = partial(offset_range, cluster.admin, partition=number)
            start, loaded = begin(
                self.name, self._writer.archive, ranges, cluster.topics, choices, operation
            )
        warm_up(start.learner.predictor.model.spec)
        start.learner.predictor.model.state()  # if it cannot be stored, fail before it learns
        self.partition = Partition(start, operation.max_idle)
        if loaded:
            took = time.monotonic() - began
            _log.info(
                "restored %s, generation %d, in %.1f s", self.name, loaded.header.generation, took
            )
        self.saved_offsets = dict(start.offsets)
        self._snapshot_offsets = self.saved_offsets
        self._saved_at = loaded.header.time if loaded else None
        self._saved_bytes = loaded.stored_bytes if loaded else 0
        self._writing: Future[int] | None = None
        self._snapshot_at = time.time()
        self._waiting_then = start.learner.join.rows_waiting
        self._held: list[Output] = []
        self._in_transaction: list[Output] = []
        self._held_records = self._held_bytes = 0
        # What the flags changed, and a fallback, must be stored even if no record ever comes.
        self._must_save = bool(loaded and loaded.damage) or operation.change_settings
        self._must_save |= operation.skip_lost_input or (choices.load is not None and not loaded)
        self._judged, self._warned_at = self.partition.learner.report(), -np.inf

    @property
    def is_changed(self) -> bool:
        return self._must_save or self.partition.offsets() != self._snapshot_offsets

    @property
    def is_busy(self) -> bool:
        """Whether something will happen even if no record comes."""
        holds = any(side.records for side in self.partition.sides.values())
        return holds or self.is_changed or self._writing is not None

    @property
    def _holds_too_much(self) -> bool:
        return self._held_records > _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES

    def advance(self, sender: Sender, now: float) -> None:
        output = self.partition.advance(now)
        if not (output.rows or output.dead_letters):
            return
        if self._operation.exactly_once:
            records = [*output.rows, *(rejected.record for _, rejected in output.dead_letters)]
            self._held.append(output)
            self._held_records += len(records)
            self._held_bytes += size_of(records)
        else:
            publish(sender, output, self.number, self._cluster.topics, self._cluster.layout)
            self._note_latency(output)

    def is_due(self, now: float) -> bool:
        if self._holds_too_much:
            return True
        has_waited = now - self._snapshot_at >= self._operation.checkpoint_seconds
        has_grown = self.partition.learner.join.rows_waiting - self._waiting_then > _MOST_UNSAVED
        return (has_waited or has_grown) and self._writing is None and self.is_changed

    def start_checkpoint(self, executor: Executor) -> None:
        """What was published outside the transaction must have been delivered by now."""
        self.finish_checkpoint(wait=True)
        self._snapshot_at, self._must_save = time.time(), False
        snapshot = self.partition.snapshot(self._snapshot_at)
        self._snapshot_offsets = snapshot.header.offsets
        self._waiting_then = self.partition.learner.join.rows_waiting
        self._in_transaction, self._held = self._held, []
        self._held_records = self._held_bytes = 0
        self._writing = executor.submit(self._writer.write, snapshot, self._in_transaction)

    def finish_checkpoint(self, *, wait: bool) -> None:
        """Take the outcome of the checkpoint being written, which may be a `LostError`."""
        if self._writing is None or not (wait or self._writing.done()):
            return
        self._saved_bytes, self._writing = self._writing.result(), None
        self._saved_at, self.saved_offsets = self._snapshot_at, self._snapshot_offsets
        while self._in_transaction:
            self._note_latency(self._in_transaction.pop())

    def update_metrics(self, now: float) -> None:
        partition, report = self.partition, self.partition.learner.report()
        status = PartitionStatus(
            report=report,
            dead_letters=dict(partition.dead_letters),
            lag={"features": partition.inbox.rows.lag, "labels": partition.inbox.labels.lag},
            checkpoint_time=self._saved_at,
            checkpoint_bytes=self._saved_bytes,
            checkpoint_fallbacks=partition.fallbacks,
        )
        self._metrics.update(self.number, status)
        self._warn_of_unmatched_labels(report, now)

    def _note_latency(self, output: Output) -> None:
        if output.rows:
            stamps = np.fromiter(filter(None, map(attrgetter("timestamp"), output.rows)), np.int64)
            waited = np.maximum(0, time.time() - stamps[stamps > 0] / 1000)
            self._metrics.observe_latency(self.number, waited)

    def _warn_of_unmatched_labels(self, report: Report, now: float) -> None:
        before = self._judged
        unmatched = report.labels_waiting + report.labels_orphaned
        unmatched -= before.labels_waiting + before.labels_orphaned
        labels = unmatched + report.labels - before.labels
        if labels < _LABELS_TO_JUDGE:
            return
        self._judged = report
        if 2 * unmatched > labels and now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            _log.warning(
                "in %s, %d of the last %d labels found no row. Check the ids and --max-age. If the "
                "two topics have different keys, copy them with `latelearn route`",
                *(self.name, unmatched, labels),
            )
