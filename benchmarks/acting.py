"""What declining rows costs, how well exploring measures precision, and whether weights hold."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import latelearn
from benchmarks.acting_streams import DAY, attacks, cards, positives_only
from benchmarks.ratios import print_table
from latelearn.jit.arrays import F64, Bools

_EXPLORE, _ONE_IN = 0.05, 10


class Trial(NamedTuple):
    title: str
    table: Any
    flags: dict[str, Any]

    @property
    def is_fraud(self) -> Bools:
        return np.asarray(self.table["label"].to_numpy() == 1)

    @property
    def is_late(self) -> Bools:
        return np.arange(len(self.table)) >= len(self.table) * 2 // 3

    def run(self, table: Any = None, **more: Any) -> Any:
        table = self.table if table is None else table
        table = positives_only(table) if "label_on_expiry" in self.flags else table
        return latelearn.backtest(table, progress=False, **self.flags, **more)


def trials() -> Iterator[Trial]:
    flags = {"model": "panel", "threshold": 0.1, "label_on_expiry": 0, "max_age": "30d"}
    yield Trial("cards, seed 0, panel", cards(0), flags | {"entity": "card,merchant"})
    for seed, model, days, has_negatives in (
        (3, "panel", 1, False),
        (4, "panel", 3, False),
        (5, "panel", 3, True),
        (6, "skipe-rnn", 1, True),
        (7, "skipe-rnn", 3, False),
    ):
        flags = {"model": model, "threshold": 0.2}
        flags |= {} if has_negatives else {"label_on_expiry": 0, "max_age": f"{3.3 * days:g}d"}
        title = f"attacks, seed {seed}, {model}, {days} d late" + ", all labelled" * has_negatives
        yield Trial(title, attacks(seed, delay=days * DAY), flags)


def declining(trial: Trial) -> list[str]:
    results = trial.run(), trial.run(declines=True), trial.run(explore=_EXPLORE)
    flagged = [np.array(each.predictions["prediction"].to_pylist()) == 1 for each in results]
    caught = [each[trial.is_late & trial.is_fraud].mean() for each in flagged]
    shares = [each[trial.is_late].mean() for each in flagged]
    live, true = results[2].scores["live"], results[2].scores["precision"]
    return [
        trial.title,
        f"{caught[0]:.0%}",
        *(f"{caught[i] / caught[0]:.2f} ({shares[i] / shares[0]:.2f})" for i in (1, 2)),
        f"{true:.0%}",
        f"{live['precision']:.0%} ({live['precision_low']:.0%} to {live['precision_high']:.0%})",
    ]


def sampling(trial: Trial) -> list[str]:
    """Entities are left out, since a sample's histories are not the stream's."""
    trial = trial._replace(flags={n: v for n, v in trial.flags.items() if n != "entity"})
    is_kept = trial.is_fraud | (np.random.default_rng(0).random(len(trial.table)) < 1 / _ONE_IN)
    weights = np.where(trial.is_fraud, 1.0, _ONE_IN)[is_kept]
    sample = trial.table.filter(is_kept).append_column("weight", pa.array(weights))
    whole, part = _chances(trial.run())[is_kept], _chances(trial.run(sample, weight="weight"))
    late, fraud = weights * trial.is_late[is_kept], trial.is_fraud[is_kept]
    ratios = ((late * rows) @ part / ((late * rows) @ whole) for rows in (True, fraud))
    return [trial.title, *(f"{ratio:.2f}" for ratio in ratios)]


def _chances(result: Any) -> F64:
    return np.nan_to_num(np.array(result.predictions["probability"].to_pylist(), np.float64))


def main(_: Path | None) -> None:
    logging.disable(logging.WARNING)
    header = ["Stream", "Caught with every label", "Declining", "Exploring"]
    print_table("Declined rows", [*header, "True precision", "Reported"], map(declining, trials()))
    print_table("Sampled negatives", ["Stream", "All rows", "Frauds"], map(sampling, trials()))
