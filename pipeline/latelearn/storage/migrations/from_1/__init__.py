"""Format 1 in the terms of format 2."""

from typing import Any

import numpy as np

from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.jit.arrays import State, prefixed, section
from latelearn.storage.migrations.from_1.scores import scores_from_format_1, signals_from_format_1

Migrated = tuple[Any, State]


def _predictor_1(header: Any, model: State, lessons: Any = ()) -> Migrated:
    rest = {"correction": np.array([0.0, -1.0, 0.0]), "lessons": np.array(lessons, np.int64)}
    return header | {"model_format": 1}, prefixed("model", model) | prefixed("late_positives", rest)


def model(header: Any, arrays: State) -> Migrated:
    header, arrays = _predictor_1(header, arrays)
    return {"predictor": header}, arrays


def checkpoint(header: Any, arrays: State) -> Migrated:
    learner, scores = header["learner"], section("scores", arrays)
    predictor, own = _predictor_1(learner["predictor"], section("model", arrays), scores["learnt"])
    counters = dict(zip(_COUNTERS_1, arrays["join.totals"], strict=False))
    counters |= dict.fromkeys(_COUNTERS_SINCE_1, 0) | {"labels": scores["totals"][1]}
    serials = dict(zip(("rows", "early", "finished"), arrays["join.serials"], strict=True))
    join = prefixed("counters", _singles(counters))
    join |= prefixed("next_serial", _singles(serials | {"scheduled": 0}))
    # That clock may be far ahead, so the next record sets it.
    join["clock"] = np.array([-np.inf, -np.inf, -np.inf, 0, 0, 0])
    join["sample_share"] = np.ones(1)
    join |= {"positive_delays": np.zeros(96), "negative_pacing": np.array([0, 0, 0, 0, np.nan])}
    delays = {"counts": scores["delays"], "sum": scores["sums"][1:], "by_outcome": np.zeros((0, 0))}
    return header | {"learner": learner | {"predictor": predictor}}, (
        prefixed("predictor", own)
        | prefixed("join", join)
        | prefixed("scores", scores_from_format_1(scores))
        | prefixed("signals", signals_from_format_1(section("signals", arrays)))
        | prefixed("delays", delays)
    )


def change(change: State, labels: list[Label], spec: Any) -> State:
    rows, early, finished = (section(name, change) for name in ("waiting", "early", "finished"))
    probabilities, count = rows["probabilities"], len(rows["serial"])
    answer = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), np.nan)
    payload = {name: rows[name] for name in ("slot", "memo", "probabilities")} | {
        "entries": rows["length"],
        "slot_value": rows["value"],
        "tokens": np.zeros(count, np.int64),
        "token": np.zeros(0, np.uint64),
        "answer": answer[:, None],
        "baselines": np.column_stack((rows["note"], np.zeros(count))),
    }
    codes = np.array(list(map(code_of, labels)))
    nothing = {name: array[:0] for name, array in early.items()}
    has_expired = finished["note"][:, 0] != 0
    return (
        prefixed("rows", _entries_1(rows, rows["time"], 0) | payload)
        | prefixed("early", _entries_1(early, codes[early["note"][:, 0]], early["note"][:, 1]))
        | prefixed("scheduled", _entries_1(nothing, np.nan, 0))
        | prefixed("finished", _entries_1(finished, np.nan, 64 * has_expired))
    )


def _entries_1(old: State, value: Any, flags: Any) -> State:
    size = len(old["serial"])
    return {name: old[name] for name in ("key", "time", "serial")} | {
        "value": np.full(size, value, np.float64),
        "flags": np.full(size, flags, np.int32),
        "removed": old["struck"],
    }


def _singles(numbers: dict[str, Any]) -> State:
    return {name: np.array([number], np.int64) for name, number in numbers.items()}


_COUNTERS_1 = (
    *("rows_expired_by_age", "rows_expired_by_count", "rows_replaced"),
    *("labels_early", "labels_repeated", "labels_orphaned"),
)
_COUNTERS_SINCE_1 = (
    *("labels_corrected", "labels_after_expiry", "corrections_unmatched"),
    *("rows_off_clock", "labels_deferred"),
)
