"""A model of format 2 held its entities' histories. They become a store, and it has no windows.

A table had one entry for each entity, one for each of its numbers, and one for each number's pooled
spread. Their keys were hashes that can be undone.
"""

from typing import Any

import numpy as np

from latelearn.formats.hashes import FEATURE_SHIFT, feature_of, hashed
from latelearn.jit.arrays import U64, Array, State, prefixed, section, without

_OLD = "features.entities"
_GOLDEN = 0x9E3779B97F4A7C15
_HEADER, _ROWS, _LEVEL = 1, 2, 40  # the tags of cells
_NUMBERS = 32


def split(predictor: Any, arrays: State) -> tuple[Any, State, State]:
    """Of a predictor that is otherwise migrated: the store's header and arrays, and its own."""
    spec = predictor["spec"]
    if not (entities := spec.get("entity")):
        return None, {}, arrays
    spec["windows"] = ["none"]
    numbers = [name for name, role, *_ in predictor["columns"] if role == "distance"]
    numbers = list(dict.fromkeys(numbers))[:_NUMBERS]
    wanted = [
        [argument, role, "all", name] if role == "distance" else [name, role]
        for name, role, _, argument in predictor["columns"]
        if role in ("count", "gap", "pace", "distance")
    ]
    names = {"in_rows": False, "has_classes": spec["task"] == "classification"}
    header = {
        "names": names | {"entities": entities, "numbers": numbers},
        "selections": [{"entities": entities, "windows": ["none"], "values": wanted}],
    }
    histories, pooled = _histories(section(_OLD, arrays), entities, numbers)
    now = arrays["features.time"][0]
    store: State = {
        "totals": np.array([0, 0, 0, now, now, -1]),
        "codes": np.full(16, np.nan),
        "labels": np.zeros((17, 4)),
        "delays": np.zeros((17, 512), np.float32),
        "quantiles": np.zeros(4),
        "pooled": pooled,
        "sample": np.full((128, _NUMBERS), np.nan, np.float32),
        "filled": np.zeros((16, 2, 8), np.int64),
        "marks": np.zeros(2, np.int64),
    }
    return header, store | prefixed("histories", histories), without(_OLD, arrays)


def waiting_rows(arrays: State) -> State:
    """The store has no note of them, so their labels count only in the model."""
    rows = {"rows.entity_notes": np.zeros((len(arrays["rows.key"]), 0), np.uint64)}
    return arrays | rows


def _histories(old: State, entities: list[str], numbers: list[str]) -> tuple[State, Array]:
    keys, values, pooled = old["key"], old["values"], np.zeros((16, _NUMBERS, 2))
    parts = []  # each has keys, a tag, times and four numbers
    for kind, entity in enumerate(entities):
        tokens = _first_of(keys, 0)
        is_own = tokens >> np.uint64(FEATURE_SHIFT) == feature_of(entity)
        count, time, quick_gap, usual_gap = values[is_own].T
        span = np.exp(usual_gap) * (count - 1)  # no more is known of when its rows came
        parts.append((keys[is_own], _HEADER, time, (quick_gap, usual_gap, kind, 0)))
        parts.append((keys[is_own], _ROWS, time, (span, count, 0, 0)))
        for number, name in enumerate(numbers):
            both = _combined(np.array([hashed(name)], np.uint64), feature_of(entity))
            pooled[kind, number] = values[keys == both][:, [0, 2]].sum(axis=0)
            owners = _combined(_first_of(keys, int(both[0])), 0)
            is_level = np.isin(owners, keys[is_own])
            count, level, spread, run = values[is_level].T
            parts.append((owners[is_level], _LEVEL + number, level, (count, spread, run, 0)))
    key = np.concatenate([part[0] for part in parts])
    order, (distinct, size) = np.argsort(key, kind="stable"), np.unique(key, return_counts=True)
    tag = np.concatenate([np.full(len(part[0]), part[1], np.uint8) for part in parts])
    data = np.concatenate([np.stack(np.broadcast_arrays(*part[3]), 1) for part in parts])
    histories: State = {
        "key": distinct,
        "size": size.astype(np.int32),
        "used": np.zeros(len(size), np.int64),
        "tag": tag[order],
        "time": np.concatenate([part[2] for part in parts])[order],
        "data": data[order].astype(np.float32),
    }
    return histories, pooled


def _combined(first: U64, second: int) -> U64:
    bits = (first ^ np.uint64((second + 1) * _GOLDEN % 2**64)) * np.uint64(_GOLDEN)
    mixed: U64 = bits ^ bits >> np.uint64(32)
    return mixed


def _first_of(keys: U64, second: int) -> U64:
    """The inverse of `_combined`."""
    bits = (keys ^ keys >> np.uint64(32)) * np.uint64(pow(_GOLDEN, -1, 2**64))
    return bits ^ np.uint64((second + 1) * _GOLDEN % 2**64)
