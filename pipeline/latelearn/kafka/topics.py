"""Creates a stream's topics, and checks those that exist."""

import logging
import time
from collections.abc import Collection, Iterable
from typing import Any

from confluent_kafka import (
    KafkaError,
    KafkaException,
)
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from latelearn.errors import SettingsError
from latelearn.kafka.clients.admin import (
    connect,
    describe_topics,
    new_admin,
    persistently,
    topic_infos,
)
from latelearn.kafka.clients.config import ANSWER_SECONDS, MAX_MESSAGE_BYTES, REQUEST_SECONDS
from latelearn.kafka.clients.errors import failing_as, failure
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Metadata, UnavailableError

_log = logging.getLogger(__name__)
_KAFKA_MESSAGE_BYTES = 1 << 20  # a broker's default limit
_MOST_REPLICAS = 3
_WIDE = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
# The newest segment is never compacted, so its size bounds what a restore reads in vain.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}


def ensure_topics(
    connection: Connection, topics: Topics, partitions: int | None = None, models: int = 1
) -> Metadata:
    """Create what is missing, with as many partitions as the input, `partitions` or `models`."""
    if partitions is not None and partitions < 1:
        raise SettingsError("--partitions must be at least 1")
    connect(connection)
    metadata = persistently(lambda: _ensure(new_admin(connection), topics, partitions, models))
    if metadata.policies[topics.checkpoints] not in ("compact", None):
        raise SettingsError(
            f"retention would delete the models in {topics.checkpoints}: "
            "set its cleanup.policy to compact, or choose another --checkpoints-topic"
        )
    return metadata


def current_metadata(admin: AdminClient, topics: Topics) -> Metadata:
    """For a stream that is running: its inputs are for others to create again."""
    found = describe_topics(admin, topics.all)
    if missing := {topics.features, topics.labels} - found.keys():
        raise UnavailableError(f"the topic {min(missing)} has been deleted")
    return _metadata(
        admin, _completed(admin, topics, found, len(found[topics.features].partitions))
    )


def metadata_of(admin: AdminClient, names: Iterable[str]) -> Metadata:
    return _metadata(admin, describe_topics(admin, names))


def warn_of_risks(metadata: Metadata, topics: Topics) -> None:
    name = topics.checkpoints
    if metadata.replicas[name] == 1 and topics.replication_factor != 1:
        _log.warning(
            "%s has one replica, so the model is lost with one broker's disk. "
            "Give the topic more, or accept that with --replication-factor 1",
            name,
        )
    if metadata.policies[name] is None:
        _log.warning(
            "cannot see the settings of %s: its cleanup.policy must be compact, "
            "or retention will delete the model",
            name,
        )


def _ensure(admin: AdminClient, topics: Topics, partitions: int | None, models: int) -> Metadata:
    found = describe_topics(admin, topics.all)
    counts = [len(found[n].partitions) for n in (topics.features, topics.labels) if n in found]
    count = counts[0] if counts else partitions or models
    if partitions not in (None, 1, count):
        raise SettingsError(
            f"the stream has {count} partitions already, not {partitions}: "
            "leave out --partitions, or choose another --stream"
        )
    return _metadata(admin, _completed(admin, topics, found, count))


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


def _metadata(admin: AdminClient, found: dict[str, Any]) -> Metadata:
    configs = {name: _config(admin, name) for name in found}
    return Metadata(
        partitions={name: len(topic.partitions) for name, topic in found.items()},
        message_bytes={
            name: min(MAX_MESSAGE_BYTES, int(c.get("max.message.bytes", _KAFKA_MESSAGE_BYTES)))
            for name, c in configs.items()
        },
        ids={name: info.id for name, info in topic_infos(found).items()},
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
