"""Copies rows and labels from topics that already exist into a stream's own, with one key.

Whatever goes wrong, the cure is the same: a new `Copier`, which goes on from what was committed.
"""

import logging
import math
import threading
import time
from contextlib import ExitStack, closing

from latelearn.errors import BrokerError, SettingsError
from latelearn.formats.events import RegistryAway
from latelearn.formats.registry import open_registry
from latelearn.formats.shape import RecordShape
from latelearn.kafka.clients.admin import connect, describe_topics, persistently
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.inputs.offsets import STALE_RETRIES, StaleLeaderError
from latelearn.kafka.route.copier import Copier, Job
from latelearn.kafka.route.copies import CopyDecoder
from latelearn.kafka.settings import RouteSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.kafka.transport import FencedError, UnavailableError
from latelearn.metrics.prometheus.route_metrics import RouteMetrics
from latelearn.metrics.prometheus.server import STALLED_SECONDS, serve

_log = logging.getLogger(__name__)
_PAUSE_SECONDS = 1.0
_RIVALRY_SECONDS = 60.0


class _Router:
    def __init__(self, job: Job, stop: threading.Event) -> None:
        self.problem: str | None = "it is starting"
        self._job, self._stop = job, stop
        self._beat_at = time.monotonic()
        self._stale_replies, self._fenced_at = 0, -math.inf

    def is_alive(self) -> bool:
        return time.monotonic() - self._beat_at < STALLED_SECONDS

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                self._copy()
            except (UnavailableError, RegistryAway) as error:
                self._note_failure(error)
                self._stop.wait(_PAUSE_SECONDS)

    def _copy(self) -> None:
        with closing(Copier(self._job, may_be_stale=self._stale_replies < STALE_RETRIES)) as copier:
            while not self._stop.is_set():
                copier.step()
                if copier.has_read or copier.problem:
                    self._report(copier.problem)
            copier.finish()

    def _note_failure(self, error: BrokerError) -> None:
        now = time.monotonic()
        self._stale_replies = self._stale_replies + 1 if isinstance(error, StaleLeaderError) else 0
        # Once may be a transaction that timed out. Of two routers, the first is fenced twice first.
        if isinstance(error, FencedError):
            if now - self._fenced_at < _RIVALRY_SECONDS:
                raise BrokerError("another `latelearn route` has taken over these topics")
            self._fenced_at = now
        self._job.metrics.restarts += 1
        self._report(str(error))

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            _log.warning("%s: waiting", problem)
        elif self.problem and not problem:
            _log.info("ready")
        self.problem, self._beat_at = problem, time.monotonic()


def route(
    connection: Connection,
    inputs: tuple[str, str],
    shape: RecordShape,
    topics: Topics,
    partitions: int,
    settings: RouteSettings,
    stop: threading.Event,
) -> dict[str, int]:
    """`inputs` are the topics of rows and of labels, or empty. Returns how many were copied."""
    if not (sources := list(filter(None, inputs))):
        raise SettingsError("give --from-features, --from-labels or both")
    if len({*sources, topics.features, topics.labels}) < len(sources) + 2:
        raise SettingsError("the two topics to copy must differ, also from the stream's own")
    admin = connect(connection)
    if missing := set(sources) - persistently(lambda: describe_topics(admin, sources)).keys():
        raise SettingsError(f"there is no topic {min(missing)!r}")
    ensure_topics(connection, topics, partitions)
    metrics = RouteMetrics(topics.stream)
    registry = open_registry(connection.registry_config())
    decoder = CopyDecoder(shape, settings, registry, inputs)
    job = Job(Cluster(connection, topics), inputs, decoder, settings, metrics)
    router = _Router(job, stop)
    with ExitStack() as stack:
        if settings.metrics_port is not None:
            server = serve(
                *(metrics, settings.metrics_host, settings.metrics_port),
                is_alive=router.is_alive,
                is_ready=lambda: not router.problem,
                explain=lambda: router.problem,
            )
            stack.enter_context(closing(server))
            _log.info("metrics are at http://%s:%d/metrics", settings.metrics_host, server.port)
        for source, topic in zip(inputs, (topics.features, topics.labels), strict=True):
            if source:
                _log.info("copying %s to %s", source, topic)
        router.run()
    return metrics.copied
