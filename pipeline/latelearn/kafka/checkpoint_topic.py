"""Reads and writes a partition's checkpoints in Kafka."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from latelearn.core.errors import BrokerError, StateError
from latelearn.kafka.clients import (
    REQUEST_SECONDS,
    DeliveryError,
    Sender,
    connect,
    consumer_config,
    producer_config,
)
from latelearn.kafka.connection import Connection
from latelearn.kafka.partition import Output
from latelearn.kafka.publishing import largest_value, publish
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import Layout, offset_range, partition_counts
from latelearn.state.checkpoint import Archive, Loaded, Snapshot

_log = logging.getLogger(__name__)
_PART_BYTES = 512 << 10
_TRANSACTION_SECONDS = 60
_LASTING = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_RECORD,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError._UNKNOWN_TOPIC,
}


class LostError(BrokerError):
    """Another worker has taken the partition, or the broker was away. Restoring again mends it."""


@dataclass(frozen=True)
class Cluster:
    connection: Connection
    topics: Topics
    layout: Layout
    admin: AdminClient

    def checkpoint_partition(self, partition: int) -> int:
        return partition % self.layout.partitions[self.topics.checkpoints]


@contextmanager
def sorting_failures() -> Iterator[None]:
    """Turn Kafka's errors into a `LostError`, unless trying again cannot help."""
    try:
        yield
    except (KafkaException, DeliveryError) as error:
        cause = error.cause if isinstance(error, DeliveryError) else error.args[0]
        if cause.code() in _LASTING:
            raise BrokerError(f"the broker refuses: {cause.str()}") from None
        raise LostError(cause.str()) from None


def retrying(call: Callable[[float], object]) -> None:
    """Repeat a step of a transaction for as long as librdkafka says that it may yet succeed."""
    deadline = time.monotonic() + REQUEST_SECONDS
    while True:
        try:
            call(5.0)
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            return


def transactional_sender(cluster: Cluster, name: str) -> Sender:
    """Once this returns, no earlier sender of that name can commit anything."""
    sender = Sender(
        producer_config(cluster.connection)
        | cluster.layout.batch_config
        | {
            "transactional.id": name,
            "transaction.timeout.ms": _TRANSACTION_SECONDS * 1000,
            "queue.buffering.max.kbytes": 32 << 10,
            "compression.type": "lz4",
        }
    )
    retrying(sender.producer.init_transactions)
    return sender


def read_archive(
    archive: Archive,
    connection: Connection,
    admin: AdminClient,
    topics: Topics,
    place: int,
    *,
    may_be_stale: bool = False,
) -> Archive:
    """Fill `archive` from partition `place` of the checkpoints topic."""
    topic = topics.checkpoints
    first, end = offset_range(admin, topic, place)
    if first == end:
        return archive
    config = consumer_config(connection, topics.group)
    consumer = Consumer(config | {"auto.offset.reset": "earliest"})
    try:
        consumer.assign([TopicPartition(topic, place, first)])
        # Someone's open transaction may hold the readable end below `end` until it times out.
        deadline = time.monotonic() + _TRANSACTION_SECONDS + REQUEST_SECONDS
        is_held_back = False
        while time.monotonic() < deadline:
            if (message := consumer.poll(1.0)) is None:
                if is_held_back and may_be_stale:
                    return archive
                continue
            is_held_back = (error := message.error()) is not None
            if error is None:
                archive.add(message.key(), message.value())
                deadline = max(deadline, time.monotonic() + REQUEST_SECONDS)
            elif error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            elif (message.offset() or 0) >= end:
                return archive
        raise LostError(f"{topic} could not be read to its end")
    finally:
        consumer.close()


def latest_checkpoint(connection: Connection, topics: Topics, partition: int) -> Loaded:
    """Without what waits, and without taking the partition from its worker."""
    admin, loaded = connect(connection), None
    with sorting_failures():
        if count := partition_counts(admin).get(topics.checkpoints):
            archive = Archive(partition, with_changes=False)
            read_archive(archive, connection, admin, topics, partition % count, may_be_stale=True)
            loaded = archive.load()
    if loaded is None:
        raise StateError(f"{topics.checkpoints} has no checkpoint of partition {partition}")
    if loaded.damage:
        _log.error("the newest checkpoint is damaged (%s): using the one before", loaded.damage)
    return loaded


class CheckpointWriter:
    """The right to write one partition's checkpoints. Making one takes it from whoever had it."""

    def __init__(self, cluster: Cluster, partition: int) -> None:
        self._cluster, self._partition = cluster, partition
        self._sender = transactional_sender(cluster, f"{cluster.topics.checkpoints}-{partition}")
        # Read only now, when nobody else can add to it.
        where = (
            cluster.connection,
            cluster.admin,
            cluster.topics,
            cluster.checkpoint_partition(partition),
        )
        self.archive = read_archive(Archive(partition), *where)

    def write(self, snapshot: Snapshot, outputs: Sequence[Output]) -> int:
        """Commit a checkpoint and the outputs that led to it, or neither. Returns its size."""
        cluster, sender, size = self._cluster, self._sender, 0
        topic, place = cluster.topics.checkpoints, cluster.checkpoint_partition(self._partition)
        part_bytes = min(_PART_BYTES, largest_value(cluster.layout, topic))
        with sorting_failures():
            try:
                sender.producer.begin_transaction()
                for output in outputs:
                    publish(sender, output, self._partition, cluster.topics, cluster.layout)
                for key, value in self.archive.records(snapshot, part_bytes):
                    sender.send(topic, [key], [value], place)
                    size += len(value or b"")
                retrying(sender.producer.commit_transaction)
            except BaseException:
                sender.producer.purge(blocking=False)
                raise
        return size
