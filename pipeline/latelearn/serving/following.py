"""Keeps the newest of each of a stream's models, from the checkpoints that the workers write."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

from latelearn.errors import BrokerError, LatelearnError
from latelearn.formats.decoder import Decoder
from latelearn.formats.registry import open_registry
from latelearn.formats.shape import RecordShape
from latelearn.join.queues.changes import Changes
from latelearn.kafka.checkpoints.reader import CheckpointReader
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.serving.answering import Models, ServedModel
from latelearn.serving.fresh import FreshEntities
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.tail import Tail
from latelearn.storage.checkpoint import Loaded
from latelearn.storage.model_file import check_trusted
from latelearn.training.warm_up import warm_up

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_READS = 0.2  # of the features topic
_SECONDS_BETWEEN_CHECKS = 2.0  # of the number of partitions, which also shows that Kafka is there


class Trust(NamedTuple):
    """The code that a checkpoint may make us run."""

    own_model: str | None = None
    allow_pickle: bool = False


class Follower(threading.Thread):
    """Whatever goes wrong, `models` keeps the last that could be used. It is replaced whole."""

    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        count_partitions: Callable[[], int],
        trust: Trust,
        metrics: ServeMetrics,
        callers_shape: RecordShape,
    ) -> None:
        super().__init__(name="follower", daemon=True)
        self.models: Models | None = None
        self.problem = "the models have not been read yet"
        self._reader = CheckpointReader(connection, topics, with_entities=True)
        self._connection, self._topics = connection, topics
        self._registry = open_registry(connection.registry_config())
        self._tail: Tail | None = None  # once a model has entities
        self._tail_decoder = Decoder(RecordShape())
        self._topic, self._count_partitions = topics.checkpoints, count_partitions
        self._trust, self._metrics = trust, metrics
        self._callers = None if callers_shape.is_ours else Decoder(callers_shape)
        self._served: dict[int, ServedModel] = {}
        self._unused: dict[int, Changes] = {}  # of checkpoints whose model could not be used
        self._failures: dict[int, str] = {}
        self._decoding: tuple[RecordShape, Decoder] | None = None
        self._warmed_up: list[ModelSpec] = []
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        if self.is_alive():
            self.join(5)

    def run(self) -> None:
        partitions, check_at, is_behind = 0, 0.0, False
        with closing(self._reader), ExitStack() as self._clients:
            while not self._closing.is_set():
                try:
                    if time.monotonic() >= check_at:
                        partitions = self._count_partitions()
                        check_at = time.monotonic() + _SECONDS_BETWEEN_CHECKS
                    news = self._reader.poll(0 if is_behind else _SECONDS_BETWEEN_READS)
                except BrokerError as error:
                    self._metrics.kafka_up.set(0)
                    self._report(str(error))
                    self._closing.wait(1)
                    continue
                self._metrics.kafka_up.set(1)
                while self._reader.damaged:
                    self._note_failure(*self._reader.damaged.popitem())
                is_behind = self._read_rows()
                for number, loaded in sorted(news.items(), key=lambda n: n[1].header.time):
                    self._take(number, loaded)
                first = self._reader.latest.get(0)
                count = (first and first.header.models) or partitions
                self._publish(partitions, count)
                if self._reader.is_current:
                    self._report(self._what_is_missing(count))

    def _read_rows(self) -> bool:
        """Returns whether more are at hand."""
        if not (self._tail and (models := self.models)):
            return False
        stores = {
            partition: model.entities
            for partition in range(models.partitions)
            if (model := models.by_number.get(partition % models.count)) and model.entities
        }
        return self._tail.read(stores, self._tail_decoder)

    def _publish(self, partitions: int, count: int) -> None:
        for number in [n for n in self._served.keys() | self._failures.keys() if n >= count]:
            self._served.pop(number, None)
            self._failures.pop(number, None)
            self._metrics.remove_model(number)
        if self._decoding:
            shape, decoder = self._decoding
            callers = self._callers if shape.is_ours else None
            self.models = Models(decoder, partitions, count, dict(self._served), callers)

    def _take(self, number: int, loaded: Loaded) -> None:
        former = self._served.get(number)
        unused = self._unused.pop(number, {})
        loaded.changes.update(
            {g: each for g, each in unused.items() if g >= loaded.header.oldest} | loaded.changes
        )
        try:
            model = self._restored(number, loaded)
        except Exception as error:  # a user's own model can raise anything
            self._note_failure(number, error)
            self._unused[number] = loaded.changes
            return
        loaded.changes.clear()
        self._failures.pop(number, None)
        self._served[number] = model
        self._metrics.show_model(number, model)
        if not former or (former.name, former.version) != (model.name, model.version):
            _log.info("model %d: %s, version %d", number, model.name, model.version)

    def _note_failure(self, number: int, error: Exception) -> None:
        self._metrics.model_failures.inc()
        why = error if isinstance(error, LatelearnError) else repr(error)
        self._failures[number] = f"cannot use the checkpoint of model {number}: {why}"

    def _restored(self, number: int, loaded: Loaded) -> ServedModel:
        header, file = loaded.header, loaded.model()
        spec = file.header.predictor.spec
        check_trusted(spec, self._trust.own_model)
        if spec not in self._warmed_up:  # here, so that no request waits for a kernel
            warm_up(spec)
            self._warmed_up.append(spec)
        predictor = file.predictor(allow_pickle=self._trust.allow_pickle)
        if not self._decoding or self._decoding[0] != header.shape:
            self._decoding = header.shape, Decoder(header.shape)
            topics = self._topics.features, None
            self._tail_decoder = Decoder(header.shape, registry=self._registry, topics=topics)
        self._decoding[1].amount = spec.amount
        entities = self._entities(number, loaded, predictor) if header.learner.entities else None
        return ServedModel(predictor, spec.name, header.history.current, header.time, entities)

    def _entities(self, number: int, loaded: Loaded, predictor: Predictor) -> FreshEntities:
        header, topic, reading = loaded.header, self._topics.features, predictor.features.entities
        if self._tail is None:
            self._tail = Tail(self._connection, self._topics, self._metrics)
            self._clients.callback(self._tail.close)
        both = header.by_partition(header.offsets, number)
        offsets = {partition: at for (name, partition), at in both.items() if name == topic}
        if entities := number in self._served and self._served[number].entities:
            entities.follow(loaded, reading, self._tail_decoder, offsets, self._tail.positions)
        self._tail.skip_to(offsets, header.topic_ids.get(topic))
        return entities or FreshEntities(loaded, reading)

    def _what_is_missing(self, count: int) -> str:
        missing = (
            f"{self._topic} has no checkpoint of model {number} yet: is a worker running?"
            for number in range(count)
            if number not in self._served
        )
        return next(iter(self._failures.values()), next(missing, ""))

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            if problem:
                _log.warning("%s", problem)
            else:
                _log.info("answering with the workers' latest models")
