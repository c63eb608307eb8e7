"""One spell of copying, from taking the transactional id until anything fails.

Copies and offsets go in one transaction, so each record is copied once. The offsets are those of
a consumer group. Kafka lets them expire, so they are all committed again every few minutes, and a
second copy of them is kept in the checkpoints topic for a router that has been stopped for longer.
"""

import logging
import time
from collections import Counter
from dataclasses import dataclass

import msgspec

from latelearn.errors import RecordError
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import MAX_RECORD_BYTES, Rejected
from latelearn.kafka.checkpoints.writer import read_to_claim, transaction
from latelearn.kafka.clients.admin import describe_topics, new_admin, topic_ids
from latelearn.kafka.clients.config import consumer_config
from latelearn.kafka.clients.fetcher import Fetcher
from latelearn.kafka.clients.monitor import Monitor
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.dead_letters import send_dead_letter
from latelearn.kafka.headers import passed_on
from latelearn.kafka.input_warnings import RefusalWarning
from latelearn.kafka.offsets import OffsetRange, checked_offset, start_offsets
from latelearn.kafka.route.sources import Item, Source, in_order
from latelearn.kafka.settings import RouteSettings, start_time
from latelearn.kafka.transport import SILENT_SECONDS, Partition, RefusedError, UnavailableError
from latelearn.metrics.prometheus.route_metrics import RouteMetrics

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_RENEWALS, _SECONDS_BETWEEN_BACKUPS = 20.0, 5.0


@dataclass
class Job:
    cluster: Cluster
    inputs: tuple[str, str]
    decoder: Decoder
    settings: RouteSettings
    metrics: RouteMetrics
    keeps_backup: bool = True

    @property
    def name(self) -> str:
        """Of the consumer group, and of the transactional id."""
        return f"{self.cluster.topics.stream}.route.{self.inputs[0]}"


class _Backup(msgspec.Struct):
    offsets: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}


