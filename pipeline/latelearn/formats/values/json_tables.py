"""The fast path for JSON: records go into structs, which have the keys of earlier records.

They are parsed a few at a time, and a text that comes again is let go at once. Most of a batch's
objects then come and go within the processor's cache.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import attrgetter, iadd
from types import NoneType
from typing import Any

import msgspec

from latelearn.formats.events import Record, are_small
from latelearn.formats.values.structs import struct_of
from latelearn.formats.values.tables import Table, as_table

_AT_A_TIME = 128  # records
_MOST_EXPECTED = 512  # keys, of all a record's objects together
_FEW_TEXTS, _MOSTLY = 1024, 0.9  # beyond these, a column's texts are taken never to come again
_TEXTS = {str, NoneType}

_Keys = dict[str, "_Keys"]  # each with those of its own object, if it has one


class JsonTables:
    def __init__(self) -> None:
        self._keys: _Keys = {}
        self._decode: Callable[[Any], Any] | None = None

    def expect(self, table: Table) -> None:
        keys = _with_keys_of(table, self._keys)
        self._keys = keys if _count(keys) <= _MOST_EXPECTED else {}
        self._struct = struct = _struct(self._keys)
        self._decode = None if struct is dict else msgspec.json.Decoder(struct).decode

    def read(self, records: Sequence[Record]) -> Table | None:
        """None if a record has a new key, is too large or is not JSON."""
        if self._decode:
            with suppress(ValueError, RecursionError):
                objects = _Objects(self._struct)
                for first in range(0, len(records), _AT_A_TIME):
                    some = records[first : first + _AT_A_TIME]
                    if not are_small(values := list(map(attrgetter("value"), some)), some):
                        return None
                    objects.extend(list(map(self._decode, values)))
                return objects.table(1)
        return None


class _Cells:
    """A column of anything but structs."""

    def __init__(self) -> None:
        self._cells: list[Any] = []
        self._texts: dict[str | None, str | None] = {}
        self._may_recur = True

    def extend(self, new: list[Any]) -> None:
        self._may_recur &= len(self._texts) < max(_FEW_TEXTS, _MOSTLY * len(self._cells))
        are_texts = self._may_recur and type(new[0]) is str and set(map(type, new)) <= _TEXTS
        self._cells += map(self._texts.setdefault, new, new) if are_texts else new

    def column(self, depth: int) -> Table | list[Any]:
        return self._cells if (table := as_table(self._cells, depth)) is None else table


class _Objects:
    """The columns of structs of one kind."""

    def __init__(self, struct: Any) -> None:
        self._struct, self._rows, self._gaps = struct, 0, 0
        self._columns: list[_Cells | _Objects] = [
            _Cells() if kind in (Any, dict) else _Objects(kind) for kind in struct.kinds.values()
        ]

    def extend(self, new: list[Any]) -> None:
        self._rows += len(new)
        if not all(new):
            self._gaps += new.count(None)
            new = [each or self._struct() for each in new]
        cells: list[Any] = reduce(iadd, map(msgspec.structs.astuple, new), [])
        for place, column in enumerate(self._columns):
            column.extend(cells[place :: len(self._columns)])

    def column(self, depth: int) -> Table | list[Any]:
        return self.table(depth) if self._gaps < self._rows else [None] * self._rows

    def table(self, depth: int) -> Table:
        columns = (each.column(depth + 1) for each in self._columns)
        table = Table(zip(self._struct.kinds, columns, strict=True))
        table.has_gaps = self._gaps > 0
        return table


def _with_keys_of(table: Table, known: _Keys) -> _Keys:
    return known | {
        key: _with_keys_of(inner, known.get(key, {})) if isinstance(inner, Table) else {}
        for key, inner in table.items()
    }


def _count(keys: _Keys) -> int:
    return len(keys) + sum(map(_count, keys.values()))


def _struct(keys: _Keys) -> Any:
    return struct_of({key: _struct(inner) if inner else Any for key, inner in keys.items()})
