"""A shop's export: orders, of which many share an hour, and whether each was returned."""

import numpy as np
import pandas as pd

HOUR, DAY = 3600, 86_400


def orders(size=1500, seed=0):
    """One table in time order. `old` is the probability that a model which knows `x` would give."""
    rng = np.random.default_rng(seed)
    time = 1_700_000_000 + HOUR * np.sort(rng.integers(0, size // 3, size))
    x, shop = rng.normal(size=size), rng.integers(0, 8, size)
    chance = 1 / (1 + np.exp(1 - 2 * x - np.where(shop < 3, 2, -1)))
    return pd.DataFrame(
        {
            "id": [f"o{n}" for n in range(size)],
            "time": time,
            "x": np.where(rng.random(size) < 0.05, np.nan, x.round(3)),
            "shop": [f"s{n}" for n in shop],
            "old": (1 / (1 + np.exp(0.5 - 1.4 * x))).round(4),
            "label_time": time + rng.integers(1, 20 * HOUR, size),
            "label": (rng.random(size) < chance).astype(int),
        }
    )


def two_tables(frame):
    """The rows and the labels, each shuffled."""
    rows, labels = frame.drop(columns=["label", "label_time"]), frame[["id", "label", "label_time"]]
    return rows.sample(frac=1, random_state=1), labels.sample(frac=1, random_state=2)
