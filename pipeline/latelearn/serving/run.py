"""Puts the parts of `serve` together, and runs them until a signal."""

import asyncio
import ipaddress
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from latelearn.errors import SettingsError
from latelearn.formats.shape import RecordShape
from latelearn.kafka.clients.admin import connect
from latelearn.kafka.connection import Connection
from latelearn.kafka.event_loop import run_loop
from latelearn.kafka.stream import Topics
from latelearn.serving.app import Service
from latelearn.serving.following import Follower, Trust
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.recording import Recorder
from latelearn.serving.settings import IDLE_SECONDS, REQUEST_SECONDS, SMALL_BODY_BYTES, Listening

_log = logging.getLogger(__name__)


def run_server(
    connection: Connection,
    topics: Topics,
    listening: Listening,
    trust: Trust,
    callers_shape: RecordShape,
    stop: threading.Event,
) -> None:
    connect(connection)  # so that a wrong address or login ends it with one line
    metrics = ServeMetrics(topics.stream)
    with closing(Recorder(connection, topics, metrics)) as recorder:
        follower = Follower(
            connection, topics, recorder.partition_count, trust, metrics, callers_shape
        )
        service = Service(follower, recorder, metrics, listening.token)

        async def main() -> None:
            async with listen(service, listening):
                follower.start()
                reports = asyncio.create_task(recorder.run())
                await asyncio.to_thread(stop.wait)
            reports.cancel()

        with closing(follower):
            run_loop(main())


@asynccontextmanager
async def listen(service: Service, listening: Listening) -> AsyncIterator[None]:
    """On the way out, requests that have begun are answered."""
    runner = web.AppRunner(
        service.application(),
        access_log=None,
        read_bufsize=SMALL_BODY_BYTES,  # each connection has one, outside the limit on bodies
        keepalive_timeout=IDLE_SECONDS,
        shutdown_timeout=REQUEST_SECONDS,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, listening.host, listening.port, backlog=1024).start()
        except (OSError, OverflowError) as error:
            raise SettingsError(
                f"cannot listen on {listening.host}:{listening.port}: {error}; "
                "choose another --port or --host"
            ) from None
        host, port, *_ = runner.addresses[0]
        _log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        if not listening.token and not ipaddress.ip_address(host).is_loopback:
            _log.warning("whoever reaches this port can ask, and add rows: set LATELEARN_TOKEN")
        yield
    finally:
        for site in runner.sites:
            await site.stop()
        await service.finish_requests()  # first, since `cleanup` stops reading their bodies
        await runner.cleanup()


def _without_the_request(record: logging.LogRecord) -> bool:
    """The error for a malformed request quotes it, perhaps with the caller's token."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args = "a request is not valid HTTP: %s", (type(error).__name__,)
        record.exc_info = None
    return True


server_logger.addFilter(_without_the_request)
