"""A batch of objects turned about: one object, whose values are columns."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from latelearn.records.limits import MAX_DEPTH, MAX_NAME_LENGTH
from latelearn.records.objects import struct_of

_DEEPEST = MAX_DEPTH // 2  # below this, objects stay in their cells
_MOST_CELLS_PER_VALUE = 4  # beyond this, objects are too sparse for a table
_RUN = 256  # records whose structs fit in the processor's cache together
_NONE = type(None)


class IrregularError(Exception):
    """The objects do not make a table, and must be read one by one."""


class Table(dict[str, "Table | Sequence[Any]"]):
    """By key, a column of cells or, where all the cells are objects or None, another table."""

    has_gaps = False  # whether some rows have None in place of this object

    def at(self, path: str) -> "Table | Sequence[Any] | None":
        """What `value_at` finds in each row, or None if it finds nothing in any."""
        found = [self[path]] if path in self else []
        for key, inner in self.items():
            if path.startswith(f"{key}."):
                if isinstance(inner, Table):
                    found += filter(None, [inner.at(path[len(key) + 1 :])])
                elif dict in map(type, inner):
                    raise IrregularError
        if len(found) > 1:
            raise IrregularError
        return found[0] if found else None

    def cells(self, path: str | None, rows: int) -> Sequence[Any]:
        if isinstance(found := None if path is None else self.at(path), Table):
            raise IrregularError
        return found or [None] * rows

    def columns(
        self, ignore: Container[str], prefix: str = ""
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        """Each with its path."""
        for key, inner in self.items():
            if (name := prefix + key) in ignore:
                continue
            if len(name) > MAX_NAME_LENGTH:
                raise IrregularError
            if isinstance(inner, Table):
                yield from inner.columns(ignore, f"{name}.")
            else:
                yield name, inner


def table_of(objects: Sequence[Any], depth: int = 1) -> Table:
    if set(map(type, objects)) != {dict}:
        raise IrregularError
    table = Table()
    for key, cells in _transposed(objects):
        table[key] = cells
        first = next((cell for cell in cells if cell is not None), None)
        if type(first) is dict and depth < _DEEPEST and set(map(type, cells)) <= {dict, _NONE}:
            has_gaps = None in cells
            filled = [cell or {} for cell in cells] if has_gaps else cells
            table[key] = inner = table_of(filled, depth + 1)
            inner.has_gaps = has_gaps
    return table


def _transposed(objects: Sequence[dict[str, Any]]) -> Iterator[tuple[str, Sequence[Any]]]:
    keys, values = list(objects[0]), sum(map(len, objects))
    if len(keys) > 1 and values == len(keys) * len(objects):
        with suppress(KeyError):
            cells = list(chain.from_iterable(map(itemgetter(*keys), objects)))
            return ((key, cells[place :: len(keys)]) for place, key in enumerate(keys))
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if len(keys) * len(objects) > _MOST_CELLS_PER_VALUE * max(values, len(objects)):
        raise IrregularError
    return ((key, list(map(dict.get, objects, repeat(key)))) for key in keys)


class Template:
    """Reads JSON that has no keys but an earlier table's straight into a table, with no dicts."""

    def __init__(self, like: Table, earlier: "Template | None" = None) -> None:
        """With the keys of an `earlier` template too. Raises if there are too many."""
        self._inner: dict[str, Template | None] = dict(earlier._inner) if earlier else {}
        for key, inner in like.items():
            if isinstance(inner, Table):
                self._inner[key] = Template(inner, self._inner.get(key))
            elif key not in self._inner or inner.count(None) < len(inner):
                self._inner[key] = None
        kinds = tuple(inner._struct | None if inner else Any for inner in self._inner.values())
        self._struct: Any = struct_of(tuple(self._inner), kinds)
        if self._struct is None:
            raise IrregularError
        self._decode = msgspec.json.Decoder(self._struct).decode

    def read(self, values: Sequence[bytes]) -> Table | None:
        table = self._empty_table()
        try:
            for first in range(0, len(values), _RUN):
                self._extend(table, list(map(self._decode, values[first : first + _RUN])))
        except (ValueError, RecursionError):
            return None
        return table

    def _empty_table(self) -> Table:
        return Table({k: inner._empty_table() if inner else [] for k, inner in self._inner.items()})

    def _extend(self, table: Any, structs: list[Any]) -> None:
        if not all(structs):
            table.has_gaps, structs = True, [struct or self._struct() for struct in structs]
        for (key, inner), name in zip(
            self._inner.items(), self._struct.__struct_fields__, strict=True
        ):
            cells = map(attrgetter(name), structs)
            if inner:
                inner._extend(table[key], list(cells))
            else:
                table[key] += cells
