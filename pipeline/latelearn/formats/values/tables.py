"""A batch of objects turned about: one object, whose values are columns."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, repeat
from operator import iadd, itemgetter
from types import NoneType
from typing import Any

from latelearn.formats.limits import MAX_DEPTH, MAX_NAME_LENGTH

_DEEPEST = MAX_DEPTH // 2  # below this, objects stay in their cells
_MOST_CELLS_PER_VALUE = 4  # beyond this, objects are too sparse, and stay in their cells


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


def table_of(objects: Sequence[Any]) -> Table:
    table = as_table(objects, 1)
    if table is None or table.has_gaps:
        raise IrregularError
    return table


def as_table(cells: Sequence[Any], depth: int) -> Table | None:
    """None unless the cells are objects, and alike enough."""
    if type(_first(cells)) is not dict or depth > _DEEPEST:
        return None
    if not (kinds := set(map(type, cells))) <= {dict, NoneType}:
        return None
    table = Table()
    if NoneType in kinds:
        table.has_gaps, cells = True, [cell or {} for cell in cells]
    if (columns := _transposed(cells)) is None:
        return None
    for key, column in columns:
        inner = as_table(column, depth + 1)
        table[key] = column if inner is None else inner
    return table


def _first(cells: Sequence[Any]) -> Any:
    for cell in cells:
        if cell is not None:
            return cell
    return None


def _transposed(objects: Sequence[Any]) -> Iterator[tuple[str, list[Any]]] | None:
    keys, values = list(objects[0]), sum(map(len, objects))
    if len(keys) > 1 and values == len(keys) * len(objects):
        with suppress(KeyError):
            cells: list[Any] = reduce(iadd, map(itemgetter(*keys), objects), [])
            return ((key, cells[place :: len(keys)]) for place, key in enumerate(keys))
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if len(keys) * len(objects) > _MOST_CELLS_PER_VALUE * values:
        return None
    return ((key, list(map(dict.get, objects, repeat(key)))) for key in keys)
