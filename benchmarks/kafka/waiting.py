"""Memory, checkpoints and restoring, when labels take long or one topic runs far ahead."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.kafka.stage import MODELS, Contender, Stage, new_stage
from benchmarks.kafka.throughput import ROWS, load
from benchmarks.ratios import print_table
from latelearn.kafka.stream import Topics

FEW = 1000
WIDE_ROWS, WIDE_FEATURES = 3000, 2000


def main(data_dir: Path | None) -> None:
    with new_stage() as stage:
        print_table(
            f"{ROWS:,} waiting rows of 8 features",
            [
                "",
                "Peak MB",
                "Seconds from a new process to ready",
                "Its peak MB",
                f"kB of a checkpoint after {FEW:,} more rows",
                "The same with none waiting",
            ],
            [[name, *_many_waiting(stage, name, data_dir)] for name in MODELS],
        )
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


def _many_waiting(stage: Stage, name: str, data_dir: Path | None) -> list[str]:
    topics, _ = load(stage, data_dir, ROWS, delay="never")
    with stage.run(name, topics) as worker:
        worker.wait_for(lambda: worker.metric("rows_waiting") == ROWS, 0.5)
        time.sleep(7)  # for a checkpoint
        peak = worker.peak_megabytes()
        worker.stop()
    began = time.perf_counter()
    with stage.run(name, topics) as worker:
        worker.wait_for(lambda: worker.metric("rows_waiting") == ROWS)
        seconds = time.perf_counter() - began
        size = _next_checkpoint(stage, worker, topics)
        restored_peak = worker.peak_megabytes()
    with stage.run(name, empty := stage.new_stream()) as worker:
        least = _next_checkpoint(stage, worker, empty)
    return [f"{peak:.0f}", f"{seconds:.1f}", f"{restored_peak:.0f}", size, least]


def _next_checkpoint(stage: Stage, worker: Contender, topics: Topics) -> str:
    command = stage.command("replay", topics, "synthetic-sea", f"--limit={FEW}", "--delay=never")
    subprocess.run(command, check=True, capture_output=True)
    worker.wait_for(worker.is_ready)
    time.sleep(7)
    return f"{worker.metric('checkpoint_bytes') / 1000:,.0f}"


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
