"""Warns of values that can be read, but perhaps not as their author meant."""

import re
import unicodedata
from collections.abc import Iterable

from latelearn_producers.files.file import File, shown

_AMOUNT = re.compile(r"[(+-]?[$€£¥]?\s?-?\d[\d.,]*\s?[^\s\d]{0,10}\)?")
_DATE = re.compile(r"\d{1,4}([-/. ])(?:\d{1,2}|[A-Za-z]{3,9})\1\d{1,4}\b.*")
_MAX_NAMES = 100_000  # that are watched; JSON can bring new ones for ever
_MAX_SPELLINGS = 10_000  # remembered, in all columns together
_MAX_SPELLING_LENGTH = 100


class ValueWarnings:
    def __init__(self, file: File) -> None:
        self._file = file
        self._spellings: dict[tuple[str, str], str] = {}
        self._with_numbers: set[str] = set()
        self._first_text: dict[str, tuple[str, int]] = {}

    def note_numbers(self, name: str) -> None:
        if len(self._with_numbers) < _MAX_NAMES:
            self._with_numbers.add(name)
        self._check_mixed(name)

    def note_texts(self, name: str, texts: Iterable[tuple[str, int]]) -> None:
        """Categories of a feature, each with a line that has it."""
        for text, line in texts:
            if len(self._first_text) < _MAX_NAMES:
                self._first_text.setdefault(name, (text, line))
            if _DATE.fullmatch(text):
                self._warn(name, text, line, "not a time: see --time and --ignore")
            elif _AMOUNT.fullmatch(text):
                self._warn(name, text, line, "not a number")
            self.check_spelling(name, text, line)
            if len(self._spellings) >= _MAX_SPELLINGS:
                break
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
