"""Fetches a topic of rows and a topic of labels, and asks their leaders where they end."""

import time

from latelearn.kafka.clients.config import close_all, consumer_config
from latelearn.kafka.clients.fetcher import Fetcher
from latelearn.kafka.clients.monitor import Monitor
from latelearn.kafka.connection import Connection
from latelearn.kafka.transport import Poll, Request

_CATCHING_UP_SECONDS = 0.02
_FETCH_BYTES, _LEAST_FETCH_BYTES = 4 << 20, 128 << 10  # for all partitions, and for each


class Poller:
    """`partitions` is about how many each topic has. A topic's name is empty if it is not read.

    It also gives out the records of `other`, but leaves it to the caller to pull them.
    """

    def __init__(
        self,
        connection: Connection,
        group: str,
        topics: tuple[str, str],
        partitions: int,
        *,
        with_label_headers: bool = False,
        other: Fetcher | None = None,
    ) -> None:
        share = min(1 << 20, max(_LEAST_FETCH_BYTES, _FETCH_BYTES // partitions))
        config = consumer_config(connection, group, {"max.partition.fetch.bytes": share})
        self.rows = Fetcher(config, topics[0], with_headers=True)
        self.labels = Fetcher(config, topics[1], with_headers=with_label_headers)
        self._fetchers = [self.rows, self.labels, *([other] if other else [])]
        self._monitor = Monitor(connection, group, [f.topic for f in self._fetchers if f.topic])

    def poll(self, request: Request) -> Poll:
        for fetcher in self._fetchers:
            fetcher.aim(
                {n: at for (topic, n), at in request.positions.items() if topic == fetcher.topic},
                {n: most for (topic, n), most in request.wanted.items() if topic == fetcher.topic},
            )
        self._monitor.partitions, self._monitor.urgent = (
            request.positions.keys(),
            request.to_confirm,
        )
        topics, by_topic = None, {fetcher.topic: fetcher for fetcher in self._fetchers}
        for update in self._monitor.news():
            topics = topics if update.topics is None else update.topics
            for (topic, number), end in update.ends.items():
                by_topic[topic].confirm(number, end, update.confirmed_at)
        self._pull(request.timeout)
        fetched = {(f.topic, n): one for f in self._fetchers for n, one in f.take().items()}
        return Poll(fetched, self._monitor.heard_at, topics)

    def close(self) -> None:
        close_all(self._monitor, *self._fetchers)

    def _pull(self, timeout: float) -> None:
        """Only one consumer can be waited on. Rows cannot wait, unless they wait for labels."""
        rows, labels = self.rows, self.labels
        rows.pull()
        labels.pull()
        if any(fetcher.has_news for fetcher in self._fetchers):
            return
        if labels.is_behind:
            labels.pull(min(timeout, _CATCHING_UP_SECONDS))
        elif rows.is_wanted:
            rows.pull(timeout)
            labels.pull()
        elif labels.is_wanted:
            labels.pull(timeout)
        else:
            time.sleep(timeout)
