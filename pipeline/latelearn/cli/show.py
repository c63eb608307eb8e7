"""The demo's run: a local broker, a replay and a real worker, with a live view of it."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
from confluent_kafka import Consumer, TopicPartition
from rich.console import Console

from latelearn.backtesting.evaluate import Result
from latelearn.backtesting.scoring import BacktestScores
from latelearn.formats.batches import Answer, Scene
from latelearn.formats.labels import Label
from latelearn.kafka.clients.config import consumer_config
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.worker.app import run_worker
from latelearn.kafka.worker.worker import Worker
from latelearn.local_broker.broker import LocalKafka
from latelearn.metrics.terminal.live_view import ACCURACY, MAE, ROC_AUC, LiveView, Measure
from latelearn.storage.given import GivenSettings
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up
from latelearn_producers.replay import Sent, replay

# Rows wait for labels that the replay has sent but the worker has not seen, as in `evaluate`.
_MAX_IDLE = 2.0
_TOPICS = Topics(stream="demo", replication_factor=1)


class Outcome(NamedTuple):
    result: Result
    learner: Learner


class Show:
    def __init__(self, scenes: Iterator[Scene], rate: float | None, like: Learner) -> None:
        """`like` has the settings that the worker's own learner will have."""
        self._spec, self._measure = like.predictor.model.spec, _measure_for(like)
        self.is_complete = False
        self._scenes, self._rate = scenes, rate
        self._outcome: Outcome | None = None
        self._sending: Future[Sent] | None = None
        self._stop = threading.Event()
        self._withheld, self._truths = BacktestScores(self._spec), deque[Label | None]()
        self._delivered: list[Label] | None = None  # the only labels, where the rest are withheld
        self._lock = threading.Lock()  # for `_withheld`, which the replay's thread also touches

    def run(
        self, given: GivenSettings, title: str, total: int | None, metrics_port: int
    ) -> Outcome | None:
        console = Console(stderr=True)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="latelearn-")))
            self._pool = stack.enter_context(ThreadPoolExecutor(1))
            kafka = LocalKafka(folder, disposable=True)
            stack.callback(kafka.stop)
            with console.status("Starting Apache Kafka"):
                kafka.start(meanwhile=lambda: warm_up(self._spec))
            self._connection = Connection(bootstrap_servers=kafka.address)
            self._reader = Consumer(consumer_config(self._connection, "demo.reader"))
            stack.enter_context(closing(self._reader))
            stack.callback(self._pool.shutdown)  # while the broker still takes what is queued
            stack.callback(self._stop.set)
            self._view = stack.enter_context(LiveView(title, total, console, self._measure))
            settings = WorkerSettings(max_idle=_MAX_IDLE, metrics_port=metrics_port)
            run_worker(self._connection, _TOPICS, given, settings, self._watch)
        return self._outcome

    def _watch(self, worker: Worker) -> bool:
        if 0 not in worker.tasks:
            return False
        if self._sending is None:
            self._sending = self._pool.submit(self._replay)
        sent = self._sending.result() if self._sending.done() else None
        trainer = worker.tasks[0].trainer
        report = trainer.learner.report()
        with self._lock:
            self._score_withheld()
            overall, recent = report.overall, report.recent
            if self._delivered is not None:
                overall, recent = self._withheld.summaries(report)
        is_open = report.rows_waiting * (trainer.learner.join.limits.label_on_expiry is not None)
        result = Result(overall, recent, report, trainer.learning_seconds, [], is_open)
        self._outcome = Outcome(result, trainer.learner)
        scores = self._measure.read(overall, recent)
        self._view.update(report.rows, *scores, report.internals.hidden_units, report.rows_waiting)
        if sent and not self._truths:
            self.is_complete = list(trainer.offsets().values()) == [sent.rows, sent.labels]
        return self.is_complete

    def _replay(self) -> Sent:
        scenes = map(self._note_withheld, self._scenes)
        return replay(scenes, self._connection, _TOPICS, rate=self._rate, stop=self._stop)

    def _note_withheld(self, scene: Scene) -> Scene:
        if scene.is_withheld and scene.truths and scene.is_scored is not None:
            first = int((~scene.is_scored).sum())
            with self._lock:
                delivered = [label for label in scene.truths[:first] if label is not None]
                self._delivered = (self._delivered or []) + delivered
                self._truths += [None] * first + scene.truths[first:]
        return scene

    def _score_withheld(self) -> None:
        """Labels that never come are scored against the predictions topic, in row order."""
        if not self._truths:
            return
        if not self._reader.assignment():
            self._reader.assign([TopicPartition(_TOPICS.predictions, 0, 0)])
        values = [m.value() or b"" for m in self._reader.consume(100_000, 0) if not m.error()]
        answers = [msgspec.json.decode(value, type=Answer) for value in values]
        truths = [self._truths.popleft() for _ in answers]
        self._withheld.add_records(truths, answers, self._delivered or [])


def _measure_for(learner: Learner) -> Measure:
    """Accuracy says little where the settings speak of a rare class."""
    spec, on_expiry = learner.predictor.model.spec, learner.join.limits.label_on_expiry
    if not learner.predictor.has_classes:
        return MAE
    is_plain = {spec.positive, spec.threshold, spec.alert_rate, on_expiry} == {None}
    return ACCURACY if is_plain else ROC_AUC
