"""confluent-kafka clients, all made from one `Connection`."""

import time
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient

from latelearn.core.errors import BrokerError
from latelearn.kafka.connection import Connection
from latelearn.kafka.login import client_config

CONTACT_SECONDS = 8.0
REQUEST_SECONDS = 30.0
MAX_MESSAGE_BYTES = 8 << 20  # of the topics that we create for output

Headers = list[tuple[str, str | bytes | None]]

_REFUSALS = {
    KafkaError._AUTHENTICATION: "refused the login",
    KafkaError.SASL_AUTHENTICATION_FAILED: "refused the login",
    KafkaError._SSL: "failed the TLS handshake",
}


def producer_config(connection: Connection) -> dict[str, Any]:
    return client_config(connection) | {
        "enable.idempotence": True,
        "linger.ms": 2,
        "partitioner": "murmur2_random",  # as Java's and aiokafka's producers
        "message.max.bytes": MAX_MESSAGE_BYTES,
    }


def consumer_config(connection: Connection, group: str) -> dict[str, Any]:
    """For a consumer that is given its partitions and offsets, and reads only what is committed."""
    return client_config(connection) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 16 << 10,
    }


def connect(connection: Connection) -> AdminClient:
    """An admin client that has reached the cluster, or one clear error within seconds."""
    errors: list[KafkaError] = []
    where = f"the broker at {connection.bootstrap_servers}"
    config = client_config(connection)
    config["error_cb"] = errors.append
    try:
        admin = AdminClient(config)
    except KafkaException as error:
        raise BrokerError(f"cannot set up a client for {where}: {describe(error)}") from None
    deadline = time.monotonic() + CONTACT_SECONDS
    while time.monotonic() < deadline:
        try:
            admin.list_topics(timeout=min(2.0, max(0.1, deadline - time.monotonic())))
        except KafkaException:
            admin.poll(0)
        else:
            return admin
        for failure in errors:
            if failure.code() in _REFUSALS:
                raise BrokerError(f"{where} {_REFUSALS[failure.code()]}: {failure.str()}")
    causes = [e.str() for e in errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
    raise BrokerError(f"cannot reach {where}: {causes[0] if causes else 'it does not answer'}")


def describe(error: KafkaException) -> str:
    cause = error.args[0]
    return str(cause.str() if isinstance(cause, KafkaError) else cause)


class Sender:
    """A producer that waits when its queue is full, and loses no record in silence."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._failures: list[DeliveryError] = []
        failures = self._failures  # the callback must not keep `self` alive

        def note(error: KafkaError, message: Message) -> None:
            if not failures:
                failures.append(DeliveryError(str(message.topic()), error))

        self.producer = Producer(config | {"on_delivery": note, "delivery.report.only.error": True})

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | str | None],
        values: Sequence[bytes | None],
        partition: int = -1,
    ) -> None:
        """Queue records in order. A partition of -1 is chosen by key."""
        produce: Any = self.producer.produce
        sent: list[None] = []
        while len(sent) < len(keys):
            rest = (values[len(sent) :], keys[len(sent) :]) if sent else (values, keys)
            results: Iterable[None] = map(produce, repeat(topic), *rest, repeat(partition))
            try:
                sent.extend(results)  # keeps what came before an exception
            except BufferError:
                self.check(0.01)
        self.check()

    def send_one(
        self, topic: str, key: bytes | None, value: bytes | None, headers: Headers
    ) -> None:
        while True:
            try:
                return self.producer.produce(topic, value, key, headers=headers)
            except BufferError:
                self.check(0.01)

    def check(self, wait: float = 0) -> None:
        """Take the delivery reports so far."""
        self.producer.poll(wait)
        if self._failures:
            raise self._failures[0]

    def flush(self, timeout: float = REQUEST_SECONDS) -> None:
        """Return only when every record is safely with the broker."""
        left = self.producer.flush(timeout)
        self.check()
        if left:
            raise UndeliveredError(f"the broker has not taken {left} records in {timeout:g} s")


class DeliveryError(BrokerError):
    def __init__(self, topic: str, cause: KafkaError) -> None:
        super().__init__(f"a record was not delivered to {topic}: {cause.str()}")
        self.cause = cause


class UndeliveredError(BrokerError):
    """Records are still queued. They may yet be delivered."""
