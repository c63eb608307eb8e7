"""Creates a stream's topics, and checks those that exist."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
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
_NOT_ALLOWED = {KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST, KafkaError.POLICY_VIOLATION}


def ensure_topics(
    connection: Connection, topics: Topics, partitions: int | None = None, models: int = 1
) -> Metadata:
    """Create what is missing, with as many partitions as the input, `partitions` or `models`."""
    if partitions is not None and partitions < 1:
        raise SettingsError("--partitions must be at least 1")
    connect(connection)
    metadata = persistently(lambda: _ensure(connection, topics, partitions, models))
    if metadata.policies[topics.checkpoints] not in ("compact", None):
        raise SettingsError(
            f"retention would delete the models in {topics.checkpoints}: "
            "set its cleanup.policy to compact, or choose another --checkpoints-topic"
        )
    return metadata


def current_metadata(connection: Connection, topics: Topics) -> Metadata:
    """For a stream that is running: its inputs are for others to create again."""
    admin = new_admin(connection)
    found = describe_topics(admin, topics.all)
    if missing := {topics.features, topics.labels} - found.keys():
        raise UnavailableError(f"the topic {min(missing)} has been deleted")
    count = len(found[topics.features].partitions)
    return _metadata(connection, admin, _completed(admin, topics, found, count))


def metadata_of(connection: Connection, names: Iterable[str]) -> Metadata:
    admin = new_admin(connection)
    return _metadata(connection, admin, describe_topics(admin, names))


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


def _ensure(
    connection: Connection, topics: Topics, partitions: int | None, models: int
) -> Metadata:
    admin = new_admin(connection)
    found = describe_topics(admin, topics.all)
    counts = [len(found[n].partitions) for n in (topics.features, topics.labels) if n in found]
    count = counts[0] if counts else partitions or models
    if partitions not in (None, 1, count):
        raise SettingsError(
            f"the stream has {count} partitions already, not {partitions}: "
            "leave out --partitions, or choose another --stream"
        )
    return _metadata(connection, admin, _completed(admin, topics, found, count))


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
    for name in names:
        _create_one(admin, name, count, replicas, safety | configs.get(name, {}))


def _create_one(
    admin: AdminClient, name: str, count: int, replicas: int, wanted: dict[str, str]
) -> None:
    """Managed services refuse the settings that they look after, each in its own words."""
    for config in _with_ever_fewer(wanted):
        new = [NewTopic(name, count, replicas, config=config)]
        try:
            admin.create_topics(new, request_timeout=REQUEST_SECONDS / 2)[name].result()
        except KafkaException as error:
            cause = error.args[0]
            if cause.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return
            if cause.code() not in _NOT_ALLOWED:
                break
        else:
            if refused := ", ".join(sorted(wanted.keys() - config.keys())):
                _log.warning("%s has the cluster's own %s, as it refused ours", name, refused)
            return
    raise failure(cause, f"cannot create the topic {name}")


def _with_ever_fewer(config: dict[str, str]) -> Iterator[dict[str, str]]:
    """Compaction is never left out: retention would delete the models."""
    optional = sorted(config.keys() - {"cleanup.policy"}, reverse=True)
    for count in range(len(optional) + 1):
        for left_out in combinations(optional, count):
            yield {name: value for name, value in config.items() if name not in left_out}


def _metadata(connection: Connection, admin: AdminClient, found: dict[str, Any]) -> Metadata:
    most = int(connection.config_file.client.get("message.max.bytes", MAX_MESSAGE_BYTES))
    configs = {name: _config(admin, name) for name in found}
    return Metadata(
        partitions={name: len(topic.partitions) for name, topic in found.items()},
        message_bytes={
            name: min(
                most, MAX_MESSAGE_BYTES, int(c.get("max.message.bytes") or _KAFKA_MESSAGE_BYTES)
            )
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
