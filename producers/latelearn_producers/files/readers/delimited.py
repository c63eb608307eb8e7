"""Text tables: CSV, TSV, and columns between spaces as in the UCR archive."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice

import numpy as np

from latelearn.formats.values.columns import are_ordinary
from latelearn.formats.values.spellings import shown
from latelearn.jit.arrays import Array
from latelearn_producers.files.assembler import Assembler, has_tiny_number
from latelearn_producers.files.file import File, Lines
from latelearn_producers.files.readers.layout import (
    DOTTED,
    SPACES,
    Layout,
    find_layout,
    is_total,
    split,
)
from latelearn_producers.files.roles import Roles
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Matrix, Source

_LEAST_CHUNK = 200  # characters for each column, or wide tables would come a few rows at a time


def open_delimited(file: File, reading: Reading) -> Source:
    layout = find_layout(file, reading)
    return layout.roles.source(partial(_blocks, file, layout))


def _blocks(file: File, layout: Layout, roles: Roles) -> Iterator[Block]:
    reader = _Reader(file, layout, roles)
    with file.lines() as lines:
        for _ in islice(lines, layout.skipped_lines):
            pass
        for first, chunk in lines.chunks(at_least=_LEAST_CHUNK * len(layout.roles.names)):
            if file.decimal == "unknown":
                _warn_of_points(file, first, chunk)
            if block := reader.all_numbers(first, chunk) or reader.any_cells(first, chunk, lines):
                yield block


def _warn_of_points(file: File, first: int, chunk: list[str]) -> None:
    if "." in (text := "".join(chunk)) and (found := DOTTED.search(text)):
        message = (
            f"{shown(found[0])} is read as a fraction: if it is thousands, give --decimal comma"
        )
        file.warn("decimal", message, first + text.count("\n", 0, found.start()))


class _Reader:
    def __init__(self, file: File, layout: Layout, roles: Roles) -> None:
        """`roles` are those of the columns to read, which may be fewer than the layout's."""
        self._file, self._layout, self._roles = file, layout, roles
        self._names = roles.feature_names
        self._assembler = Assembler(file, roles.times, from_text=True, has_nulls=False)
        self._runs = _runs(len(roles.names), roles.features)
        special = layout.roles.special
        # A row of totals leaves this column empty.
        self._telling = next(special[role] for role in ("label", "time", "id") if role in special)

    def all_numbers(self, first: int, chunk: list[str]) -> Block | None:
        """The fast way, which gives up unless every feature is a plain number."""
        text = "".join(chunk)
        if '"' in text or text.isspace() or self._file.decimal == "comma" or has_tiny_number(text):
            return None
        # Integers parse twice as fast, but before NumPy 2.3 so does 1e-3, as 0.
        parsed = None if any(sign in text for sign in ".eEnN") else self._parse(chunk, np.int64)
        if parsed is None and (parsed := self._parse(chunk, np.float64)) is None:
            return None
        special = {role: parsed[str(c)].tolist() for role, c in self._roles.special.items()}
        if not all(map(str.strip, parsed[str(self._telling)].tolist())):  # perhaps a row of totals
            return None
        runs = [parsed[field] for field, length in self._runs if length]
        matrix = np.concatenate([np.empty((len(chunk), 0)), *runs], axis=1, dtype=np.float64)
        if not are_ordinary(matrix):
            return None
        lines = range(first, first + len(chunk))
        return self._assembler.block(Matrix(self._names, matrix), special, lines)

    def any_cells(self, first: int, chunk: list[str], more: Lines) -> Block | None:
        rows, lines = self._rows(first, chunk, more)
        if not rows:
            return None
        columns = list(zip(*rows, strict=True))
        features = [
            self._assembler.cells(name, columns[c], lines)
            for name, c in zip(self._names, self._roles.features, strict=True)
        ]
        special = {role: columns[c] for role, c in self._roles.special.items()}
        return self._assembler.block(
            self._assembler.table(self._names, features, len(rows)), special, lines
        )

    def _parse(self, chunk: list[str], number: type) -> Array | None:
        separator = None if self._layout.separator == SPACES else self._layout.separator
        wanted = {str(column) for column in (*self._roles.special.values(), self._telling)}
        fields = [
            (field, number, (length,)) if length else (field, object if field in wanted else "U1")
            for field, length in self._runs
        ]
        with suppress(ValueError):
            parsed = np.loadtxt(chunk, np.dtype(fields), None, separator, ndmin=1)
            if len(parsed) == len(chunk):  # else it skipped empty lines, and lost their count
                return parsed
        return None

    def _rows(self, first: int, chunk: list[str], more: Lines) -> tuple[list[list[str]], list[int]]:
        """A quoted line break may take the last row on into `more`."""
        rows, lines, line = [], [], first
        width = len(self._roles.names)
        reader = split(chain(chunk, more), self._layout.separator)
        try:
            for cells in reader:
                if len(cells) != width or not cells[self._telling].strip():
                    cells = self._mended(cells, line)
                if cells:
                    rows.append(cells)
                    lines.append(line)
                if (line := first + reader.line_num) >= first + len(chunk):
                    break
        except csv.Error as error:
            raise self._file.error(
                f"a quote is out of place or never closed: {error}", line
            ) from error
        return rows, lines

    def _mended(self, cells: list[str], line: int) -> list[str]:
        """An odd row at the table's width, or no cells if it is not data."""
        width = len(self._roles.names)
        if not (filled := [cell for cell in cells if cell.strip()]):
            return []
        if is_total(filled):
            self._file.warn("total", f"skipping the row {shown(filled[0])}", line)
            return []
        if len(cells) < width or "".join(cells[width:]).strip():
            raise self._file.error(
                f"the row that starts with {shown(cells[0])} has {len(cells)} cells, "
                f"and the table has {width} columns",
                line,
            )
        return cells[:width]


def _runs(width: int, features: Sequence[int]) -> list[tuple[str, int]]:
    """Each run of features with its length, and each other column with 0, named by place."""
    runs: list[tuple[str, int]] = []
    for is_feature, group in groupby(range(width), frozenset(features).__contains__):
        columns = list(map(str, group))
        runs += [(columns[0], len(columns))] if is_feature else [(c, 0) for c in columns]
    return runs
