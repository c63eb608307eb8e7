"""Questions to a real cluster, and writers to it.

Each question gets a new client. One that has lived through a failover may go on asking a former
leader for minutes, and these questions are rare.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from latelearn.kafka.clients.admin import free_failed_clients
from latelearn.kafka.clients.config import (
    ANSWER_SECONDS,
    TRANSACTION_SECONDS,
    consumer_config,
    producer_config,
)
from latelearn.kafka.clients.errors import failing_as
from latelearn.kafka.clients.fetcher import problem_of, records_of
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import current_metadata
from latelearn.kafka.transport import Committed, Metadata, Partition, Record, UnavailableError

_SILENT_SECONDS = 15
_CHECKPOINT_SECONDS = 300  # one transaction may hold gigabytes


class Cluster:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self.connection, self.topics = connection, topics

    def metadata(self) -> Metadata:
        """Each takeover, and each attempt of `route`, begins with this."""
        free_failed_clients()
        return current_metadata(self.connection, self.topics)

    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]:
        """Whoever commits them in transactions must have been fenced, which ends any that is open.

        So it does not ask for stable offsets, which after a broker's crash may never be answered.
        """
        own = {"group.id": group, "isolation.level": "read_uncommitted"}
        with self._consumer(f"cannot read the offsets of the group {group}", own) as consumer:
            asked = [TopicPartition(*one) for one in partitions]
            found = _checked(consumer.committed(asked, timeout=ANSWER_SECONDS))
        return {
            (p.topic, p.partition): Committed(p.offset, p.metadata or "")
            for p in found
            if p.offset >= 0
        }

    def offset_ranges(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        with self._consumer("cannot find the offsets") as consumer:
            firsts, ends = (
                _offsets(consumer, partitions, at) for at in (OFFSET_BEGINNING, OFFSET_END)
            )
        for one in partitions:
            # When a leader has died, librdkafka may give a negative offset and no error.
            if not 0 <= firsts.get(one, -1) <= ends.get(one, -1):
                raise UnavailableError(f"the leader of {one[0]} did not give its offsets")
        return {one: (firsts[one], ends[one]) for one in partitions}

    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        with self._consumer("cannot find the offsets of --start-from") as consumer:
            return _offsets(consumer, partitions, max(0, int(time * 1000)))

    def read(self, topic: str, starts: Mapping[int, int]) -> Iterator[Record]:
        with self._consumer(f"cannot read {topic}") as consumer:
            consumer.list_topics(topic, ANSWER_SECONDS)  # else it finds the leaders 0.5 s later
            consumer.assign(
                [TopicPartition(topic, n, at or OFFSET_BEGINNING) for n, at in starts.items()]
            )
            heard_at = time.monotonic()
            while time.monotonic() - heard_at < _SILENT_SECONDS:
                if (message := consumer.poll(1.0)) is None:
                    continue
                if (error := message.error()) is None:
                    yield records_of([message])[0]
                    heard_at = time.monotonic()
                elif problem := problem_of(error, topic):
                    raise UnavailableError(problem)
        raise UnavailableError(f"{topic} could not be read to its end")

    def writer(self, metadata: Metadata, name: str | None = None) -> Sender:
        if name is None:
            # Predictions come in batches already, must outlast any outage, and never block.
            unbounded = {
                "message.timeout.ms": 0,
                "queue.buffering.max.messages": 0,
                "queue.buffering.max.kbytes": 2**31 - 1,
            }
            config = producer_config(self.connection, {"linger.ms": 1})
            return Sender(config | metadata.batch_config | unbounded)
        tuning = {"compression.type": "lz4", "queue.buffering.max.kbytes": 32 << 10}
        is_checkpoint = name.startswith(self.topics.checkpoints)
        seconds = _CHECKPOINT_SECONDS if is_checkpoint else TRANSACTION_SECONDS
        own = {"transactional.id": name, "transaction.timeout.ms": seconds * 1000}
        sender = Sender(producer_config(self.connection, tuning) | metadata.batch_config | own)
        sender.fence()
        return sender

    @contextmanager
    def _consumer(self, what: str, own: Mapping[str, str] = {}) -> Iterator[Consumer]:
        config = consumer_config(self.connection, self.topics.group) | {**own}
        # Any other reset could pass over records unnoticed.
        with failing_as(what), closing(Consumer(config | {"auto.offset.reset": "error"})) as client:
            yield client


def _offsets(
    consumer: Consumer, partitions: Collection[Partition], at: int
) -> dict[Partition, int]:
    """For a timestamp or either end, with one request to each leader."""
    asked = [TopicPartition(*one, at) for one in partitions]
    found = _checked(consumer.offsets_for_times(asked, ANSWER_SECONDS))
    return {(p.topic, p.partition): p.offset for p in found if p.offset >= 0}


def _checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return answers
