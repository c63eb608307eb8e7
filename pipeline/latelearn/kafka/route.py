"""Copies rows and labels from topics that already exist into a stream's own, keyed by id."""

import heapq
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from latelearn.core.errors import BrokerError, RecordError, SettingsError
from latelearn.kafka.checkpoint_topic import Cluster, retrying, transactional_sender
from latelearn.kafka.clients import REQUEST_SECONDS, connect, consumer_config, describe
from latelearn.kafka.connection import Connection
from latelearn.kafka.publishing import largest_value, send_dead_letter
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics, offset_range, partition_counts
from latelearn.records.decoder import Decoder
from latelearn.records.events import MAX_RECORD_BYTES, LabelEvent, Record, Rejected, RowEvent
from latelearn.records.shape import RecordShape

_MOST_QUEUED = 10_000  # of one source partition; beyond it, the partition is paused
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_LOOKS = 60  # for partitions that were added to the sources


@dataclass
class Routed:
    rows: int = 0
    labels: int = 0
    dead_letters: int = 0


class _Record(NamedTuple):
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None


class _Item(NamedTuple):
    time: float
    record: Record
    event: RowEvent | LabelEvent | RecordError


class _Source:
    def __init__(self, topic: str, partition: int, has_labels: bool) -> None:
        self.topic, self.partition, self.has_labels = topic, partition, has_labels
        self.queue: deque[_Item] = deque()
        self.is_level = self.is_paused = False

    def add(self, records: list[_Record], decoder: Decoder) -> None:
        decode: Any = decoder.label_events if self.has_labels else decoder.row_events
        events, kept, rejected = decode(records)
        items = [_Item(e.time or 0.0, record, e) for e, record in zip(events, kept, strict=True)]
        items += [_Item(float("-inf"), record, error) for record, error in rejected]
        self.queue += sorted(items, key=lambda item: item.record.offset)


def _in_order(sources: list[_Source]) -> Iterator[tuple[_Source, _Item]]:
    """The earliest item each time, for as long as no source can still hold an earlier one.

    Copying a backlog one partition at a time would let a model learn from the future.
    """
    if any(not s.queue and not s.is_level for s in sources):
        return
    heads = [(s.queue[0].time, s.has_labels, i) for i, s in enumerate(sources) if s.queue]
    heapq.heapify(heads)
    while heads:
        source = sources[i := heapq.heappop(heads)[2]]
        yield source, source.queue.popleft()
        if source.queue:
            heapq.heappush(heads, (source.queue[0].time, source.has_labels, i))
        elif not source.is_level:
            return


class _Router:
    def __init__(self, cluster: Cluster, inputs: tuple[str, str], shape: RecordShape) -> None:
        self._cluster, self._inputs, self._decoder = cluster, inputs, Decoder(shape)
        group = f"{cluster.topics.stream}.route.{inputs[0]}"
        self._sender = transactional_sender(cluster, group)
        config = consumer_config(cluster.connection, group) | {"auto.offset.reset": "error"}
        self.consumer = Consumer(config)
        self._sources: dict[tuple[str, int], _Source] = {}
        self._looked_at = float("-inf")
        self.routed = Routed()

    def step(self) -> None:
        if time.monotonic() - self._looked_at > _SECONDS_BETWEEN_LOOKS:
            self._find_sources()
        self._queue(self.consumer.consume(_MOST_QUEUED, _POLL_SECONDS))
        if items := list(_in_order(list(self._sources.values()))):
            self._copy(items)
        for place, source in self._sources.items():
            if source.is_paused != (len(source.queue) >= _MOST_QUEUED):
                source.is_paused, source.is_level = not source.is_paused, False
                turn = self.consumer.pause if source.is_paused else self.consumer.resume
                turn([TopicPartition(*place)])

    def _find_sources(self) -> None:
        self._looked_at, counts = time.monotonic(), partition_counts(self._cluster.admin)
        places = {(topic, p) for topic in self._inputs for p in range(counts.get(topic, 0))}
        if not (new := [TopicPartition(*place) for place in sorted(places - self._sources.keys())]):
            return
        starts = self.consumer.committed(new, timeout=REQUEST_SECONDS)
        for start in starts:
            place = start.topic, start.partition
            if start.offset < 0:
                start.offset, _ = offset_range(self._cluster.admin, *place)
            self._sources[place] = _Source(*place, has_labels=start.topic == self._inputs[1])
        self.consumer.incremental_assign(starts)

    def _queue(self, messages: list[Message]) -> None:
        fresh: defaultdict[_Source, list[_Record]] = defaultdict(list)
        for message in messages:
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            source = self._sources[message.topic() or "", message.partition() or 0]
            source.is_level = error is not None
            if error is None:
                offset, stamp = message.offset() or 0, message.timestamp()[1]
                fresh[source].append(_Record(offset, stamp, message.key(), message.value()))
        for source, records in fresh.items():
            source.add(records, self._decoder)

    def _copy(self, items: list[tuple[_Source, _Item]]) -> None:
        """The copies and the offsets go in one transaction, so each record is copied once."""
        producer, ends = self._sender.producer, {}
        producer.begin_transaction()
        for source, item in items:
            ends[source.topic, source.partition] = item.record.offset + 1
            try:
                self._send(source, item.event)
            except RecordError as error:
                place = source.topic, source.partition, self._cluster.topics, self._cluster.layout
                send_dead_letter(self._sender, Rejected(item.record, error), *place)
                self.routed.dead_letters += 1
        offsets = [TopicPartition(*place, end) for place, end in ends.items()]
        group = self.consumer.consumer_group_metadata()
        retrying(lambda timeout: producer.send_offsets_to_transaction(offsets, group, timeout))
        retrying(producer.commit_transaction)

    def _send(self, source: _Source, event: RowEvent | LabelEvent | RecordError) -> None:
        if isinstance(event, RecordError):
            raise event
        topics, value = self._cluster.topics, msgspec.json.encode(event)
        topic = topics.labels if source.has_labels else topics.features
        if len(value) > min(MAX_RECORD_BYTES, largest_value(self._cluster.layout, topic)):
            raise RecordError("too_large", "the record is too large once it is flattened")
        self._sender.send_one(topic, str(event.id).encode(), value, [])
        self.routed.labels += source.has_labels
        self.routed.rows += not source.has_labels


def route(
    connection: Connection,
    inputs: tuple[str, str],
    shape: RecordShape,
    topics: Topics,
    partitions: int,
    stop: threading.Event,
) -> Routed:
    """`inputs` are the topics of rows and of labels. A second router for them stops the first."""
    if len({*inputs, topics.features, topics.labels}) < 4:
        raise SettingsError("the two topics to copy must differ, also from the stream's own")
    admin = connect(connection)
    try:
        if missing := set(inputs) - partition_counts(admin).keys():
            raise SettingsError(f"there is no topic {min(missing)!r}")
        layout = ensure_topics(connection, topics, partitions)
        router = _Router(Cluster(connection, topics, layout, admin), inputs, shape)
        try:
            while not stop.is_set():
                router.step()
        finally:
            router.consumer.close()
    except KafkaException as error:
        raise BrokerError(f"routing stopped: {describe(error)}") from None
    return router.routed
