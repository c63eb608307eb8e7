"""Parquet, with structs flattened by path."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from latelearn.core.arrays import F64
from latelearn_producers.files.assembler import Assembler, Mixed, table_of
from latelearn_producers.files.file import File, shown
from latelearn_producers.files.roles import Roles, assign_roles
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source, rows_per_block

_BUFFER_BYTES = 1 << 16  # for each column, so that a large row group is not read whole
_PANDAS_INDEX = "__index_level_"


def open_parquet(file: File, reading: Reading) -> Source:
    file.unit = "row"
    with _opened(file) as parquet:
        schema = _flat(parquet.schema_arrow.empty_table()).schema
        size = parquet.metadata.num_rows
    names = ["" if name.startswith(_PANDAS_INDEX) else name for name in schema.names]
    ignore: list[str] = []
    for given in reading.ignore:
        ignore += [name for name in names if name.startswith(f"{given}.")] or [given]
    roles = assign_roles(file, names, replace(reading, ignore=tuple(ignore)))
    for field in map(schema.field, roles.features):
        if pa.types.is_nested(field.type):
            raise file.error(f"{shown(field.name)} is a list or map: leave it out with --ignore")
    return roles.source(partial(_blocks, file, roles), size)


def _blocks(file: File, roles: Roles) -> Iterator[Block]:
    assembler, names, first = Assembler(file, from_text=False), roles.feature_names, 1
    with _opened(file) as parquet:
        for batch in filter(len, parquet.iter_batches(rows_per_block(len(roles.names)))):
            columns = _flat(pa.Table.from_batches([batch])).columns
            rows = range(first, first := first + len(batch))
            features = [
                _feature(assembler, name, columns[c], rows)
                for name, c in zip(names, roles.features, strict=True)
            ]
            special = {role: _listed(columns[c]) for role, c in roles.special.items()}
            yield assembler.block(table_of(names, features), special, rows)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.binary() as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except pa.ArrowException as error:
            raise file.error(f"it cannot be read as Parquet: {error}") from error


def _flat(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _feature(assembler: Assembler, name: str, column: Any, rows: Sequence[int]) -> F64 | Mixed:
    kind = getattr(column.type, "value_type", column.type)  # of a dictionary's values
    is_number = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_decimal,
        pa.types.is_boolean,
    )
    if any(test(kind) for test in is_number):
        numbers: F64 = column.cast(pa.float64(), safe=False).to_numpy()
        return numbers
    texts = column.cast(pa.large_string()).to_pylist()
    row_of = dict(zip(reversed(texts), reversed(rows), strict=True))
    assembler.warnings.note_texts(name, ((t, row_of[t]) for t in dict.fromkeys(texts) if t))
    return assembler.categories(texts)


def _listed(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python's dates have no nanoseconds
        column = column.cast(pa.timestamp("us"), safe=False)
    return list(column.to_pylist())
