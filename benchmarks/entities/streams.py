"""Streams whose rows belong to entities, with their labels at their real times."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.business_streams import BusinessStream, Recipe

DAY = 86_400.0


class Job(NamedTuple):
    """A file, and what its user knows about it."""

    file: str
    entities: tuple[str, ...]
    first: int = 0
    rows: int | None = None
    final_days: float = 0  # after which a row with no label of the quick class has the slow one
    regression: bool = False

    def path(self, data_dir: Path) -> Path:
        return data_dir / "real" / f"{self.file}.csv.gz"


TUNED_ON = {
    "retail_returns": Job("retail_returns", ("customer", "product", "invoice"), 0, 150_000, 30),
    "traffic_fines": Job("traffic_fines", ("officer", "article"), final_days=365),
    "flights_late": Job("flights_late", ("origin", "carrier", "tailnum", "dest"), rows=50_000),
    "incident_hours": Job("incident_hours", ("caller", "group", "category"), regression=True),
}
HELD_OUT = {
    "retail_returns, later rows": Job("retail_returns", ("customer", "product"), 200_000, None, 30),
    "flights_late, later rows": Job("flights_late", ("flight", "origin", "carrier"), 50_000),
    "flights_delay": Job("flights_delay", ("origin", "dest", "carrier"), 50_000, 30_000, 0, True),
    "incident_hours, other entities": Job(
        "incident_hours", ("opener", "subcategory", "location"), regression=True
    ),
}
HANDBOOK = Job("handbook_fraud", ("customer", "terminal"), final_days=7)


def read(job: Job, data_dir: Path) -> BusinessStream:
    """`due` is when a row's label is final. A file with no label times has every label then."""
    table = pd.read_csv(job.path(data_dir))[job.first :][: job.rows].reset_index(drop=True)
    times = seconds(table.pop("time"))
    final = times + job.final_days * DAY
    label_times = seconds(table.pop("label_time")) if "label_time" in table else final
    labels = table.pop("label").to_numpy(float)
    recipe = Recipe(job.file, regression=job.regression)
    return BusinessStream(recipe, table, labels, times, label_times, final)


def seconds(column: "pd.Series[float]") -> np.typing.NDArray[np.float64]:
    return column.to_numpy("datetime64[s]").astype(float)
