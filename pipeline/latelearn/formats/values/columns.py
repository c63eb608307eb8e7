"""The value rules for whole columns, which read each distinct value once.

The result is that of `flatten` on each row. Tables, data frames and batches of records come
this way.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache, partial, reduce
from itertools import chain, count, islice, repeat
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.features import Column, Features
from latelearn.formats.limits import MAX_DEPTH, MAX_ID_LENGTH, MAX_NAMES_LENGTH, MAX_ROW_WIDTH
from latelearn.formats.values.flatten import flatten
from latelearn.formats.values.rules import LARGEST_EXACT, feature_of, read_text
from latelearn.formats.values.spellings import Mark, shown
from latelearn.formats.values.tables import IrregularError, Table
from latelearn.jit.arrays import F64, I32

_NUMBERS = {float, int, bool, type(None)}
_SHORT_TEXT = 64  # characters
_SCALARS = {float, str, datetime, type(None)}


class Coded(NamedTuple):
    """A feature that has texts or dates."""

    columns: list[Column]  # sorted
    code: I32  # each row's place in `columns`
    value: F64


# One column of a table, where NaN is absent: numbers, or codes, or what its lists and objects hold.
Part = F64 | Coded | Features


def read_column(
    name: str,
    cells: Sequence[Any],
    read: Callable[[Any], Any] | None = None,
    ignore: Container[str] = (),
    decimal: Mark = "either",
) -> Part:
    """`read` says what one cell means, by default as `feature_of` does."""
    if (numbers := _numbers(cells)) is not None and are_ordinary(numbers):
        return numbers
    place: defaultdict[Any, int] = defaultdict(count().__next__)
    try:
        which = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    except TypeError:  # it has lists or objects
        return _nested(name, cells, ignore, decimal)
    if read is None:
        are_short = set(map(type, place)) <= {str, type(None)} and _are_short(place)
        read = (
            _short_text_reader(decimal) if are_short else partial(feature_of, name, decimal=decimal)
        )
    meanings = list(map(read, place))
    if not (kinds := set(map(type, meanings))) <= _SCALARS:
        return _nested(name, [meanings[i] for i in which.tolist()], ignore, decimal)
    if kinds <= _NUMBERS:
        read_numbers: F64 = np.array(meanings, np.float64)[which]
        return read_numbers
    columns, code, value = _coded(name, meanings, kinds)
    return Coded(columns, code[which], value[which])


def read_table(table: Any, rows: int, ignore: Container[str], decimal: Mark) -> Features:
    """From the `Table` of a batch's features. Raises `IrregularError` if a row may be bad."""
    if not isinstance(table, Table) or table.has_gaps:
        raise IrregularError
    columns = list(islice(table.columns(ignore), MAX_ROW_WIDTH + 1))
    if len(by_name := dict(columns)) < len(columns):
        raise IrregularError
    width, length = len(columns), sum(map(len, by_name))  # no row has more
    _check_size(width, length)
    if columns and all(type(cells[0]) in _NUMBERS for cells in by_name.values()):
        numbers = _numbers(reduce(iadd, by_name.values(), []))
        if numbers is not None and are_ordinary(numbers):
            return Features.from_matrix(list(by_name), numbers.reshape(-1, rows).T)
    parts = {}
    for name, cells in columns:
        part = parts[name] = read_column(name, cells, None, ignore, decimal)
        if isinstance(part, Features):
            width += np.diff(part.start).max()
            length += sum(map(len, {column.name for column in part.columns}))
            _check_size(width, length)
    return features_of(parts, rows)


def read_ids(cells: Sequence[Any]) -> list[str] | None:
    """Those of `id_of`, if they are all good strings or all integers."""
    kinds = set(map(type, cells))
    ids = list(map(str, cells)) if kinds == {int} else list(cells)
    is_usual = kinds in ({int}, {str}) and all(ids) and max(map(len, ids)) <= MAX_ID_LENGTH
    return ids if is_usual else None


def are_ordinary(numbers: Any) -> bool:
    """Whether an array's numbers stand for themselves: none is infinite, or may have been an id."""
    return not np.count_nonzero((numbers >= LARGEST_EXACT) | (numbers <= -LARGEST_EXACT))


