"""The features stage of format 2, where a derived column's category spelt its role after a NUL."""

from collections import defaultdict
from datetime import datetime
from typing import Any

import numpy as np

from latelearn.features.spelling import text_of
from latelearn.formats.values.rules import read_text
from latelearn.jit.arrays import State, enlarged, prefixed

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_RENAMED = {"slots.": "vocabulary.", "labels.": "target_encoder.", "sample.slot": "sample.indices"}
_MANY_USES = 1000


def migrated(header: Any, arrays: State) -> tuple[Any, State]:
    columns = [_input(name, category) for name, category, *_ in header["columns"]]
    is_older = arrays.pop("began_in_format_1").any()
    spellings = _spellings(columns if is_older else _read_otherwise_now(columns))
    arrays["labels.values"] = enlarged(arrays["labels.values"], 0, 3)
    return header | {"columns": columns, "spellings": spellings}, renamed(arrays, _RENAMED)


def renamed(arrays: State, beginnings: dict[str, str]) -> State:
    """The first of the `beginnings` that a name has is replaced."""

    def new(name: str) -> str:
        old = next(filter(name.startswith, beginnings), None)
        return name if old is None else beginnings[old] + name.removeprefix(old)

    return {new(name): array for name, array in arrays.items()}


def of_format_1(indices: int) -> State:
    """Format 1 had no such stage. It counted no uses, so no index is taken for a stray."""
    none, empty = np.zeros(indices, np.int64), np.zeros(0, np.int64)
    uses = {"uses": none, "earlier_uses": none + _MANY_USES, "idle": none, "share": none * 0.0}
    table: State = {
        "key": empty.astype(np.uint64),
        "values": np.zeros((0, 2), np.float32),
        "used": empty,
    }
    numbers = "seen", "weight", "mean", "squares", "scale", "limit", "restarts"
    scaler: State = {name: np.zeros(1) for name in numbers} | {"guard": np.zeros((1, 24))}
    scaler |= {name: np.zeros(1, np.bool_) for name in ("is_category", "is_special")}
    sample: State = {name: np.zeros(1, np.int64) for name in ("start", "token_start", "next")}
    sample |= {"slot": empty.astype(np.int32), "value": empty * 0.0, "token": table["key"]}
    return (
        {"counts": np.array([0, 0, 64, 1, 0, 0]), "time": np.zeros(1)}
        | {"began_in_format_1": np.array([True]), "labels.totals": np.array([0, 0, 256])}
        | prefixed("slots", uses)
        | prefixed("labels", table | prefixed("targets", scaler))
        | prefixed("sample", sample)
    )


def _input(name: str, category: str | None) -> tuple[str, str, str | None, int | str]:
    if category is None or not category.startswith("\0"):
        return name, "number" if category is None else "category", category, 0
    part = category[1:]
    if part in _WEEKDAYS:
        return name, "weekday", None, _WEEKDAYS.index(part)
    if part.startswith("for "):
        return name, "distance", None, part.removeprefix("for ")
    if part[-1:].isdigit():
        role, _, number = part.rpartition(" ")
        return name, role or "bucket", None, int(number)
    return name, part or "free", None, 0


def _read_otherwise_now(columns: list[Any]) -> list[Any]:
    """Those of the features whose few categories were texts such as `$5` or `14:30:00`."""
    names = {
        name
        for name, _, text, _ in columns
        if text is not None
        and isinstance(value := read_text(text), float | datetime)
        and text != text_of(value)  # as a list's item or `--category` gave it
        and not text.isdigit()
    }
    names -= {name for name, role, _, _ in columns if role == "other"}
    return [column for column in columns if column[0] in names]


def _spellings(columns: list[Any]) -> dict[str, Any]:
    """In format 1 a string was a category, even if it spelt a number or a date."""
    aliases, spelt = defaultdict[str, dict[str, str]](dict), defaultdict[str, list[str]](list)
    for name, _, text, _ in columns:
        value = None if text is None else read_text(text)
        if isinstance(value, float | datetime):
            spelt[name].append(text)
            value = text_of(value)
        if isinstance(value, str):
            aliases[name].setdefault(value, text)
            aliases[name][text] = text
    numbers = {name for name, role, _, _ in columns if role == "number"}
    overflowed = {name for name, role, _, _ in columns if role == "bucket"}
    found = {}
    for name, own in aliases.items():
        texts = spelt[name]
        is_code = all(map(str.isdigit, texts))
        # A feature that also came as numbers, or that overflowed with prices or dates, is better
        # read as what it spells.
        is_text = bool(texts) and name not in numbers and (is_code or name not in overflowed)
        is_padded = is_text and name in overflowed and len(set(map(len, texts))) == 1
        found[name] = {
            "is_text": is_text,
            "aliases": {read: text for read, text in own.items() if read != text},
            "digits": len(texts[0]) if is_padded else 0,
        }
    return {name: spelling for name, spelling in found.items() if any(spelling.values())}
