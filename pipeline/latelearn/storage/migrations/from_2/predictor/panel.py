"""The panel of format 2, which had two stages. Now each of its parts stores its own arrays."""

from typing import Any

import numpy as np

from latelearn.jit.arrays import (
    F32,
    U64,
    State,
    capacity,
    enlarged,
    prefixed,
    section,
    without,
)
from latelearn.storage.migrations.from_2.predictor.features import renamed

_EXPERTS = {
    "linear": range(16),
    "network": range(16, 20),
    "bayes": range(20, 22),
    "neighbours": range(22, 26),
    "forest": range(26, 29),
}
_WRAPPED = ("skipe-rnn", "aux-net", "odl")  # their experts followed, with no gaps
_STACKED = ("sparse", "boosted", "discriminant")
_UNITS = {"scale": 2, "former": 2, "latest": 15, "watch": 8}
_FIRST_NAMES = {
    "inputs.scaler.": "scaling.scaler.",
    "inputs.recent": "scaling.recent",
    "inputs.changes": "scaling.changes",
    "inputs.place": "inputs.position",
    "networks.": "network.",
    "bayes.": "curves.",
    "window.slot": "window.indices",
    "cusum.": "mixture.cusum.",
}
_SECOND_NAMES = {
    "scaler.": "scaling.scaler.",
    "categories.": "old_categories.",
    "codes.": "categories.",
    "weights.": "sparse.",
    "groups.sums": "sparse.groups",
    "stack.means": "labels.means",
    "trees.columns.": "examples.",
    "trees.examples.": "examples.",
    "trees.discriminant.": "discriminant.",
    "trees.ensemble.value": "boosted.value",
    "trees.ensemble.sizes": "boosted.sizes",
    "trees.ensemble.rate": "boosted.rate",
    "trees.ensemble.": "boosted.splits.",
    "trees.is_code": "refits.layout.is_code",
    "trees.origin": "refits.layout.origin",
    "trees.": "refits.",
}


def migrated(spec: Any, arrays: State) -> State:
    members, second = _members(spec), renamed(section("second_stage", arrays), _SECOND_NAMES)
    first = renamed(without("second_stage", arrays), _FIRST_NAMES)
    indices, classes = (first or second)["room"].tolist()
    indices, classes = capacity(indices), max(2, classes)
    new: State = {
        "sizes": np.array([indices, classes]),
        "scaling.recent": np.zeros((indices, 2)),
        "scaling.changes": np.zeros(indices),
        "labels.means": np.zeros((3, classes)),
        "labels.counts": np.zeros(classes),
        **prefixed("labels.units", {name: np.zeros(size) for name, size in _UNITS.items()}),
    }
    if spec.get("task") == "regression":
        new["compression.totals"] = np.array([-1.0, 0, 0, 0, 0, 0, 0])  # it never has a knee
    if first:
        new |= _first_stage(first, members, classes)
    if second:
        new |= _second_stage(second, members, spec.get("task") == "regression")
    scaler = {name: enlarged(a, indices) for name, a in section("scaling.scaler", new).items()}
    return new | prefixed("scaling.scaler", scaler)


def context(spec: Any, old: F32) -> F32:
    """The waiting rows' contexts. The earliest lack some places at the end, which count as 0."""
    members = _members(spec)
    experts, voters = _experts(members), _voters(members)
    own = range(32, 32 + 29 * ("skipe-rnn" in members))
    second = own.stop if experts else 0
    zero, stack = second + 45, second + 1
    places = [second, *range(stack + 24, stack + 40)] if voters else [zero]
    places += [*own, *experts, *[zero] * (-len(experts) % 16)]
    if voters:
        starts = [(4, 8, 12, 40)[voter] for voter in voters]
        places += [stack + start + i for start in (0, *starts, 16, 20) for i in range(4)]
    return enlarged(old, 0, zero + 1).take(places, axis=1)


def _members(spec: Any) -> set[str]:
    given = spec["options"]["members"]
    names = given.split(",") if isinstance(given, str) else given
    return {name.strip().lower() for name in names}


