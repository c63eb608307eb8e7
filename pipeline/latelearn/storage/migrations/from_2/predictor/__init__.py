"""A predictor of format 2: its features, its model, and what the model noted with waiting rows."""

import re
from typing import Any

import numpy as np

from latelearn.jit.arrays import State, prefixed, section, without
from latelearn.storage.migrations.from_2.predictor import features, model_1, panel


def migrated(header: Any, arrays: State) -> tuple[Any, State]:
    """Arrays that are not the predictor's pass through."""
    model = "model.model" if header["spec"].get("balanced") else "model"
    if header.pop("model_format", 2) == 1:
        arrays = arrays | prefixed("features", features.of_format_1(len(header["columns"])))
        arrays["decisions.lessons"] = np.ones(len(header["classes"]), np.int64)
        own = model_1.migrated(header, section(model, arrays))
        arrays = without(model, arrays) | prefixed(model, own)
    if header["spec"]["name"] == "panel":
        own = panel.migrated(header["spec"], section(model, arrays))
        arrays = without(model, arrays) | prefixed(model, own)
    arrays = {re.sub(r"^(model\.(.*\.)?)slots$", r"\1indices", n): a for n, a in arrays.items()}
    if f"{model}.pickle" in arrays:
        arrays[f"{model}.credit"] = np.zeros(1)
    elif header["spec"].get("task") == "regression":
        header["spec"]["objective"] = "median"
    if "decisions.intervals.control" in arrays:  # its estimates were free to go below 0
        arrays["decisions.intervals.control"] = np.append(arrays["decisions.intervals.control"], 1)
    arrays = features.renamed(arrays, {"decisions.lessons": "decisions.counts"})
    arrays["weights.totals"] = np.zeros(2)
    header, own = features.migrated(header, section("features", arrays))
    return header, without("features", arrays) | prefixed("features", own)


def waiting_rows(spec: Any, arrays: State) -> State:
    """With what the model noted in each row's context."""
    for name in arrays if spec["name"] == "panel" else ():
        if name.endswith(".context"):
            arrays[name] = panel.context(spec, arrays[name])
    return arrays
