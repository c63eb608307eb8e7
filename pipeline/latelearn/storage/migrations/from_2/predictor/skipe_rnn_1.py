"""SkipE-RNN's arrays of format 1, as format 2 had them."""

import numpy as np

from latelearn.jit.arrays import Array, State, enlarged, prefixed, section

LANES, TRENDS = 32, 16
SIZE_PENALTY = (0.0, 0.0, 0.04, 0.1, 0.2)
# Arrays of single numbers, each of which now has a name.
_SPLIT = {
    "counts": (
        "slots",
        "classes",
        "rows",
        "labels",
        "network.updates",
        "rows_since_label",
        "tracking.new_labels",
        "tracking.next_try",
        "tracking.mode",
        "mapping.checked",
        "mapping.right",
    ),
    "means": (
        "network.squared_length",
        "network.label_lag",
        "network.error",
        "mapping.error",
        "tracking.lead",
    ),
    "structure.counts": (
        "network.units",
        "structure.grown",
        "structure.pruned",
        "structure.labels_since_change",
        "structure.spare_unit_labels",
    ),
}
_RENAMED = {
    "gains": "network.skip_gains",
    "weights.hidden": "network.hidden_weights",
    "weights.hidden_bias": "network.hidden_bias",
    "weights.norm": "network.hidden_norm",
    "weights.output": "network.output_weights",
    "weights.output_bias": "network.output_bias",
    "structure.errors": "structure.bias_and_variance",
    "autoencoder.encoder": "mapping.encoder",
    "autoencoder.code_bias": "mapping.code_bias",
    "autoencoder.decoder": "mapping.decoder",
    "autoencoder.output_bias": "mapping.output_bias",
    "memory.sketch": "mapping.rows",
    "memory.label": "mapping.labels",
}
_MIXTURE_OF_SET = [0, 1, 2, 4]  # the tracker had four sets of prototypes
_PENALTY_OF_SET = (0.0, 0.04, 0.02, 0.2)


def migrated(state: State) -> State:
    new = {name: state[old] for old, name in _RENAMED.items()}
    for old, names in _SPLIT.items():
        new |= dict(zip(names, state[old].reshape(-1, 1), strict=True))
    (width, classes), units = state["counts"][:2], state["structure.counts"][0]
    new["structure.expected"] = state["structure.expected"][:classes]
    new["structure.activity"] = state["structure.activity"][:units]
    new |= prefixed("scaler", section("scaler", state))
    new |= prefixed("flags", _flags(state["scaler.seen"][:width]))
    new |= prefixed("trends", _trends(section("trend", state), width, classes))
    new["tracking.recent_rows"] = _unscaled(state, width if width <= LANES else 0)
    if new["network.label_lag"] <= 1 or new["network.updates"] <= 64:
        for name in (
            "hidden_weights",
            "hidden_bias",
            "hidden_norm",
            "output_weights",
            "output_bias",
        ):
            # The average was not in use, and now it is when labels stop.
            new[f"network.{name}"] = new[f"network.{name}"][[0, 0, 2, 3, 4, 5]]
    return new | prefixed("tracking", _tracking(section("tracker", state), width, classes))


def _flags(seen: Array) -> State:
    return {
        "rows": seen.astype(np.int64),
        "usual": np.zeros(len(seen)),
        "votes": np.zeros(len(seen), np.int64),
        "offset": np.zeros(len(seen), np.float32),
    }


def _trends(old: State, width: int, classes: int) -> State:
    """They were of the sketch's leading lanes, which in a narrow model are the leading indices."""
    inputs = (TRENDS + width + 31) // 32 * 32
    new = {
        name: enlarged(np.tile(old[name], 1 if width > LANES else 2), inputs, fill=fill)
        for name, fill in {"level": 0, "spread": 1, "extent": 1}.items()
    }
    return new | {
        "source": np.arange(TRENDS) + (0 if width > LANES else TRENDS),
        "since": np.zeros(TRENDS, np.int64),
        "sampled": np.zeros((width, classes, 3), np.float32),
    }


def _unscaled(state: State, width: int) -> Array:
    """The labelled rows in memory, as near to their first values as can be told."""
    mean, scale, is_category = (
        state[f"scaler.{name}"][:width, None] for name in ("mean", "scale", "is_category")
    )
    sketch = state["memory.sketch"][:width]
    return np.where(is_category, sketch, mean + sketch / np.where(scale, scale, np.inf))


def _tracking(old: State, width: int, classes: int) -> State:
    """A set was a mixture of equal, round components that had no velocity."""

    def by_mixture(by_set: Array, fill: float = 0) -> Array:
        array = np.full((len(SIZE_PENALTY), *by_set.shape[1:]), fill, by_set.dtype)
        array[_MIXTURE_OF_SET] = by_set
        return array

    sizes, (error, _, likelihood) = by_mixture(old["size"]), old["fit"].T
    size, lanes = sizes.max(), old["place"].shape[2]
    variance = np.where(old["size"], error / np.clip(width, 1, lanes), 1).astype(np.float32)
    means = by_mixture(old["place"])[:, :size]
    used = (np.arange(size) < sizes[:, None]).astype(np.float32)
    weights = used / sizes.clip(1)[:, None]
    weights[:-1] *= classes  # these are within a class; the prototypes' are not
    return {
        "origin": old["origin"][:width],
        "scale": old["scale"][:width],
        "zero_if_absent": np.zeros(lanes, np.float32),
        "sizes": sizes,
        "variances": by_mixture(variance[:, None].repeat(lanes, axis=1), 1),
        "means": means,
        "velocities": np.zeros_like(means),
        "labels": by_mixture(old["label"])[:, :size],
        "weights": weights.astype(np.float32),
        "spreads": used,
        "class_shares": np.ones(classes) / max(classes, 1),
        "recent_class_shares": np.ones(classes) / max(classes, 1),
        "disagreement": old["stray"],
        "likelihood": by_mixture(likelihood - _PENALTY_OF_SET) + SIZE_PENALTY,
        "cells": np.array([size]),
        "rows_counted": np.zeros(1, np.int64),
        "cell_centres": old["first_place"][old["size"].argmax(), :size],
        "first_cell_shares": np.zeros(len(old["stray"])),
        "recent_cell_shares": np.zeros(len(old["stray"])),
    }
