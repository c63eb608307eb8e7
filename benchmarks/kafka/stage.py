"""A broker, streams on it, and contenders that run against them."""

import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import psutil
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec
from prometheus_client.parser import text_string_to_metric_families

from latelearn.kafka.clients.admin import connect
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn.local_broker.broker import LocalKafka, free_port

FLOOR, FAUST, QUIX = "the floor", "Faust and River", "Quix Streams and River"
SERVER = "serve"
MODELS = ("skipe-rnn", "panel")
QUIX_VERSION = "3.28.1"
_SCRIPTS = {FLOOR: "floor.py", FAUST: "faust_river.py", QUIX: "quix_river.py"}
_QUIX_HOME = Path(__file__).parents[2] / "results" / f"quix-{QUIX_VERSION}"
_PATIENCE = 3600


class Contender:
    """A running process."""

    def __init__(self, process: psutil.Popen, port: int) -> None:
        self.process, self._port = process, port

    def cpu(self) -> float:
        """Seconds so far, of all its threads."""
        return float(sum(self.process.cpu_times()[:2]))

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def megabytes(self) -> float:
        return float(self.process.memory_info().rss / 1e6)

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def is_ready(self) -> bool:
        return self._get("readyz") is not None

    def metric(self, name: str) -> float:
        """Summed over partitions, and 0 until the worker serves it."""
        families = text_string_to_metric_families(self._get("metrics") or "")
        return sum(s.value for f in families for s in f.samples if s.name == f"latelearn_{name}")

    def wait_for(self, condition: Callable[[], object], pause: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{' '.join(self.process.args)} ended or hung")
            time.sleep(pause)

    def busy_share(self, seconds: float) -> float:
        before = self.cpu()
        time.sleep(seconds)
        return (self.cpu() - before) / seconds

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def _get(self, path: str) -> str | None:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/{path}") as answer:
                return str(answer.read().decode())
        except OSError:
            return None


class Stage:
    def __init__(self, address: str, folder: Path) -> None:
        self.connection, self._folder = Connection(bootstrap_servers=address), folder
        self._admin = connect(self.connection)

    def new_stream(self, partitions: int = 1, inputs: Topics | None = None) -> Topics:
        """With `inputs`, it reads that stream's rows and labels, and has outputs of its own."""
        topics = Topics(stream=uuid.uuid4().hex[:8])
        if inputs:
            topics = replace(topics, features_topic=inputs.features, labels_topic=inputs.labels)
        ensure_topics(self.connection, topics, partitions)
        return topics

    def count(self, topic: str, partitions: int = 1) -> int:
        asked = {TopicPartition(topic, n): OffsetSpec.latest() for n in range(partitions)}
        try:
            return sum(end.result().offset for end in self._admin.list_offsets(asked).values())
        except KafkaException:  # a new topic has no leader yet
            return 0

    def delete(self, *topics: str) -> None:
        for future in self._admin.delete_topics(list(topics)).values():
            future.result()

    def command(self, name: str, topics: Topics, *arguments: object) -> list[str]:
        where = {
            "bootstrap-servers": self.connection.bootstrap_servers,
            "stream": topics.stream,
            "features-topic": topics.features,
            "labels-topic": topics.labels,
        }
        flags = (f"--{flag}={value}" for flag, value in where.items())
        return [sys.executable, "-m", "latelearn", name, *map(str, arguments), *flags]

    @contextmanager
    def run(self, name: str, topics: Topics, *flags: str) -> Iterator[Contender]:
        """A peer, a server, or the worker with the model of this name."""
        port, log = free_port(), self._folder / f"contender-{time.time_ns()}.log"
        if name in _SCRIPTS:
            python = _quix_python() if name == QUIX else sys.executable
            script = Path(__file__).with_name("peers") / _SCRIPTS[name]
            where = topics.features, topics.labels, topics.predictions
            command = [python, str(script), self.connection.bootstrap_servers, *where]
        elif name == SERVER:
            command = self.command("serve", topics, f"--port={port}")
        else:
            command = self.command("worker", topics, f"--model={name}", f"--metrics-port={port}")
        with log.open("wb") as file:
            process = psutil.Popen([*command, *flags], cwd=self._folder, stdout=file, stderr=file)
        try:
            yield Contender(process, port)
        except Exception:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            if process.poll() is None:
                process.kill()
                process.wait()


@contextmanager
def new_stage(address: str | None = None) -> Iterator[Stage]:
    """With a broker of its own, unless `address` names one."""
    with tempfile.TemporaryDirectory(prefix="latelearn-") as name:
        folder = Path(name)
        if address:
            yield Stage(address, folder)
        else:
            with LocalKafka(folder / "kafka", disposable=True) as kafka:
                yield Stage(kafka.address, folder)


def _quix_python() -> str:
    """Quix Streams needs an older confluent-kafka than we do."""
    python, is_complete = _QUIX_HOME / "bin" / "python", _QUIX_HOME / "complete"
    if not is_complete.exists():
        packages = f"quixstreams=={QUIX_VERSION}", f"river=={version('river')}"
        subprocess.run([sys.executable, "-m", "venv", _QUIX_HOME], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        is_complete.touch()
    return str(python)
