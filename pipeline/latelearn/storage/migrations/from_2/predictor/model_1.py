"""A model's own arrays of format 1, as format 2 had them. Format 2 could hold either."""

from typing import Any

import numpy as np

from latelearn.jit.arrays import State, enlarged, prefixed, section, without
from latelearn.storage.migrations.from_2.predictor import skipe_rnn_1
from latelearn.storage.migrations.from_2.predictor.features import renamed

_PANEL_NAMES = {
    "memory.": "window.",
    "weighing.judged": "mixture.scored",
    "weighing.": "mixture.",
    "watch.marks": "cusum.positions",
    "watch.": "cusum.",
}


def migrated(header: Any, arrays: State) -> State:
    for name in [name for name in arrays if name.endswith("scaler.seen")]:
        prefix = name.removesuffix(".seen")
        arrays |= prefixed(prefix, _scaler(section(prefix, arrays)))
    if header["spec"]["name"] == "skipe-rnn":
        return skipe_rnn_1.migrated(arrays)
    if header["spec"]["name"] != "panel":
        return arrays
    if member := section("skipe-rnn", arrays):
        arrays = without("skipe-rnn", arrays) | prefixed("skipe-rnn", skipe_rnn_1.migrated(member))
    return renamed(arrays, _PANEL_NAMES) | {
        "room": np.array([len(header["columns"]), len(header["classes"])]),
        # These came to have a place for the second class before it comes.
        "linear.weights": enlarged(arrays["linear.weights"], 0, 2),
        "networks.output": enlarged(arrays["networks.output"], 2),
    }


def _scaler(old: State) -> State:
    """What it lacked. An index that varies counts as settled, so it is scaled as it was."""
    seen, scale = old["seen"], old["scale"]
    guard = np.zeros((len(seen), 24))
    latest, blocks, usual_step = 0, 7, 8
    guard[:, latest], guard[:, blocks] = old["mean"], 32 * (scale > 0)
    guard[:, usual_step] = np.where(scale > 0, np.nan, 0)
    return {
        "weight": seen.copy(),
        "limit": np.divide(8.0, scale, out=np.zeros(len(seen)), where=scale > 0),
        "restarts": np.zeros(len(seen)),
        "guard": guard,
        "is_special": np.zeros(len(seen), np.bool_),
    }
