"""The value rules: what a feature's text, a label and an id mean.

Files, topics, HTTP and Python all read values here, so a model that learnt from one is right
on the others. A bad value raises `RecordError`, with the reason.
"""

import math
import re
import sys
import unicodedata
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.labels import Label
from latelearn.formats.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH
from latelearn.formats.values.amounts import amount_in, is_money
from latelearn.formats.values.dates import date_in, time_of_day_in
from latelearn.formats.values.spellings import (
    BOOLEANS,
    MISSING,
    Mark,
    list_in,
    number_in,
    shown,
    whole_number_in,
)

LARGEST_INTEGER = 2**63 - 1  # as a label
LARGEST_EXACT = 2**53  # a double cannot tell apart the whole numbers beyond it

_HAS_DIGIT = re.compile(r"[^eE]*[1-9]")  # before any exponent
_WORDS = dict.fromkeys(MISSING) | {word: float(truth) for word, truth in BOOLEANS.items()}


def tidy(text: str) -> str:
    text = text.strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def read_text(text: str, decimal: Mark = "either") -> Any:
    """What a feature's text spells: a number, a date, a list, None if it is absent, or a text."""
    text = tidy(text)
    if (lower := text.lower()) in _WORDS:
        return _WORDS[lower]
    if text[0].isalpha() and " " not in text and "$" not in text:
        return text
    if (number := number_in(text, decimal)) is not None:
        if abs(number) >= LARGEST_EXACT and (whole := whole_number_in(text)) is not None:
            return _whole(whole)
        # What is beyond a double is a code, such as the id 12e45678 or the flight 9E-3459.
        is_lost = math.isinf(number) or (number == 0 and _HAS_DIGIT.match(text))
        return text if is_lost else number
    if moment := date_in(text):
        return _moment(moment)
    if (number := time_of_day_in(text)) is not None:
        return number
    if is_money(text) and (number := amount_in(text, decimal)) is not None:
        return number
    return text if (items := list_in(text)) is None else items


def feature_of(name: str, value: Any, decimal: Mark = "either") -> Any:
    """A number, a text, a date in UTC, or None if it is absent. An object or list stays one."""
    if isinstance(value, str):
        return read_text(value, decimal)
    if isinstance(value, float | int):
        return _number(name, value)
    if (value := plain(value)) is None:
        return None
    if isinstance(value, str | float | int):
        return feature_of(name, value, decimal)
    return _moment(value) if isinstance(value, datetime) else value


def label_of(
    value: Any, *, regression: bool | None = False, decimal: Mark = "either"
) -> Label | None:
    """From a format that has types. With `regression` None, classes and numbers are both taken."""
    if (value := plain(value)) is None:
        return None
    if regression:
        return _target(value, decimal)
    if isinstance(value, float):
        if math.isinf(value):
            raise RecordError("infinite_value", "the label is infinite")
        if not value.is_integer() and regression is None:
            return value
        value = int(value) if value.is_integer() else value
    if not isinstance(value, str | int):
        hint = ": for numbers, use --task regression" if isinstance(value, float) else ""
        message = f"a label must be a string, integer or boolean, not {shown(value)}{hint}"
        raise RecordError("wrong_shape", message)
    if isinstance(value, str) and len(value) > MAX_LABEL_LENGTH:
        raise RecordError("too_large", f"the label is longer than {MAX_LABEL_LENGTH} characters")
    if isinstance(value, int) and abs(value) > LARGEST_INTEGER:
        raise RecordError("too_large", "the label is an integer of over 64 bits")
    return value


def label_in(text: str, decimal: Mark = "point") -> str | int | bool:
    """The class that a text spells where there are no types, as in a table or a flag."""
    if (lower := (text := tidy(text)).lower()) in BOOLEANS:
        return BOOLEANS[lower]
    number = number_in(text, decimal)
    if number is None or not number.is_integer():
        return text
    whole = whole_number_in(text) or int(number)
    return whole if abs(whole) <= LARGEST_INTEGER else text


def id_of(value: Any) -> str | None:
    """A text as it is, or a whole number's digits. None if it is missing."""
    if not isinstance(value, str):
        if (value := plain(value)) is None:
            return None
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) not in (str, int, datetime):
            raise RecordError("wrong_shape", f"the id {shown(value)} is not a string or an integer")
        value = str(value)
    if len(value) > MAX_ID_LENGTH:
        raise RecordError("too_large", f"the id is longer than {MAX_ID_LENGTH} characters")
    return str(value)


def plain(value: Any) -> Any:
    """The scalars of NumPy, pandas, Parquet and Avro as Python's own, or None if absent."""
    if type(value) in (str, int, bool, dict, list) or value is None:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own, which need not be installed
        return None
    match value:
        case bool() | datetime() | None:
            return value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case Decimal() if value.is_finite() and value.adjusted() < 100 and value == int(value):
            return int(value)
        case Real() | Decimal():
            return None if math.isnan(number := float(value)) else number
        case date():
            return datetime(value.year, value.month, value.day, tzinfo=UTC)
        case timedelta():
            return value.total_seconds()
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return f"0x{value.hex()}"
        case time():
            return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
        case UUID():
            return str(value)
    return value


def _number(name: str, value: float) -> float | str | None:
    if -LARGEST_EXACT <= value <= LARGEST_EXACT:
        return float(value)
    if abs(value) > sys.float_info.max:
        raise RecordError("infinite_value", f"the value of {shown(name)} is infinite")
    if isinstance(value, int):
        return _whole(value)
    return None if math.isnan(value) else float(value)


def _whole(number: int) -> float | str:
    """One that a double cannot hold is an id, and stays text."""
    return float(number) if abs(number) <= LARGEST_EXACT else str(number)


def _moment(moment: datetime) -> datetime | str:
    if moment.year in (MINYEAR, MAXYEAR):  # how databases write "always" and "never"
        return moment.date().isoformat()
    return datetime.fromtimestamp(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), UTC)


def _target(value: Any, decimal: Mark) -> float:
    number = value
    if isinstance(value, str) and (number := number_in(tidy(value), decimal)) is None:
        number = amount_in(tidy(value), decimal, any_unit=False)
    if number is None or type(number) not in (int, float):
        raise RecordError("wrong_shape", f"the label {shown(value)} is not a number")
    if abs(number) > sys.float_info.max:
        raise RecordError("infinite_value", "the label is infinite")
    return float(number)
