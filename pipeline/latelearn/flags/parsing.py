"""What several groups of flags need."""

import re
from collections.abc import Iterable
from typing import Any

from latelearn.formats.labels import Label


def split(texts: Iterable[str]) -> tuple[str, ...]:
    """The items of a flag that may be repeated, or hold a list with commas."""
    return tuple(item.strip() for text in texts for item in text.split(",") if item.strip())


def label_of_flag(text: str) -> Label:
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", (), {})}
