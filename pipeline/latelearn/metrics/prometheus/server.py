"""The HTTP endpoints of a service: /metrics, /healthz and /readyz."""

import socket
import sys
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, MetricsHandler

from latelearn.errors import SettingsError

STALLED_SECONDS = 180  # longer than any one wait of ours for the broker
Probe = Callable[[], bool]


class Metrics(Protocol):
    registry: CollectorRegistry


class _Handler(MetricsHandler):
    server: "Server"
    timeout = 10  # seconds that a silent client may hold a thread

    def do_GET(self) -> None:  # noqa: N802
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self.registry = self.server.metrics.registry
            super().do_GET()
        elif path not in self.server.probes:
            self._answer(HTTPStatus.NOT_FOUND)
        elif self.server.probes[path]():
            self._answer(HTTPStatus.OK)
        else:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, self.server.explain())

    def _answer(self, status: HTTPStatus, why: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{why or status.phrase}\n".encode(errors="replace"))


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    explain: Callable[[], str | None]

    def __init__(self, metrics: Metrics, host: str, port: int, probes: dict[str, Probe]) -> None:
        self.metrics, self.probes = metrics, probes
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.port: int = self.socket.getsockname()[1]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hung up is no fault
            super().handle_error(request, client_address)


def serve(
    metrics: Metrics,
    host: str,
    port: int,
    *,
    is_alive: Probe,
    is_ready: Probe,
    explain: Callable[[], str | None] = lambda: None,
) -> Server:
    """Answer from a daemon thread until `close`. Port 0 picks a free one.

    `explain` says why a probe fails.
    """
    try:
        server = Server(metrics, host, port, {"/healthz": is_alive, "/readyz": is_ready})
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}; "
            "choose another --metrics-port (0 picks a free one) or --metrics-host"
        ) from None
    server.explain = explain
    Thread(target=server.serve_forever, args=(0.2,), name="metrics", daemon=True).start()
    return server
