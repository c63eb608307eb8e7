"""Reads the rows of other servers and producers from the features topic, after the checkpoints."""

import logging
from collections.abc import Mapping

from latelearn.errors import LatelearnError
from latelearn.formats.decoder import Decoder
from latelearn.kafka.clients.config import consumer_config
from latelearn.kafka.clients.errors import failing_as
from latelearn.kafka.clients.fetcher import Fetcher
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.serving.fresh import FreshEntities
from latelearn.serving.metrics import ServeMetrics

_log = logging.getLogger(__name__)
_STEP = 512  # rows that are counted before requests have their turn


class Tail:
    """For the follower's thread. Whatever goes wrong, the server goes on with its own rows."""

    def __init__(self, connection: Connection, topics: Topics, metrics: ServeMetrics) -> None:
        self.positions: dict[int, int] = {}  # by partition
        self._fetcher = Fetcher(
            consumer_config(connection, topics.group), topics.features, with_headers=True
        )
        self._metrics, self._problem = metrics, ""
        self._topic_id: str | None = None

    def skip_to(self, offsets: Mapping[int, int], topic_id: str | None) -> None:
        """A checkpoint has the rows before these."""
        if topic_id != self._topic_id:
            self._topic_id, self.positions = topic_id, {}
        for partition, offset in offsets.items():
            self.positions[partition] = max(offset, self.positions.get(partition, 0))

    def read(self, stores: Mapping[int, FreshEntities], decoder: Decoder) -> bool:
        """`stores` is by partition. Returns whether more rows are at hand."""
        fetcher, problem = self._fetcher, ""
        try:
            with failing_as(f"cannot read {fetcher.topic}"):
                fetcher.aim({number: self.positions.get(number, 0) for number in stores})
                fetcher.pull()
            for number, fetched in fetcher.take().items():
                for first in range(0, len(fetched.records), _STEP):
                    rows, records, _ = decoder.rows(fetched.records[first : first + _STEP])
                    self._metrics.followed.inc(stores[number].add(rows, records))  # type: ignore[arg-type]
                self.positions[number], problem = fetched.position, fetched.failure or problem
        except LatelearnError as error:
            problem = str(error)
        if problem:
            self._metrics.follow_failures.inc()
            if problem != self._problem:
                _log.warning("others' rows count only once a checkpoint has them: %s", problem)
            self._problem = problem
        return fetcher.has_news and not problem

    def close(self) -> None:
        self._fetcher.close()
