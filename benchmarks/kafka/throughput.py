"""CPU a row, while a backlog of rows and labels is worked off.

`python -m benchmarks.kafka.throughput --help` says how to run one case, or a shorter one.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.kafka import flights
from benchmarks.kafka.stage import FAUST, FLOOR, MODELS, QUIX, Stage, new_stage
from benchmarks.ratios import print_table, ratios, spread
from latelearn.kafka.stream import Topics
from tests.formats.apicurio import running_registry

ROWS = 500_000  # of Electricity; the cases with wider records take fewer
DELAY = 500
PARTITIONS = 16
AVRO_LOOP = "Confluent's deserializer alone"
WITH_ENTITIES = "panel with two entities"
_SLOW_SHARE = 10  # River's peers get a stream that is this many times shorter
_QUIET = 0.1  # of a core


class Cost(NamedTuple):
    cpu: float  # µs a row
    rate: float  # rows a second, by the clock; 0 if it was not taken


@dataclass(frozen=True)
class Plan:
    data_dir: Path | None
    rows: int = ROWS
    rounds: int = 3
    models: Sequence[str] = MODELS
    river: bool = True


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        for case in CASES.values():
            case(stage, Plan(data_dir))


def numbers(stage: Stage, plan: Plan) -> None:
    inputs, replay = load(stage, plan.data_dir, plan.rows)
    runs = {
        name: partial(work_off, stage, name, inputs, plan.rows) for name in (*plan.models, FLOOR)
    }
    if plan.river:
        short, _ = load(stage, plan.data_dir, few := plan.rows // _SLOW_SHARE)
        runs |= {name: partial(work_off, stage, name, short, few) for name in (QUIX, FAUST)}
    costs = _in_turns(runs, plan.rounds) | {"`replay`, start-up included": [replay]}
    _report(f"Electricity in our own shape: {plan.rows:,} rows at delay {DELAY}", costs, FLOOR)
    stage.delete(inputs.features, inputs.labels)


def nested(stage: Stage, plan: Plan) -> None:
    if not (folder := _flights_folder(plan)):
        return
    inputs = flights.load(stage, folder, rows := plan.rows * 3 // 5)
    flags = dict.fromkeys(plan.models, flights.FLAGS) | {FLOOR: ("flights",)}
    runs = {name: partial(work_off, stage, name, inputs, rows, flags=flags[name]) for name in flags}
    if "panel" in plan.models:
        entities = *flights.FLAGS, "--entity=aircraft.tailnum,route.dest"
        runs[WITH_ENTITIES] = partial(work_off, stage, "panel", inputs, rows, flags=entities)
    if plan.river:
        short = flights.load(stage, folder, few := rows // _SLOW_SHARE)
        runs[QUIX] = partial(work_off, stage, QUIX, short, few, flags=["flights"])
    costs = _in_turns(runs, plan.rounds)
    _report(f"flights_late as nested JSON: {rows:,} rows with their real delays", costs, FLOOR)
    stage.delete(inputs.features, inputs.labels)


def avro(stage: Stage, plan: Plan) -> None:
    if not (folder := _flights_folder(plan)):
        return
    with running_registry() as url:
        inputs = flights.load(stage, folder, rows := plan.rows * 3 // 10, url)
        flags = *flights.FLAGS, f"--schema-registry-url={url}"
        runs = {
            name: partial(work_off, stage, name, inputs, rows, flags=flags) for name in plan.models
        }
        costs = _in_turns(
            runs | {AVRO_LOOP: partial(_avro_loop, stage, inputs, url, rows)}, plan.rounds
        )
    _report(f"flights_late as Avro: {rows:,} rows with their real delays", costs, AVRO_LOOP)
    stage.delete(inputs.features, inputs.labels)


def by_partitions(stage: Stage, plan: Plan) -> None:
    counts = 1, PARTITIONS
    inputs = {count: load(stage, plan.data_dir, plan.rows, count)[0] for count in counts}
    runs = {
        f"{name}/{count}": partial(work_off, stage, name, inputs[count], plan.rows, count)
        for name in (*plan.models, FLOOR)
        for count in counts
    }
    cpu = {name: [cost.cpu for cost in own] for name, own in _in_turns(runs, plan.rounds).items()}

    def line(name: str) -> list[str]:
        one, many = (ratios(cpu[f"{name}/{n}"], cpu[f"{FLOOR}/{n}"]) for n in counts)
        cells = [spread(cpu[f"{name}/{count}"]) for count in counts]
        return [name, *cells, spread(one, 2), spread(many, 2), spread(ratios(many, one), 2)]

    header = ["", "CPU on 1 partition, µs a row", f"On {PARTITIONS}"]
    header += [f"Times the CPU of {FLOOR} on 1", f"On {PARTITIONS}", "The latter over the former"]
    print_table(
        f"Electricity by partitions: {plan.rows:,} rows", header, map(line, (*plan.models, FLOOR))
    )
    stage.delete(*(topic for own in inputs.values() for topic in (own.features, own.labels)))


CASES = {"numbers": numbers, "nested": nested, "avro": avro, "partitions": by_partitions}


def _in_turns(runs: dict[str, partial[Cost]], rounds: int) -> dict[str, list[Cost]]:
    by_round = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {name: [costs[name] for costs in by_round] for name in runs}


def _report(title: str, costs: dict[str, list[Cost]], yardstick: str) -> None:
    cpu = {name: [cost.cpu for cost in own] for name, own in costs.items()}
    slow = [name for name in (QUIX, FAUST) if name in costs]

    def line(name: str) -> list[str]:
        rates = [cost.rate / 1000 for cost in costs[name] if cost.rate]
        cells = [name, spread(cpu[name]), spread(rates) if rates else ""]
        if name not in (*MODELS, WITH_ENTITIES):
            return cells + [""] * (1 + len(slow))
        speedups = [spread(ratios(cpu[peer], cpu[name])) for peer in slow]
        return [*cells, spread(ratios(cpu[name], cpu[yardstick]), 2), *speedups]

    header = ["", "CPU, µs a row", "Thousand rows a second, by the clock"]
    header += [f"Times the CPU of {yardstick}", *(f"Times as fast as {peer}" for peer in slow)]
    print_table(title, header, map(line, costs))


def _flights_folder(plan: Plan) -> Path | None:
    if plan.data_dir and (plan.data_dir / flights.FILE).is_file():
        return plan.data_dir
    print(f"\nLeft out, for want of {flights.FILE} in --data-dir: a case on flights_late")
    return None


def _avro_loop(stage: Stage, inputs: Topics, registry: str, rows: int) -> Cost:
    script = Path(__file__).with_name("peers") / "avro_loop.py"
    where = stage.connection.bootstrap_servers, inputs.features, inputs.labels
    command = [sys.executable, str(script), *where, f"loop-{time.time_ns()}", registry, str(rows)]
    return Cost(1e6 * float(subprocess.check_output(command)) / rows, 0)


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


def work_off(
    stage: Stage,
    name: str,
    inputs: Topics,
    rows: int,
    partitions: int = 1,
    flags: Sequence[str] = (),
) -> Cost:
    """From the first prediction until every row is answered and the process has gone quiet."""
    topics = stage.new_stream(partitions, inputs)

    def answered() -> int:
        return stage.count(topics.predictions, partitions)

    with stage.run(name, topics, *flags) as contender:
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs one case of the throughput benchmark.")
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--rows", type=int, default=Plan.rows, help="wider records take fewer")
    parser.add_argument("--rounds", type=int, default=Plan.rounds)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--no-river", dest="river", action="store_false")
    parser.add_argument("--broker", help="one that is running, as host:port")
    settings = vars(parser.parse_args())
    with new_stage(settings.pop("broker")) as own_stage:
        CASES[settings.pop("case")](own_stage, Plan(**settings))
