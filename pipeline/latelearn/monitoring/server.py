"""The HTTP endpoints of a worker: /metrics, /healthz and /readyz."""

import socket
import sys
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

from prometheus_client import MetricsHandler

from latelearn.core.errors import SettingsError
from latelearn.monitoring.metrics import Metrics

Probe = Callable[[], bool]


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
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE)

    def _answer(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{status.phrase}\n".encode())


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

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


def serve(metrics: Metrics, host: str, port: int, *, is_alive: Probe, is_ready: Probe) -> Server:
    """Answer from a daemon thread until `close`. Port 0 picks a free one."""
    try:
        server = Server(metrics, host, port, {"/healthz": is_alive, "/readyz": is_ready})
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}; "
            "choose another --metrics-port (0 picks a free one) or --metrics-host"
        ) from None
    Thread(target=server.serve_forever, args=(0.2,), name="metrics", daemon=True).start()
    return server
