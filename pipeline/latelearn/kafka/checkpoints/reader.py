"""Follows the models in the checkpoints topic, without taking a partition from its worker."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from latelearn.errors import StateError
from latelearn.kafka.clients.admin import connect, describe_topics, persistently
from latelearn.kafka.clients.config import REQUEST_SECONDS, consumer_config
from latelearn.kafka.clients.errors import failing_as
from latelearn.kafka.clients.fetcher import problem_of
from latelearn.kafka.clients.monitor import Monitor
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import SILENT_SECONDS, UnavailableError
from latelearn.storage.checkpoint import Archive, Loaded
from latelearn.storage.container import DamagedError

_log = logging.getLogger(__name__)
_KEY = re.compile(rb"(\d{1,9})/(state|change)/.*")


def checkpoint_partitions(partition: int, count: int) -> list[int]:
    """Where a partition's checkpoints belong, then where they did in a smaller topic."""
    return list(dict.fromkeys(partition % size for size in range(count, 0, -1)))


class CheckpointReader:
    """For one thread. It holds two generations of each partition, without the rows that wait.

    With `only`, it reads that partition alone. `on_other` is given the records of no checkpoint.
    """

    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        *,
        only: int | None = None,
        on_other: Callable[[bytes, bytes | None], object] = lambda *_: None,
    ) -> None:
        self.is_current = False  # whether it has been read to its end once
        self.latest: dict[int, Loaded] = {}
        self.places: dict[int, int] = {}  # where each partition's checkpoints are
        self.damaged: dict[int, DamagedError] = {}
        self._topic, self._only, self._on_other = topics.checkpoints, only, on_other
        config = consumer_config(connection, topics.group) | {"auto.offset.reset": "earliest"}
        self._consumer = Consumer(config)
        self._monitor = Monitor(connection, topics.group, [self._topic])
        self._news: dict[int, Loaded] = {}
        self._id: str | None = None
        self._is_at_end: dict[int, bool] = {}
        self._unread: set[int] = set()  # places whose end has never been reached
        self._last_change: dict[tuple[int, int], bytes] = {}  # it shows if a state is missing
        self._states: defaultdict[tuple[int, int], dict[bytes, bytes | None]] = defaultdict(dict)
        self._changed: set[tuple[int, int]] = set()  # a partition, and its place

    def poll(self, timeout: float) -> dict[int, Loaded]:
        """The partitions that have a newer checkpoint. After a `BrokerError`, just call again."""
        with failing_as(f"cannot read {self._topic}"):
            self._follow_topic()
            messages = self._consumer.consume(64, 0)
            for message in messages or self._consumer.consume(1, timeout):
                self._add(message)
        self.is_current |= bool(self._is_at_end) and not self._unread
        if self.is_current and self._news:
            news, self._news = self._news, {}
            return news
        if not messages and time.time() - self._monitor.heard_at > SILENT_SECONDS:
            raise UnavailableError(self._monitor.failure)
        return {}

    def catch_up(self) -> dict[int, Loaded]:
        def read() -> None:
            while not self.is_current:
                self.poll(0.1)

        persistently(read, REQUEST_SECONDS)
        return self.latest

    def close(self) -> None:
        self._monitor.close()
        self._consumer.close()

    def _follow_topic(self) -> None:
        for update in self._monitor.news():
            if update.ids is None or update.partitions is None:
                continue
            if self._topic not in update.ids:
                raise UnavailableError(f"there is no topic {self._topic}")
            if update.ids[self._topic] != self._id:
                self._consumer.incremental_unassign(self._consumer.assignment())
                self._id, self._is_at_end = update.ids[self._topic], {}
                for known in self._states, self._last_change, self._unread, self.places:
                    known.clear()
            count = update.partitions[self._topic]
            self._assign(
                range(count) if self._only is None else checkpoint_partitions(self._only, count)
            )

    def _assign(self, places: Iterable[int]) -> None:
        if new := [place for place in places if place not in self._is_at_end]:
            self._is_at_end |= dict.fromkeys(new, False)
            self._unread.update(new)
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, place, OFFSET_BEGINNING) for place in new]
            )
            self._monitor.places = [(self._topic, place) for place in self._is_at_end]

    def _add(self, message: Message) -> None:
        place, key = message.partition() or 0, message.key() or b""
        if error := message.error():
            if error.code() == KafkaError._PARTITION_EOF:
                self._is_at_end[place] = True
                self._unread.discard(place)
                self._load()  # now, since the next checkpoint may begin in the same batch
            elif problem := problem_of(error, self._topic):
                _log.debug(problem)  # librdkafka tries again by itself
            return
        self._is_at_end[place] = False
        if not (match := _KEY.fullmatch(key)):
            self._on_other(key, message.value())
        elif self._only not in (None, partition := int(match[1])):
            return
        elif match[2] == b"change":
            self._last_change[partition, place] = key
        else:
            self._states[partition, place][key] = message.value()
            self._changed.add((partition, place))

    def _load(self) -> None:
        for partition, place in [found for found in self._changed if self._is_at_end.get(found[1])]:
            self._changed.remove((partition, place))
            archive = Archive(partition, with_changes=False)
            archive.add(self._last_change.get((partition, place)), None)
            for key, value in self._states[partition, place].items():
                archive.add(key, value)
            try:
                loaded = archive.load()
            except DamagedError as error:
                self.damaged[partition] = error
                continue
            is_elsewhere = self.places.get(partition, place) != place
            if loaded and not (is_elsewhere and loaded.header.time < self._time_of(partition)):
                self._news[partition] = self.latest[partition] = loaded
                self.places[partition] = place

    def _time_of(self, partition: int) -> float:
        return self.latest[partition].header.time


def require_checkpoints(connection: Connection, topics: Topics) -> None:
    """Fail within seconds if the cluster cannot be reached, or no worker has ever run."""
    admin = connect(connection)
    if not persistently(lambda: describe_topics(admin, [topics.checkpoints])):
        raise StateError(f"{topics.checkpoints} has no checkpoint: there is no such topic")


def latest_checkpoint(connection: Connection, topics: Topics, partition: int) -> Loaded:
    require_checkpoints(connection, topics)
    with closing(CheckpointReader(connection, topics, only=partition)) as reader:
        if loaded := reader.catch_up().get(partition):
            if loaded.damage:
                _log.error(
                    "the newest checkpoint is damaged (%s): using the one before", loaded.damage
                )
            return loaded
    raise reader.damaged.get(partition) or StateError(
        f"{topics.checkpoints} has no checkpoint of partition {partition}"
    )
