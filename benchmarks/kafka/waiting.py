"""Memory and checkpoints, when labels take long or one topic runs far ahead.

`python -m benchmarks.kafka.waiting --help` says how to run one case of waiting rows.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.kafka.filling import fill_checkpoint
from benchmarks.kafka.stage import MODELS, SERVER, Contender, Stage, new_stage
from benchmarks.kafka.throughput import ROWS, load
from benchmarks.ratios import print_table
from latelearn.join.limits import Limits
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.stream import Topics

FIRST_ROWS = 50_000  # before the checkpoint is filled
WIDE_ROWS, WIDE_FEATURES = 3000, 2000
_DELAY = 5000  # rows
_CARDS = 5000
_FLAGS = "--version-interval=5", "--checkpoint-interval=5"


class Case(NamedTuple):
    model: str
    numbers: int  # in a row
    rows: int  # that wait
    finished_ids: int = 0
    has_entity: bool = False


# A card with its history counts for 18 values and the classes for 2, so a row counts for 25.
_AT_LIMITS = Case("panel", 5, Limits().max_waiting, Limits().max_finished_ids, has_entity=True)
CASES = {name: Case(name, 8, Limits().max_waiting) for name in MODELS} | {"limits": _AT_LIMITS}


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        many_waiting(stage, list(CASES))
        streams = {
            f"{rows:,} rows at delay 500": (load(stage, data_dir, rows)[0], rows)
            for rows in (ROWS, 10 * ROWS)
        }
        print_table(
            "Peak MB over a backlog",
            ["", *MODELS],
            (
                [title, *(_peak(stage, name, inputs, rows) for name in MODELS)]
                for title, (inputs, rows) in streams.items()
            ),
        )
        wide = _load_wide(stage)
        print_table(
            f"MB of a checkpoint after {WIDE_ROWS:,} rows of {WIDE_FEATURES:,} numbers",
            MODELS,
            [[_wide_checkpoint(stage, name, wide) for name in MODELS]],
        )


def many_waiting(stage: Stage, names: Sequence[str]) -> None:
    found = [_life(stage, CASES[name]) for name in names]
    lines = ([what, *(f"{each[what]:,.0f}" for each in found)] for what in found[0])
    print_table("Many waiting rows", ["", *names], lines)


def _life(stage: Stage, case: Case) -> dict[str, float]:
    topics, found = stage.new_stream(), {}
    flags = *_FLAGS, *["--entity=card"] * case.has_entity
    with stage.run(case.model, topics, *flags) as worker:
        _feed(stage, topics, worker, case, range(FIRST_ROWS))
        worker.stop()
    with stage.run(case.model, topics, *flags) as worker:
        worker.wait_for(worker.is_ready)
        found["MB with few waiting"] = worker.megabytes()
    fill_checkpoint(Cluster(stage.connection, topics), case.rows, case.finished_ids)
    began = time.perf_counter()
    with stage.run(case.model, topics, *flags) as worker:
        worker.wait_for(lambda: worker.is_ready() and worker.metric("rows_waiting"))
        found["Seconds from a new process to ready"] = time.perf_counter() - began
        found["MB when ready"] = worker.megabytes()
        found["Peak MB in that restore"] = worker.peak_megabytes()
        worker.forget_peak()
        _feed(stage, topics, worker, case, range(FIRST_ROWS, FIRST_ROWS + case.rows // 5))
        found["Peak MB running"] = worker.peak_megabytes()
        with stage.run(case.model, topics, *flags) as standby:
            standby.wait_for(lambda: standby.is_ready() and standby.metric("standby_models"), 0.5)
            found["Seconds for a rollback"] = _roll_back(stage, topics)
            standby.wait_for(lambda: standby.busy_share(5) < 0.05)
            found["Peak MB with the rollback"] = worker.peak_megabytes()
            found["Peak MB of a standby through it"] = standby.peak_megabytes()
        worker.stop()
    for name, what in (case.model, "in a restore after it"), (SERVER, "of a server"):
        with stage.run(name, topics) as process:
            process.wait_for(process.is_ready)
            found[f"Peak MB {what}"] = process.peak_megabytes()
    stage.delete(*topics.all)
    return found


def _feed(stage: Stage, topics: Topics, worker: Contender, case: Case, ids: range) -> None:
    """Until they are all in a checkpoint. Their labels come too, but for the last few."""
    sender = Sender(producer_config(stage.connection))
    numbers = np.random.default_rng(ids.start).normal(size=(len(ids), case.numbers)).round(4)
    rows, labels = [], []
    for id_, values in zip(ids, numbers.tolist(), strict=True):
        features = {f"x{i}": value for i, value in enumerate(values)}
        features |= {"card": f"c{id_ * id_ % 999_983 % _CARDS}"} if case.has_entity else {}
        rows.append({"id": id_, "features": features, "time": 1.7e9 + id_})
        labels.append({"id": id_, "label": sum(values[:3]) > 0, "time": 1.7e9 + id_ + _DELAY})
    for topic, records in (topics.features, rows), (topics.labels, labels[:-_DELAY]):
        sender.send(topic, [None] * len(records), [json.dumps(one).encode() for one in records])
    sender.flush()
    worker.wait_for(lambda: stage.count(topics.predictions) >= ids.stop, 0.5)
    worker.wait_for(lambda: worker.busy_share(7) < 0.05)


def _roll_back(stage: Stage, topics: Topics) -> float:
    now, began = datetime.now(UTC).isoformat(), time.perf_counter()
    command = stage.command("model", topics, "rollback", f"--to={now}", "--wait=600")
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def _peak(stage: Stage, name: str, inputs: Topics, rows: int) -> str:
    topics = stage.new_stream(inputs=inputs)
    with stage.run(name, topics) as worker:
        worker.wait_for(lambda: worker.metric("labels_total") == rows, 1)
        peak = worker.peak_megabytes()
    stage.delete(topics.predictions)
    return f"{peak:.0f}"


def _load_wide(stage: Stage) -> Topics:
    numbers = np.random.default_rng(0).normal(size=(WIDE_ROWS, WIDE_FEATURES))
    header = ",".join(["label", *(f"x{i}" for i in range(WIDE_FEATURES))])
    table, topics = np.c_[numbers[:, :10].sum(axis=1) > 0, numbers], stage.new_stream()
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, table, "%.4g", ",", header=header, comments="")
        command = stage.command("replay", topics, file.name, "--delay=50")
        subprocess.run(command, check=True, capture_output=True)
    return topics


def _wide_checkpoint(stage: Stage, name: str, inputs: Topics) -> str:
    with stage.run(name, stage.new_stream(inputs=inputs), "--checkpoint-interval=2") as worker:
        worker.wait_for(lambda: worker.metric("labels_total") == WIDE_ROWS, 1)
        time.sleep(7)
        return f"{worker.metric('checkpoint_bytes') / 1e6:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measures a worker with many waiting rows.")
    parser.add_argument("cases", nargs="+", choices=CASES)
    with new_stage() as own_stage:
        many_waiting(own_stage, parser.parse_args().cases)
