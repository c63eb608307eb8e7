"""How people and programs write dates and times of day. Light enough for `--help`."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from latelearn.errors import SettingsError

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {name[:cut]: n for n, name in enumerate(_MONTH_NAMES, 1) for cut in (3, 4, None)}
_LONGEST = 80  # characters
_LAST_SHORT_YEAR = 68  # of this century, as for strptime

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r"(?:[ \u202f]?(?P<half>[ap])m)? ?(?:utc|gmt|z)?"
    r"(?:(?P<zone>[+-]\d\d(?::?\d\d)?)(?: [a-z]{3,4}| \([a-z ]+\)|\[[\w/]+\])?|\[utc\])?)?"
)
_ISO = re.compile(r"(\d{4})([-/.])(\d\d)\2(\d\d)([Tt ]\d\d.{0,40}?)?(?: UTC)?")
_CLEAR_FORMS = (
    r"(?P<year>(?:19|20)\d\d)(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    _WEEKDAY + r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d\d|\d{4})",
    _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_YEAR_LAST = r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<middle>\d\d?)(?P=mark)(?P<year>\d\d|\d{4})"
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d(?:\.\d{1,9})?)", re.ASCII)


def date_in(text: str, day_first: bool | None = None) -> datetime | None:
    """With perhaps a time and a zone. One like 01/02/2024 needs `day_first`."""
    if len(text) > _LONGEST:
        return None
    if iso := _ISO.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{iso[1]}-{iso[3]}-{iso[4]}{iso[5] or ''}")
    if day_first is not None and (parts := _pattern(_YEAR_LAST).fullmatch(text)):
        day, month = parts.group("first", "middle")
        return _built(parts, day, month) if day_first else _built(parts, month, day)
    for form in _CLEAR_FORMS:
        if parts := _pattern(form).fullmatch(text):
            return _built(parts, parts["day"], parts["month"])
    return None


def day_and_month_in(text: str) -> tuple[int, int] | None:
    """The first two numbers of a date like 01/02/2024, of which either may be the day."""
    parts = _pattern(_YEAR_LAST).fullmatch(text) if len(text) <= _LONGEST else None
    return (int(parts["first"]), int(parts["middle"])) if parts else None


def time_of_day_in(text: str) -> float | None:
    """Seconds since midnight, from one like 14:30:00."""
    parts = _TIME_OF_DAY.fullmatch(text)
    return int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3]) if parts else None


def check_time_format(time_format: str | None) -> None:
    if time_format is None:
        return
    example = datetime(2024, 1, 31, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(example.strftime(time_format), time_format).year == example.year:
            return
    raise SettingsError(
        f"--time-format {time_format!r} must be a format of strptime with a year in it, "
        "such as '%d/%m/%Y %H:%M'"
    )


@cache
def _pattern(form: str) -> re.Pattern[str]:
    return re.compile(form + _CLOCK, re.ASCII | re.IGNORECASE)


def _built(parts: re.Match[str], day: str, month: str) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year <= _LAST_SHORT_YEAR else 1900
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] in "pP" else 0)
    clock = f"{hour:02}:{parts['minute'] or '00'}{parts['second'] or ''}{parts['zone'] or ''}"
    with suppress(ValueError):
        number = _MONTHS.get(month.lower()) or int(month)
        return datetime.fromisoformat(f"{year:04}-{number:02}-{int(day):02}T{clock}")
    return None
