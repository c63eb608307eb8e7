"""The Faust agent, and the life of a worker process.

Faust spends several asyncio tasks on each event, so one event is one whole poll of the transport.
The next poll is made only when the agent has dealt with the last, since it says what to fetch.
"""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import AsyncIterable, Callable
from contextlib import closing, suppress
from typing import Any

import faust
from faust.app import base

from latelearn.errors import SettingsError
from latelearn.formats.registry import open_registry
from latelearn.kafka.connection import Connection
from latelearn.kafka.event_loop import run_loop
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics, warn_of_risks
from latelearn.kafka.transport import Poll, Transport
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.kafka_transport import KafkaTransport
from latelearn.kafka.worker.worker import Worker
from latelearn.metrics.prometheus.metrics import Metrics
from latelearn.metrics.prometheus.server import STALLED_SECONDS, serve
from latelearn.storage.given import GivenSettings

_log = logging.getLogger(__package__)  # Faust logs under this module's own name, and is kept quiet
_LEAVING_SECONDS = 5

Watcher = Callable[[Worker], bool]


def run_worker(
    connection: Connection,
    topics: Topics,
    given: GivenSettings,
    settings: WorkerSettings,
    is_finished: Watcher = lambda _: False,
) -> None:
    """Work until SIGTERM or SIGINT, or until `is_finished`, which is asked after every poll."""
    registry = open_registry(connection.registry_config())
    if settings.predictions_format == "avro" and registry is None:
        raise SettingsError("--predictions-format avro needs --schema-registry-url")
    metadata = ensure_topics(connection, topics, models=settings.models or 1)
    metrics, partitions = Metrics(topics.stream), metadata.partitions[topics.features]
    with closing(
        KafkaTransport(connection, topics, partitions, settings.session_timeout)
    ) as transport:
        worker = Worker(Context(transport, topics, given, settings, metrics, registry), metadata)
        service = _Service(worker, transport, is_finished)
        server = serve(
            *(metrics, settings.metrics_host, settings.metrics_port),
            is_alive=service.is_alive,
            is_ready=lambda: not service.problem(),
            explain=service.problem,
        )
        with closing(server):
            _log.info("metrics are at http://%s:%d/metrics", settings.metrics_host, server.port)
            warn_of_risks(metadata, topics)
            # A batch makes many short-lived containers and no cycles, so collecting often is waste.
            gc.freeze()
            gc.set_threshold(100_000)
            run_loop(service.run(topics.group))


class _App(faust.App):
    """Faust runs and supervises the agent. Its own Kafka client, web server and disk are unused."""

    logger = logging.getLogger("faust")  # by default it would log under this module

    class BootStrategy(base.BootStrategy):
        enable_kafka = False

    def __init__(self, name: str) -> None:
        # Without a prefix, variables such as APP_VERSION would override these settings.
        loop, prefix = asyncio.get_running_loop(), "LATELEARN_FAUST_"
        super().__init__(name, loop=loop, web_enabled=False, env_prefix=prefix)

    def _create_directories(self) -> None:
        """A worker needs no disk."""


class _Service:
    def __init__(self, worker: Worker, transport: Transport, is_finished: Watcher) -> None:
        self._worker, self._transport, self._is_finished = worker, transport, is_finished
        self._is_stopping = False
        self._beat_at = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() - self._beat_at < STALLED_SECONDS and not self._worker.is_stuck

    def problem(self) -> str | None:
        return "it is stopping" if self._is_stopping else self._worker.problem

    async def run(self, name: str) -> None:
        former = {n: signal.signal(n, self._stop) for n in (signal.SIGINT, signal.SIGTERM)}
        app, outcomes = _App(name), asyncio.Queue[Exception | None]()
        polls: Any = app.channel()

        async def learn(stream: AsyncIterable[Poll]) -> None:
            async for poll in stream:
                outcomes.put_nowait(self._step(poll))

        app.agent(polls, name="learn")(learn)
        await app.start()
        app.flow_control.resume()
        try:
            while not self._is_stopping:
                await polls.put(self._transport.poll(self._worker.request(), self._worker))
                if failure := await outcomes.get():
                    raise failure  # the state may be half updated, so it is not saved
            self._worker.close()
        finally:
            for number, handler in former.items():
                signal.signal(number, handler)
            with suppress(Exception):
                await asyncio.wait_for(app.stop(), _LEAVING_SECONDS)

    def _step(self, poll: Poll) -> Exception | None:
        """Faust would log an agent's exception, skip the event and go on. We stop instead."""
        try:
            self._worker.step(poll)
            if self._is_finished(self._worker):
                self._stop()
        except Exception as error:
            return error
        self._beat_at = time.monotonic()
        return None

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
