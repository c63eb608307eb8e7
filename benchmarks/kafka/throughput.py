"""CPU a row, while a backlog of Electricity's rows and labels is worked off."""

import resource
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.kafka.stage import FAUST, FLOOR, MODELS, QUIX, Stage, new_stage
from benchmarks.ratios import print_table, ratios, spread
from latelearn.kafka.stream import Topics

ROWS = 1_000_000
DELAY = 500
ROUNDS = 3
PARTITIONS = (1, 4, 16)
_QUIET = 0.1  # of a core


class Cost(NamedTuple):
    cpu: float  # µs a row
    rate: float  # rows a second, by the clock


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        against_peers(stage, data_dir)
        by_partitions(stage, data_dir)


def against_peers(stage: Stage, data_dir: Path | None) -> None:
    costs: dict[str, list[Cost]] = {name: [] for name in (*MODELS, FLOOR, QUIX, FAUST)}
    replays = []
    for number in range(ROUNDS):
        inputs, cost = load(stage, data_dir, ROWS)
        replays.append(cost)
        for name, own in costs.items():
            if name != FAUST or number == 0:  # it takes several minutes
                own.append(work_off(stage, name, inputs, ROWS))
        stage.delete(inputs.features, inputs.labels)
    cpu = {name: [cost.cpu for cost in own] for name, own in costs.items()}
    cpu[FAUST] *= ROUNDS
    print_table(
        f"Through Kafka: {ROWS:,} rows at delay {DELAY}",
        ["", "CPU, µs a row", "Thousand rows a second, by the clock"],
        (
            [name, spread([c.cpu for c in own]), spread([c.rate / 1000 for c in own])]
            for name, own in (costs | {"`replay`, start-up included": replays}).items()
        ),
    )
    print_table(
        "The same, as ratios",
        ["", f"Times as fast as {FAUST}", f"Times as fast as {QUIX}", "Times the floor's CPU"],
        (
            [
                name,
                *(spread(ratios(cpu[peer], cpu[name])) for peer in (FAUST, QUIX)),
                spread(ratios(cpu[name], cpu[FLOOR]), 2),
            ]
            for name in MODELS
        ),
    )


def by_partitions(stage: Stage, data_dir: Path | None) -> None:
    lines = []
    for partitions in PARTITIONS:
        inputs, _ = load(stage, data_dir, ROWS, partitions)
        cells = [
            spread([work_off(stage, name, inputs, ROWS, partitions).cpu for _ in range(ROUNDS)])
            for name in (*MODELS, FLOOR)
        ]
        lines.append([partitions, *cells])
        stage.delete(inputs.features, inputs.labels)
    print_table("CPU in µs a row, by partitions", ["Partitions", *MODELS, FLOOR], lines)


def load(
    stage: Stage, data_dir: Path | None, rows: int, partitions: int = 1, delay: object = DELAY
) -> tuple[Topics, Cost]:
    """A stream that `replay` has filled, and what that cost."""
    topics = stage.new_stream(partitions)
    flags = ["--loop", f"--limit={rows}", f"--delay={delay}"]
    flags += [f"--data-dir={data_dir}"] if data_dir else []
    began, used = time.perf_counter(), _children_cpu()
    command = stage.command("replay", topics, "electricity", *flags)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return topics, Cost(1e6 * (_children_cpu() - used) / rows, rows / (time.perf_counter() - began))


def work_off(stage: Stage, name: str, inputs: Topics, rows: int, partitions: int = 1) -> Cost:
    """From the first prediction until every row is answered and the process has gone quiet."""
    topics = stage.new_stream(partitions, inputs)

    def answered() -> int:
        return stage.count(topics.predictions, partitions)

    with stage.run(name, topics) as contender:
        contender.wait_for(answered, 0.01)
        began, used, left = time.perf_counter(), contender.cpu(), rows - answered()
        contender.wait_for(lambda: answered() >= rows, 0.1)
        rate = left / (time.perf_counter() - began)
        contender.wait_for(lambda: contender.busy_share(0.5) < _QUIET, 0)
        if name in MODELS:
            contender.wait_for(lambda: contender.metric("labels_total") == rows, 1)
        cpu = 1e6 * (contender.cpu() - used) / left
    stage.delete(topics.predictions)
    return Cost(cpu, rate)


def _children_cpu() -> float:
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
