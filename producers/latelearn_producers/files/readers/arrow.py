"""Feather, Parquet, or a folder of Parquet parts as Spark writes it. Structs are flattened."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from latelearn.formats.values.columns import Part, are_ordinary
from latelearn_producers.files.assembler import Assembler
from latelearn_producers.files.file import FEATHER_MARK, File
from latelearn_producers.files.roles import Roles, assign_roles
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source, rows_per_block

_BUFFER_BYTES = 1 << 16  # for each column, so that a large row group is not read whole
_PANDAS_INDEX = "__index_level_"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LIST_WIDTH = 50  # the values that a list is taken to have, in sizing a block


class _Part(NamedTuple):
    schema: Any
    rows: int | None  # if known without reading them
    batches: Callable[[int], Iterator[Any]]  # of at most so many rows


def open_arrow(file: File, reading: Reading) -> Source:
    file.unit = "row"
    parts = _parts(file) if file.table is None and file.path.is_dir() else [file]
    names: list[str] = []
    size = 0
    for part in parts:
        with _opened(part) as opened:
            own = _flat(opened.schema.empty_table(), _partition(file, part)).column_names
            size += opened.rows or 0
        if (names := names or own) != own:
            raise file.error(f"its part {part.path.name} has other columns than the first")
    names = ["" if name.startswith(_PANDAS_INDEX) else name for name in names]
    ignore: list[str] = []
    for given in reading.ignore:
        ignore += [name for name in names if name.startswith(f"{given}.")] or [given]
    roles = assign_roles(
        file, names, replace(reading, ignore=tuple(ignore)), partial(_column, file, parts)
    )
    return roles.source(partial(_blocks, file, parts), size or None)


def _parts(folder: File) -> list[File]:
    """In the order of their names, less what Spark keeps beside them."""
    if (folder.path / "_delta_log").exists():
        raise folder.error("it is a Delta table, whose folder also holds deleted rows: export it")
    if not (paths := list(_part_paths(folder.path))):
        raise folder.error("it is a folder with no .parquet files in it")
    return [File(path, folder.reading) for path in paths]


def _part_paths(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("[!._]*")):
        if "=" in path.name and path.is_dir():
            yield from _part_paths(path)
        elif path.suffix == ".parquet" and path.is_file():
            yield path


def _partition(folder: File, part: File) -> dict[str, str | None]:
    """The columns that are in the names of folders, as in `day=2024-01-31`."""
    pairs = (name.split("=", 1) for name in part.path.relative_to(folder.path).parts[:-1])
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _columns(file: File, parts: Sequence[File]) -> Iterator[list[Any]]:
    """Some rows at a time."""
    for part in parts:
        with _opened(part) as opened:
            kinds = _flat(opened.schema.empty_table(), {}).schema.types
            width = len(kinds) + sum(map(pa.types.is_nested, kinds)) * _LIST_WIDTH
            for batch in filter(len, opened.batches(rows_per_block(width))):
                yield _flat(pa.Table.from_batches([batch]), _partition(file, part)).columns


def _column(file: File, parts: Sequence[File], column: int) -> Iterator[Any]:
    for columns in _columns(file, parts):
        yield from _listed(columns[column])


def _blocks(file: File, parts: Sequence[File], roles: Roles) -> Iterator[Block]:
    assembler, names, first = Assembler(file, roles.times, from_text=False), roles.feature_names, 1
    for columns in _columns(file, parts):
        rows = range(first, first := first + len(columns[0]))
        features = [
            _feature(assembler, name, columns[c], rows)
            for name, c in zip(names, roles.features, strict=True)
        ]
        special = {role: _listed(columns[c]) for role, c in roles.special.items()}
        yield assembler.block(assembler.table(names, features, len(rows)), special, rows)


@contextmanager
def _opened(file: File) -> Iterator[_Part]:
    if (table := file.table) is not None:
        yield _Part(table.schema, len(table), table.to_batches)
        return
    is_feather = file.first_bytes().startswith(FEATHER_MARK)
    with file.binary() as stream:
        try:
            if is_feather:
                feather = pa.ipc.open_file(stream)
                batches = partial(_slices, feather)
                yield _Part(feather.schema, None, batches)
            else:
                parquet = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
                yield _Part(parquet.schema_arrow, parquet.metadata.num_rows, parquet.iter_batches)
        except (pa.ArrowException, OverflowError) as error:
            kind = "Feather" if is_feather else "Parquet"
            raise file.error(f"it cannot be read as {kind}: {error}") from error


def _slices(feather: Any, rows: int) -> Iterator[Any]:
    for batch in map(feather.get_batch, range(feather.num_record_batches)):
        yield from (batch.slice(first, rows) for first in range(0, len(batch), rows))


def _flat(table: Any, partition: dict[str, str | None]) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    for place, (name, value) in enumerate(partition.items()):  # first, since the label may be last
        if name not in table.column_names:
            table = table.add_column(place, name, pa.array([value] * len(table), pa.string()))
    return table


def _feature(assembler: Assembler, name: str, column: Any, rows: Sequence[int]) -> Part:
    if any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating)):
        numbers: Part = column.cast(pa.float64(), safe=False).to_numpy()
        if are_ordinary(numbers):
            return numbers
    return assembler.column(name, _listed(column), rows)


def _listed(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python's dates have no nanoseconds
        return list(column.cast(pa.timestamp("us"), safe=False).to_numpy().tolist())
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    as_dicts = "lossy" if pa.types.is_nested(column.type) else None  # which is ten times as slow
    return list(column.to_pylist(maps_as_pydicts=as_dicts))
