"""Warns of values that can be read, but perhaps not as their author meant."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import compress

import numpy as np

from latelearn.formats.features import Features
from latelearn.formats.values.spellings import shown
from latelearn_producers.files.file import File
from latelearn_producers.source import Matrix

_AMOUNT = re.compile(r"[(+-]?(?:[$€£¥]|[A-Z]{3} )?\s?-?\d[\d.,]*\s?[^\s\d]{0,10}\)?")
_DATE = re.compile(r"\d{1,4}([-/. ])(?:\d{1,2}|[A-Za-z]{3,9})\1\d{1,4}\b.*")
_MAX_NAMES = 100_000  # that are watched; JSON can bring new ones for ever
_MAX_SPELLINGS = 10_000  # remembered, in all columns together
_MAX_SPELLING_LENGTH = 100
_ID_DIGITS = 15  # a whole number with more may be text because a double cannot hold it


class ValueWarnings:
    def __init__(self, file: File) -> None:
        self._file = file
        self._spellings: dict[tuple[str, str], str] = {}
        self._with_numbers: set[str] = set()
        self._first_text: dict[str, tuple[str, int]] = {}

    def look_at(self, table: Matrix | Features, lines: Sequence[int]) -> None:
        if isinstance(table, Matrix):
            if not self._with_numbers.issuperset(table.names):
                for name in compress(table.names, (~np.isnan(table.values)).any(axis=0).flat):
                    self._note_number(name)
            return
        present, first_entry = np.unique(table.column, return_index=True)
        first_row = np.searchsorted(table.start, first_entry, side="right") - 1
        for row, place in sorted(zip(first_row.tolist(), present.tolist(), strict=True)):
            name, text, is_date = table.columns[place]
            if text is not None:
                self._note_text(name, text, lines[row])
            elif not is_date:
                self._note_number(name)

    def _note_number(self, name: str) -> None:
        if len(self._with_numbers) < _MAX_NAMES:
            self._with_numbers.add(name)
        self._check_mixed(name)

    def _note_text(self, name: str, text: str, line: int) -> None:
        if len(text) > _MAX_SPELLING_LENGTH or (text.isdecimal() and len(text) > _ID_DIGITS):
            return
        if name not in self._first_text and len(self._first_text) < _MAX_NAMES:
            self._first_text[name] = text, line
        elif len(self._spellings) >= _MAX_SPELLINGS:
            return
        if _DATE.fullmatch(text):
            self._warn(name, text, line, "not a date: write it like 2024-01-31")
        elif _AMOUNT.fullmatch(text) and not text.isdecimal():
            self._warn(name, text, line, "not a number: see --number")
        self.check_spelling(name, text, line)
        self._check_mixed(name)

    def check_spelling(self, name: str, text: str, line: int) -> None:
        if len(self._spellings) < _MAX_SPELLINGS and len(text) <= _MAX_SPELLING_LENGTH:
            plain = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")
            if (other := self._spellings.setdefault((name, plain), text)) != text:
                message = f"{shown(text)} and {shown(other)} in {shown(name)} are read as different"
                self._file.warn(("spelling", name), message, line)

    def _check_mixed(self, name: str) -> None:
        if name in self._with_numbers and (first := self._first_text.get(name)):
            self._warn(name, *first, "though the column also has numbers")

    def _warn(self, name: str, text: str, line: int, remark: str) -> None:
        message = f"{shown(text)} in {shown(name)} is read as a category, {remark}"
        self._file.warn(("text", name), message, line)
