"""A file's columns of times: which they are, how each is written, and reading them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from latelearn.errors import RecordError, SettingsError
from latelearn.formats.values.dates import day_and_month_in
from latelearn.formats.values.rules import plain, tidy
from latelearn.formats.values.spellings import MISSING, Mark, number_in, shown
from latelearn.formats.values.times import TimeRules, read_times, seconds_of
from latelearn.jit.arrays import F64
from latelearn_producers.clock import LATEST
from latelearn_producers.files.file import File

Cells = Callable[[int], Iterator[Any]]  # a column's, from the top, read only as they are asked for

_FLAGS = {"time": "--time", "label_time": "--label-time", "due": "--due"}
_HEAD_ROWS = 1000  # that decide whether a column holds times
_LEAST_SHARE = 0.9  # of those rows
_EARLIEST_SECONDS = 1e8  # in 1973. A smaller number named `time` may well be a duration.
_SPREADSHEET_DAYS = 35_000, 55_000  # from 1995 to 2050
_DIGITS = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?P<clock>[0-2]\d[0-5]\d[0-5]\d)?")
_NO_TIMES = "it does not hold dates or seconds since 1970"


class TimeColumn(NamedTuple):
    place: int
    rules: TimeRules
    is_guessed: bool = False  # then nothing in it stops the reading


@dataclass(frozen=True)
class Times:
    columns: dict[str, TimeColumn] = field(default_factory=dict)  # by role
    left_out: set[int] = field(default_factory=set)  # neither in use nor features

    @property
    def places(self) -> dict[str, int]:
        return {role: column.place for role, column in self.columns.items()}


def find_times(
    file: File,
    names: Sequence[str],
    flagged: Mapping[str, int],
    free: Iterable[int],
    cells: Cells,
) -> Times:
    """Those that flags name, and of the `free` columns those that are named for their roles."""
    given = {role: place for role, place in flagged.items() if role in _FLAGS}
    by_name = by_plain_name(names, free)
    roles = [role for role in ("time", "label_time") if getattr(file.reading, role) is None]
    named = {role: by_name[role] for role in roles if role in by_name and role not in given}
    places = given | named
    rules = {role: _rules(file, names[c], cells, c, places) for role, c in places.items()}
    times = Times({role: TimeColumn(place, rules[role]) for role, place in given.items()})
    heads = {role: _head(cells(place), rules[role]) for role, place in places.items() if named}
    for role, place in named.items():
        name, flag = shown(names[place]), _FLAGS[role]
        if doubt := _doubt(file, role, heads, times):
            is_left_out = role == "label_time" and doubt != _NO_TIMES  # it may give labels away
            times.left_out.update([place] if is_left_out else [])
            use = "is left out" if is_left_out else "is read as a feature"
            file.warn(role, f"the column {name} {use}, since {doubt}: see {flag}")
        else:
            times.columns[role] = TimeColumn(place, rules[role], is_guessed=True)
            meaning = "the rows' times" if role == "time" else "the times when labels arrived"
            file.warn(role, f"the column {name} gives {meaning} ({flag} '' keeps it a feature)")
    for role in times.columns:
        if "time" not in times.columns and file.holds != "labels":
            raise SettingsError(f"{_FLAGS[role]} needs --time, the column of the rows' own times")
    return times


def by_plain_name(names: Sequence[str], places: Iterable[int]) -> dict[str, int]:
    """Of several columns that are named alike, the first."""
    return {re.sub("[ -]", "_", names[c].lower()): c for c in sorted(places, reverse=True)}


class _Head(NamedTuple):
    """The first rows of a column."""

    times: F64  # of those that have one
    missing: int
    unreadable: int
    is_ambiguous: bool  # whether the day or the month comes first

    @property
    def are_dates(self) -> bool:
        return bool((self.times >= _EARLIEST_SECONDS).all())


def _head(cells: Iterator[Any], rules: TimeRules) -> _Head:
    first = list(islice(cells, _HEAD_ROWS))
    read = np.array([_lenient(cell, rules) for cell in first], np.float64)
    is_good = abs(read) <= LATEST
    missing = int(np.isnan(read).sum())
    is_ambiguous = not is_good.any() and any(map(day_and_month_in, _texts(first)))
    return _Head(read[is_good], missing, len(read) - missing - int(is_good.sum()), is_ambiguous)


def _doubt(file: File, role: str, heads: Mapping[str, _Head], found: Times) -> str | None:
    """Why a column that is named for a role cannot have it."""
    own = heads[role]
    if own.is_ambiguous:
        return "its dates may have the day or the month first, which --time-format settles"
    faults = own.unreadable + (own.missing if role == "time" else 0)
    if len(own.times) < _LEAST_SHARE * (len(own.times) + faults):
        return _NO_TIMES
    # Small numbers are times if both columns have them.
    other = heads.get("label_time" if role == "time" else "time")
    if not own.are_dates and (other is None or other.are_dates):
        return _NO_TIMES
    if role == "label_time" and file.holds == "rows":
        return "the labels are in a file of their own"
    return (
        None if role == "time" or "time" in found.columns else "the rows have no times of their own"
    )


def _rules(
    file: File, name: str, cells: Cells, place: int, all_places: Mapping[str, int]
) -> TimeRules:
    """By the flags, else by what the column's values show."""
    reading = file.reading
    decimal = "either" if file.decimal == "unknown" else file.decimal
    rules = TimeRules(reading.time_unit or "s", reading.time_format, decimal)
    first = next(_texts(islice(cells(place), _HEAD_ROWS)), None)
    if first is None or reading.time_format:
        return rules
    if day_and_month_in(first):
        texts = _texts(chain.from_iterable(map(cells, all_places.values())))
        settling = (pair for pair in filter(None, map(day_and_month_in, texts)) if max(pair) > 12)
        pair = next(settling, None)
        return rules._replace(day_first=None if pair is None else pair[0] > 12)
    if reading.time_unit:
        return rules
    if all(map(partial(_is_spreadsheet_day, decimal), _texts(cells(place)))):
        message = f"{shown(first)} in {shown(name)} is read as a spreadsheet's date"
        file.warn(("days", place), f"{message}: if it is seconds, give --time-unit s")
        return rules._replace(unit="days")
    if (digits := _DIGITS.fullmatch(first)) and all(map(_DIGITS.fullmatch, _texts(cells(place)))):
        return rules._replace(format="%Y%m%d%H%M%S" if digits["clock"] else "%Y%m%d")
    return rules


