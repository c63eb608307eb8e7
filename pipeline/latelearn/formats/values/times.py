"""When a row or a label happened, in seconds since 1970. A date without a zone is in UTC."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, repeat
from operator import itemgetter, sub
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.shape import TimeUnit
from latelearn.formats.values.dates import date_in, day_and_month_in
from latelearn.formats.values.rules import plain, tidy
from latelearn.formats.values.spellings import MISSING, Mark, number_in, shown
from latelearn.jit.arrays import F64

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_MOST_SECONDS = 1e11  # the year 5138, so a larger time is in a smaller unit
_LARGEST = 1e25  # so that the span between two times is finite in a float32
_SPREADSHEET_EPOCH = 25_569  # the number that a spreadsheet has for 1 January 1970
_EPOCH = datetime.fromtimestamp(0, UTC)
_ALL_DIGITS = re.compile(r"(?:%[YymdHMSjf])+")  # a format, such as %Y%m%d


class TimeRules(NamedTuple):
    unit: TimeUnit = "s"  # of a number
    format: str | None = None  # for strptime
    decimal: Mark = "either"
    day_first: bool | None = None  # in a date like 01/02/2024, if a file has shown it


def seconds_of(value: Any, rules: TimeRules) -> float | None:
    """None if the time is missing."""
    given, value = value, plain(value)
    if value is None or (isinstance(value, str) and (value := tidy(value)).lower() in MISSING):
        return None
    if rules.format and type(value) in (str, int, float):
        value = _formatted(value, rules.format)
    if isinstance(value, str):
        value = _spelt(value, rules)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if type(value) not in (int, float):
        raise RecordError("wrong_shape", f"the time {shown(given)} {_fault(given, rules)}")
    if abs(value) > _LARGEST:
        raise RecordError("infinite_value", "the time is infinite, or too large in any unit")
    return float(_in_seconds(np.float64(value), rules.unit))


def read_times(cells: Sequence[Any], rules: TimeRules) -> F64:
    """Those of `seconds_of`, and NaN where there is none."""
    kinds = set(map(type, cells))
    with suppress(LookupError, OverflowError, TypeError, ValueError):
        if kinds == {datetime}:
            return _since_1970(cells)
        if not rules.format and kinds <= {int, float, NoneType}:
            numbers = np.fromiter(cells, np.float64, len(cells))
            if not np.count_nonzero(abs(numbers) > _LARGEST):
                seconds: F64 = _in_seconds(numbers, rules.unit)
                return seconds
        if not rules.format and kinds == {str}:
            if set(map(itemgetter(4), cells)) == {"-"}:
                return _since_1970(map(datetime.fromisoformat, cells))
            if "".join(cells).isdecimal():
                return read_times(list(map(int, cells)), rules)
    return np.array([seconds_of(cell, rules) for cell in cells], np.float64)


def _formatted(value: str | float, time_format: str) -> Any:
    """What does not have the format is left to the usual rules, unless it is a mistyped date."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    with suppress(ValueError):
        return datetime.strptime(text, time_format)
    return None if text.isdecimal() and _ALL_DIGITS.fullmatch(time_format) else value


def _spelt(text: str, rules: TimeRules) -> datetime | float | None:
    if (number := number_in(text, rules.decimal)) is not None:
        return number
    with suppress(ValueError):  # with forms that are too like ids to be dates among features
        return date_in(text, rules.day_first) or datetime.fromisoformat(text)
    return None


def _fault(given: Any, rules: TimeRules) -> str:
    if rules.format:
        return f"does not fit --time-format {rules.format!r}"
    if rules.day_first is None and isinstance(given, str) and day_and_month_in(tidy(given)):
        return "may have its day or its month first: give --time-format, such as '%d/%m/%Y %H:%M'"
    return "is neither seconds nor a date like 2024-01-31 14:30:00: see --time-format"


def _in_seconds(numbers: Any, unit: TimeUnit) -> Any:
    """Those too large to be seconds show their unit by their size."""
    if unit == "days":
        return np.rint((np.clip(numbers, -1e9, 1e9) - _SPREADSHEET_EPOCH) * 86_400_000) / 1000
    if unit != "s":
        return numbers / _PER_SECOND[unit]
    size = abs(numbers)
    if not np.count_nonzero(size >= _MOST_SECONDS):
        return numbers
    return numbers / 1000 ** sum(size >= _MOST_SECONDS * step for step in (1, 1e3, 1e6))


def _since_1970(moments: Iterable[datetime]) -> F64:
    """Raises TypeError unless all have a zone, or none has."""
    first = next(rest := iter(moments))
    epoch = _EPOCH if first.tzinfo else _EPOCH.replace(tzinfo=None)
    since = map(sub, chain([first], rest), repeat(epoch))
    return np.fromiter(map(timedelta.total_seconds, since), np.float64)
