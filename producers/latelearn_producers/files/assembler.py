"""Checks the columns that a reader has split, and makes blocks of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latelearn.core.arrays import F64, I32
from latelearn.core.features import Column, Features
from latelearn.core.labels import Label
from latelearn_producers.files import values
from latelearn_producers.files.file import File, shown
from latelearn_producers.files.warnings import ValueWarnings
from latelearn_producers.source import Block, Matrix

_Out = TypeVar("_Out")

# Numbers that are more likely a spreadsheet's count of days, or a date like 20240131.
_NOT_SECONDS = ((35_000, 55_000), (19_000_101, 21_000_101))


class Mixed(NamedTuple):
    """A feature that has categories."""

    numbers: F64  # 1 for a category
    codes: I32  # 0 for a number, else a place in `categories` from 1
    categories: list[str]


class Assembler:
    """For one pass over a file. With `from_text`, labels are text that may spell a number."""

    def __init__(self, file: File, *, from_text: bool, decimal: str | None = "point") -> None:
        self.warnings = ValueWarnings(file)
        self._file = file
        self._from_text = from_text
        self._decimal = decimal
        self._latest = -math.inf

    def cells(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> F64 | Mixed:
        """A feature from a text table, where each cell speaks for itself."""
        joined = "".join(cells)  # Python reads 1_000 as a number, and 1.000 as one
        if "_" not in joined and not (self._decimal == "comma" and "." in joined):
            with suppress(ValueError):
                numbers = np.array(cells, np.float64)
                if not np.isnan(numbers).all():
                    self.warnings.note_numbers(name)
                return numbers
        meaning = self._meanings(partial(values.cell_in, decimal=self._decimal), cells, lines)
        if any(isinstance(value, float) and value == value for value in meaning.values()):
            self.warnings.note_numbers(name)
        line_of = dict(zip(reversed(cells), reversed(lines), strict=True))
        texts = ((text, line_of[cell]) for cell, text in meaning.items() if isinstance(text, str))
        self.warnings.note_texts(name, texts)
        return _coded(cells, meaning)

    def categories(self, cells: Sequence[str | None]) -> F64 | Mixed:
        """A feature that its file declares to be text."""
        return _coded(cells, {c: math.nan if c is None else c for c in dict.fromkeys(cells)})

    def block(
        self,
        table: Matrix | Features,
        special: Mapping[str, Sequence[Any]],
        lines: Sequence[int],
    ) -> Block:
        """`special` has the values of the label, and perhaps of the id and the times."""
        self._check_finite(table, lines)
        ids = self._each(values.id_of, special["id"], lines) if "id" in special else None
        times = self._row_times(special["time"], lines) if "time" in special else None
        waits = None
        if times is not None and "label_time" in special:
            waits = self._seconds(special["label_time"], lines) - times
            if (early := np.flatnonzero(waits < 0)).size:
                message = "a label's time is before its row's: it will follow its row at once"
                self._file.warn("early", message, lines[early[0]])
        return Block(table, self._labels(special["label"], lines), ids, times, waits)

    def _labels(self, cells: Sequence[Any], lines: Sequence[int]) -> list[Label | None]:
        if self._from_text:
            meaning = self._meanings(partial(values.label_in, decimal=self._decimal), cells, lines)
            labels = list(map(meaning.__getitem__, cells))
        else:
            labels = self._each(values.label_of, cells, lines)
        if texts := [label for label in dict.fromkeys(labels) if isinstance(label, str)]:
            line_of = dict(zip(reversed(labels), reversed(lines), strict=True))
            for text in texts:
                self.warnings.check_spelling("label", text, line_of[text])
                if (number := values.number_in(text)) is not None and not number.is_integer():
                    message = f"the label {shown(text)} is read as a class: check --label"
                    self._file.warn("fraction", message, line_of[text])
        return labels

    def _seconds(self, cells: Sequence[Any], lines: Sequence[int]) -> F64:
        return np.array(self._each(partial(values.seconds_of, decimal=self._decimal), cells, lines))

    def _row_times(self, cells: Sequence[Any], lines: Sequence[int]) -> F64:
        times = self._seconds(cells, lines)
        if (missing := np.flatnonzero(np.isnan(times))).size:
            raise self._file.error("the time is missing", lines[missing[0]])
        if (back := np.flatnonzero(np.diff(times, prepend=self._latest) < 0)).size:
            raise self._file.error(
                f"the time {shown(cells[back[0]])} is before that of the row above: "
                f"sort the file by time",
                lines[back[0]],
            )
        if self._latest == -math.inf and any(low < times[0] < top for low, top in _NOT_SECONDS):
            message = f"the time {shown(cells[0])} is read as seconds: write dates as 2024-01-31"
            self._file.warn("days", message, lines[0])
        self._latest = times[-1]
        return times

    def _check_finite(self, table: Matrix | Features, lines: Sequence[int]) -> None:
        if not np.isinf(table.values if isinstance(table, Matrix) else table.value).any():
            return
        features = Block(table, []).features
        entry = np.flatnonzero(np.isinf(features.value))[0]
        row = int(np.searchsorted(features.start, entry, side="right")) - 1
        name = features.columns[features.column[entry]].name
        raise self._file.error(f"the value of {shown(name)} is infinite", lines[row])

    def _meanings(
        self, convert: Callable[[Any], _Out], cells: Sequence[Any], lines: Sequence[int]
    ) -> dict[Any, _Out]:
        """Converts each distinct cell once."""
        meaning = {}
        try:
            for cell in dict.fromkeys(cells):
                meaning[cell] = convert(cell)
        except ValueError as error:
            raise self._file.error(str(error), lines[cells.index(cell)]) from error
        return meaning

    def _each(
        self, convert: Callable[[Any], _Out], cells: Sequence[Any], lines: Sequence[int]
    ) -> list[_Out]:
        converted: list[_Out] = []
        try:
            for cell in cells:
                converted.append(convert(cell))
        except (ValueError, OverflowError) as error:
            raise self._file.error(str(error), lines[len(converted)]) from error
        return converted


def table_of(names: Sequence[str], features: Sequence[F64 | Mixed]) -> Matrix | Features:
    numbers = np.column_stack([f.numbers if isinstance(f, Mixed) else f for f in features])
    if not any(isinstance(feature, Mixed) for feature in features):
        return Matrix(names, numbers)
    columns: list[Column] = []
    codes = np.zeros(numbers.shape, np.int32)
    for place, (name, feature) in enumerate(zip(names, features, strict=True)):
        codes[:, place] = len(columns)
        columns.append(Column(name))
        if isinstance(feature, Mixed):
            codes[:, place] += feature.codes
            columns.extend(Column(name, category) for category in feature.categories)
    start = np.arange(len(numbers) + 1, dtype=np.int64) * len(names)
    return Features.from_entries(columns, start, codes.ravel(), numbers.ravel())


def _coded(cells: Sequence[Any], meaning: Mapping[Any, float | str]) -> F64 | Mixed:
    place = {cell: i for i, cell in enumerate(meaning)}
    which = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    numbers = np.array([1.0 if isinstance(value, str) else value for value in meaning.values()])
    categories = list(dict.fromkeys(v for v in meaning.values() if isinstance(v, str)))
    if not categories:
        return numbers[which]
    code: dict[float | str, int] = {category: i for i, category in enumerate(categories, 1)}
    codes = np.array([code.get(value, 0) for value in meaning.values()], np.int32)
    return Mixed(numbers[which], codes[which], categories)
