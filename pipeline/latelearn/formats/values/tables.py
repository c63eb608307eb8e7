"""A batch of objects turned about: one object, whose values are columns."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, repeat
from operator import iadd, itemgetter
from types import NoneType
from typing import Any

import msgspec

from latelearn.formats.limits import MAX_DEPTH, MAX_NAME_LENGTH
from latelearn.formats.values.structs import struct_of

_DEEPEST = MAX_DEPTH // 2  # below this, objects stay in their cells
_MOST_CELLS_PER_VALUE = 4  # beyond this, objects are too sparse, and stay in their cells
_MOST_EXPECTED = 512  # keys, of all a record's objects together

_Keys = dict[str, "_Keys"]  # each with those of its own object, if it has one


class IrregularError(Exception):
    """The objects do not make a table, and must be read one by one."""


class Table(dict[str, "Table | list[Any]"]):
    """By key, a column of cells or, where all the cells are objects or None, another table."""

    has_gaps = False  # whether some rows have None in place of this object

    def at(self, path: str) -> "Table | list[Any] | None":
        """What `value_at` finds in each row, or None if it finds nothing in any."""
        found = [self[path]] if path in self else []
        for key, inner in self.items() if "." in path else ():
            if path.startswith(f"{key}."):
                if isinstance(inner, Table):
                    found += filter(None, [inner.at(path[len(key) + 1 :])])
                elif dict in map(type, inner):
                    raise IrregularError
        if len(found) > 1:
            raise IrregularError
        return found[0] if found else None

    def cells(self, path: str | None) -> list[Any] | None:
        """None if no row has a value there."""
        if isinstance(found := None if path is None else self.at(path), Table):
            raise IrregularError
        return None if found is None or _first(found) is None else found

    def columns(self, ignore: Container[str], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
        """Each that has a value, with its path."""
        for key, inner in self.items():
            if (name := prefix + key) in ignore:
                continue
            if len(name) > MAX_NAME_LENGTH:
                raise IrregularError
            if isinstance(inner, Table):
                yield from inner.columns(ignore, f"{name}.")
            elif inner[0] is not None or _first(inner) is not None:
                yield name, inner


class JsonTables:
    """The fast path for JSON: records go into structs, which have the keys of earlier records."""

    def __init__(self) -> None:
        self._keys: _Keys = {}
        self._decode: Callable[[bytes], Any] | None = None

    def expect(self, table: Table) -> None:
        keys = _with_keys_of(table, self._keys)
        self._keys = keys if _count(keys) <= _MOST_EXPECTED else {}
        struct = _struct(self._keys)
        self._decode = None if struct is dict else msgspec.json.Decoder(struct).decode

    def read(self, values: Sequence[Any]) -> Table | None:
        """The table of the parsed values, or None if one has a new key or is not JSON."""
        if self._decode:
            with suppress(ValueError, RecursionError):
                return table_of(list(map(self._decode, values)))
        return None


def table_of(objects: Sequence[Any]) -> Table:
    """From dicts, or from structs of one kind."""
    table = _table(objects, 1)
    if table is None or table.has_gaps:
        raise IrregularError
    return table


def _table(cells: Sequence[Any], depth: int) -> Table | None:
    kind, table = type(_first(cells)), Table()
    if kind is dict:
        if depth > _DEEPEST or not set(map(type, cells)) <= {dict, NoneType}:
            return None
    elif not hasattr(kind, "json_keys"):
        return None
    if not all(cells) and None in cells:
        table.has_gaps, empty = True, kind()
        cells = [cell or empty for cell in cells]
    if (columns := _transposed(cells)) is None:
        return None
    for key, column in columns:
        inner = _table(column, depth + 1)
        table[key] = column if inner is None else inner
    return table


def _first(cells: Sequence[Any]) -> Any:
    for cell in cells:
        if cell is not None:
            return cell
    return None


def _transposed(objects: Sequence[Any]) -> Iterator[tuple[str, list[Any]]] | None:
    if type(objects[0]) is not dict:
        return _dealt(objects[0].json_keys, map(msgspec.structs.astuple, objects))
    keys, values = list(objects[0]), sum(map(len, objects))
    if len(keys) > 1 and values == len(keys) * len(objects):
        with suppress(KeyError):
            return _dealt(keys, map(itemgetter(*keys), objects))
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if len(keys) * len(objects) > _MOST_CELLS_PER_VALUE * values:
        return None
    return ((key, list(map(dict.get, objects, repeat(key)))) for key in keys)


def _dealt(keys: Sequence[str], rows: Iterator[Sequence[Any]]) -> Iterator[tuple[str, list[Any]]]:
    cells: list[Any] = reduce(iadd, rows, [])
    return ((key, cells[place :: len(keys)]) for place, key in enumerate(keys))


def _with_keys_of(table: Table, known: _Keys) -> _Keys:
    return known | {
        key: _with_keys_of(inner, known.get(key, {})) if isinstance(inner, Table) else {}
        for key, inner in table.items()
    }


def _count(keys: _Keys) -> int:
    return len(keys) + sum(map(_count, keys.values()))


def _struct(keys: _Keys) -> Any:
    return struct_of({key: _struct(inner) | None if inner else Any for key, inner in keys.items()})
