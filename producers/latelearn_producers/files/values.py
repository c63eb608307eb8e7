"""What one value in a file means. Each function raises ValueError with the reason for a bad one."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal

from latelearn.core.labels import Label
from latelearn.records.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH
from latelearn_producers.clock import LATEST
from latelearn_producers.files.file import shown

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset(  # in lower case
    ("", "?", "-", "na", "n/a", "nan", "-nan", "null", "<na>", "nat", "\\n", *_SPREADSHEET_ERRORS)
)
BOOLEANS = {"true": True, "false": False}

_LARGEST_INTEGER = 2**63 - 1
_PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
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
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")


def tidy(text: str) -> str:
    text = text.strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def decimal_marks(text: str) -> list[str]:
    """The marks under which a text is a number: both for `12` and for `1,234`."""
    return [mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(_in_ascii(text))]


def number_in(text: str, decimal: str | None = "point") -> float | None:
    """The number that a tidy text spells, if any. `decimal` is None while the mark is unknown."""
    text = _in_ascii(text)
    if decimal != "comma" and _PLAIN.fullmatch(text):
        return float(text)
    marks = decimal_marks(text)
    if decimal is None and "comma" in marks and "," in text:
        raise ValueError(
            f"{shown(text)} may have a decimal comma: give --decimal comma or --decimal point"
        )
    if (mark := decimal or "point") in marks:
        return float(text.translate(_TO_PLAIN[mark]))
    return float(text) if _PLAIN.fullmatch(text) else None


def cell_in(text: str, decimal: str | None) -> float | str:
    """A number, NaN if it is absent, or else a category."""
    text = tidy(text)
    if (lower := text.lower()) in MISSING:
        return math.nan
    if lower in BOOLEANS:
        return float(BOOLEANS[lower])
    number = number_in(text, decimal)
    return text if number is None else number


def label_in(text: str | None, decimal: str | None = "point") -> Label | None:
    """From text, where whole numbers are integers."""
    if text is None or (lower := (text := tidy(text)).lower()) in MISSING:
        return None
    if lower in BOOLEANS:
        return BOOLEANS[lower]
    number = number_in(text, decimal or "point")
    if number is None or not number.is_integer():
        return label_of(text)
    whole = int(text) if text.lstrip("+-").isdecimal() else int(number)
    return whole if abs(whole) <= _LARGEST_INTEGER else label_of(text)


def label_of(value: object) -> Label | None:
    """From a format that has types."""
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise ValueError("the label is infinite")
        value = None if math.isnan(value) else int(value) if value == int(value) else str(value)
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        value = str(value)
    if isinstance(value, str) and len(value) > MAX_LABEL_LENGTH:
        raise ValueError(f"the label is longer than {MAX_LABEL_LENGTH} characters")
    if value is None or isinstance(value, str | int):
        return value
    raise ValueError(f"the label {shown(value)} is not text, a whole number or a boolean")


def id_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or value != value or not (text := str(value).strip()):
        raise ValueError("the id is missing")
    if len(text) > MAX_ID_LENGTH:
        raise ValueError(f"the id is longer than {MAX_ID_LENGTH} characters")
    return text


def seconds_of(value: object, decimal: str | None = "point") -> float:
    """Seconds since 1970, or NaN if the time is missing. A date without a zone is in UTC."""
    given = value
    if isinstance(value, str) and isinstance(value := cell_in(value, decimal), str):
        try:
            value = datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", value.removesuffix(" UTC")))
        except ValueError:
            raise ValueError(
                f"the time {shown(given)} is neither seconds nor a date like 2024-01-31 14:30:00"
            ) from None
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif isinstance(value, int | float | Decimal):
        seconds = float(value)
        for _ in ("milli", "micro", "nano"):  # as seconds, these would be past the year 5000
            seconds /= 1000 if abs(seconds) >= 1e11 else 1
    elif value is None:
        seconds = math.nan
    else:
        raise ValueError(f"the time {shown(given)} is neither a number nor a date")
    if abs(seconds) > LATEST:
        raise ValueError(f"the time {shown(given)} is not between the years 1844 and 2095")
    return seconds


def _in_ascii(text: str) -> str:
    """Full-width digits, no-break spaces and the typesetter's minus."""
    return text if text.isascii() else text.translate(_LOOKALIKES)
