"""The join of format 2, which had keys of 128 bits, no finished ids, and a fixed wait."""

from typing import Any

import numpy as np

from latelearn.jit.arrays import State, prefixed, section

_DEFAULT_MAX_AGE = 30 * 86400.0
_ACTIONS, _BY_POSITION = 4 | 8 | 16, 4
_NEW_COUNTERS = ["rows_repeated", "ids_forgotten", "labels_withdrawn"]
_NEW_COUNTERS += ["rows_unknown", "rows_declined", "rows_explored"]
_RENAMED = {
    "rows.slot": "rows.indices",
    "rows.slot_value": "rows.values",
    "rows.memo": "rows.context",
}


def limits(old: Any) -> Any:
    """Nothing says whether 30 days had been asked for. They are taken for the default."""
    max_age = None if old["max_age"] == _DEFAULT_MAX_AGE else old["max_age"]
    return old | {"max_age": max_age, "kept_rows": old.get("remembered_ids", 20_000)}


def read_until(state: State) -> list[float] | None:
    time = float(state["join.clock"][0])
    return [time, time] if np.isfinite(time) else None


def checkpoint(state: State) -> State:
    clock = np.zeros(14)
    clock[:2] = state["join.clock"][0]
    clock[2:4] = state["join.clock"][3:5].clip(0)  # its pace
    clock[6] = 3 * np.isfinite(clock[0])  # the records that have agreed with it
    new: State = {f"counters.{name}": np.zeros(1, np.int64) for name in _NEW_COUNTERS}
    new |= {f"next_serial.{name}": np.zeros(1, np.int64) for name in ("expired", "ids")}
    new |= {"counters.rows": state["scores.counts"][:1], "clock": clock}
    new |= {"delays": np.zeros(35), "loaded_until": np.full(2, -np.inf)}
    return state | prefixed("join", new)


def model_file(waiting: State) -> State:
    """Nothing says whether its ids were row numbers, so they make no repeats."""
    waiting = change(waiting) | {"delays": np.zeros(35)}
    waiting["rows.flags"] = waiting["rows.flags"] | 1 | _BY_POSITION
    waiting["finished.removed"] = waiting["finished.serial"][waiting["finished.flags"] & 256 == 0]
    return waiting


def change(old: State) -> State:
    new = {_RENAMED.get(name, name): array for name, array in old.items()}
    for queue in ("rows", "early", "scheduled", "finished"):
        new[f"{queue}.key"] = old[f"{queue}.key"][:, 0].copy()
        new[f"{queue}.dated"] = np.full(len(old[f"{queue}.key"]), -np.inf)
    new["scheduled.key"] ^= (old["scheduled.flags"] & _ACTIONS).astype(np.uint64)
    is_deferred = old["scheduled.flags"] & 4 != 0
    new["scheduled.dated"][is_deferred] = old["scheduled.time"][is_deferred]
    new["rows.dated"], new["early.dated"] = old["rows.value"], old["early.time"]
    new["rows.value"] = (old["rows.entries"] + old["rows.tokens"]).astype(np.float64)
    empty = {name: array[:0] for name, array in section("early", new).items()}
    blocks: State = {"ids": np.zeros((0, 128), np.uint64), "tags": np.zeros((0, 128), np.uint8)}
    return new | prefixed("expired", empty) | prefixed("ids", empty | blocks)
