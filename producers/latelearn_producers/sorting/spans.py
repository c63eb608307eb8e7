"""Stretches of time, as `--skip-labels` takes them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.errors import RecordError, SettingsError
from latelearn.formats.values.times import TimeRules, seconds_of
from latelearn.jit.arrays import F64, Bools

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LAST_OF_DAY = 86_400 - 1e-6  # seconds


class Span(NamedTuple):
    first: float
    last: float


def parse_span(text: str, rules: TimeRules) -> Span:
    """Both ends belong to it, a date with all of its day, and either may be left out."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    try:
        begin, end = seconds_of(first, rules), seconds_of(last, rules)
    except RecordError as error:
        raise SettingsError(f"--skip-labels: {error}") from None
    span = Span(
        -math.inf if begin is None else begin,
        math.inf if end is None else end + _LAST_OF_DAY * bool(_DAY.fullmatch(last)),
    )
    if not dots or span.first > span.last or (begin is None and end is None):
        raise SettingsError(
            f"--skip-labels must be FROM..TO, as in 2024-03-01T09:00..2024-03-02, not {text!r}"
        )
    return span


def is_within(spans: Sequence[Span], times: F64) -> Bools:
    found = np.zeros(len(times), np.bool_)
    for first, last in spans:
        found |= (first <= times) & (times <= last)
    return found
