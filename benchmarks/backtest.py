"""How the time and memory of `evaluate` grow with the rows of a shuffled export."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.ratios import print_table

_COPIES = 10
_DAYS, _LABEL_DAYS = 183, 7  # of the data, and of a label's delay in the book
_FLAGS = "--id", "id", "--time", "time", "--label-time", "label_time", "--json"
# Each copy follows the one before it in time, so the longer history is of the same shop.
_HISTORY = f"""
CREATE VIEW history AS
SELECT 'p' || (copy * 10000000 + place) AS id, time + copy * {_DAYS} * 86400 AS time, customer,
    terminal, amount, time + (copy * {_DAYS} + {_LABEL_DAYS}) * 86400 AS label_time, label
FROM (SELECT row_number() OVER () AS place, * FROM data), range({{copies}}) AS copies(copy)
"""
_EXPORTS = {
    "sorted": "FROM history ORDER BY time, id[2:]::BIGINT",
    "rows": "SELECT * EXCLUDE (label, label_time) FROM history ORDER BY hash(id)",
    "labels": "SELECT id, label_time, label FROM history ORDER BY hash(id, 1)",
}
# The process reports its own peak, since what its parent is told begins at the parent's own.
_REPORTING = """
from latelearn.cli import main
try:
    main()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class _Run(NamedTuple):
    scores: dict[str, float]
    seconds: float
    cpu_seconds: float
    megabytes: float


def main(data_dir: Path | None) -> None:
    if not data_dir or not (data := data_dir / "real" / "handbook_fraud.csv.gz").exists():
        print("\nbacktest: skipped, since --data-dir has no real/handbook_fraud.csv.gz")
        return
    runs = {}
    for copies in 1, _COPIES:
        with tempfile.TemporaryDirectory() as folder:
            names = ["sorted", "rows", "labels"] if copies == 1 else ["rows", "labels"]
            paths = {name: Path(folder, f"{name}.csv") for name in names}
            _export(data, copies, paths)
            if copies == 1:
                _evaluate(paths["sorted"], "--limit", "1000")  # so that nothing is left to compile
                runs["one sorted file"] = _evaluate(paths["sorted"])
            title = "two shuffled files" + f", {copies} times as long" * (copies > 1)
            runs[title] = _evaluate(paths["rows"], "--labels", paths["labels"])
    in_order, shuffled, _ = runs.values()
    assert in_order.scores["log_loss"] == shuffled.scores["log_loss"]
    print_table(
        "Backtests of handbook_fraud",
        ["Input", "Rows", "Seconds", "CPU seconds", "CPU ÷ shuffled", "Peak memory, MB"],
        (
            [
                title,
                f"{run.scores['rows']:,}",
                f"{run.seconds:,.0f}",
                f"{run.cpu_seconds:,.0f}",
                f"{run.cpu_seconds / shuffled.cpu_seconds:.1f}",
                f"{run.megabytes:,.0f}",
            ]
            for title, run in runs.items()
        ),
    )


def _export(data: Path, copies: int, paths: dict[str, Path]) -> None:
    with duckdb.connect(config={"threads": 1}) as database:
        database.read_csv(str(data)).create("data")
        database.execute(_HISTORY.format(copies=copies))
        for name, path in paths.items():
            database.sql(_EXPORTS[name]).write_csv(str(path))


def _evaluate(*arguments: object) -> _Run:
    command = [sys.executable, "-c", _REPORTING, "evaluate", *map(str, arguments), *_FLAGS]
    before = os.times()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return _Run(
        json.loads(printed[-2]), after.elapsed - before.elapsed, cpu, int(printed[-1]) / 1024
    )
