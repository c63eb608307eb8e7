"""The worker's transport on a real cluster, through confluent-kafka."""

import time
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor

from latelearn.kafka.clients.config import close_all, consumer_config
from latelearn.kafka.clients.fetcher import Fetcher
from latelearn.kafka.clients.group import Group
from latelearn.kafka.clients.poller import Poller
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Member, Partition, Poll, Request

_SECONDS_BETWEEN_CHORES = 0.04  # the group and the checkpoints topic need no quicker answer


class KafkaTransport(Cluster):
    def __init__(
        self, connection: Connection, topics: Topics, partitions: int, session_seconds: float
    ) -> None:
        super().__init__(connection, topics)
        self.restores: Executor = ThreadPoolExecutor(8, "restore")
        self.writes: Executor = ThreadPoolExecutor(8, "checkpoint")
        seldom = consumer_config(connection, topics.group, {"fetch.wait.max.ms": 500})
        self._checkpoints = Fetcher(seldom, topics.checkpoints)
        inputs = topics.features, topics.labels
        self._poller = Poller(connection, topics.group, inputs, partitions, other=self._checkpoints)
        self._group = Group(connection, topics, session_seconds)
        self._chores_at = 0.0

    def now(self) -> float:
        return time.time()

    def poll(self, request: Request, member: Member) -> Poll:
        if time.monotonic() - self._chores_at >= _SECONDS_BETWEEN_CHORES:
            self._chores_at = time.monotonic()
            self._group.poll(member)
            self._checkpoints.pull()
            self._checkpoints.look_for_deletions()
        return self._poller.poll(request)

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        self._group.commit(offsets, note)

    def close(self) -> None:
        for pool in self.restores, self.writes:
            pool.shutdown(wait=False, cancel_futures=True)
        close_all(self._group, self._poller)
