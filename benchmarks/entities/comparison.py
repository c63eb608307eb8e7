"""The panel, told only the entities, beside the feature store and on the Handbook's protocol."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.business_peers import timed
from benchmarks.business_streams import BusinessStream
from benchmarks.entities import handbook, payments
from benchmarks.entities.peer import feature_store_and_lightgbm
from benchmarks.entities.streams import HANDBOOK, HELD_OUT, TUNED_ON, Job, read
from benchmarks.ratios import print_table
from latelearn import backtest
from latelearn.jit.arrays import F64

TABLES = {
    "Entities: log loss, or for numbers mean absolute error": TUNED_ON,
    "The same, on rows and entities that played no part in choosing the defaults": HELD_OUT,
}


def main(data_dir: Path | None) -> None:
    payments.main()
    jobs = [HANDBOOK, *TUNED_ON.values(), *HELD_OUT.values()]
    if not (data_dir and all(job.path(data_dir).exists() for job in jobs)):
        print("\nEntities: left out, as --data-dir lacks the files of docs/results/entities.md.")
        return
    for job in (TUNED_ON["flights_late"], TUNED_ON["incident_hours"]):  # loads the kernels
        panel(read(job._replace(rows=2000), data_dir), job.entities)
    for title, table in TABLES.items():
        header = ["", "panel", "feature store and LightGBM", "CPU seconds of each"]
        print_table(title, header, _lines(table, data_dir))
    stream = read(HANDBOOK, data_dir)
    folds = handbook.average_precisions(stream, panel(stream, HANDBOOK.entities)[:, 1])
    print_table(
        "The Fraud Detection Handbook: average precision",
        ["", *(f"from day {day}" for day in handbook.FOLDS), "mean"],
        [["panel", *(f"{figure:.3f}" for figure in (*folds, np.mean(folds)))]],
    )


def panel(stream: BusinessStream, entities: tuple[str, ...]) -> F64:
    """Answers as `BusinessStream.loss` takes them. A row with none gets 0.5, or 0."""
    rows = stream.features.assign(
        time=stream.times,
        label_time=stream.label_times,
        label=stream.labels.astype(int if stream.classes else float),
    )
    given: pd.DataFrame = backtest(
        rows,
        model="panel",
        entity=entities,
        task="classification" if stream.classes else "regression",
        objective=None if stream.classes else "median",
        progress=False,
    ).predictions
    if not stream.classes:
        return given["prediction"].fillna(0).to_numpy(float)
    chances = given["probability"].fillna(0.5).to_numpy(float)
    return np.column_stack((1 - chances, chances))


def _lines(jobs: Mapping[str, Job], data_dir: Path) -> Iterator[list[str]]:
    total = np.zeros(2)
    for name, job in jobs.items():
        stream = read(job, data_dir)
        outcomes = (
            timed(each, stream, job.entities) for each in (panel, feature_store_and_lightgbm)
        )
        losses, cpu = zip(*outcomes, strict=True)
        total += cpu
        yield [name, *(f"{loss:.4g}" for loss in losses), f"{cpu[0]:.0f} / {cpu[1]:.0f}"]
    yield ["all", "", "", f"{total[0]:.0f} / {total[1]:.0f}"]
