"""The models alone, without Kafka: their speed beside peers, and how their cost grows."""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks import river_script
from benchmarks.model_peers import FOREST, LOGISTIC
from benchmarks.model_streams import Stream, from_benchmark
from benchmarks.ratios import print_table, ratios, spread
from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.features import Column, Features
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from latelearn_producers.play import play
from latelearn_producers.settings import Scenario
from latelearn_producers.source import Block, Source

ROUNDS = 3
DELAY = str(river_script.DELAY)
MODELS = ("skipe-rnn", "aux-net", "panel")
_LATELEARN = str(Path(sys.executable).with_name("latelearn"))
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_MNIST_ROWS = 5000  # the torch twin would take minutes over all 70,000


def main(data_dir: Path | None) -> None:
    electricity = from_benchmark("electricity", data_dir)
    against_peers(electricity, data_dir)
    whole_process(electricity)
    more_rows()
    more_features()
    sparse_rows()


def against_peers(electricity: Stream, data_dir: Path | None) -> None:
    late = Scenario(delay=DELAY)
    skipe, panel, logistic, forest = _rounds(
        partial(_ours, electricity, ModelSpec(name="skipe-rnn"), late),
        partial(_ours, electricity, ModelSpec(name="panel"), late),
        partial(_river, electricity, LOGISTIC.build),
        partial(_river, electricity, FOREST.build),
    )
    long = Stream(electricity.names, np.tile(electricity.matrix, (10, 1)), electricity.labels * 10)
    at_length = _rounds(
        partial(_ours, long, ModelSpec(name="panel"), late), partial(_river, long, LOGISTIC.build)
    )
    italy = from_benchmark("italy-power-demand", data_dir)
    aux_net = ModelSpec(name="aux-net", base_features=tuple(italy.names[:12]))
    gaps = Scenario(delay=DELAY, availability=0.9)
    mnist = from_benchmark("permuted-mnist", data_dir)
    start = Scenario(delay=DELAY, limit=_MNIST_ROWS)
    lines = [
        ("SkipE-RNN, Electricity", LOGISTIC.name, skipe, logistic),
        ("SkipE-RNN, Electricity", FOREST.name, skipe, forest),
        ("panel, Electricity", LOGISTIC.name, panel, logistic),
        ("panel, Electricity", FOREST.name, panel, forest),
        ("panel, Electricity ten times over", LOGISTIC.name, *at_length),
        ("Aux-Net, Italy Power Demand, p = 0.9", "its torch twin", *_twins(italy, aux_net, gaps)),
        (
            f"SkipE-RNN, {_MNIST_ROWS:,} rows of permuted MNIST",
            "its torch twin",
            *_twins(mnist, ModelSpec(name="skipe-rnn"), start),
        ),
    ]
    print_table(
        f"Models alone: predict and learn at delay {DELAY}",
        ["Model", "Against", "Ours, µs a row", "Theirs, µs a row", "Times as fast"],
        (
            [model, peer, spread(ours), spread(theirs), spread(ratios(theirs, ours))]
            for model, peer, ours, theirs in lines
        ),
    )


def whole_process(electricity: Stream) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "electricity.csv.gz")
        with gzip.open(path, "wt", newline="") as file:
            lines = zip(electricity.matrix.tolist(), electricity.labels, strict=True)
            header = [*electricity.names, "label"]
            csv.writer(file).writerows([header, *([*row, label] for row, label in lines)])
        commands = {"River's logistic script": [sys.executable, river_script.__file__, str(path)]}
        commands |= {f"`evaluate --model {name}`": _command(str(path), name) for name in MODELS}
        seconds = _rounds(*(partial(_seconds, command) for command in commands.values()))
        first = _seconds(_command(str(path), "panel"), NUMBA_CACHE_DIR=folder)
    print(f"\nA first `evaluate --model panel`, which compiles, takes {first:.0f} seconds.")
    print_table(
        "A whole process on Electricity, compiled code cached",
        ["", "Seconds", "Times as fast as River's script"],
        (
            [name, spread(own, 2), spread(ratios(seconds[0], own), 2)]
            for name, own in zip(commands, seconds, strict=True)
        ),
    )


def more_rows(rows: int = 100_000) -> None:
    lines = []
    for name in MODELS:
        commands = [[*_command("synthetic-sea", name), f"--limit={n}"] for n in (rows, 10 * rows)]
        few, many = _rounds(*(partial(_usage, command) for command in commands))
        (few_seconds, few_peaks), (seconds, peaks) = zip(*few, strict=True), zip(*many, strict=True)
        times = spread(ratios(seconds, few_seconds))
        lines.append([name, times, spread(few_peaks, 0), spread(peaks, 0)])
    print_table(
        f"Ten times the rows: {rows:,} and {10 * rows:,} of `synthetic-sea`",
        ["Model", "Times the learning time", "Peak MB before", "Peak MB after"],
        lines,
    )


