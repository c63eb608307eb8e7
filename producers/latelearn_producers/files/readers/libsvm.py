"""LIBSVM text: a label, then `index:value` for the features that are not zero."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from latelearn.errors import SettingsError
from latelearn.formats.features import Column, Features
from latelearn.formats.values.spellings import shown
from latelearn.jit.arrays import F64, I64
from latelearn_producers.files.assembler import Assembler
from latelearn_producers.files.file import SPARSE_CHUNK_LENGTH, File
from latelearn_producers.files.roles import find, named_roles
from latelearn_producers.files.times import Times
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Matrix, Source, rows_per_block

MAX_DENSE_WIDTH = 1000  # beyond this, omitted entries are absent and cost nothing

ROW = re.compile(r"([^\s:,]+)(?:\s+qid:\S+)?((?:\s+\d{1,15}:[^\s:,]+)*+)")


class _Entries(NamedTuple):
    lines: list[int]
    labels: list[str]
    row: I64
    index_: I64
    value: F64


def open_libsvm(file: File, reading: Reading) -> Source:
    if named_roles(reading) or file.holds != "both":
        raise SettingsError("a LIBSVM file has its label first, and no ids or times to name")
    first, last, size = 1, 0, 0
    for entries in _entries(file, MAX_DENSE_WIDTH):
        used = entries.index_[entries.value != 0]
        first, last = int(used.min(initial=first)), int(used.max(initial=last))
        size += len(entries.lines)
        if last > MAX_DENSE_WIDTH:
            return Source((), partial(_sparse, file, set(reading.ignore)), more_names=True)
    names = [f"x{index}" for index in range(first, last + 1)]
    ignored = {find(names, given, "ignore") for given in reading.ignore}
    kept = [first + place for place in range(len(names)) if place not in ignored]
    if not kept:
        raise file.error("it has no features")
    return Source(tuple(f"x{index}" for index in kept), partial(_dense, file, kept), size)


def _dense(file: File, kept: list[int]) -> Iterator[Block]:
    assembler = Assembler(file, Times(), from_text=True, has_nulls=False)
    names = [f"x{index}" for index in kept]
    for lines, labels, row, index, value in _entries(file, kept[-1]):
        matrix = np.zeros((len(lines), kept[-1] + 2))  # the last column takes what lies beyond
        matrix[row, np.minimum(index, kept[-1] + 1)] = value
        table = Matrix(names, matrix.take(kept, axis=1))
        yield assembler.block(table, {"label": labels}, lines)


def _sparse(file: File, ignored: set[str]) -> Iterator[Block]:
    assembler = Assembler(file, Times(), from_text=True, has_nulls=False)
    for lines, labels, row, index, value in _entries(file, 0):
        distinct, column = np.unique(index, return_inverse=True)
        columns = [Column(f"x{index}") for index in distinct.tolist()]
        value[np.array([c.name in ignored for c in columns], np.bool_)[column]] = np.nan
        start = np.searchsorted(row, np.arange(len(lines) + 1))
        table = Features.from_entries(columns, start, column.astype(np.int32), value)
        yield assembler.block(table, {"label": labels}, lines)


def _entries(file: File, width: int) -> Iterator[_Entries]:
    """In blocks that suit rows of `width` values, once any zeros are filled in."""
    step = rows_per_block(width)
    with file.lines() as lines:
        for first, chunk in lines.chunks(SPARSE_CHUNK_LENGTH):
            rows = [(n, line.partition("#")[0].strip()) for n, line in enumerate(chunk, first)]
            rows = [row for row in rows if row[1]]
            for start in range(0, len(rows), step):
                yield _parsed(file, rows[start : start + step])


def _parsed(file: File, rows: list[tuple[int, str]]) -> _Entries:
    lines, labels, numbers = [], [], []
    for line, text in rows:
        try:
            if not (parts := ROW.fullmatch(text)):
                raise ValueError
            numbers.append(np.array(parts[2].replace(":", " ").split(), np.float64))
        except ValueError:
            message = f"{shown(text)} is not one label and then pairs like 3:0.5"
            raise file.error(message, line) from None
        lines.append(line)
        labels.append(parts[1])
    row = np.repeat(np.arange(len(rows)), [len(pairs) // 2 for pairs in numbers])
    index, value = np.concatenate(numbers).reshape(-1, 2).T
    for unsorted in np.unique(row[1:][(np.diff(index) <= 0) & (np.diff(row) == 0)]):
        if len(set(indices := numbers[unsorted][::2].tolist())) < len(indices):
            raise file.error("an index occurs twice", lines[unsorted])
    return _Entries(lines, labels, row, index.astype(np.int64), value.copy())
