"""Reads the columns that a reader has split by the value rules, and makes blocks of them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Baseline
from latelearn.formats.features import Features
from latelearn.formats.values.columns import (
    Part,
    are_ordinary,
    features_of,
    read_column,
    read_ids,
)
from latelearn.formats.values.flatten import flatten
from latelearn.formats.values.rules import feature_of, id_of, read_text
from latelearn.formats.values.spellings import shown
from latelearn.formats.values.stakes import weight_of, weights_of
from latelearn.jit.arrays import F64
from latelearn_producers.files.file import File
from latelearn_producers.files.labels import LabelColumn
from latelearn_producers.files.times import TimeReader, Times
from latelearn_producers.files.warnings import ValueWarnings
from latelearn_producers.source import Arrival, Block, Matrix

# How a text table, which has no types, writes a number that is too large.
_INFINITE = re.compile(r"[+-]?(?:inf|infinity|\d(?:\.\d*)?e\+?\d{3})", re.IGNORECASE)
_TINY = re.compile(r"-\d{3}(?<=[eE]-...)")


def has_tiny_number(text: str) -> bool:
    """Whether it may have one that is too small for a double, and so is text."""
    return ("e" in text or "E" in text) and _TINY.search(text) is not None


def _with_unknown(block: Block, marks: Sequence[Any]) -> Block:
    """The marked rows will never have a label."""
    labels, arrivals = block.labels[:], list[list[Arrival] | None]([None] * len(block))
    for row, mark in enumerate(marks):
        if mark and feature_of("unknown", mark) == 1:
            wait = 0.0 if block.waits is None else float(block.waits[row])
            labels[row], arrivals[row] = None, [Arrival(wait, None, is_unknown=True)]
    return replace(block, labels=labels, arrivals=arrivals)


class Assembler:
    """For one pass over a file. `LabelColumn` says what `from_text` and `has_nulls` mean."""

    def __init__(
        self, file: File, times: Times, *, from_text: bool, has_nulls: bool = True
    ) -> None:
        self._file, self._decimal, self._from_text = file, file.decimal, from_text
        self._warnings = ValueWarnings(file)
        self._labels = LabelColumn(file, self._warnings, from_text=from_text, has_nulls=has_nulls)
        self._times = TimeReader(file, times)

    def _reads_like_numpy(self, text: str) -> bool:
        """NumPy would read 1_000 as a number, 9E-3459 as 0, and a German 1.000 as 1."""
        return not (
            "_" in text or has_tiny_number(text) or (self._decimal == "comma" and "." in text)
        )

    def cells(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> Part:
        """A feature from a text table."""
        if self._reads_like_numpy(" ".join(cells)):
            with suppress(ValueError):
                if are_ordinary(numbers := np.array(cells, np.float64)):
                    return numbers
        return self.column(name, cells, lines, partial(self._cell, name))

    def column(
        self, name: str, cells: Sequence[Any], lines: Sequence[int], read: Any = None
    ) -> Part:
        """A feature from a format that has types."""
        try:
            return read_column(name, cells, read, decimal=self._decimal)
        except RecordError:
            self._file.each(lambda c: flatten({name: read(c) if read else c}), cells, lines)
            raise

    def table(self, names: Sequence[str], parts: Sequence[Part], rows: int) -> Matrix | Features:
        if not parts:
            return Matrix((), np.empty((rows, 0)))
        if len(numbers := [part for part in parts if isinstance(part, np.ndarray)]) == len(parts):
            return Matrix(names, np.column_stack(numbers))
        try:
            return features_of(dict(zip(names, parts, strict=True)), rows)
        except RecordError as error:
            raise self._file.error(str(error)) from error

    def block(
        self,
        table: Matrix | Features,
        special: Mapping[str, Sequence[Any]],
        lines: Sequence[int],
    ) -> Block:
        """`special` has the cells of the other columns, by their roles."""
        self._check_finite(table, lines)
        self._warnings.look_at(table, lines)
        ids = self._ids(special["id"], lines) if "id" in special else None
        times = self._times.read(special, lines)
        baseline = None
        if "baseline" in special:
            baseline = self._file.each(self._baseline, special["baseline"], lines)
        labels = self._labels.read(special.get("label"), lines)
        block = Block(table, labels, ids, *times, baseline)
        if "weight" in special:
            block = replace(block, weights=self._weights(special["weight"], lines))
        return _with_unknown(block, special["unknown"]) if "unknown" in special else block

    def _cell(self, name: str, cell: str) -> Any:
        value = read_text(cell, self._decimal)
        if isinstance(value, str) and _INFINITE.fullmatch(value):
            raise RecordError("infinite_value", f"the value of {shown(name)} is infinite")
        return value

    def _ids(self, cells: Sequence[Any], lines: Sequence[int]) -> list[str]:
        if self._from_text and set(map(type, cells)) == {str}:
            cells = list(map(str.strip, cells))
        return read_ids(cells) or self._file.each(self._id, cells, lines)

    def _baseline(self, cell: Any) -> Baseline:
        value = feature_of("baseline", cell, self._decimal)
        if not isinstance(value, float | str | None):
            raise RecordError("wrong_shape", f"the baseline {shown(cell)} is no number or class")
        return value

    def _weights(self, cells: Sequence[Any], lines: Sequence[int]) -> F64:
        try:
            return weights_of(cells, self._decimal)
        except RecordError:
            self._file.each(partial(weight_of, decimal=self._decimal), cells, lines)
            raise

    def _id(self, cell: Any) -> str:
        if not (id_ := id_of(cell)):
            raise RecordError("no_id", "the id is missing")
        return id_

    def _check_finite(self, table: Matrix | Features, lines: Sequence[int]) -> None:
        if not np.isinf(table.values if isinstance(table, Matrix) else table.value).any():
            return
        features = Block(table, []).features
        entry = np.flatnonzero(np.isinf(features.value))[0]
        row = int(np.searchsorted(features.start, entry, side="right")) - 1
        name = features.columns[features.column[entry]].name
        raise self._file.error(f"the value of {shown(name)} is infinite", lines[row])
