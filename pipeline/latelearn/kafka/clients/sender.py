"""The producer."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from latelearn.errors import BrokerError
from latelearn.kafka.clients.config import ANSWER_SECONDS, REQUEST_SECONDS
from latelearn.kafka.clients.errors import failing_as, failure
from latelearn.kafka.transport import Headers, Partition, UnavailableError

_PURGED = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}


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
        partition: int | Sequence[int] = -1,
        headers: Sequence[Headers | None] | None = None,
    ) -> None:
        """Queue records in order, all for one partition or each for its own. -1 goes by key."""
        produce: Any = self.producer.produce
        sent: list[None] = []
        partitions = [partition] * len(keys) if isinstance(partition, int) else partition
        columns: list[Sequence[Any]] = [values, keys, partitions]
        while len(sent) < len(keys):
            rest = [column[len(sent) :] for column in columns] if sent else columns
            results: Iterable[None] = map(produce, repeat(topic), *rest)
            if headers:
                results = (
                    produce(topic, *record, headers=own)
                    for *record, own in zip(*rest, headers[len(sent) :], strict=True)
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

    def add_offsets(self, offsets: Mapping[Partition, int], group: object) -> None:
        ends = [TopicPartition(*where, offset) for where, offset in offsets.items()]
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
