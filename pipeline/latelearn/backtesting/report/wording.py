"""Users' texts, shares and times, as they stand in a sentence."""

import math
from datetime import UTC, datetime, timedelta

from latelearn.metrics.scores.summary import amount
from latelearn.metrics.terminal.text import printable

DURATIONS = {"y": 365 * 86_400, "d": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 0.001}
_LONGEST_NAME = 40  # characters


def short(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…")


def percent(share: float) -> str:
    if math.isnan(share):
        return "–"
    return f"{share:.1%}" if share >= 0.01 else f"{100 * share:.2g}%" if share > 1e-6 else "0%"


def duration(seconds: float) -> str:
    unit = next((unit for unit, length in DURATIONS.items() if seconds >= length), "s")
    return f"{seconds / DURATIONS[unit]:.3g} {unit}"


def day(seconds: float) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    return f"{moment.day} {moment:%b %Y}"


def number(value: float) -> str:
    return "–" if math.isnan(value) else amount(value)
