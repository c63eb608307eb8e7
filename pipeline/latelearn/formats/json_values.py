"""JSON as Python's values, one record at a time."""

import json
from typing import Any

import msgspec

from latelearn.errors import RecordError

_ENCODER = msgspec.json.Encoder()

decode_json = msgspec.json.Decoder().decode


def parse_json(text: bytes | str) -> Any:
    try:
        try:
            return decode_json(text)
        except msgspec.DecodeError as error:
            if "out of range" in str(error):
                raise RecordError("infinite_value", "a number is too large") from None
            # Python's json writes a bare NaN, which is not JSON but means absent.
            text = text if isinstance(text, str) else text.decode()
            value = json.loads(text, parse_constant=_constant, parse_float=_float)
            _ENCODER.encode(value)  # refuses the half characters that json lets through
            return value
    except RecordError:
        raise
    except RecursionError:
        raise RecordError("too_deep", "the JSON is nested too deeply") from None
    except ValueError as error:
        raise RecordError("not_json", f"the value is not JSON: {error}") from None


def _constant(text: str) -> None:
    if text != "NaN":
        raise RecordError("infinite_value", "a number is infinite")


def _float(text: str) -> float:
    if (number := float(text)) - number:
        _constant(text)
    return number