def more_features(widths: Sequence[int] = (10, 100, 1000), rows: int = 2000) -> None:
    random, streams = np.random.default_rng(0), []
    for width in widths:
        matrix = random.normal(size=(rows, width))
        labels = (matrix @ random.normal(size=width) > 0).astype(int).tolist()
        streams.append(Stream([f"x{i}" for i in range(width)], matrix, labels))
    lines = []
    for name in MODELS:
        spec, late = ModelSpec(name=name), Scenario(delay=DELAY)
        costs = _rounds(*(partial(_ours, stream, spec, late) for stream in streams))
        growth = map(ratios, costs[1:], costs)
        lines.append([name, *map(spread, costs), *map(spread, growth)])
    header = [f"µs a row at {width:,}" for width in widths]
    header += [f"Times the cost, to {width:,}" for width in widths[1:]]
    print_table("Ten times the features", ["Model", *header], lines)


def sparse_rows(names: Sequence[int] = (400, 4000, 40_000), present: int = 30) -> None:
    def cost(source: Source) -> float:
        learner = Learner(Predictor(ModelSpec(name="panel")), Limits())
        result = evaluate(play(source, Scenario(delay=DELAY)), learner)
        return 1e6 * result.seconds / result.report.rows

    costs = _rounds(*(partial(cost, _sparse_source(count, present)) for count in names))
    print_table(
        f"The panel on sparse rows of {present} features",
        ["Names in all", "µs a row", f"Times the cost at {names[0]}"],
        (
            [f"{count:,}", spread(own), spread(ratios(own, costs[0]))]
            for count, own in zip(names, costs, strict=True)
        ),
    )


def _rounds(*measures: Callable[[], Any]) -> list[list[Any]]:
    """The figures of each measure, taken in turn, after a round that fills the caches."""
    figures = [[measure() for measure in measures] for _ in range(1 + ROUNDS)]
    return [list(own) for own in zip(*figures[1:], strict=True)]


def _ours(stream: Stream, spec: ModelSpec, scenario: Scenario) -> float:
    """Microseconds a row, with the join and the scores."""
    result = stream.evaluate(spec, scenario)
    return 1e6 * result.seconds / result.report.rows


def _twins(stream: Stream, spec: ModelSpec, scenario: Scenario) -> tuple[list[float], list[float]]:
    specs = (spec, replace(spec, backend="torch"))
    compiled, twin = _rounds(*(partial(_ours, stream, one, scenario) for one in specs))
    return compiled, twin


def _river(stream: Stream, build: Callable[[], Any]) -> float:
    """Microseconds a row, with the rows already made into dicts."""
    model, pairs = build(), list(zip(stream.dicts(), stream.labels, strict=True))
    began = time.perf_counter()
    river_script.delayed_accuracy(model, pairs)
    return 1e6 * (time.perf_counter() - began) / len(pairs)


def _command(data: str, model: str) -> list[str]:
    return [_LATELEARN, "evaluate", data, f"--model={model}", f"--delay={DELAY}", "--json"]


def _seconds(command: list[str], **settings: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | settings)
    return time.perf_counter() - began


def _usage(command: list[str]) -> tuple[float, float]:
    """The seconds that `evaluate` spent learning, and its peak memory in MB."""
    # A child starts with its parent's peak, so a small process in between does the measuring.
    lines = subprocess.check_output([sys.executable, "-c", _PEAK, *command]).splitlines()
    unit = 1 if sys.platform == "darwin" else 1024
    return json.loads(lines[-2])["seconds"], int(lines[-1]) * unit / 1e6


def _sparse_source(names: int, present: int, rows: int = 50_000) -> Source:
    """Each row has one name from each of `present` equal groups, and a linear rule labels it."""
    random, group = np.random.default_rng(0), names // present
    column = random.integers(group, size=(rows, present)) + group * np.arange(present)
    labels = (random.normal(size=names)[column].sum(axis=1) > 0).tolist()
    columns = [Column(f"x{i:06}") for i in range(names)]
    start, values = present * np.arange(rows + 1), np.ones(column.size)
    block = Block(Features(columns, start, column.ravel().astype(np.int32), values), labels)
    return Source(tuple(c.name for c in columns), block.pieces, rows)
