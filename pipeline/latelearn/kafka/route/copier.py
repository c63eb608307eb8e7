"""One spell of copying, from taking the transactional id until anything fails.

Copies and offsets go in one transaction, so each record is copied once. The offsets are those of
a consumer group. Kafka lets them expire, so they are all committed again every few minutes, and a
second copy of them is kept in the checkpoints topic for a router that has been stopped for longer.
"""

import logging
import time
from collections import Counter
from dataclasses import dataclass
from typing import cast

import msgspec

from latelearn.errors import RecordError
from latelearn.formats.events import MAX_RECORD_BYTES, Decoded, Rejected
from latelearn.kafka.checkpoints.writer import read_to_claim, transaction
from latelearn.kafka.clients.admin import describe_topics, new_admin, topic_infos
from latelearn.kafka.clients.poller import Poller
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.dead_letters import send_dead_letter
from latelearn.kafka.headers import passed_on, size_of_key
from latelearn.kafka.inputs.buffer import TopicBuffer
from latelearn.kafka.inputs.inbox import Inbox, Taken
from latelearn.kafka.inputs.offsets import OffsetRange, checked_offset, start_offsets
from latelearn.kafka.route.copies import NO_COPIES, Copies, CopyDecoder
from latelearn.kafka.settings import RouteSettings, start_time
from latelearn.kafka.transport import (
    SILENT_SECONDS,
    Partition,
    Poll,
    Record,
    RefusedError,
    UnavailableError,
)
from latelearn.metrics.prometheus.route_metrics import RouteMetrics

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_RENEWALS, _SECONDS_BETWEEN_BACKUPS = 20.0, 5.0


@dataclass
class Job:
    cluster: Cluster
    inputs: tuple[str, str]  # of rows and of labels; one that is not copied has no name
    decoder: CopyDecoder
    settings: RouteSettings
    metrics: RouteMetrics
    keeps_backup: bool = True

    @property
    def name(self) -> str:
        """Of the consumer group, and of the transactional id."""
        return f"{self.cluster.topics.stream}.route.{self.sources[0]}"

    @property
    def sources(self) -> list[str]:
        return list(filter(None, self.inputs))


class _Backup(msgspec.Struct):
    offsets: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}


