"""Streams with ids, text and real delays, and the protocol under which methods are scored on them.

Every method starts empty and answers each row when it arrives. The first tenth is not scored.
"""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from latelearn.jit.arrays import F64, I64

_DAY = 86_400.0
_LEAST_PROBABILITY = 1e-6


class Recipe(NamedTuple):
    """How a stream is cut from a file, and when its labels come."""

    file: str
    first: int = 0
    rows: int | None = None
    labels: Literal["delayed", "real", "after the stay", "after 90 days"] = "delayed"
    regression: bool = False
    text: tuple[str, ...] = ()  # for the peers, which must be told
    delay: int = 500  # rows, where a stream's own times are not used

    def path(self, data_dir: Path) -> Path:
        return data_dir / f"{self.file}.csv.gz"


TUNED_ON = {
    "amazon_access": Recipe("real/amazon_access"),
    "flights_late": Recipe("real/flights_late", rows=50_000, labels="real"),
    "hotel_cancel": Recipe("real/hotel_cancel", rows=50_000),
    "bank_marketing": Recipe("real/bank_marketing"),
    "sms_spam": Recipe("real/sms_spam", text=("text",)),
    "gas_sensor": Recipe("real/gas_sensor"),
    "covertype_sample": Recipe("real/covertype_sample"),
    "insects_gradual": Recipe("real/insects_gradual"),
}
VARIED = {
    f"gas_sensor from row {first:,}, delay {delay:,}": Recipe("real/gas_sensor", first, delay=delay)
    for first, delay in ((0, 100), (0, 250), (0, 1000), (445, 500), (1500, 500), (2500, 300))
}
SETTLED = {
    "hotel_cancel, settled": Recipe("real/hotel_cancel", rows=50_000, labels="after the stay"),
    "jit_broadleaf, settled": Recipe("real/jit_broadleaf", labels="after 90 days"),
}
HELD_OUT = {
    "diabetes_us": Recipe("diabetes_us", rows=50_000),
    "a8a": Recipe("a8a"),
    "noaa": Recipe("noaa"),
    "flights_late, later rows": Recipe("real/flights_late", first=50_000, labels="real"),
    "hotel_cancel, later rows": Recipe("real/hotel_cancel", first=50_000, rows=50_000),
}
NUMBERS = {
    "bike_hourly": Recipe("real/bike_hourly", regression=True),
    "house_prices": Recipe("real/house_prices", regression=True),
    "flights_delay": Recipe("real/flights_delay", rows=30_000, labels="real", regression=True),
}
NUMBERS_HELD_OUT = {
    "flights_delay, later rows": Recipe("real/flights_delay", 50_000, 30_000, "real", True),
}


class BusinessStream(NamedTuple):
    recipe: Recipe
    features: pd.DataFrame
    labels: F64  # numbers, or classes counted from 0
    times: F64
    label_times: F64
    due: F64

    @property
    def classes(self) -> int:
        """0 for regression."""
        return 0 if self.recipe.regression else int(self.labels.max()) + 1

    def known_from(self) -> I64:
        """By row: the first row that is answered once its label may be learnt."""
        return np.searchsorted(self.times, np.maximum(self.label_times, self.due), side="right")

    def scored(self) -> I64:
        return np.arange(len(self.labels) // 10, len(self.labels))

    def untaught(self) -> float:
        """The share of the scored rows that come when some class is known, but not their own."""
        taught_from = pd.Series(self.known_from()).groupby(self.labels).transform("min").to_numpy()
        rows = self.scored()
        return float(np.mean((rows >= taught_from.min()) & (rows < taught_from[rows])))

    def loss(self, answers: F64) -> float:
        """Log loss of probabilities by [row, class], or mean absolute error of numbers by row."""
        rows = self.scored()
        if self.recipe.regression:
            return float(abs(answers[rows] - self.labels[rows]).mean())
        given = answers[rows, self.labels[rows].astype(int)]
        return float(-np.log(given.clip(_LEAST_PROBABILITY)).mean())


def read(recipe: Recipe, data_dir: Path) -> BusinessStream:
    table = pd.read_csv(recipe.path(data_dir), low_memory=False)
    table = table[recipe.first :][: recipe.rows].reset_index(drop=True)
    labels = table["label"].to_numpy()
    if not recipe.regression:
        labels = np.unique(labels, return_inverse=True)[1]
    features = table.drop(columns=["label", "time", "label_time"], errors="ignore")
    return BusinessStream(recipe, features, labels.astype(float), *_times(recipe, table))


def _times(recipe: Recipe, table: pd.DataFrame) -> tuple[F64, F64, F64]:
    """Of the rows, of their labels, and before which a label may not be learnt."""
    if recipe.labels == "delayed":
        positions = np.arange(len(table), dtype=float)
        return positions, positions + recipe.delay, positions
    times, label_times = (
        table[name].to_numpy("datetime64[s]").astype(float) for name in ("time", "label_time")
    )
    days = {"real": 0, "after 90 days": 90}.get(recipe.labels)
    if days is None:
        days = table[["lead_time", "stays_in_weekend_nights", "stays_in_week_nights"]].sum(axis=1)
    return times, label_times, times + np.asarray(days) * _DAY
