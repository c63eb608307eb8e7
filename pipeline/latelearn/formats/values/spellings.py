"""How people and programs write numbers, lists and "no value" as text."""

import re
from contextlib import suppress
from typing import Any, Literal

import msgspec

from latelearn.errors import RecordError

# The decimal mark. With "either" a number shows its own, and 1,234 and 1.234 have a decimal point.
# "unknown" is for a table that has not shown its mark, where 1,234 is refused.
Mark = Literal["point", "comma", "either", "unknown"]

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
_LOOKALIKES = str.maketrans(
    "０１２３４５６７８９．，＋－−–\u00a0\u202f\u2009", "0123456789.,+---   "
)
_WHOLE = re.compile(r"[+-]?\d+")
_ITEM = r'"(?:[^"\\]|\\.)*+"|[^\s{}",\\]++'
_POSTGRES_ARRAY = re.compile(rf"\{{(?:(?:{_ITEM})(?:,(?:{_ITEM}))*+)?\}}")
_decode_list = msgspec.json.Decoder(list[str | int | float | bool | None]).decode
_decode_numbers = msgspec.json.Decoder(list[int | float | None]).decode


def shown(value: object) -> str:
    """A user's value for a message: short, and with no control characters."""
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def decimal_marks(text: str) -> list[str]:
    """The marks under which a text is a number: both for `12` and for `1,234`."""
    return [mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(in_ascii(text))]


def number_in(text: str, decimal: Mark = "either") -> float | None:
    """The number that a tidy text spells, if any."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = in_ascii(text)
    if decimal != "comma" and _PLAIN.fullmatch(text):
        return float(text)
    marks = decimal_marks(text)
    if decimal == "unknown" and "comma" in marks and "," in text:
        message = f"{shown(text)} may have a decimal comma: give --decimal comma or --decimal point"
        raise RecordError("wrong_shape", message)
    for mark in marks:
        if mark == decimal or decimal not in _WRITTEN_WITH:
            return float(text.translate(_TO_PLAIN[mark]))
    return float(text) if _PLAIN.fullmatch(text) else None


def whole_number_in(text: str) -> int | None:
    """With all its digits, from a number that has nothing else."""
    return int(text) if _WHOLE.fullmatch(text) else None


def list_in(text: str) -> list[Any] | None:
    """From a flat list, as JSON, pandas or PostgreSQL writes one into a cell."""
    if text[0] == "[" and text[-1] == "]":
        with suppress(ValueError):
            return _decode_list(text if '"' in text else text.replace("'", '"'))
    if text[0] == "{" and _POSTGRES_ARRAY.fullmatch(text):
        with suppress(ValueError):
            return _decode_numbers(f"[{text[1:-1].replace('NULL', 'null')}]")
        items = re.findall(_ITEM, text)
        return [re.sub(r"\\(.)", r"\1", item[1:-1]) if item[0] == '"' else item for item in items]
    return None


def in_ascii(text: str) -> str:
    """Full-width digits, no-break spaces and the typesetter's minus."""
    return text if text.isascii() else text.translate(_LOOKALIKES)
