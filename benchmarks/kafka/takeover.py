"""How long rows go unanswered when a worker is killed and a standby takes over.

`python -m benchmarks.kafka.takeover --help` says how to run a shorter one.
"""

import argparse
import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.kafka.stage import MODELS, Stage, new_stage
from benchmarks.kafka.throughput import PARTITIONS, ROWS, load
from benchmarks.ratios import print_table, spread
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.settings import WorkerSettings

SESSION_SECONDS = WorkerSettings.session_timeout


def main(data_dir: Path | None, rounds: int = 5, models: Sequence[str] = MODELS) -> None:
    with new_stage() as stage:
        waits = {name: _takeovers(stage, name, data_dir, rounds) for name in models}
    print_table(
        f"From kill -9 to a standby's first answer: {ROWS:,} waiting rows, {PARTITIONS} partitions",
        ["", "Seconds", f"Beyond the session timeout of {SESSION_SECONDS:g} s"],
        (
            [name, spread(own), spread([s - SESSION_SECONDS for s in own])]
            for name, own in waits.items()
        ),
    )


def _takeovers(stage: Stage, name: str, data_dir: Path | None, rounds: int) -> list[float]:
    topics, _ = load(stage, data_dir, ROWS, PARTITIONS, delay="never")
    sender, waits = Sender(producer_config(stage.connection)), []

    def answered() -> int:
        return stage.count(topics.predictions, PARTITIONS)

    with ExitStack() as stack:
        worker = stack.enter_context(stage.run(name, topics))
        worker.wait_for(lambda: worker.metric("rows_waiting") >= ROWS, 0.5)
        for number in range(rounds):
            standby = stack.enter_context(stage.run(name, topics))
            standby.wait_for(lambda s=standby: s.is_ready() and s.metric("standby_models"), 0.5)
            time.sleep(2 + number / rounds)  # at another moment between two heartbeats each time
            before, began = answered(), time.perf_counter()
            worker.process.kill()
            row = {"features": {}, "time": time.time()}
            sender.send(topics.features, [f"probe-{number}"], [json.dumps(row).encode()])
            sender.flush()
            standby.wait_for(lambda count=before: answered() > count, 0.02)
            waits.append(time.perf_counter() - began)
            worker = standby
            worker.wait_for(lambda w=worker: w.metric("rows_waiting") >= ROWS)
    stage.delete(topics.features, topics.predictions, topics.checkpoints)
    return waits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times a standby's takeover.")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    main(**vars(parser.parse_args()))