def _experts(members: set[str]) -> list[int]:
    own = [expert for name, experts in _EXPERTS.items() if name in members for expert in experts]
    return own + list(range(29, 29 + len(members & set(_WRAPPED))))


def _voters(members: set[str]) -> list[int]:
    stacked = [voter for voter, name in enumerate(_STACKED, 1) if name in members]
    return stacked and [0, *stacked]


def _first_stage(old: State, members: set[str], classes: int) -> State:
    experts, (rows, used) = _experts(members), old["inputs.totals"]
    counts = enlarged(old["curves.classes"], classes)
    by_expert = {name: old[f"mixture.{name}"][experts] for name in ("weight", "regret", "right")}
    width = len(experts) + -len(experts) % 16
    return old | {
        "counts": np.array([rows, old["classes"][0]]),
        "inputs.used": np.array([used]),
        "labels.counts": counts[:, 0].copy(),
        "labels.totals": np.array([counts[:, 0].sum(), 0, 0, 0]),
        "curves.classes": counts,
        "curves.curves": enlarged(old["curves.curves"], 0, classes),
        "window.values": old["window.values"][: old["window.totals"][1]],
        "window.weight": np.ones(4096, np.float32),
        "window.serial": np.zeros(4096, np.float32),
        "forest.trees.shares": enlarged(old["forest.trees.shares"], 0, 0, classes),
        "mixture.idle": np.zeros(len(members - set(_STACKED)), np.int64),
        "mixture.cusum.positions": enlarged(old["mixture.cusum.positions"], 4),
        **prefixed("mixture", {name: enlarged(a, width) for name, a in by_expert.items()}),
    }


def _second_stage(old: State, members: set[str], is_regression: bool) -> State:
    (rows, classes), (labels, scored, spread, error, swing) = old["totals"], old["stack.totals"]
    (origin, unit), spread = old["units.scale"], spread or 1.0
    voters, stored = _voters(members), len(old["stack.shares"])
    inputs = [*voters, *range(stored, stored + 4)]
    return old | {
        "counts": np.array([rows, not np.isnan(origin) if is_regression else classes]),
        "labels.totals": np.array([labels, spread * is_regression, 0, 0]),
        "labels.units.scale": np.nan_to_num([origin, unit]),
        "labels.units.latest": np.full(15, np.nan_to_num(origin)),
        "labels.units.watch": np.array([500, np.log2(spread), old["labels.means"][2, 0], *[0] * 5]),
        "stack.shares": old["stack.shares"][voters],
        "stack.right": old["stack.right"][voters],
        "stack.weights": old["stack.weights"][inputs],
        "stack.covariance": old["stack.covariance"][np.ix_(inputs, inputs)],
        "stack.totals": np.array([scored, error, swing]),
        "boosted.sizes": old["boosted.sizes"][:2],
        "refits.layout.origin": old.get("refits.layout.origin", np.zeros(256)),
        **prefixed("categories.weights", _target_encodings(section("old_categories", old))),
    }


def _target_encodings(old: State) -> State:
    """Each category's count and sum, plain and fading, as two weights of the target encoder."""
    keys, values = [], []
    for key in range(2):
        count, total = old["sums"][:, 2 * key], old["sums"][:, 2 * key + 1]
        keys.append(_combined(old["token"], key))
        values.append(np.column_stack((total / (count + 5), count, old["latest"] % 2**24)))
    size = 2 * len(old["token"])
    return {
        "key": np.concatenate(keys),
        "values": np.concatenate(values).astype(np.float32),
        "used": np.tile(np.argsort(np.argsort(old["latest"])), 2),
        "totals": np.array([size, size, min(2**18, 1 << (size + 255).bit_length())]),
    }


def _combined(tokens: U64, key: int) -> U64:
    golden = 0x9E3779B97F4A7C15
    bits: U64 = (tokens ^ np.uint64((key + 1) * golden % 2**64)) * np.uint64(golden)
    return bits ^ (bits >> np.uint64(32))
