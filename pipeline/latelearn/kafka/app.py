"""The Faust agent, and the life of a worker process."""

import asyncio
import gc
import logging
import signal
import ssl
import time
from collections.abc import AsyncIterable, Callable
from contextlib import closing, suppress
from typing import Any

import uvloop
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from latelearn.core.errors import BrokerError, SettingsError, StateError
from latelearn.kafka.checkpoint_topic import Cluster
from latelearn.kafka.clients import connect
from latelearn.kafka.connection import Connection
from latelearn.kafka.faust_internals import BatchApp
from latelearn.kafka.operation import Operation
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.kafka.worker import Poll, Worker
from latelearn.monitoring.metrics import Metrics
from latelearn.monitoring.server import serve
from latelearn.state.choices import Choices

_log = logging.getLogger(__name__)
_STALLED_SECONDS = 180  # longer than any wait of ours for the broker
_LEAVING_SECONDS = 5

Watcher = Callable[[Worker], bool]


def run_worker(
    connection: Connection,
    topics: Topics,
    choices: Choices,
    operation: Operation,
    is_finished: Watcher = lambda _: False,
) -> None:
    """Work until SIGTERM or SIGINT, or until `is_finished`, which is asked after every poll."""
    layout = ensure_topics(connection, topics)
    cluster, metrics = (
        Cluster(connection, topics, layout, connect(connection)),
        Metrics(topics.stream),
    )
    service = _Service(Worker(cluster, choices, operation, metrics), is_finished)
    host, port = operation.metrics_host, operation.metrics_port
    server = serve(metrics, host, port, is_alive=service.is_alive, is_ready=service.is_ready)
    with closing(server):
        _log.info("metrics are at http://%s:%d/metrics", host, server.port)
        # A batch makes many short-lived containers and no cycles, so collecting often is waste.
        gc.freeze()
        gc.set_threshold(100_000)
        uvloop.run(service.run(topics, _consumer_settings(connection, operation)))


class _Service:
    def __init__(self, worker: Worker, is_finished: Watcher) -> None:
        self._worker, self._is_finished = worker, is_finished
        self._stop = asyncio.Event()
        self._failure: BaseException | None = None
        self._beat_at = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() - self._beat_at < _STALLED_SECONDS

    def is_ready(self) -> bool:
        return self._worker.is_ready and not self._stop.is_set()

    async def run(self, topics: Topics, consumer_settings: dict[str, Any]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        app = self._build_app(topics, consumer_settings)
        starting = asyncio.create_task(app.start())
        while not self._stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), 1.0)
            self._beat_at = time.monotonic()
            if crash := app.crash_reason or (starting.done() and starting.exception()):
                self._fail(crash)
        # After a failure the state may be half updated, so it is not saved.
        self._guarded(self._worker.close, even_when_stopping=True)
        with suppress(Exception):
            async with asyncio.timeout(_LEAVING_SECONDS):
                if offsets := self._worker.uncommitted():
                    await app.commit_offsets(offsets)
                await app.stop()
        if self._failure:
            raise _explained(self._failure)

    def _build_app(self, topics: Topics, consumer_settings: dict[str, Any]) -> BatchApp:
        worker = self._worker
        app = BatchApp(topics.group, consumer_settings, worker.request, self._fail)

        async def learn(polls: AsyncIterable[Poll]) -> None:
            async for poll in polls:
                self._guarded(self._step, poll)
                app.is_idle.set()

        async def on_assigned(_: Any, /, *arguments: Any, **__: Any) -> None:
            self._guarded(worker.assign, {place.partition for place in arguments[0]})
            self._guarded(self._step, {})  # with no partitions, no poll will come

        async def on_revoked(*_: Any, **__: Any) -> None:
            self._guarded(worker.revoke)

        app.agent(app.polls_of(topics.features, topics.labels), name="learn")(learn)
        app.on_partitions_assigned.connect(on_assigned)
        app.on_partitions_revoked.connect(on_revoked)
        return app

    def _step(self, poll: Poll) -> None:
        self._worker.step(poll)
        if self._is_finished(self._worker):
            self._stop.set()

    def _guarded(
        self, action: Callable[..., object], *arguments: object, even_when_stopping: bool = False
    ) -> None:
        """Faust would log an agent's exception, skip the event and go on. We stop instead."""
        if self._failure is None and (even_when_stopping or not self._stop.is_set()):
            try:
                action(*arguments)
            except Exception as error:
                self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()


def _explained(error: BaseException) -> BaseException:
    if isinstance(error, OffsetOutOfRangeError):
        return StateError(
            f"input was deleted before it was read ({error.args[0]}): "
            "restart with --skip-lost-input to keep the model and go on"
        )
    if isinstance(error, KafkaError):
        return BrokerError(f"cannot read from the broker: {error}")
    return error


def _consumer_settings(connection: Connection, operation: Operation) -> dict[str, Any]:
    session_ms = int(operation.session_timeout * 1000)
    return {
        "bootstrap_servers": [s.strip() for s in connection.bootstrap_servers.split(",")],
        "client_id": "latelearn",
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(2000, session_ms // 4),
        "rebalance_timeout_ms": 60_000,
        "request_timeout_ms": 70_000,  # a request to join waits for the whole rebalance
        "security_protocol": connection.security_protocol,
        "sasl_mechanism": connection.sasl_mechanism,
        "sasl_plain_username": connection.sasl_username,
        "sasl_plain_password": connection.sasl_password,
        "ssl_context": _tls(connection) if connection.uses_tls else None,
    }


def _tls(connection: Connection) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=connection.ssl_ca_file)
        if connection.ssl_cert_file:
            password = connection.ssl_key_password or ""  # None would prompt for it
            context.load_cert_chain(connection.ssl_cert_file, connection.ssl_key_file, password)
    except OSError as error:
        raise SettingsError(f"cannot use the certificates: {error}") from None
    return context
