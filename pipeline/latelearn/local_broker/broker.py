"""A real single-node Apache Kafka on loopback, with no Docker."""

import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from jgo.util.java import JavaLocator, JavaSource

from latelearn.errors import BrokerError
from latelearn.local_broker import supervisor
from latelearn.local_broker.jars import kafka_jars

_HOST = "127.0.0.1"
_START_SECONDS = 120
_JVM_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "CLIENT",
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
}


def free_port() -> int:
    return _bind(0)


def new_cluster_id() -> str:
    return f"l{uuid.uuid4().hex[:20]}A"


def _bind(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise BrokerError(f"cannot listen on port {port}: {error}") from None


class LocalKafka:
    """As a context manager, a running broker. Its data stays in `folder` from start to start."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        *,
        disposable: bool = False,
        properties: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        cluster_id: str | None = None,
    ) -> None:
        self._folder = folder
        self._disposable = disposable  # its data is of no use afterwards, so it is simply killed
        self._properties = properties or {}
        self._format_arguments = format_arguments
        self._cluster_id = cluster_id or new_cluster_id()
        self._log = folder / "kafka.log"
        self._process: subprocess.Popen[bytes] | None = None
        self.address = f"{_HOST}:{_bind(port)}"
        self._java = [_find_java(), *_JVM_OPTIONS, "-cp", os.pathsep.join(map(str, kafka_jars()))]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Return when the broker answers. `meanwhile` runs while it is starting."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._write_properties()
        if not (self._folder / "data" / "meta.properties").exists():
            where = ("--cluster-id", self._cluster_id, "--config", "kafka.properties")
            tool = [
                *self._java,
                "kafka.tools.StorageTool",
                "format",
                *where,
                *self._format_arguments,
            ]
            if self._launch(tool).wait():
                raise self._failure("could not format its storage")
            self.stop()
        process = self._launch([*self._java, "kafka.Kafka", "kafka.properties"])
        meanwhile()
        deadline = time.monotonic() + _START_SECONDS
        while b"Kafka Server started" not in self._log.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.05)

    def wait(self) -> None:
        """Block while the broker runs."""
        if self._process:
            self._process.wait()
        raise self._failure("stopped")

    def send_signal(self, number: int) -> None:
        if self._process:
            os.killpg(self._process.pid, number)

    def stop(self, *, kill: bool = False) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(b"!" if kill or self._disposable else b"")
            process.wait()

    def _write_properties(self) -> None:
        controller = f"{_HOST}:{free_port()}"
        properties = _PROPERTIES | {
            "listeners": f"CLIENT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENT://{self.address}",
            "controller.quorum.voters": f"1@{controller}",
            **self._properties,
        }
        lines = (f"{name}={value}\n" for name, value in properties.items())
        (self._folder / "kafka.properties").write_text("".join(lines))

    def _launch(self, command: list[str]) -> "subprocess.Popen[bytes]":
        # In a session of its own, Ctrl-C reaches only us, and we stop the clients first.
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, *command],
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self._process

    def _failure(self, what: str) -> BrokerError:
        lines = self._log.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "Exception" in line] or lines or ["it logged nothing"]
        return BrokerError(f"the local Kafka {what}: {causes[-1].strip()}")


def _find_java() -> str:
    try:
        return str(JavaLocator(JavaSource.SYSTEM).locate(min_version=17))
    except RuntimeError:
        raise BrokerError("the local Kafka needs Java 17 or later on the PATH") from None