def _texts(cells: Iterable[Any]) -> Iterator[str]:
    """Of the cells that are not missing."""
    texts = (tidy(str(value)) for value in map(plain, cells) if value is not None)
    return (text.removesuffix(".0") for text in texts if text.lower() not in MISSING)


def _is_spreadsheet_day(decimal: Mark, text: str) -> bool:
    number = number_in(text, decimal)
    return number is not None and _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]


def _lenient(cell: Any, rules: TimeRules) -> float | None:
    """Infinity if it cannot be read."""
    with suppress(RecordError):
        return seconds_of(cell, rules)
    return math.inf


class TimeReader:
    """For one pass over a file."""

    def __init__(self, file: File, times: Times) -> None:
        self._file, self._columns = file, times.columns
        self._last = math.nan

    def read(
        self, special: Mapping[str, Sequence[Any]], lines: Sequence[int]
    ) -> tuple[F64 | None, F64 | None, F64 | None]:
        """The rows' times, and the seconds from each to its label and to its due time.

        In a file of labels, the times are theirs, and NaN for one that has none.
        """
        found = {role: self._seconds(role, special[role], lines) for role in self._columns}
        if "time" not in found:
            return found.get("label_time"), None, None
        times = self._filled(found["time"], lines)
        waits, holds = (found[r] - times if r in found else None for r in ("label_time", "due"))
        if waits is not None and (early := np.flatnonzero(waits < 0)).size:
            message = "a label's time is before its row's: it will follow its row at once"
            self._file.warn("early", message, lines[early[0]])
        return times, waits, holds

    def _seconds(self, role: str, cells: Sequence[Any], lines: Sequence[int]) -> F64:
        _, rules, is_guessed = self._columns[role]
        try:
            times = read_times(cells, rules)
        except RecordError:
            if not is_guessed:
                self._file.each(partial(seconds_of, rules=rules), cells, lines)
            times = np.array([_lenient(cell, rules) for cell in cells], np.float64)
        if (far := np.flatnonzero(abs(times) > LATEST)).size:
            message = (
                f"the time {shown(cells[far[0]])} is not a date between the years 1844 and 2095"
            )
            self._object(role, "far", message, "it is taken as missing", lines[far[0]])
            times[far] = np.nan
        return times

    def _filled(self, times: F64, lines: Sequence[int]) -> F64:
        if (is_missing := np.isnan(times)).any():
            remedy, line = "such a row takes the time above it", lines[int(is_missing.argmax())]
            self._object("time", "missing", "the time is missing", remedy, line)
            known = times[~is_missing]
            above = next(iter(known), 0.0) if math.isnan(self._last) else self._last
            times = np.append(above, known)[np.cumsum(~is_missing)]
        self._last = times[-1]
        return times

    def _object(self, role: str, topic: str, fault: str, remedy: str, line: int) -> None:
        if not self._columns[role].is_guessed:
            raise self._file.error(fault, line)
        self._file.warn((role, topic), f"{fault} ({remedy})", line)
