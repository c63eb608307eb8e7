"""The features of a batch of rows, held by column so that no later step loops in Python."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, compress, count, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from latelearn.jit.arrays import F64, I32, I64, Array, Bools
from latelearn.jit.compiled import kernel

# A value that is present: a number, a text, a moment with its zone, or several different texts.
Present = float | str | datetime | tuple[str, ...]
Value = Present | None
_Key = str | tuple[str, str | None, bool]  # a number's name, or the fields of a `Column`
_T = TypeVar("_T")
_FEW_COLUMNS = 256


class Column(NamedTuple):
    """A numeric feature, a date, or one text of a feature. A list's texts share one name."""

    name: str
    category: str | None = None
    is_date: bool = False


@dataclass(frozen=True, slots=True)
class Features:
    """Sparse rows. Row r holds entries `start[r]` to `start[r + 1]`; absent features have none.

    `columns` is sorted, and so are the entries of a row, which makes key order irrelevant.
    A column need not occur in any row.
    """

    columns: Sequence[Column]
    start: I64
    column: I32
    value: F64  # never NaN; 1 for a category, and seconds since 1970 for a date
    _derived: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.start) - 1

    def derived(self, work_out: Callable[..., _T], *arguments: Hashable) -> _T:
        """`work_out(columns, *arguments)`, once for all the pieces that share a batch's ids."""
        if (key := (work_out, *arguments)) not in self._derived:
            self._derived[key] = work_out(self.columns, *arguments)
        result: _T = self._derived[key]
        return result

    @classmethod
    def from_matrix(cls, names: Sequence[str], matrix: Array) -> Self:
        """From numbers by [row, name], where NaN is absent."""
        rows, width = matrix.shape
        if len(names) < width:
            raise ValueError(f"{width} columns have only {len(names)} names")
        columns, order = _in_order(tuple(names[:width]))
        start = np.empty(rows + 1, np.int64)
        column, value = np.empty(rows * width, np.int32), np.empty(rows * width)
        size = _pack(np.require(matrix, np.float64, ["C", "A", "W"]), order, start, column, value)
        return cls(columns, start, column[:size], value[:size])

    @classmethod
    def from_entries(cls, columns: Sequence[Column], start: I64, column: I32, value: F64) -> Self:
        """From sparse rows with distinct columns in any order, where NaN is absent."""
        order = sorted(range(len(columns)), key=lambda i: _sort_key(columns[i]))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order), dtype=np.int32)
        result = cls([columns[i] for i in order], start, rank[column], np.empty(len(value)))
        scratch = np.empty((2, len(value)), np.int64)
        ends = np.zeros(len(order) + 1, np.int64)
        _sort_rows(start, result.column, value, result.value, ends, scratch, start.copy())
        return result.keep(~np.isnan(result.value))

    @classmethod
    def from_dicts(cls, rows: Sequence[Mapping[str, Value]]) -> Self:
        """From flat dicts, where None and NaN are absent."""
        lengths = list(map(len, rows))
        keys: list[_Key] = list(chain.from_iterable(rows))
        values: list[Any] = list(chain.from_iterable([row.values() for row in rows]))
        if any(issubclass(kind, (str, datetime, tuple)) for kind in set(map(type, values))):
            start, keys, values = _entries(rows)
        elif rows and keys == (names := list(rows[0])) * len(rows) and len(set(lengths)) == 1:
            return cls.from_matrix(names, np.array(values, np.float64).reshape(len(rows), -1))
        else:
            start = np.cumsum([0, *lengths], dtype=np.int64)
        index: defaultdict[_Key, int] = defaultdict(count().__next__)
        column = np.fromiter(map(index.__getitem__, keys), np.int32, len(keys))
        columns = [Column(key) if isinstance(key, str) else Column(*key) for key in index]
        return cls.from_entries(columns, start, column, np.array(values, np.float64))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        columns, column = parts[0].columns, [part.column for part in parts]
        if any(part.columns != columns for part in parts):
            columns, column = _merged(parts)
        lengths = np.concatenate([[0], *(np.diff(part.start) for part in parts)])
        value = np.concatenate([part.value for part in parts])
        return cls(columns, np.cumsum(lengths), np.concatenate(column), value)

    def to_dicts(self) -> list[dict[str, Present]]:
        """What `from_dicts` takes. A list with one text comes back as that text."""
        names = np.array([c.name for c in self.columns], object)[self.column].tolist()
        values = self.value.tolist()
        is_number = np.array([c[1:] == (None, False) for c in self.columns], np.bool_)
        for i in np.flatnonzero(~is_number[self.column]).tolist():
            _, text, is_date = self.columns[self.column[i]]
            values[i] = datetime.fromtimestamp(values[i], UTC) if is_date else text
        return [_row(names[a:b], values[a:b]) for a, b in pairwise(self.start.tolist())]

    def keep(self, entries: Bools) -> Self:
        """The same rows, with only the chosen entries."""
        if entries.all():
            return self
        kept_before = np.concatenate(([0], np.cumsum(entries)))
        kept = kept_before[self.start], self.column[entries], self.value[entries]
        return type(self)(self.columns, *kept, self._derived)

    def between(self, first: int, stop: int) -> Self:
        """Rows `first` up to `stop`."""
        start = self.start[first : stop + 1]
        return self._part(start - start[0], slice(start[0], start[-1]))

    def take(self, rows: I64) -> Self:
        return self._part(*gather(self.start, rows))

    def _part(self, start: I64, entries: slice | I64) -> Self:
        """Ids are columns, and those of other rows are left behind."""
        columns, column = self.columns, self.column[entries]
        if len(columns) <= _FEW_COLUMNS + len(column) // 2:
            return type(self)(columns, start, column, self.value[entries], self._derived)
        used, position = np.unique(column, return_inverse=True)
        columns = list(map(columns.__getitem__, used.tolist()))
        return type(self)(columns, start, position.astype(np.int32), self.value[entries])


