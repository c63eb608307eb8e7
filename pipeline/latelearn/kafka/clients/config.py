"""The settings of each kind of client, and closing them."""

import time
from collections.abc import Mapping
from threading import Thread
from typing import Any, Protocol

from confluent_kafka import Consumer, KafkaException, Producer

from latelearn.errors import SettingsError
from latelearn.kafka.clients.errors import describe
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.connection import Connection

CONTACT_SECONDS = 8.0
REQUEST_SECONDS = 30.0
ANSWER_SECONDS = 10.0  # for a question, with its login; it is then better put again
CLOSING_SECONDS = 5.0
TRANSACTION_SECONDS = 60
MAX_MESSAGE_BYTES = 8 << 20  # of the topics that we create for output

# A frozen broker closes no connection, so only these get a client away from it.
_TIMING = {
    "socket.timeout.ms": 10_000,
    "socket.connection.setup.timeout.ms": 10_000,
    "topic.metadata.refresh.interval.ms": 5000,
    "metadata.max.age.ms": 900_000,
}
_CONNECTING = ("bootstrap.", "security.", "sasl.", "ssl.", "oauth_cb")


class Closable(Protocol):
    def close(self) -> None: ...


def base_config(connection: Connection, tuning: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own properties win over mere tuning."""
    return _TIMING | {**tuning} | client_config(connection) | {"allow.auto.create.topics": False}


def producer_config(connection: Connection, tuning: Mapping[str, Any] = {}) -> dict[str, Any]:
    usual = {"linger.ms": 2, "message.max.bytes": MAX_MESSAGE_BYTES, "request.timeout.ms": 9000}
    return base_config(connection, usual | {**tuning}) | {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",  # as Java's producer
    }


def close_all(*clients: Closable) -> None:
    """Leaving the group lets others take over at once, but is not worth a long wait."""
    threads = [Thread(target=client.close, daemon=True) for client in clients]
    deadline = time.monotonic() + CLOSING_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def consumer_config(
    connection: Connection, group: str, tuning: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """For a consumer that is given its partitions and offsets, and reads only what is committed."""
    usual = {
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
        "fetch.error.backoff.ms": 100,
        "queued.max.messages.kbytes": 16 << 10,
        "queued.min.messages": 20_000,  # each takes about 500 bytes beyond those counted above
    }
    return base_config(connection, usual | {**tuning}) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
    }


def check_tuning(connection: Connection) -> None:
    """librdkafka finds settings that contradict each other only when it makes such a client.

    The clients that are made here have no address, so they reach nothing.
    """
    own = {"transactional.id": "-", "transaction.timeout.ms": TRANSACTION_SECONDS * 1000}
    producer, consumer = (
        {name: value for name, value in config.items() if not name.startswith(_CONNECTING)}
        for config in (producer_config(connection) | own, consumer_config(connection, "-"))
    )
    try:
        Producer(producer)
        Consumer(consumer).close()
    except KafkaException as error:
        raise SettingsError(f"{connection.kafka_config}: {describe(error)}") from None
