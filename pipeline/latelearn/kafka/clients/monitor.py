"""Asks the cluster, from a thread, what a consumer does not say.

librdkafka is as silent about a dead leader as about a quiet partition, and reads on in a topic
that has been deleted and made again.
"""

import threading
import time
from collections.abc import Collection
from contextlib import closing
from queue import SimpleQueue
from typing import NamedTuple

from confluent_kafka import OFFSET_END, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from latelearn.errors import BrokerError
from latelearn.kafka.clients.admin import (
    describe_topics,
    free_failed_clients,
    new_admin,
    topic_infos,
)
from latelearn.kafka.clients.config import ANSWER_SECONDS, CLOSING_SECONDS, consumer_config
from latelearn.kafka.clients.errors import failing_as
from latelearn.kafka.connection import Connection
from latelearn.kafka.transport import Partition, TopicInfo

_TICK, _METADATA_SECONDS = 0.1, 3.0
_STALL_SECONDS, _DISTRUST_SECONDS = 2.5, 10.0


class MetadataUpdate(NamedTuple):
    ends: dict[Partition, int]
    confirmed_at: float = 0.0  # when nothing lay beyond them, or 0 if a leader may be out of date
    topics: dict[str, TopicInfo] | None = None  # those that exist


class StallDetector:
    """A broker that wakes from a stall may have been replaced as leader, and not know it yet.

    It then names an old end. Such a stall shows as a gap in the monitor's rounds, whether the
    monitor waited for that broker or slept with it.
    """

    def __init__(self, now: float) -> None:
        self._round_at, self._until = now, now

    def is_over(self, now: float) -> bool:
        """Call it in each round, once the leaders have answered."""
        if now - self._round_at > _STALL_SECONDS:
            self._until = now + _DISTRUST_SECONDS
        self._round_at = now
        return now >= self._until


class Monitor:
    """Its owner sets `partitions`, and those of them that are `urgent`, and collects the `news`."""

    def __init__(self, connection: Connection, group: str, topics: Collection[str]) -> None:
        self.partitions: Collection[Partition] = ()
        self.urgent: Collection[Partition] = ()
        self.heard_at = time.time()  # from the leaders of all the partitions
        self.failure = "the broker does not answer"  # the latest
        self._connection, self._group, self._topics = connection, group, topics
        self._updates: SimpleQueue[MetadataUpdate] = SimpleQueue()
        self._stop, self._stalls = threading.Event(), StallDetector(time.monotonic())
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)
        self._thread.start()

    def news(self) -> list[MetadataUpdate]:
        return [self._updates.get() for _ in range(self._updates.qsize())]

    def close(self) -> None:
        self._stop.set()
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        config = consumer_config(self._connection, self._group)
        while not self._stop.is_set():
            # After any failure the clients are made anew, lest they keep to a former leader.
            try:
                with failing_as("no leader answers"), closing(Consumer(config)) as consumer:
                    self._watch(consumer, new_admin(self._connection))
            except BrokerError as error:
                self.failure = str(error)
            if not self._stop.wait(1.0):
                free_failed_clients()

    def _watch(self, consumer: Consumer, admin: AdminClient) -> None:
        described_at = 0.0
        while not self._stop.wait(_TICK if described_at else 0):
            if abs((now := time.time()) - described_at) >= _METADATA_SECONDS:
                found, described_at = describe_topics(admin, self._topics), now
                self._updates.put(MetadataUpdate({}, topics=topic_infos(found)))
                self._ask_ends(consumer, self.partitions)
                self.heard_at = now
                consumer.poll(0)  # or their logs pile up
                admin.poll(0)
            else:
                self._ask_ends(consumer, self.urgent)

    def _ask_ends(self, consumer: Consumer, partitions: Collection[Partition]) -> None:
        now, asked = time.time(), [TopicPartition(*one, OFFSET_END) for one in partitions]
        answers = consumer.offsets_for_times(asked, ANSWER_SECONDS) if asked else []
        ends = {(a.topic, a.partition): a.offset for a in answers if a.offset >= 0 and not a.error}
        is_sure = self._stalls.is_over(time.monotonic())
        if ends:
            self._updates.put(MetadataUpdate(ends, now if is_sure else 0.0))
        if len(ends) < len(asked):
            raise BrokerError("a leader did not answer")
