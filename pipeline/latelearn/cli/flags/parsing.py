"""What several groups of flags need."""

from collections.abc import Iterable
from typing import Any


def split(texts: Iterable[str]) -> tuple[str, ...]:
    """The items of a flag that may be repeated, or hold a list with commas."""
    return tuple(item.strip() for text in texts for item in text.split(",") if item.strip())


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", (), {})}
