"""Follows the models in the checkpoints topic, without taking any from its worker."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from latelearn.errors import StateError
from latelearn.kafka.checkpoints.log import checkpoint_partitions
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
_KEY = re.compile(rb"(\d{1,9})/(state|change|entities)/.*")


class CheckpointReader:
    """For one thread. It holds two generations of each model, without the rows that wait.

    With `only`, it reads that model alone. `on_other` is given the records of no checkpoint.
    `with_entities` adds the entity store's changes since the checkpoint that `poll` last gave.
    """

    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        *,
        only: int | None = None,
        with_entities: bool = False,
        on_other: Callable[[bytes, bytes | None], object] = lambda *_: None,
    ) -> None:
        self.is_current = False  # whether it has been read to its end once
        self.latest: dict[int, Loaded] = {}
        self.partitions: dict[int, int] = {}  # where each model's checkpoints are
        self.damaged: dict[int, DamagedError] = {}
        self._topic, self._only, self._on_other = topics.checkpoints, only, on_other
        config = consumer_config(connection, topics.group) | {"auto.offset.reset": "earliest"}
        self._consumer = Consumer(config)
        self._monitor = Monitor(connection, topics.group, [self._topic])
        self._news: dict[int, Loaded] = {}
        self._id: str | None = None
        self._is_at_end: dict[int, bool] = {}
        self._unread: set[int] = set()  # partitions whose end has never been reached
        self._last_change: dict[tuple[int, int], bytes] = {}  # it shows if a state is missing
        self._states: defaultdict[tuple[int, int], dict[bytes, bytes | None]] = defaultdict(dict)
        self._with_entities = with_entities
        self._entities: dict[tuple[int, int], Archive] = {}
        self._changed: set[tuple[int, int]] = set()  # a model, and its partition

    def poll(self, timeout: float) -> dict[int, Loaded]:
        """The models that have a newer checkpoint. After a `BrokerError`, just call again."""
        with failing_as(f"cannot read {self._topic}"):
            self._follow_topic()
            messages = self._consumer.consume(64, 0)
            for message in messages or self._consumer.consume(1, timeout):
                self._add(message)
        self.is_current |= bool(self._is_at_end) and not self._unread
        self._forget_merged()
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
            if update.topics is None:
                continue
            if not (topic := update.topics.get(self._topic)):
                raise UnavailableError(f"there is no topic {self._topic}")
            if topic.id != self._id:
                self._consumer.incremental_unassign(self._consumer.assignment())
                self._id, self._is_at_end = topic.id, {}
                for known in self._states, self._last_change, self._unread, self.partitions:
                    known.clear()
                self._entities.clear()
            count = topic.partitions
            self._assign(
                range(count) if self._only is None else checkpoint_partitions(self._only, count)
            )

    def _assign(self, partitions: Iterable[int]) -> None:
        if new := [partition for partition in partitions if partition not in self._is_at_end]:
            self._is_at_end |= dict.fromkeys(new, False)
            self._unread.update(new)
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, partition, OFFSET_BEGINNING) for partition in new]
            )
            self._monitor.partitions = [(self._topic, partition) for partition in self._is_at_end]

    def _add(self, message: Message) -> None:
        partition, key = message.partition() or 0, message.key() or b""
        if error := message.error():
            if error.code() == KafkaError._PARTITION_EOF:
                self._is_at_end[partition] = True
                self._unread.discard(partition)
                self._load()  # now, since the next checkpoint may begin in the same batch
            elif problem := problem_of(error, self._topic):
                _log.debug(problem)  # librdkafka tries again by itself
            return
        self._is_at_end[partition] = False
        if not (match := _KEY.fullmatch(key)):
            self._on_other(key, message.value())
        elif self._only not in (None, number := int(match[1])):
            return
        elif match[2] == b"change":
            self._last_change[number, partition] = key
        elif match[2] == b"entities":
            if self._with_entities:
                archive = Archive(number, with_changes=False)
                self._entities.setdefault((number, partition), archive).add(key, message.value())
        else:
            self._states[number, partition][key] = message.value()
            self._changed.add((number, partition))

    def _load(self) -> None:
        for number, partition in [
            found for found in self._changed if self._is_at_end.get(found[1])
        ]:
            self._changed.remove((number, partition))
            archive = Archive(number, with_changes=False)
            archive.add(self._last_change.get((number, partition)), None)
            for key, value in self._states[number, partition].items():
                archive.add(key, value)
            try:
                loaded = archive.load()
                if loaded and (entities := self._entities.get((number, partition))):
                    untold = self._news[number].changes if number in self._news else {}
                    loaded.changes.update(untold | entities.take_entities(loaded.header))
            except DamagedError as error:
                self.damaged[number] = error
                continue
            is_elsewhere = self.partitions.get(number, partition) != partition
            if loaded and not (is_elsewhere and loaded.header.time < self._time_of(number)):
                self._news[number] = self.latest[number] = loaded
                self.partitions[number] = partition

    def _forget_merged(self) -> None:
        """Model 0 says how many there are."""
        if 0 in self.latest and (models := self.latest[0].header.models):
            for known in self.latest, self._news, self.damaged:
                for number in [number for number in known if number >= models]:
                    del known[number]

    def _time_of(self, number: int) -> float:
        return self.latest[number].header.time


def require_checkpoints(connection: Connection, topics: Topics) -> None:
    """Fail within seconds if the cluster cannot be reached, or no worker has ever run."""
    admin = connect(connection)
    if not persistently(lambda: describe_topics(admin, [topics.checkpoints])):
        raise StateError(f"{topics.checkpoints} has no checkpoint: there is no such topic")


def latest_checkpoint(
    connection: Connection, topics: Topics, partition: int, *, with_entities: bool = False
) -> Loaded:
    """That of the model that reads this partition."""
    require_checkpoints(connection, topics)
    loaded = _latest_of(connection, topics, 0, with_entities)
    models = loaded.header.models if isinstance(loaded, Loaded) else None
    if number := partition % models if models else partition:
        loaded = _latest_of(connection, topics, number, with_entities)
    if isinstance(loaded, DamagedError):
        raise loaded
    offsets = loaded.header.by_partition(loaded.header.offsets, number) if loaded else {}
    if not loaded or all(partition != read for _, read in offsets):
        raise StateError(f"{topics.checkpoints} has no checkpoint of partition {partition}")
    if loaded.damage:
        _log.error("the newest checkpoint is damaged (%s): using the one before", loaded.damage)
    return loaded


def _latest_of(
    connection: Connection, topics: Topics, number: int, with_entities: bool
) -> Loaded | DamagedError | None:
    with closing(
        CheckpointReader(connection, topics, only=number, with_entities=with_entities)
    ) as reader:
        return reader.catch_up().get(number) or reader.damaged.get(number)
