"""A recording as Arrow tables: the predictions, and each row as the model got it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from latelearn.backtesting.recording import Recorded, Recording
from latelearn.errors import DataError
from latelearn.formats.features import Column, Features
from latelearn.formats.labels import label_text
from latelearn.formats.limits import MAX_ROW_WIDTH
from latelearn.jit.arrays import F64, I64

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MOMENT = pa.timestamp("us", "UTC")
_LIST = pa.list_(pa.string())
_OWN = ("id", "time", "label", "label_time")
_GROUP_BYTES = 32 << 20  # of a Parquet file's row groups


class Tables:
    """Ids have the type `id_type`, or by default are integers if they all look it.

    Times are dates, or else numbers in the unit of `time_unit` seconds.
    """

    def __init__(self, recording: Recording, time_unit: float | None, id_type: Any = None) -> None:
        self._recording, self._time_unit = recording, time_unit
        if id_type is None:
            are_integers = all(all(map(_INTEGER.fullmatch, part.ids)) for part in recording)
            id_type = pa.int64() if are_integers else pa.string()
        self._id_type, self._classes = id_type, recording.scores.classes

    def predictions(self, positive: int) -> Any:
        return pa.concat_tables(self._predictions(part, positive) for part in self._recording)

    def examples(self) -> Iterator[Any]:
        """Some rows at a time. Repeats are left out, since the model does not learn from them."""
        types = self._feature_types()
        of_entities = sorted({name for part in self._recording for name in part.entity_values})
        has_weights = any((part.answers.weight != 1).any() for part in self._recording)
        own = (*_OWN, "weight") if has_weights else _OWN
        for part in self._recording:
            columns = {
                "id": pa.array(part.ids, pa.string()).cast(self._id_type),
                "time": self._times(part.times),
                "label": self._labels(part.answers.target),
                "label_time": self._times(part.label_times),
            }
            if has_weights:
                columns["weight"] = pa.array(part.answers.weight)
            present = dict(by_name(part.features))
            for name, kind in types.items():
                shown = f"features.{name}" if name in own else name
                columns[shown] = _feature(part.features, present.get(name), kind)
            absent = np.full(len(part.ids), np.nan)
            columns |= {n: _numbers(part.entity_values.get(n, absent)) for n in of_entities}
            yield pa.table(columns).filter(~part.is_repeat)

    def write_examples(self, path: Path) -> None:
        parts = self.examples()
        group = [next(parts)]
        with pq.ParquetWriter(path, group[0].schema) as writer:
            for part in parts:
                if sum(each.nbytes for each in group) > _GROUP_BYTES:
                    writer.write_table(pa.concat_tables(group))
                    group = []
                group.append(part)
            writer.write_table(pa.concat_tables(group))

    def _predictions(self, part: Recorded, positive: int) -> Any:
        answer = part.answers.answer
        columns = {"prediction": self._labels(answer[:, 0])}
        if self._classes is None:
            columns |= {"low": _numbers(answer[:, 1]), "high": _numbers(answer[:, 2])}
        numbers = {"probability": positive} if positive >= 0 else {}
        if self._classes and len(self._classes) > 2:
            numbers |= {f"probability_{label_text(c)}": n for n, c in enumerate(self._classes)}
        for name, number in numbers.items():
            columns[name] = pa.array(part.chances(number), mask=np.isnan(answer[:, 0]))
        if part.is_explored is not None:
            columns["explored"] = pa.array(part.is_explored)
        return pa.table({"id": pa.array(part.ids, pa.string()).cast(self._id_type), **columns})

    def _labels(self, numbers: F64) -> Any:
        if (classes := self._classes) is None:
            return _numbers(numbers)
        is_uniform = len(set(map(type, classes))) == 1
        choices = (
            pa.array(classes) if is_uniform else pa.array(map(label_text, classes), pa.string())
        )
        return choices.take(_numbers(numbers).cast(pa.int64()))

    def _times(self, seconds: F64) -> Any:
        if self._time_unit is None:
            return _moments(seconds)
        return _numbers((seconds / self._time_unit).round(6))

    def _feature_types(self) -> dict[str, Any]:
        """A feature with values of several types is text, or a list if a row has several."""
        seen: defaultdict[str, set[Any]] = defaultdict(set)
        for part in self._recording:
            features = part.features
            kinds = np.array(
                [2 if text is not None else date for _, text, date in features.columns]
            )
            for name, (rows, entries) in by_name(features):
                own = np.unique(kinds[features.column[entries]]).tolist()
                seen[name] |= {(pa.float64(), _MOMENT, pa.string())[kind] for kind in own}
                seen[name] |= {_LIST} if (rows[1:] == rows[:-1]).any() else set()
            if len(seen) > MAX_ROW_WIDTH:
                raise DataError(f"the examples would have over {MAX_ROW_WIDTH:,} columns")
        return {
            name: _LIST if _LIST in own else own.pop() if len(own) == 1 else pa.string()
            for name, own in sorted(seen.items())
        }


def by_name(features: Features) -> Iterator[tuple[str, tuple[I64, I64]]]:
    """For each feature that is present, the rows that have it, and their entries."""
    number = {name: n for n, name in enumerate(dict.fromkeys(c.name for c in features.columns))}
    owner = np.array([number[c.name] for c in features.columns], np.int32)[features.column]
    rows = np.repeat(np.arange(len(features)), np.diff(features.start))
    ends = np.cumsum(np.bincount(owner, minlength=len(number)))
    for name, entries in zip(number, np.split(owner.argsort(kind="stable"), ends), strict=False):
        if len(entries):
            yield name, (rows[entries], entries)


def _feature(features: Features, present: tuple[I64, I64] | None, kind: Any) -> Any:
    size = len(features)
    if present is None:
        return pa.nulls(size, kind)
    rows, entries = present
    if kind in (pa.float64(), _MOMENT):
        values = np.full(size, np.nan)
        values[rows] = features.value[entries]
        return _moments(values) if kind == _MOMENT else _numbers(values)
    columns = map(features.columns.__getitem__, features.column[entries].tolist())
    texts = pa.array(map(_text, columns, features.value[entries].tolist()), pa.string())
    start = np.searchsorted(rows, np.arange(size + 1))
    is_absent = np.diff(start) == 0
    if kind == _LIST:
        return pa.ListArray.from_arrays(start, texts, mask=pa.array(is_absent))
    return texts.take(pa.array(start[:-1], mask=is_absent))


def _text(column: Column, value: float) -> str:
    if column.category is not None:
        return column.category
    if column.is_date:
        return datetime.fromtimestamp(value, UTC).isoformat()
    return str(value).removesuffix(".0")


def _numbers(values: F64 | Sequence[float]) -> Any:
    return pa.array(values, mask=np.isnan(values))


def _moments(seconds: F64) -> Any:
    return _numbers(np.rint(seconds * 1e6)).cast(pa.int64(), safe=False).cast(_MOMENT)
