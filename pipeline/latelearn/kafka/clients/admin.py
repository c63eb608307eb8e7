"""The admin client, and questions about topics."""

import gc
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from confluent_kafka import (
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka.admin import AdminClient

from latelearn.errors import BrokerError
from latelearn.kafka.clients.config import (
    ANSWER_SECONDS,
    CONTACT_SECONDS,
    REQUEST_SECONDS,
    base_config,
    check_tuning,
)
from latelearn.kafka.clients.errors import describe, failure
from latelearn.kafka.connection import Connection
from latelearn.kafka.transport import (
    TopicInfo,
    UnavailableError,
)

_REFUSALS = {
    KafkaError._AUTHENTICATION: "refused the login",
    KafkaError.SASL_AUTHENTICATION_FAILED: "refused the login",
    KafkaError._SSL: "failed the TLS handshake",
}


def free_failed_clients() -> None:
    """An error's traceback keeps a client, and its threads, in a cycle. Outages make many."""
    gc.collect()


def new_admin(connection: Connection) -> AdminClient:
    return AdminClient(base_config(connection, {}))


def connect(connection: Connection) -> AdminClient:
    """An admin client that has reached the cluster, or one clear error within seconds."""
    errors: list[KafkaError] = []
    where = f"the broker at {connection.bootstrap_servers}"
    config = base_config(connection, {})
    config["error_cb"] = errors.append
    try:
        admin = AdminClient(config)
    except KafkaException as error:
        raise BrokerError(f"cannot set up a client for {where}: {describe(error)}") from None
    if connection.kafka_config:
        check_tuning(connection)
    deadline = time.monotonic() + CONTACT_SECONDS
    while time.monotonic() < deadline:
        try:
            admin.list_topics(timeout=min(2.0, max(0.1, deadline - time.monotonic())))
        except KafkaException:
            admin.poll(0)
        else:
            return admin
        for cause in errors:
            if cause.code() in _REFUSALS:
                raise BrokerError(f"{where} {_REFUSALS[cause.code()]}: {cause.str()}")
    causes = [e.str() for e in errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
    raise BrokerError(f"cannot reach {where}: {causes[0] if causes else 'it does not answer'}")


_T = TypeVar("_T")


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


def topic_infos(found: dict[str, Any]) -> dict[str, TopicInfo]:
    """Only its id tells a topic from an earlier one of that name. Old brokers give zeros."""
    infos = {}
    for name, topic in found.items():
        has_id = topic.topic_id and topic.topic_id.get_most_significant_bits()
        infos[name] = TopicInfo(str(topic.topic_id) if has_id else "", len(topic.partitions))
    return infos
