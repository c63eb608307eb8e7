"""Creates a stream's topics, and checks those that exist."""

import time
from dataclasses import dataclass

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from latelearn.core.errors import BrokerError, SettingsError
from latelearn.kafka.clients import MAX_MESSAGE_BYTES, REQUEST_SECONDS, connect, describe
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics

_KAFKA_MESSAGE_BYTES = 1 << 20  # a broker's default limit
_WIDE = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
# The newest segment is never compacted, so its size bounds what a restore reads in vain.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}
# For a moment after a topic is made, and while its leader changes.
_LEADERLESS = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
}


@dataclass(frozen=True)
class Layout:
    """What the cluster says of a stream's topics."""

    partitions: dict[str, int]
    message_bytes: dict[str, int]  # the most that each topic takes

    @property
    def batch_config(self) -> dict[str, int]:
        """A topic's limit is on a producer's whole batch, not on one record."""
        return {"batch.size": min(self.message_bytes.values()) // 2}


def ensure_topics(connection: Connection, topics: Topics, partitions: int | None = None) -> Layout:
    """Create what is missing, with as many partitions as the input has or else `partitions`."""
    if partitions is not None and partitions < 1:
        raise SettingsError("--partitions must be at least 1")
    admin = connect(connection)
    wanted = {
        topics.features: {},
        topics.labels: {},
        topics.predictions: _WIDE,
        topics.dead_letters: _WIDE,
        topics.checkpoints: _COMPACTED,
    }
    try:
        counts = partition_counts(admin)
        _check_input(counts, topics)
        count = counts.get(topics.features) or counts.get(topics.labels) or partitions or 1
        if partitions not in (None, 1, count):
            raise SettingsError(
                f"the stream has {count} partitions already, not {partitions}: "
                "leave out --partitions, or choose another --stream"
            )
        missing = [
            NewTopic(name, count, config=c) for name, c in wanted.items() if name not in counts
        ]
        counts = _create(admin, missing) if missing else counts
        _check_input(counts, topics)
        configs = {name: _config(admin, name) for name in wanted}
    except KafkaException as error:
        raise BrokerError(f"cannot set up the topics: {describe(error)}") from None
    if configs[topics.checkpoints].get("cleanup.policy", "compact") != "compact":
        raise SettingsError(
            f"retention would delete the models in {topics.checkpoints}: "
            "set its cleanup.policy to compact, or choose another --checkpoints-topic"
        )
    limits = {
        name: min(MAX_MESSAGE_BYTES, int(config.get("max.message.bytes", _KAFKA_MESSAGE_BYTES)))
        for name, config in configs.items()
    }
    return Layout({name: counts[name] for name in wanted}, limits)


def partition_counts(admin: AdminClient) -> dict[str, int]:
    listed = admin.list_topics(timeout=REQUEST_SECONDS).topics
    return {name: len(topic.partitions) for name, topic in listed.items() if topic.partitions}


def offset_range(admin: AdminClient, topic: str, partition: int) -> tuple[int, int]:
    """The first offset that the partition still has, and the one after its last."""
    deadline = time.monotonic() + REQUEST_SECONDS
    while True:
        try:
            return _ask_offsets(admin, TopicPartition(topic, partition))
        except KafkaException as error:
            if error.args[0].code() not in _LEADERLESS or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _ask_offsets(admin: AdminClient, place: TopicPartition) -> tuple[int, int]:
    asked = [
        admin.list_offsets(
            {place: spec},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_SECONDS,
        )
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
    ]
    first, end = (future.result().offset for answer in asked for future in answer.values())
    return first, end


def _check_input(counts: dict[str, int], topics: Topics) -> None:
    rows, labels = counts.get(topics.features), counts.get(topics.labels)
    if rows and labels and rows != labels:
        raise SettingsError(
            f"{topics.features} has {rows} partitions and {topics.labels} has {labels}, so rows "
            "would not meet their labels: copy both into a stream with `latelearn route`"
        )


def _create(admin: AdminClient, new: list[NewTopic]) -> dict[str, int]:
    for future in admin.create_topics(new, request_timeout=REQUEST_SECONDS).values():
        try:
            future.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
    deadline = time.monotonic() + REQUEST_SECONDS
    while not {topic.topic for topic in new} <= (counts := partition_counts(admin)).keys():
        if time.monotonic() > deadline:
            raise BrokerError("the new topics did not appear on the broker")
        time.sleep(0.05)
    return counts


def _config(admin: AdminClient, topic: str) -> dict[str, str]:
    """Empty if we may not see it: a worker needs no such right."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        entries = admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)[resource]
        return {name: entry.value for name, entry in entries.result().items()}
    except KafkaException as error:
        unseen = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)
        if error.args[0].code() in unseen:
            return {}
        raise
