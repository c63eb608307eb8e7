"""Keeps the newest of each of a stream's models, from the checkpoints that the workers write."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from latelearn.errors import BrokerError, LatelearnError
from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.kafka.checkpoints.reader import CheckpointReader
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.models.spec import ModelSpec
from latelearn.serving.answering import Models, ServedModel
from latelearn.serving.metrics import ServeMetrics
from latelearn.storage.checkpoint import Loaded
from latelearn.storage.model_file import check_trusted
from latelearn.training.warm_up import warm_up

_log = logging.getLogger(__name__)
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
        self._reader = CheckpointReader(connection, topics)
        self._topic, self._count_partitions = topics.checkpoints, count_partitions
        self._trust, self._metrics = trust, metrics
        self._callers = None if callers_shape.is_ours else Decoder(callers_shape)
        self._served: dict[int, ServedModel] = {}
        self._failures: dict[int, str] = {}
        self._decoding: tuple[RecordShape, Decoder] | None = None
        self._warmed_up: list[ModelSpec] = []
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        if self.is_alive():
            self.join(5)

    def run(self) -> None:
        partitions, check_at = 0, 0.0
        with closing(self._reader):
            while not self._closing.is_set():
                try:
                    if time.monotonic() >= check_at:
                        partitions = self._count_partitions()
                        check_at = time.monotonic() + _SECONDS_BETWEEN_CHECKS
                    news = self._reader.poll(0.25)
                except BrokerError as error:
                    self._metrics.kafka_up.set(0)
                    self._report(str(error))
                    self._closing.wait(1)
                    continue
                self._metrics.kafka_up.set(1)
                while self._reader.damaged:
                    self._note_failure(*self._reader.damaged.popitem())
                for number, loaded in sorted(news.items(), key=lambda n: n[1].header.time):
                    self._take(number, loaded)
                first = self._reader.latest.get(0)
                count = (first and first.header.models) or partitions
                self._publish(partitions, count)
                if self._reader.is_current:
                    self._report(self._what_is_missing(count))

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
        header, former = loaded.header, self._served.get(number)
        try:
            model = self._restored(loaded)
        except Exception as error:  # a user's own model can raise anything
            self._note_failure(number, error)
            return
        self._failures.pop(number, None)
        self._served[number] = model
        if not self._decoding or self._decoding[0] != header.shape:
            self._decoding = header.shape, Decoder(header.shape)
        self._metrics.show_model(number, model)
        if not former or (former.name, former.version) != (model.name, model.version):
            _log.info("model %d: %s, version %d", number, model.name, model.version)

    def _note_failure(self, number: int, error: Exception) -> None:
        self._metrics.model_failures.inc()
        why = error if isinstance(error, LatelearnError) else repr(error)
        self._failures[number] = f"cannot use the checkpoint of model {number}: {why}"

    def _restored(self, loaded: Loaded) -> ServedModel:
        file = loaded.model()
        spec = file.header.predictor.spec
        check_trusted(spec, self._trust.own_model)
        if spec not in self._warmed_up:  # here, so that no request waits for a kernel
            warm_up(spec)
            self._warmed_up.append(spec)
        predictor = file.predictor(allow_pickle=self._trust.allow_pickle)
        return ServedModel(predictor, spec.name, loaded.header.history.current, loaded.header.time)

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