def plain_among(columns: Sequence[Column]) -> list[int]:
    """The places of the numbers and dates."""
    return [i for i, column in enumerate(columns) if column[1] is None]


def gather(start: I64, rows: I64) -> tuple[I64, I64]:
    """For some rows of a sparse table: where each starts once packed, and their entries."""
    lengths = start[rows + 1] - start[rows]
    packed = np.concatenate(([0], np.cumsum(lengths)))
    return packed, np.repeat(start[rows] - packed[:-1], lengths) + np.arange(packed[-1])


@lru_cache(8)
def _in_order(names: tuple[str, ...]) -> tuple[list[Column], I64]:
    order = sorted(range(len(names)), key=names.__getitem__)
    return [Column(names[i]) for i in order], np.array(order, np.int64)


@kernel
def _pack(matrix: F64, order: I64, start: I64, column: I32, value: F64) -> int:
    """List the numbers that are present, and return how many they are."""
    size = start[0] = 0
    for row in range(len(matrix)):
        for place in range(len(order)):
            column[size], value[size] = place, matrix[row, order[place]]
            size += not math.isnan(value[size])
        start[row + 1] = size
    return size


def _sort_key(column: Column) -> tuple[str, bool, str, bool]:
    return column.name, column.category is not None, column.category or "", column.is_date


def _merged(parts: Sequence[Features]) -> tuple[list[Column], list[I32]]:
    """Only the columns in use, or a queue that never empties would gather every id there is."""
    used = [np.bincount(part.column, minlength=len(part.columns)) > 0 for part in parts]
    own = [list(compress(p.columns, u.tolist())) for p, u in zip(parts, used, strict=True)]
    distinct = dict.fromkeys(chain(*own))  # in sorted runs, which are quick to merge
    try:
        columns = sorted(distinct)
    except TypeError:  # a name has both numbers and texts
        columns = sorted(distinct, key=_sort_key)
    rank = dict(zip(columns, count()))
    return columns, [
        np.fromiter(map(rank.__getitem__, kept), np.int32, len(kept))[(u.cumsum() - 1)[part.column]]
        for part, u, kept in zip(parts, used, own, strict=True)
    ]


def _entries(rows: Sequence[Mapping[str, Value]]) -> tuple[I64, list[_Key], list[float | None]]:
    start = [0]
    keys: list[_Key] = []
    values: list[float | None] = []
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                keys.append((name, value, False))
                values.append(1.0)
            elif isinstance(value, tuple):
                keys += [(name, text, False) for text in value]
                values += [1.0] * len(value)
            elif isinstance(value, datetime):
                keys.append((name, None, True))
                values.append(value.timestamp())
            else:
                keys.append(name)
                values.append(value)
        start.append(len(keys))
    return np.array(start, np.int64), keys, values


def _row(names: list[str], values: list[Any]) -> dict[str, Present]:
    row = dict(zip(names, values, strict=True))
    if len(row) < len(names):
        for name, entries in groupby(zip(names, values, strict=True), itemgetter(0)):
            if len(texts := tuple(text for _, text in entries)) > 1:
                row[name] = texts
    return row


@kernel
def _sort_rows(
    start: I64, column: I32, value: F64, sorted_value: F64, ends: I64, scratch: I64, cursor: I64
) -> None:
    """Sort each row by column in linear time: bucket all entries by column, then deal them back."""
    entry_of, row_of = scratch[0], scratch[1]
    for entry in range(len(column)):
        ends[column[entry] + 1] += 1
    for c in range(1, len(ends)):
        ends[c] += ends[c - 1]
    for row in range(len(start) - 1):
        for entry in range(start[row], start[row + 1]):
            place = ends[column[entry]]
            ends[column[entry]] += 1
            entry_of[place], row_of[place] = entry, row
    c = 0
    for place in range(len(column)):
        while place >= ends[c]:
            c += 1
        target = cursor[row_of[place]]
        cursor[row_of[place]] += 1
        column[target], sorted_value[target] = c, value[entry_of[place]]
