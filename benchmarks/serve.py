"""`latelearn serve` over loopback, beside the same server with no model and beside River."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.kafka.stage import MODELS, Contender, Stage, new_stage
from benchmarks.model_streams import from_benchmark
from benchmarks.ratios import print_table, ratios, spread
from latelearn.local_broker.broker import free_port

CONSTANT, RIVER = "the same server, returning a constant", "River's forest behind FastAPI"
LEARNT, ROUNDS, REQUESTS, CONNECTIONS, LIST = 5000, 11, 2000, 16, 100


class Round(NamedTuple):
    median: float  # ms, one request at a time
    high: float  # their 99th percentile
    rate: float  # requests a second, on several connections


class Client:
    """One connection, with as little work of its own as HTTP allows."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def receive(self) -> None:
        status, length = self._file.readline(), 0
        while line := self._file.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        body = self._file.read(length)
        if b" 200 " not in status:
            raise RuntimeError(f"{status!r}: {body!r}")


def request(value: object, query: str = "") -> bytes:
    body = json.dumps(value)
    head = f"POST /predict{query} HTTP/1.1\r\nHost: here\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def latencies(port: int, requests: list[bytes]) -> list[float]:
    """The median and the 99th percentile, in ms."""
    client, seconds = Client(port), []
    for one in requests:
        began = time.perf_counter()
        client.send(one)
        client.receive()
        seconds.append(time.perf_counter() - began)
    return list(np.percentile(seconds, [50, 99]) * 1000)


def rate(port: int, requests: list[bytes]) -> float:
    clients, began = [Client(port) for _ in range(CONNECTIONS)], time.perf_counter()
    for number, (client, one) in enumerate(zip(cycle(clients), requests)):
        if number >= CONNECTIONS:
            client.receive()
        client.send(one)
    for client in clients:
        client.receive()
    return len(requests) / (time.perf_counter() - began)


@contextmanager
def running(command: list[str], port: int) -> Iterator[Contender]:
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield Contender(process, port)
        finally:
            process.kill()


@contextmanager
def ours(stage: Stage, model: str, data_dir: Path | None) -> Iterator[int]:
    """It records every row. The worker has stopped by then, to leave the cores to the others."""
    topics, port = stage.new_stream(), free_port()
    source = ["electricity", f"--limit={LEARNT}", *([f"--data-dir={data_dir}"] if data_dir else [])]
    subprocess.run(stage.command("replay", topics, *source), check=True, capture_output=True)
    with stage.run(model, topics) as worker:
        worker.wait_for(lambda: worker.metric("labels_total") >= LEARNT)
        worker.stop()
    with running(stage.command("serve", topics, f"--port={port}"), port) as server:
        server.wait_for(server.is_ready)
        yield port
        server.wait_for(lambda: not server.metric("serve_queued_rows"))
        if server.metric("serve_recorded_rows_total") != server.metric("serve_rows_total"):
            raise RuntimeError("some rows were not recorded")


@contextmanager
def peer(name: str, *files: Path) -> Iterator[int]:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    command = [sys.executable, "-m", "benchmarks.serve_peers", name, *map(str, (port, *files))]
    with running(command, port) as server:
        server.wait_for(is_listening)
        yield port


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        compare(stage, data_dir)


def compare(stage: Stage, data_dir: Path | None) -> None:
    stream = from_benchmark("electricity", data_dir)
    features = stream.dicts()[: LEARNT + REQUESTS]
    rows = [{"id": f"r{i}", "features": row} for i, row in enumerate(features[LEARNT:])]
    singles = list(map(request, rows))
    with ExitStack() as stack:
        examples = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "examples.json"
        examples.write_text(json.dumps(list(zip(features[:LEARNT], stream.labels, strict=False))))
        ports = {model: stack.enter_context(ours(stage, model, data_dir)) for model in MODELS}
        ports[CONSTANT] = stack.enter_context(peer("constant"))
        ports[RIVER] = stack.enter_context(peer("river", examples))
        rounds: dict[str, list[Round]] = {name: [] for name in ports}
        for _ in range(ROUNDS):
            for name, port in ports.items():
                rounds[name].append(Round(*latencies(port, singles), rate(port, singles)))
        _print_rounds(rounds)
        explained = [request(row, "?reasons=3") for row in rows[:500]]
        lists = [request(rows[first : first + LIST]) for first in range(0, len(rows), LIST)] * 10
        print_table(
            "Reasons and lists",
            ["", "Median with `reasons=3`, ms", f"Rows a second, in lists of {LIST}"],
            (
                [
                    m,
                    f"{latencies(ports[m], explained)[0]:.2f}",
                    f"{rate(ports[m], lists) * LIST:,.0f}",
                ]
                for m in MODELS
            ),
        )


def _print_rounds(rounds: dict[str, list[Round]]) -> None:
    columns = {name: list(zip(*own, strict=True)) for name, own in rounds.items()}
    print_table(
        f"POST /predict: a row of Electricity, after {LEARNT:,} have been learnt",
        ["", "Median, ms", "99th percentile, ms", f"Requests a second, {CONNECTIONS} at a time"],
        ([name, *map(spread, own, (2, 2, 0))] for name, own in columns.items()),
    )
    print_table(
        "The same, as ratios",
        ["", "Median ÷ constant's", "99th ÷ constant's", "Median ÷ River's", "99th ÷ River's"],
        (
            [
                model,
                *(
                    spread(ratios(columns[model][i], columns[other][i]), 2)
                    for other in (CONSTANT, RIVER)
                    for i in (0, 1)
                ),
            ]
            for model in MODELS
        ),
    )