class Copier:
    def __init__(self, job: Job, *, may_be_stale: bool) -> None:
        self.problem: str | None = None
        self._job, self._topics, cluster = job, job.cluster.topics, job.cluster
        self._key = f"route/{job.sources[0]}".encode()
        self._metadata = cluster.metadata()
        self._sources = topic_infos(describe_topics(new_admin(cluster.connection), job.sources))
        if missing := set(job.sources) - self._sources.keys():
            raise UnavailableError(f"the topic {min(missing)} has been deleted")
        self._writer = cluster.writer(self._metadata, job.name)
        self._inbox = Inbox(
            TopicBuffer(job.inputs[0], NO_COPIES, job.decoder.rows, has_labels=False),
            TopicBuffer(job.inputs[1], NO_COPIES, job.decoder.labels, has_labels=True),
        )
        self._assign_partitions(self._read_backup(), may_be_stale)
        self._committed_at = self._backed_up_at = -_SECONDS_BETWEEN_RENEWALS
        self._backed_up: dict[Partition, int] = {}
        most = max(topic.partitions for topic in self._sources.values())
        self._poller = Poller(
            cluster.connection, job.name, job.inputs, most, with_label_headers=True
        )

    @property
    def has_read(self) -> bool:
        """Whether each partition has given records that could be decoded, or has none."""
        return all(s.end is not None for b in self._inbox.buffers for s in b.partitions.values())

    def step(self) -> None:
        inbox, metrics = self._inbox, self._job.metrics
        poll = self._poller.poll(inbox.request(_POLL_SECONDS))
        self._check_topics(poll)
        inbox.add(poll.fetched, time.time())
        taken, now = inbox.take(time.time()), time.monotonic()
        has_records = len(taken.order) or taken.rows.rejected or taken.labels.rejected
        is_stale = self._job.keeps_backup and self._backed_up != inbox.offsets()
        back_up = is_stale and now - self._backed_up_at >= _SECONDS_BETWEEN_BACKUPS
        if has_records or back_up or now - self._committed_at >= _SECONDS_BETWEEN_RENEWALS:
            self._commit(taken, back_up=back_up)
        metrics.lag = Counter(features=inbox.rows.lag, labels=inbox.labels.lag)
        metrics.tombstones = self._job.decoder.tombstones

    def finish(self) -> None:
        if self._job.keeps_backup and self._backed_up != self._inbox.offsets():
            self._commit(None, back_up=True)

    def close(self) -> None:
        self._writer.discard()
        self._poller.close()

    def _read_backup(self) -> _Backup:
        job, topic, backup = self._job, self._topics.checkpoints, _Backup()
        if not job.keeps_backup:
            return backup
        try:
            claim = self._key + b"/owner"
            for record in read_to_claim(job.cluster, self._writer, topic, {0: 0}, claim):
                if record.key == self._key and record.value:
                    backup = msgspec.json.decode(record.value, type=_Backup)
        except RefusedError as error:
            job.keeps_backup = False
            self._writer = job.cluster.writer(self._metadata, job.name)
            _log.warning(
                "%s. Without Read and Write on %s, a router that is stopped until its group's "
                "offsets have expired copies everything again",
                *(error, topic),
            )
        return backup

    def _assign_partitions(self, backup: _Backup, may_be_stale: bool) -> None:
        job, now = self._job, time.time()
        partitions = [(t, n) for t, topic in self._sources.items() for n in range(topic.partitions)]
        ranges = job.cluster.offset_ranges(partitions)
        known = {(topic, n): offset for topic, n, offset in backup.offsets if topic in job.sources}
        known |= {
            where: one.offset for where, one in job.cluster.committed(job.name, partitions).items()
        }
        # A partition that has been added since the first start is copied whole.
        begin = start_time("earliest" if known else job.settings.start_from)
        buffers = {buffer.topic: buffer for buffer in self._inbox.buffers}
        for where, offset in start_offsets(job.cluster, ranges, begin).items():
            topic, number = where
            if where in known:
                offset = checked_offset(
                    *("route", where, known[where], backup.topic_ids.get(topic, "")),
                    OffsetRange(*ranges[where], self._sources[topic].id),
                    may_be_stale=may_be_stale,
                    may_skip=job.settings.skip_lost_input,
                )
            buffers[topic].assign(number, offset, backlog_end=ranges[where][1], now=now)

    def _check_topics(self, poll: Poll) -> None:
        if poll.topics not in (None, self._sources):
            raise UnavailableError("a topic that is copied has grown, or has been deleted")
        is_cut_off = time.time() - poll.heard_at > SILENT_SECONDS
        self.problem = "the broker does not answer" if is_cut_off else None

    def _commit(self, taken: Taken[Copies, Copies] | None, *, back_up: bool) -> None:
        offsets, counts, topics = self._inbox.offsets(), Counter[str](), self._topics
        with transaction(self._writer):
            if taken:
                counts["rows"] = self._send(
                    taken.rows, self._job.inputs[0], topics.features, counts
                )
                counts["labels"] = self._send(
                    taken.labels, self._job.inputs[1], topics.labels, counts
                )
            self._writer.add_offsets(offsets, self._poller.rows.consumer.consumer_group_metadata())
            if back_up:
                ids = {name: topic.id for name, topic in self._sources.items()}
                backup = _Backup([(*where, offset) for where, offset in offsets.items()], ids)
                self._writer.send(topics.checkpoints, [self._key], [msgspec.json.encode(backup)], 0)
        self._committed_at = time.monotonic()
        if back_up:
            self._backed_up, self._backed_up_at = offsets, self._committed_at
        self._job.metrics.count(counts)

    def _send(self, taken: Decoded[Copies], source: str, topic: str, counts: Counter[str]) -> int:
        """Returns how many were copied."""
        (copies, records, rejected), room = taken, self._metadata.largest_value(topic)
        keys, values, headers = [], [], []
        for key, value, record in zip(copies.keys, copies.values, records, strict=True):
            left = room - len(value) - size_of_key(key)
            if len(value) <= MAX_RECORD_BYTES and left >= 0:
                keys.append(key)
                values.append(value)
                own = cast(Record, record).headers
                headers.append(passed_on(own, left, counts, has_same_key=key is record.key))
            else:
                why = "the record is too large once it is flattened"
                rejected.append(Rejected(record, RecordError("too_large", why)))
        self._writer.send(topic, keys, values, headers=headers if any(headers) else None)
        for one in rejected:
            send_dead_letter(self._writer, one, source, self._topics, self._metadata)
        counts["dead_letters"] += len(rejected)
        return len(keys)
