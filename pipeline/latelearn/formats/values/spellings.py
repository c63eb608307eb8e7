"""How people and programs write numbers, dates, lists and "no value" as text."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from latelearn.errors import RecordError

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset(  # in lower case
    ("", "?", "-", "na", "n/a", "nan", "-nan", "null", "<na>", "nat", "\\n", *_SPREADSHEET_ERRORS)
)
BOOLEANS = {"true": True, "false": False}

_MAX_SHOWN = 60  # characters of a value in a message
_LONGEST_NUMBER = 400  # characters
_PLAIN = re.compile(r"[+-]?(?:(?:\d++\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_WHOLE_PART = r"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{} '’]\d{{3}})+)"
_WRITTEN_WITH = {
    "point": re.compile(_WHOLE_PART.format(",") + r"(?:\.\d+)?(?:[eE][+-]?\d+)?"),
    "comma": re.compile(_WHOLE_PART.format(".") + r"(?:,\d+)?(?:[eE][+-]?\d+)?"),
}
_TO_PLAIN = {
    "point": str.maketrans("", "", ", '’"),
    "comma": str.maketrans(",", ".", ". '’"),
}
_LOOKALIKES = str.maketrans("０１２３４５６７８９．，＋－−\u00a0\u202f\u2009", "0123456789.,+--   ")
_WHOLE = re.compile(r"[+-]?\d+")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d)\2(\d\d)([Tt ]\d\d.{0,40}?)?(?: UTC)?")
_decode_list = msgspec.json.Decoder(list[str | int | float | bool | None]).decode


def shown(value: object) -> str:
    """A user's value for a message: short, and with no control characters."""
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def decimal_marks(text: str) -> list[str]:
    """The marks under which a text is a number: both for `12` and for `1,234`."""
    return [mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(_in_ascii(text))]


def number_in(text: str, decimal: str | None = "point") -> float | None:
    """The number that a tidy text spells, if any. `decimal` is None while the mark is unknown."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = _in_ascii(text)
    if decimal != "comma" and _PLAIN.fullmatch(text):
        return float(text)
    marks = decimal_marks(text)
    if decimal is None and "comma" in marks and "," in text:
        message = f"{shown(text)} may have a decimal comma: give --decimal comma or --decimal point"
        raise RecordError("wrong_shape", message)
    if (mark := decimal or "point") in marks:
        return float(text.translate(_TO_PLAIN[mark]))
    return float(text) if _PLAIN.fullmatch(text) else None


def whole_number_in(text: str) -> int | None:
    """With all its digits, from a number that has nothing else."""
    return int(text) if _WHOLE.fullmatch(text) else None


def date_in(text: str) -> datetime | None:
    """From a date with its year first, and perhaps a time and a zone."""
    if parts := _YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{parts[1]}-{parts[3]}-{parts[4]}{parts[5] or ''}")
    return None


def list_in(text: str) -> list[Any] | None:
    """From a flat list, as JSON or pandas writes one into a cell."""
    if text[0] == "[" and text[-1] == "]":
        with suppress(ValueError):
            return _decode_list(text if '"' in text else text.replace("'", '"'))
    return None


def _in_ascii(text: str) -> str:
    """Full-width digits, no-break spaces and the typesetter's minus."""
    return text if text.isascii() else text.translate(_LOOKALIKES)
