"""Turns SkipE-RNN's arrays of format 1 into today's."""

from latelearn.core.arrays import State, prefixed, section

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
    "trend.level": "trends.level",
    "trend.spread": "trends.spread",
    "trend.extent": "trends.extent",
}


def from_format_1(state: State) -> State:
    new = {name: state[old] for old, name in _RENAMED.items()}
    for old, names in _SPLIT.items():
        new |= dict(zip(names, state[old].reshape(-1, 1), strict=True))
    (width, classes), units = state["counts"][:2], state["structure.counts"][0]
    new["structure.expected"] = state["structure.expected"][:classes]
    new["structure.activity"] = state["structure.activity"][:units]
    new |= prefixed("scaler", section("scaler", state))
    return new | prefixed("tracking", _tracking(section("tracker", state), width))


def _tracking(old: State, width: int) -> State:
    return {
        "origin": old["origin"][:width],
        "scale": old["scale"][:width],
        "means": old["place"],
        "first_means": old["first_place"],
        "labels": old["label"],
        "disagreement": old["stray"],
        "sizes": old["size"],
        "fit": old["fit"],
    }
