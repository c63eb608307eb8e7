"""A batch of objects turned about: one object, whose values are columns."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from latelearn.formats.limits import MAX_DEPTH, MAX_NAME_LENGTH
from latelearn.jit.arrays import I32

DEEPEST = MAX_DEPTH // 2  # below this, objects stay in their cells
_MOST_CELLS_PER_VALUE = 4  # beyond this, objects are too sparse for a table
_NONE = type(None)


class IrregularError(Exception):
    """The objects do not make a table, and must be read one by one."""


class Cells(NamedTuple):
    """A column. Rows that have the same value may share it, so that it is read once."""

    values: Sequence[Any]
    which: I32 | None = None  # each row's place in `values`, unless it is the row's own

    @property
    def is_blank(self) -> bool:
        return self.values.count(None) == len(self.values)

    def by_row(self, meanings: Any) -> Any:
        """From a list or an array that has an item for each value."""
        if self.which is None:
            return meanings
        if isinstance(meanings, list):
            return list(map(meanings.__getitem__, self.which.tolist()))
        return meanings[self.which]


class Table(dict[str, "Table | Cells"]):
    """By key, a column of cells or, where all the cells are objects or None, another table."""

    has_gaps = False  # whether some rows have None in place of this object

    def at(self, path: str) -> "Table | Cells | None":
        """What `value_at` finds in each row, or None if it finds nothing in any."""
        found = [self[path]] if path in self else []
        for key, inner in self.items():
            if path.startswith(f"{key}."):
                if isinstance(inner, Table):
                    found += filter(None, [inner.at(path[len(key) + 1 :])])
                elif dict in map(type, inner.values):
                    raise IrregularError
        if len(found) > 1:
            raise IrregularError
        return found[0] if found else None

    def cells(self, path: str | None, rows: int) -> Cells:
        if isinstance(found := None if path is None else self.at(path), Table):
            raise IrregularError
        return found or Cells([None], np.zeros(rows, np.int32))

    def columns(self, ignore: Container[str], prefix: str = "") -> Iterator[tuple[str, Cells]]:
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
        table[key] = Cells(cells)
        first = next((cell for cell in cells if cell is not None), None)
        if type(first) is dict and depth < DEEPEST and set(map(type, cells)) <= {dict, _NONE}:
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
