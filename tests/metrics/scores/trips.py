"""A made-up stream whose labels are numbers."""

import numpy as np


def trips(size):
    """Rows, and each trip's minutes."""
    rng = np.random.default_rng(0)
    km, zone = rng.lognormal(1.5, 0.7, size).round(2), rng.integers(3, size=size)
    minutes = (4 + km * (1.5 + zone)) * rng.lognormal(0, 0.15, size)
    rows = [{"km": k, "zone": "abc"[z]} for k, z in zip(km.tolist(), zone.tolist(), strict=True)]
    return rows, minutes.round(2).tolist()


def write_trips(path, size):
    lines = [f"{row['km']},{row['zone']},{y}" for row, y in zip(*trips(size), strict=True)]
    path.write_text("\n".join(["km,zone,label", *lines]))
    return path
