"""confluent-kafka's clients, all made from one `Connection`, and what their errors mean."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from latelearn.errors import BrokerError
from latelearn.kafka.connection import Connection
from latelearn.kafka.login import client_config
from latelearn.kafka.transport import FencedError, Headers, Place, RefusedError, UnavailableError

CONTACT_SECONDS = 8.0
REQUEST_SECONDS = 30.0
ANSWER_SECONDS = 10.0  # for a question, with its login; it is then better put again
CLOSING_SECONDS = 5.0
MAX_MESSAGE_BYTES = 8 << 20  # of the topics that we create for output

# A frozen broker closes no connection, so only these get a client away from it.
_TIMING = {
    "socket.timeout.ms": 10_000,
    "socket.connection.setup.timeout.ms": 10_000,
    "topic.metadata.refresh.interval.ms": 5000,
    "metadata.max.age.ms": 900_000,
}
_REFUSALS = {
    KafkaError._AUTHENTICATION: "refused the login",
    KafkaError.SASL_AUTHENTICATION_FAILED: "refused the login",
    KafkaError._SSL: "failed the TLS handshake",
}
_LASTING = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError._INVALID_ARG,
}
_PURGED = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}
_FENCED = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED}


def _config(connection: Connection, tuning: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own properties win over mere tuning."""
    return _TIMING | {**tuning} | client_config(connection) | {"allow.auto.create.topics": False}


def producer_config(connection: Connection, tuning: Mapping[str, Any] = {}) -> dict[str, Any]:
    usual = {"linger.ms": 2, "message.max.bytes": MAX_MESSAGE_BYTES, "request.timeout.ms": 9000}
    return _config(connection, usual | {**tuning}) | {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",  # as Java's producer
    }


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
    return _config(connection, usual | {**tuning}) | {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
    }


def free_failed_clients() -> None:
    """An error's traceback keeps a client, and its threads, in a cycle. Outages make many."""
    gc.collect()


def new_admin(connection: Connection) -> AdminClient:
    return AdminClient(_config(connection, {}))


def connect(connection: Connection) -> AdminClient:
    """An admin client that has reached the cluster, or one clear error within seconds."""
    errors: list[KafkaError] = []
    where = f"the broker at {connection.bootstrap_servers}"
    config = _config(connection, {})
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


def failure(cause: KafkaError, what: str) -> BrokerError:
    """`what` says what could not be done."""
    if cause.code() in _LASTING:
        return RefusedError(f"{what}: {cause.str()}")
    return (FencedError if cause.code() in _FENCED else UnavailableError)(f"{what}: {cause.str()}")


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0], what) from None


class Sender:
    """A producer that waits when its queue is full, and loses no record in silence.

    After any failure it must be dropped. Aborting and going on would be quicker, but once a
    transactional id has expired, that would let a long-replaced owner write again.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        self._failures: list[BrokerError] = []
        self._name = name = config.get("transactional.id")
        failures = self._failures  # the callback must not keep `self` alive

        def note(error: KafkaError, message: Message) -> None:
            # A transaction that has failed purges its records. Its commit then names the cause.
            if not failures and not (name and error.code() in _PURGED):
                failures.append(failure(error, f"a record was not delivered to {message.topic()}"))

        self.producer = Producer(config | {"on_delivery": note, "delivery.report.only.error": True})

    @property
    def queued(self) -> int:
        return len(self.producer)

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | str | None],
        values: Sequence[bytes | None],
        partition: int = -1,
        headers: Sequence[Headers | None] | None = None,
    ) -> None:
        """Queue records in order. A partition of -1 is chosen by key."""
        produce: Any = self.producer.produce
        sent: list[None] = []
        while len(sent) < len(keys):
            rest = (values[len(sent) :], keys[len(sent) :]) if sent else (values, keys)
            results: Iterable[None] = map(produce, repeat(topic), *rest, repeat(partition))
            if headers:
                results = (
                    produce(topic, value, key, partition, headers=own)
                    for value, key, own in zip(*rest, headers[len(sent) :], strict=True)
                )
            try:
                sent.extend(results)  # keeps what came before an exception
            except BufferError:
                self.check(0.01)
            except KafkaException as error:
                self.check()  # an earlier record's failure is the likelier cause
                self._failures.append(failure(error.args[0], f"cannot write to {topic}"))
                break
        self.check()

    def check(self, wait: float = 0) -> None:
        """Take the delivery reports so far."""
        with failing_as("the producer has failed"):
            self.producer.poll(wait)
        if self._failures:
            raise self._failures[0]

    def is_delivered(self, timeout: float) -> bool:
        if timeout:
            with failing_as("the producer has failed"):
                self.producer.flush(timeout)
        self.check()
        return not self.queued

    def flush(self, timeout: float = REQUEST_SECONDS) -> None:
        """Return only when every record is safely with the broker."""
        if not self.is_delivered(timeout):
            raise UnavailableError(
                f"the broker has not taken {self.queued} records in {timeout:g} s"
            )

    def fence(self) -> None:
        """Once this returns, no earlier sender of this name can commit anything."""
        self._insist(self.producer.init_transactions, "take")

    def begin(self) -> None:
        self._insist(lambda _: self.producer.begin_transaction(), "write under")

    def add_offsets(self, offsets: Mapping[Place, int], group: object) -> None:
        ends = [TopicPartition(*place, offset) for place, offset in offsets.items()]
        add = self.producer.send_offsets_to_transaction
        outcome: SimpleQueue[Exception | None] = SimpleQueue()

        def insist() -> None:
            try:
                self._insist(lambda timeout: add(ends, group, timeout), "commit offsets under")
            except Exception as error:
                outcome.put(error)
            else:
                outcome.put(None)

        # If the coordinator dies meanwhile, librdkafka may wait for ever, whatever the timeout.
        Thread(target=insist, name="offsets", daemon=True).start()
        try:
            if failed := outcome.get(timeout=ANSWER_SECONDS):
                raise failed
        except Empty:
            raise UnavailableError("the group's coordinator does not answer") from None

    def commit(self) -> None:
        self._insist(self.producer.commit_transaction, "commit under")

    def discard(self) -> None:
        self.producer.purge(blocking=False)

    def _insist(self, step: Callable[[float], object], verb: str) -> None:
        """Repeat a step of a transaction for as long as librdkafka says that it may yet succeed."""
        deadline = time.monotonic() + ANSWER_SECONDS * 1.5
        while True:
            try:
                step(ANSWER_SECONDS)
            except KafkaException as error:
                cause = error.args[0]
                if not cause.retriable() or time.monotonic() > deadline:
                    raise failure(
                        cause, f"cannot {verb} the transactional id {self._name}"
                    ) from None
                time.sleep(0.05)
            else:
                return
