"""The worker's transport on a real cluster, through confluent-kafka."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor

from latelearn.kafka.clients.config import CLOSING_SECONDS, consumer_config
from latelearn.kafka.clients.fetcher import Fetcher
from latelearn.kafka.clients.group import Group
from latelearn.kafka.clients.monitor import Monitor
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Member, Partition, Poll, Request

_SECONDS_BETWEEN_CHORES = 0.05  # the group and the checkpoints topic need no quicker answer
_CATCHING_UP_SECONDS = 0.02


class KafkaTransport(Cluster):
    def __init__(self, connection: Connection, topics: Topics, session_seconds: float) -> None:
        super().__init__(connection, topics)
        self.restores: Executor = ThreadPoolExecutor(8, "restore")
        self.writes: Executor = ThreadPoolExecutor(8, "checkpoint")
        config = consumer_config(connection, topics.group)
        self._rows = Fetcher(config, topics.features, with_headers=True)
        self._labels = Fetcher(config, topics.labels)
        seldom = consumer_config(connection, topics.group, {"fetch.wait.max.ms": 500})
        self._checkpoints = Fetcher(seldom, topics.checkpoints)
        self._fetchers = self._rows, self._labels, self._checkpoints
        self._group = Group(connection, topics, session_seconds)
        self._monitor = Monitor(connection, topics.group, [f.topic for f in self._fetchers])
        self._chores_at = 0.0

    def now(self) -> float:
        return time.time()

    def poll(self, request: Request, member: Member) -> Poll:
        for fetcher in self._fetchers:
            fetcher.aim(
                {n: at for (topic, n), at in request.positions.items() if topic == fetcher.topic},
                {n for topic, n in request.full if topic == fetcher.topic},
            )
        self._monitor.places, self._monitor.urgent = request.positions.keys(), request.quiet
        ids = None
        for update in self._monitor.news():
            ids = ids if update.ids is None else update.ids
            for (topic, number), end in update.ends.items():
                if topic == self._rows.topic:
                    self._rows.vouch(number, end, update.vouched_at)
        if not request.positions:
            self._group.poll(member, min(request.timeout, _SECONDS_BETWEEN_CHORES))
        elif time.monotonic() - self._chores_at >= _SECONDS_BETWEEN_CHORES:
            self._chores_at = time.monotonic()
            self._group.poll(member)
            self._checkpoints.pull()
            self._checkpoints.look_for_deletions()
        self._pull(request.timeout if request.positions else 0)
        fetched = {(f.topic, n): one for f in self._fetchers for n, one in f.take().items()}
        return Poll(fetched, self._monitor.heard_at, ids)

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        self._group.commit(offsets, note)

    def close(self) -> None:
        """Leaving the group lets others take over at once, but is not worth a long wait."""
        for pool in self.restores, self.writes:
            pool.shutdown(wait=False, cancel_futures=True)
        parts = self._group, self._monitor, *self._fetchers
        closing = [threading.Thread(target=part.close, daemon=True) for part in parts]
        deadline = time.monotonic() + CLOSING_SECONDS
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join(max(0, deadline - time.monotonic()))

    def _pull(self, timeout: float) -> None:
        """Only one consumer can be waited on. Rows cannot wait, unless they wait for labels."""
        rows, labels = self._rows, self._labels
        rows.pull()
        labels.pull()
        if any(fetcher.has_news for fetcher in self._fetchers):
            return
        if labels.is_behind:
            labels.pull(min(timeout, _CATCHING_UP_SECONDS))
        elif rows.is_hungry:
            rows.pull(timeout)
            labels.pull()
        elif labels.is_hungry:
            labels.pull(timeout)
        else:
            time.sleep(timeout)
