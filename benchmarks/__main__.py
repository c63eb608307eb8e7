"""`python -m benchmarks [PART ...]` prints the manual's measured figures, as Markdown."""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

PARTS = {
    "throughput": "kafka.throughput",
    "latency": "kafka.latency",
    "waiting": "kafka.waiting",
    "takeover": "kafka.takeover",
    "models": "models",
    "accuracy": "accuracy",
    "entities": "entities.comparison",
    "features": "features",
    "labels": "labels",
    "acting": "acting",
    "signals": "signals",
    "bad-labels": "bad_labels",
    "challenger": "challenger",
    "backtest": "backtest",
    "serve": "serve",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
parser.add_argument("--data-dir", type=Path, help="a folder that holds the benchmarks' data")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()!r}")

os.environ.setdefault("OMP_NUM_THREADS", "1")  # every contender gets one core
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for part in arguments.parts or PARTS:
    import_module(f"benchmarks.{PARTS[part]}").main(arguments.data_dir)
