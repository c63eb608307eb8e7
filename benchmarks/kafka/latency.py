"""The time from producing a row to reading its prediction, and the cost of waiting for rows."""

import gc
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.kafka import throughput
from benchmarks.kafka.stage import FLOOR, MODELS, Stage, new_stage
from benchmarks.model_streams import from_benchmark
from benchmarks.ratios import print_table, ratios, spread
from latelearn.jit.arrays import F64
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.stream import Topics

ROUNDS = 3
SECONDS, WARM_SECONDS, IDLE_SECONDS = 10, 2, 20
SLOW_RATE = 1000


class Case(NamedTuple):
    title: str
    has_labels: bool = True
    flags: tuple[str, ...] = ()


class Traffic(NamedTuple):
    keys: list[str]
    rows: list[bytes]
    labels: list[bytes]


DEFAULTS, NO_LABELS = Case("defaults"), Case("no labels arriving", has_labels=False)
OFTEN = Case("checkpoints every 0.5 s", flags=("--checkpoint-interval=0.5",))
EXACTLY_ONCE = Case("`--exactly-once`", flags=("--exactly-once",))


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        inputs, _ = throughput.load(stage, data_dir, throughput.ROWS)
        full = min(throughput.work_off(stage, m, inputs, throughput.ROWS).rate for m in MODELS)
        half = int(round(full / 2, -3))
        traffic = _traffic(data_dir, half * (WARM_SECONDS + SECONDS))
        gc.freeze()  # a collection here would count as the contender's latency
        cases = (
            (SLOW_RATE, DEFAULTS),
            (SLOW_RATE, EXACTLY_ONCE),
            (half // 2, DEFAULTS),
            (half, DEFAULTS),
            (half, OFTEN),
            (half, NO_LABELS),
        )
        print_table(
            "Latency in ms: median / 99th percentile",
            ["Rows a second", "Case", *MODELS, FLOOR, f"The panel's 99th ÷ that of {FLOOR}"],
            [_compare(stage, traffic, *case) for case in cases],
        )
        idle = [[name, *(_idle(stage, name, n) for n in (1, 16))] for name in MODELS]
        print_table("An idle worker, in % of a core", ["", "1 partition", "16 partitions"], idle)


def _compare(stage: Stage, traffic: Traffic, rate: int, case: Case) -> list[str]:
    figures: dict[str, list[F64]] = {name: [] for name in (*MODELS, FLOOR)}
    for _ in range(ROUNDS):
        for name, own in figures.items():
            topics = stage.new_stream()
            with stage.run(name, topics, *(case.flags if name in MODELS else ())):
                waits = _drive(stage, topics, traffic, rate, case.has_labels)
            own.append(1000 * np.percentile(waits, (50, 99)))
            stage.delete(topics.features, topics.labels, topics.predictions)
    cells = (" / ".join(spread(f, 0) for f in zip(*own, strict=True)) for own in figures.values())
    panel, floor = ([each[1] for each in figures[name]] for name in ("panel", FLOOR))
    return [f"{rate:,}", case.title, *cells, spread(ratios(panel, floor))]


def _drive(stage: Stage, topics: Topics, traffic: Traffic, rate: int, has_labels: bool) -> F64:
    """Each row's wait, from when it was due: a driver that falls behind hides nothing."""
    total = rate * (WARM_SECONDS + SECONDS)
    sender, read_at = Sender(producer_config(stage.connection)), np.zeros(total)
    config = client_config(stage.connection) | {"group.id": "reader", "enable.auto.commit": False}
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topics.predictions, 0, 0)])
        sender.send(topics.features, traffic.keys[:1], traffic.rows[:1])
        if not consumer.consume(1, 300):
            raise RuntimeError("the contender does not answer")
        began, sent, labelled, read = time.perf_counter(), 1, 0, 1
        while read < total:
            elapsed = time.perf_counter() - began
            if elapsed > 10 * SECONDS:
                raise RuntimeError("the contender does not keep up")
            due = max(sent, min(total, int(elapsed * rate)))
            sender.send(topics.features, traffic.keys[sent:due], traffic.rows[sent:due])
            ripe = max(0, due - throughput.DELAY) * has_labels
            sender.send(topics.labels, traffic.keys[labelled:ripe], traffic.labels[labelled:ripe])
            sent, labelled = due, ripe
            count = len(consumer.consume(10_000, 0.001))
            read_at[read : read + count] = time.perf_counter() - began
            read += count
    return (read_at - np.arange(1, total + 1) / rate)[rate * WARM_SECONDS :]


def _traffic(data_dir: Path | None, size: int) -> Traffic:
    """Records without a time, so that each takes its own from Kafka."""
    stream, encode = from_benchmark("electricity", data_dir), msgspec.json.encode
    keys = list(map(str, range(size)))
    rows, labels = (
        zip(keys, islice(cycle(column), size), strict=True)
        for column in (stream.dicts(), stream.labels)
    )
    return Traffic(
        keys,
        [encode({"id": key, "features": row}) for key, row in rows],
        [encode({"id": key, "label": label}) for key, label in labels],
    )


def _idle(stage: Stage, name: str, partitions: int) -> str:
    with stage.run(name, stage.new_stream(partitions)) as worker:
        worker.wait_for(worker.is_ready)
        time.sleep(WARM_SECONDS)
        return f"{100 * worker.busy_share(IDLE_SECONDS):.1f}"
