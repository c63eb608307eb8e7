"""The tutorial's backtest, beside the same without `--entity` and beside the feature store."""

from functools import partial

import numpy as np

from benchmarks.business_streams import BusinessStream, Recipe
from benchmarks.entities.handbook import average_precision
from benchmarks.entities.peer import feature_store_and_lightgbm
from benchmarks.entities.streams import DAY, seconds
from benchmarks.ratios import print_table
from latelearn import backtest

_ENTITIES = ("card", "merchant")
_FINAL = 30 * DAY


def main() -> None:
    run = partial(backtest, "synthetic-payments", model="panel", label_on_expiry=0, progress=False)
    plain = run()
    rows = plain.examples.dropna(subset="label")
    rows = rows[seconds(rows["time"]) + _FINAL < seconds(plain.examples["time"]).max()]
    times, labels = seconds(rows["time"]), rows["label"].to_numpy(float)
    features = rows.drop(columns=["id", "time", "label", "label_time"])
    stream = BusinessStream(
        Recipe(""), features, labels, times, seconds(rows["label_time"]), times + _FINAL
    )
    chances = {
        "panel": run(entity=_ENTITIES).predictions["probability"].fillna(0).to_numpy(float),
        "panel, without `--entity`": plain.predictions["probability"].fillna(0).to_numpy(float),
        "feature store and LightGBM": feature_store_and_lightgbm(stream, _ENTITIES)[:, 1],
        "a constant": np.full(len(rows), labels.mean()),
    }
    lines = []
    for name, p in chances.items():
        late = np.flatnonzero(times > times[0] + 1.5 * _FINAL)
        precisions = (average_precision(labels[own], p[own]) for own in (stream.scored(), late))
        loss = stream.loss(np.column_stack((1 - p, p)))
        lines.append([name, f"{loss:.4f}", *(f"{each:.3f}" for each in precisions)])
    header = ["", "Log loss", "Average precision", "From day 45"]
    print_table("Entities: synthetic-payments", header, lines)
