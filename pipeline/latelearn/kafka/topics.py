"""Creates a stream's topics, and checks those that exist."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from latelearn.errors import SettingsError
from latelearn.kafka.clients import (
    ANSWER_SECONDS,
    MAX_MESSAGE_BYTES,
    REQUEST_SECONDS,
    connect,
    failing_as,
    failure,
    new_admin,
)
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Layout, UnavailableError

_log = logging.getLogger(__name__)
_KAFKA_MESSAGE_BYTES = 1 << 20  # a broker's default limit
_MOST_REPLICAS = 3
_WIDE = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
# The newest segment is never compacted, so its size bounds what a restore reads in vain.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}
_T = TypeVar("_T")


def ensure_topics(connection: Connection, topics: Topics, partitions: int | None = None) -> Layout:
    """Create what is missing, with as many partitions as the input has or else `partitions`."""
    if partitions is not None and partitions < 1:
        raise SettingsError("--partitions must be at least 1")
    connect(connection)
    layout = persistently(lambda: _ensure(new_admin(connection), topics, partitions))
    if layout.policies[topics.checkpoints] not in ("compact", None):
        raise SettingsError(
            f"retention would delete the models in {topics.checkpoints}: "
            "set its cleanup.policy to compact, or choose another --checkpoints-topic"
        )
    return layout


def current_layout(admin: AdminClient, topics: Topics) -> Layout:
    """For a stream that is running: its inputs are for others to create again."""
    found = describe_topics(admin, topics.all)
    if missing := {topics.features, topics.labels} - found.keys():
        raise UnavailableError(f"the topic {min(missing)} has been deleted")
    return _layout(admin, _completed(admin, topics, found, len(found[topics.features].partitions)))


def layout_of(admin: AdminClient, names: Iterable[str]) -> Layout:
    return _layout(admin, describe_topics(admin, names))


def warn_of_risks(layout: Layout, topics: Topics) -> None:
    name = topics.checkpoints
    if layout.replicas[name] == 1 and topics.replication_factor != 1:
        _log.warning(
            "%s has one replica, so the model is lost with one broker's disk. "
            "Give the topic more, or accept that with --replication-factor 1",
            name,
        )
    if layout.policies[name] is None:
        _log.warning(
            "cannot see the settings of %s: its cleanup.policy must be compact, "
            "or retention will delete the model",
            name,
        )


def persistently(action: Callable[[], _T], seconds: float = 2 * REQUEST_SECONDS) -> _T:
    """Try again while Kafka changes its leaders."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def describe_topics(admin: AdminClient, names: Iterable[str]) -> dict[str, Any]:
    """Those that exist."""
    found = {}
    asked = admin.describe_topics(TopicCollection(list(names)), request_timeout=ANSWER_SECONDS)
    for name, future in asked.items():
        try:
            found[name] = future.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise failure(error.args[0], f"cannot look up the topic {name}") from None
    return found


def topic_ids(found: dict[str, Any]) -> dict[str, str]:
    """Only its id tells a topic from an earlier one of that name. Old brokers give zeros."""
    ids = {name: topic.topic_id for name, topic in found.items()}
    return {name: str(i) if i and i.get_most_significant_bits() else "" for name, i in ids.items()}


def partition_counts(admin: AdminClient) -> dict[str, int]:
    listed = admin.list_topics(timeout=REQUEST_SECONDS).topics
    return {name: len(topic.partitions) for name, topic in listed.items() if topic.partitions}


def offset_range(admin: AdminClient, topic: str, partition: int) -> tuple[int, int]:
    """The first offset that the partition still has, and the one after its last."""

    def ask(spec: Any) -> int:
        (future,) = admin.list_offsets(
            {TopicPartition(topic, partition): spec},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=ANSWER_SECONDS,
        ).values()
        return int(future.result().offset)

    def ask_both() -> tuple[int, int]:
        with failing_as(f"cannot find the offsets of {topic}"):
            admin.list_topics(topic, timeout=ANSWER_SECONDS)  # or it keeps to a former leader
            return checked_range(topic, ask(OffsetSpec.earliest()), ask(OffsetSpec.latest()))

    return persistently(ask_both)


def checked_range(topic: str, first: int, end: int) -> tuple[int, int]:
    """When a leader has died, librdkafka may answer with a negative offset and no error."""
    if not 0 <= first <= end:
        raise UnavailableError(f"the leader of {topic} did not give its offsets")
    return first, end


def _ensure(admin: AdminClient, topics: Topics, partitions: int | None) -> Layout:
    found = describe_topics(admin, topics.all)
    counts = [len(found[n].partitions) for n in (topics.features, topics.labels) if n in found]
    if len(set(counts)) > 1:
        raise SettingsError(
            f"{topics.features} has {counts[0]} partitions and {topics.labels} has {counts[1]}, so "
            "rows would not meet their labels: copy both into a stream with `latelearn route`"
        )
    count = counts[0] if counts else partitions or 1
    if partitions not in (None, 1, count):
        raise SettingsError(
            f"the stream has {count} partitions already, not {partitions}: "
            "leave out --partitions, or choose another --stream"
        )
    return _layout(admin, _completed(admin, topics, found, count))


def _completed(
    admin: AdminClient, topics: Topics, found: dict[str, Any], count: int
) -> dict[str, Any]:
    if missing := [name for name in topics.all if name not in found]:
        _create(admin, topics, missing, count)
        deadline = time.monotonic() + ANSWER_SECONDS
        while len(found := describe_topics(admin, topics.all)) < len(topics.all):
            if time.monotonic() > deadline:
                raise UnavailableError("the new topics did not appear on the broker")
            time.sleep(0.05)
    return found


def _create(admin: AdminClient, topics: Topics, names: Collection[str], count: int) -> None:
    with failing_as("cannot count the brokers"):
        brokers = len(admin.list_topics(topics.features, timeout=ANSWER_SECONDS).brokers)
    replicas = topics.replication_factor or min(_MOST_REPLICAS, brokers)
    safety = {"min.insync.replicas": "2"} if replicas > 2 else {}
    configs = {
        topics.predictions: _WIDE,
        topics.dead_letters: _WIDE,
        topics.checkpoints: _COMPACTED,
    }
    new = [NewTopic(n, count, replicas, config=safety | configs.get(n, {})) for n in names]
    for name, future in admin.create_topics(new, request_timeout=REQUEST_SECONDS / 2).items():
        try:
            future.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise failure(error.args[0], f"cannot create the topic {name}") from None


def _layout(admin: AdminClient, found: dict[str, Any]) -> Layout:
    configs = {name: _config(admin, name) for name in found}
    return Layout(
        partitions={name: len(topic.partitions) for name, topic in found.items()},
        message_bytes={
            name: min(MAX_MESSAGE_BYTES, int(c.get("max.message.bytes", _KAFKA_MESSAGE_BYTES)))
            for name, c in configs.items()
        },
        ids=topic_ids(found),
        policies={name: config.get("cleanup.policy") for name, config in configs.items()},
        replicas={n: min(len(p.replicas) for p in topic.partitions) for n, topic in found.items()},
    )


def _config(admin: AdminClient, topic: str) -> dict[str, str]:
    """Empty if we may not see it: a worker needs no such right."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        entries = admin.describe_configs([resource], request_timeout=ANSWER_SECONDS)[resource]
        return {name: entry.value for name, entry in entries.result().items()}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return {}
        raise failure(error.args[0], f"cannot read the settings of {topic}") from None
