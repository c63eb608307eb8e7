"""A backtest's data frames as Arrow tables, and its results as frames of the same library."""

import os
from collections.abc import Callable, Collection
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from latelearn.errors import DataError
from latelearn_producers.files.file import Frame

_ROLES = "id", "time", "label_time"


def table_of(name: str, given: Any, named: Collection[object]) -> Frame:
    """A pandas index is a column only if its name is among those `named`, or is a role's own."""
    frame = _native(name, given)
    if not frame.implementation.is_pandas_like():
        table = frame.to_arrow()
    else:
        own = frame.to_native()
        levels = [n for n in own.index.names if n and n in (*named, *_ROLES) and n not in own]
        columns = [(level, own.index.get_level_values(level)) for level in levels] + [*own.items()]
        arrays = [_array(name, column, cells) for column, cells in columns]
        table = pa.Table.from_arrays(arrays, [str(column) for column, _ in columns])
    return Frame(name, table)


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def id_type(rows: Frame | str | None, column: str | None) -> Any:
    """So that the results can be joined to the rows. None leaves it to how the ids look."""
    if not isinstance(rows, Frame) or column not in rows.table.column_names:
        return None
    kind = rows.table[column].type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind if pa.types.is_integer(kind) or pa.types.is_floating(kind) else pa.string()


def converter(like: Any) -> Callable[[Any], Any]:
    """To the library of a frame. For other data it is pandas or polars, if one is installed."""
    library = nw.Implementation.UNKNOWN
    if like is not None and not is_path(like):
        library = getattr(nw.from_native(like, pass_through=True), "implementation", library)
    names = [name for name in ("pandas", "polars", "pyarrow") if find_spec(name)]
    backend: Any = library.value if library.value in names else names[0]
    return lambda table: nw.from_arrow(table, backend=backend).to_native()


def _native(name: str, given: Any) -> "nw.DataFrame[Any]":
    try:
        frame = nw.from_native(given, pass_through=True)
    except nw.exceptions.NarwhalsError as error:
        raise DataError(f"{name}: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if not isinstance(frame, nw.DataFrame):
        kind = type(given).__name__
        raise DataError(f"{name} must be a pandas, polars or Arrow frame or a path, not a {kind}")
    return frame


def _array(name: str, column: object, cells: Any) -> Any:
    """Arrow has no column of mixed types. As text, each value is read as what it spells."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        if any(isinstance(cell, list | tuple | set | dict) for cell in cells):
            raise DataError(f"{name}: the column {column!r} cannot be read: {error}") from None
        return pa.array(list(map(str, cells)), pa.string(), mask=np.asarray(cells.isna()))