def features_of(parts: Mapping[str, Part], rows: int) -> Features:
    """The columns side by side."""
    flat = {name: part for name, part in sorted(parts.items()) if not isinstance(part, Features)}
    columns: list[Column] = []
    code, value = np.empty((rows, len(flat)), np.int32), np.empty((rows, len(flat)))
    for place, (name, part) in enumerate(flat.items()):
        if isinstance(part, Coded):
            code[:, place], value[:, place] = part.code + len(columns), part.value
            columns += part.columns
        else:
            code[:, place], value[:, place] = len(columns), part
            columns.append(Column(name))
    start = np.arange(rows + 1, dtype=np.int64) * len(flat)
    features = Features(columns, start, code.ravel(), value.ravel()).keep(~np.isnan(value.ravel()))
    nested = [part for part in parts.values() if isinstance(part, Features)]
    return _beside([features, *nested]) if nested else features


def _check_size(width: int, names_length: int) -> None:
    if width > MAX_ROW_WIDTH or names_length > MAX_NAMES_LENGTH:
        raise IrregularError


def _numbers(cells: Sequence[Any]) -> F64 | None:
    if type(cells[0]) not in _NUMBERS:
        return None
    with suppress(OverflowError):
        with suppress(struct.error):  # the quickest way, which takes no text and no None
            numbers = np.empty(len(cells))
            struct.pack_into(f"{len(cells)}d", numbers.data, 0, *cells)
            return numbers
        if set(map(type, cells)) <= _NUMBERS:
            return np.fromiter(cells, np.float64, len(cells))
    return None


def _nested(name: str, cells: Sequence[Any], ignore: Container[str], decimal: Mark) -> Features:
    depth = min(1 + name.count("."), MAX_DEPTH // 2)
    return Features.from_dicts([flatten({name: cell}, ignore, decimal, depth) for cell in cells])


def _are_short(texts: Iterable[str | None]) -> bool:
    return max(map(len, filter(None, texts)), default=0) <= _SHORT_TEXT


@cache
def _short_text_reader(decimal: Mark) -> Callable[[str | None], Any]:
    """The same ids and categories come in batch after batch."""
    return lru_cache(1 << 16)(lambda text: None if text is None else read_text(text, decimal))


def _coded(name: str, meanings: list[Any], kinds: set[type]) -> Coded:
    """With a row for each of `meanings`."""
    columns = [Column(name)] * (float in kinds) + [Column(name, None, True)] * (datetime in kinds)
    texts = sorted(set(meanings) if kinds == {str} else {m for m in meanings if type(m) is str})
    code_of = dict(zip(texts, count(len(columns))))
    code = np.fromiter(map(code_of.get, meanings, repeat(-1)), np.int32, len(meanings))
    value = np.ones(len(meanings))
    for other in (code < 0).nonzero()[0].tolist():
        meaning = meanings[other]
        is_date = isinstance(meaning, datetime)
        code[other] = len(columns) - 1 if is_date else 0
        value[other] = meaning.timestamp() if is_date else meaning
    columns += map(tuple.__new__, repeat(Column), zip(repeat(name), texts, repeat(False)))
    return Coded(columns, code, value)


def _beside(parts: Sequence[Features]) -> Features:
    names: set[str] = set()
    for own in ({column.name for column in part.columns} for part in parts):
        if twice := names & own:
            raise RecordError("wrong_shape", f"two features have the path {shown(min(twice))}")
        names |= own
    firsts = np.cumsum([0, *(len(part.columns) for part in parts[:-1])], dtype=np.int32)
    row = np.concatenate([np.repeat(np.arange(len(p)), np.diff(p.start)) for p in parts])
    order = np.argsort(row, kind="stable")
    return Features.from_entries(
        list(chain.from_iterable(part.columns for part in parts)),
        np.sum([part.start for part in parts], axis=0),
        np.concatenate([p.column + first for p, first in zip(parts, firsts, strict=True)])[order],
        np.concatenate([part.value for part in parts])[order],
    )