class Copier:
    def __init__(self, job: Job, *, may_be_stale: bool) -> None:
        self.problem: str | None = None
        self._job, self._topics, cluster = job, job.cluster.topics, job.cluster
        self._key = f"route/{job.inputs[0]}".encode()
        self._metadata = cluster.metadata()
        found = describe_topics(new_admin(cluster.connection), job.inputs)
        if missing := set(job.inputs) - found.keys():
            raise UnavailableError(f"the topic {min(missing)} has been deleted")
        self._ids = topic_ids(found)
        self._counts = {topic: len(found[topic].partitions) for topic in job.inputs}
        self._writer = cluster.writer(self._metadata, job.name)
        self._sources = self._find_sources(self._read_backup(), may_be_stale)
        self._unread = set(self._sources)
        self._warnings = {topic: RefusalWarning(topic) for topic in job.inputs}
        self._committed_at = self._backed_up_at = -_SECONDS_BETWEEN_RENEWALS
        self._backed_up: dict[Partition, int] = {}
        config = consumer_config(cluster.connection, job.name)
        self._fetchers = [Fetcher(config, topic, with_headers=True) for topic in job.inputs]
        self._monitor = Monitor(cluster.connection, job.name, job.inputs)
        self._monitor.places = list(self._sources)

    @property
    def has_read(self) -> bool:
        """Whether each partition has given records that could be decoded, or has none."""
        return not self._unread

    def step(self) -> None:
        self._check_topics()
        self._fetch()
        items, now = list(in_order(list(self._sources.values()))), time.monotonic()
        is_stale = self._job.keeps_backup and self._backed_up != self._offsets()
        back_up = is_stale and now - self._backed_up_at >= _SECONDS_BETWEEN_BACKUPS
        if items or back_up or now - self._committed_at >= _SECONDS_BETWEEN_RENEWALS:
            self._commit(items, back_up=back_up)
        lag = Counter({"features": 0, "labels": 0})
        for source in self._sources.values():
            lag["labels" if source.has_labels else "features"] += max(0, source.end - source.copied)
        self._job.metrics.lag, self._job.metrics.tombstones = lag, self._job.decoder.tombstones

    def finish(self) -> None:
        if self._job.keeps_backup and self._backed_up != self._offsets():
            self._commit([], back_up=True)

    def close(self) -> None:
        self._writer.discard()
        self._monitor.close()
        for fetcher in self._fetchers:
            fetcher.close()

    def _read_backup(self) -> _Backup:
        job, topic, backup = self._job, self._topics.checkpoints, _Backup()
        if not job.keeps_backup:
            return backup
        try:
            claim = self._key + b"/owner"
            for _, record in read_to_claim(job.cluster, self._writer, topic, [0], claim):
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

    def _find_sources(self, backup: _Backup, may_be_stale: bool) -> dict[Partition, Source]:
        job = self._job
        places = [(topic, n) for topic, count in self._counts.items() for n in range(count)]
        ranges = job.cluster.offset_ranges(places)
        known = {(topic, n): offset for topic, n, offset in backup.offsets if topic in job.inputs}
        known |= {
            place: one.offset for place, one in job.cluster.committed(job.name, places).items()
        }
        # A partition that has been added since the first start is copied whole.
        begin = start_time("earliest" if known else job.settings.start_from)
        offsets = start_offsets(job.cluster, ranges, begin)
        for topic, number in known.keys() & offsets.keys():
            offsets[topic, number] = checked_offset(
                f"route is at offset {known[topic, number]} of partition {number} of {topic}",
                known[topic, number],
                backup.topic_ids.get(topic, ""),
                OffsetRange(*ranges[topic, number], self._ids[topic]),
                may_be_stale=may_be_stale,
                may_skip=job.settings.skip_lost_input,
            )
        return {
            place: Source(*place, offset, ranges[place][1], place[0] == job.inputs[1])
            for place, offset in offsets.items()
        }

    def _check_topics(self) -> None:
        for update in self._monitor.news():
            if update.ids is not None and (update.ids, update.partitions) != (
                self._ids,
                self._counts,
            ):
                raise UnavailableError("a topic that is copied has grown, or has been deleted")
        is_cut_off = time.time() - self._monitor.heard_at > SILENT_SECONDS
        self.problem = "the broker does not answer" if is_cut_off else None

    def _fetch(self) -> None:
        for fetcher in self._fetchers:
            own = [source for source in self._sources.values() if source.topic == fetcher.topic]
            fetcher.aim(
                {s.partition: s.position for s in own}, {s.partition for s in own if s.is_full}
            )
            fetcher.pull()
        if not any(fetcher.has_news for fetcher in self._fetchers):
            next((f for f in self._fetchers if f.is_hungry), self._fetchers[0]).pull(_POLL_SECONDS)
        for fetcher in self._fetchers:
            for number, fetched in fetcher.take().items():
                if fetched.failure:
                    raise UnavailableError(fetched.failure)
                good, bad = self._sources[fetcher.topic, number].add(fetched, self._job.decoder)
                self._unread.discard((fetcher.topic, number))
                self._warnings[fetcher.topic].note(good, bad, time.time())

    def _offsets(self) -> dict[Partition, int]:
        return {place: source.copied for place, source in self._sources.items()}

    def _commit(self, items: list[tuple[Source, Item]], *, back_up: bool) -> None:
        offsets, copied = self._offsets(), Counter[str]()
        with transaction(self._writer):
            for source, item in items:
                copied[self._send(source, item, copied)] += 1
            self._writer.add_offsets(offsets, self._fetchers[0].consumer.consumer_group_metadata())
            if back_up:
                backup = _Backup([(*place, offset) for place, offset in offsets.items()], self._ids)
                value = msgspec.json.encode(backup)
                self._writer.send(self._topics.checkpoints, [self._key], [value], 0)
        self._committed_at = time.monotonic()
        if back_up:
            self._backed_up, self._backed_up_at = offsets, self._committed_at
        self._job.metrics.count(copied)

    def _send(self, source: Source, item: Item, counts: Counter[str]) -> str:
        """Returns what the record counts as."""
        topics, event = self._topics, item.event
        if not isinstance(event, RecordError):
            topic = topics.labels if source.has_labels else topics.features
            value, room = msgspec.json.encode(event), self._metadata.largest_value(topic)
            if len(value) <= min(MAX_RECORD_BYTES, room):
                headers = passed_on(item.record.headers, room - len(value), counts)
                self._writer.send(
                    topic, [event.id], [value], headers=[headers] if headers else None
                )
                return "labels" if source.has_labels else "rows"
            event = RecordError("too_large", "the record is too large once it is flattened")
        place = source.topic, source.partition, topics, self._metadata
        send_dead_letter(self._writer, Rejected(item.record, event), *place)
        return "dead_letters"
