"""Puts answered rows on the features topic. No caller waits for Kafka."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from prometheus_client import Counter

from latelearn.errors import BrokerError
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.errors import describe, failing_as
from latelearn.kafka.connection import Connection
from latelearn.kafka.headers import ANSWER, ANSWERED_BY, VALUES, size_of_headers
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import metadata_of
from latelearn.kafka.transport import Headers
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.row import Row

_log = logging.getLogger(__name__)
_TUNING = {
    "linger.ms": 20,  # nobody waits for these records, and each batch costs the broker a request
    "queue.buffering.max.messages": 500_000,
    "queue.buffering.max.kbytes": 128 << 10,
    "message.timeout.ms": 300_000,
}
_FLUSH_SECONDS, _SECONDS_BETWEEN_WARNINGS = 20.0, 60.0


class Recorder:
    """Rows queue in memory while Kafka is away. Each is counted, as recorded or as lost."""

    def __init__(self, connection: Connection, topics: Topics, metrics: ServeMetrics) -> None:
        self.most_bytes = 0  # of a row with its key. It is known once the topic has been found.
        self._connection, self._topic, self._metrics = connection, topics.features, metrics
        self._stream = topics.stream.encode()
        self._config = producer_config(connection, _TUNING) | {"on_delivery": self._count}
        self._producer = Producer(self._config)
        self._has_failed = False  # for good, as an idempotent producer can
        self._queued, self._warned_at = 0, -math.inf
        metrics.queued.set_function(lambda: self._queued)

    def partition_count(self) -> int:
        """Asks the cluster. It must have succeeded once before any row is recorded."""
        try:
            topic = self._producer.list_topics(self._topic, timeout=3).topics[self._topic]
        except KafkaException as error:
            raise BrokerError(f"cannot reach Kafka: {describe(error)}") from None
        if not topic.partitions:
            raise BrokerError(f"cannot use {self._topic}: {topic.error and topic.error.str()}")
        if not self.most_bytes:
            self._keep_to_limit()
        return len(topic.partitions)

    def record(self, rows: Iterable[Row]) -> None:
        for row in rows:
            headers: Headers = [(ANSWER, row.answer), (ANSWERED_BY, self._stream)]
            if row.values:
                headers.append((VALUES, row.values))
            if row.size + size_of_headers(headers) > self.most_bytes:
                self._metrics.headers_dropped.inc()
                headers = []  # so the worker answers it anew
            try:
                self._producer.produce(
                    self._topic,
                    row.value,
                    row.key,
                    row.partition,
                    timestamp=row.timestamp,
                    headers=headers,  # type: ignore[arg-type]
                )
            except BufferError:
                self._lose(self._metrics.queue_full, "too many wait for Kafka")
            except KafkaException as error:
                self._lose(self._metrics.not_delivered, describe(error))
            else:
                self._queued += 1
        self._take_reports()

    async def run(self) -> None:
        """Take delivery reports while no requests come, and replace a producer that has failed."""
        while True:
            await asyncio.sleep(0.1)
            self._take_reports()
            if self._has_failed:
                with suppress(KafkaException):  # then the next turn tries again
                    new = await asyncio.to_thread(Producer, self._config)
                    self._give_up()
                    self._producer, self._has_failed = new, False

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.flush(_FLUSH_SECONDS)
        if self._queued:
            _log.error("%d answered rows were not recorded: Kafka did not take them", self._queued)
        self._give_up()

    def _keep_to_limit(self) -> None:
        """The broker would refuse a whole batch that is over the topic's limit."""
        metadata = metadata_of(self._connection, [self._topic])
        if self._topic not in metadata.partitions:
            raise BrokerError(f"there is no topic {self._topic}")
        self._config |= metadata.batch_config
        producer = Producer(self._config)
        with failing_as("cannot reach Kafka"):
            producer.list_topics(self._topic, timeout=3)  # else the first rows would wait for this
        self._producer, self.most_bytes = producer, metadata.largest_value(self._topic)

    def _give_up(self) -> None:
        with suppress(KafkaException):
            self._producer.purge()
            self._producer.poll(0)

    def _take_reports(self) -> None:
        try:
            self._producer.poll(0)
        except KafkaException as error:
            _log.error("the producer has failed, and is replaced: %s", describe(error))
            self._has_failed = True

    def _count(self, error: KafkaError | None, _: Message) -> None:
        self._queued -= 1
        if error:
            self._lose(self._metrics.not_delivered, error.str())
        else:
            self._metrics.recorded.inc()

    def _lose(self, counter: Counter, why: str) -> None:
        counter.inc()
        if (now := time.monotonic()) > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            _log.warning("rows are answered but not recorded on %s: %s", self._topic, why)
