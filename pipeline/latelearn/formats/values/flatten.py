"""One row's nested features as a flat dict, read by the value rules."""

from collections.abc import Container, Iterable, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.features import Present
from latelearn.formats.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_NAMES_LENGTH, MAX_ROW_WIDTH
from latelearn.formats.values.rules import LARGEST_EXACT, feature_of, tidy
from latelearn.formats.values.spellings import MISSING, Mark, shown


def flatten(
    features: Mapping[Any, Any],
    ignore: Container[str] = (),
    decimal: Mark = "either",
    depth: int = 1,
) -> dict[str, Present]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1.0}`. Absent values and ignored paths are left out.

    A list's strings are categories of the list's own name, and its other items are named by place.
    """
    row = _Row(ignore, decimal)
    row.add(features.items(), "", depth)
    if sum(map(len, row.flat)) > MAX_NAMES_LENGTH:
        message = f"the row's names have over {MAX_NAMES_LENGTH:,} characters in all"
        raise RecordError("too_large", message)
    return row.flat


def check_name(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        message = f"the name {shown(name)} is over {MAX_NAME_LENGTH:,} characters"
        raise RecordError("too_large", message)


class _Row:
    __slots__ = ("_decimal", "_ignore", "_width", "flat")

    def __init__(self, ignore: Container[str], decimal: Mark) -> None:
        self.flat: dict[str, Present] = {}
        self._ignore, self._decimal = ignore, decimal
        self._width = 0

    def add(self, items: Iterable[tuple[Any, Any]], prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RecordError("too_deep", f"the features are nested more than {MAX_DEPTH} deep")
        flat = self.flat
        for key, given in items:
            name = f"{prefix}{key}"
            if given is None or name in self._ignore:
                continue
            if len(name) > MAX_NAME_LENGTH:
                check_name(name)
            is_usual = type(given) is float and -LARGEST_EXACT < given < LARGEST_EXACT
            value = given if is_usual else feature_of(name, given, self._decimal)
            if isinstance(value, (float, str, datetime)):
                self._width += 1
            elif value := self._add_nested(name, value, depth):
                self._width += len(value)
            else:
                continue
            if self._width > MAX_ROW_WIDTH:
                raise RecordError("too_large", f"the row has over {MAX_ROW_WIDTH:,} values")
            if name in flat:
                raise RecordError("wrong_shape", f"two features have the path {shown(name)}")
            flat[name] = value

    def _add_nested(self, name: str, value: Any, depth: int) -> tuple[str, ...]:
        """Adds all that has a path of its own, and returns the rest: a list's strings."""
        if isinstance(value, Mapping):
            self.add(value.items(), f"{name}.", depth + 1)
        elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
            items = np.atleast_1d(value) if isinstance(value, np.ndarray) else value
            if len(items) > MAX_ROW_WIDTH:
                message = f"the list {shown(name)} has over {MAX_ROW_WIDTH:,} items"
                raise RecordError("too_large", message)
            others = [(i, item) for i, item in enumerate(items) if not isinstance(item, str)]
            self.add(others, f"{name}.", depth + 1)
            texts = {tidy(item) for item in items if isinstance(item, str)}
            return tuple(sorted(text for text in texts if text.lower() not in MISSING))
        elif value is not None:
            raise RecordError(
                "wrong_shape",
                f"the feature {shown(name)} is a {type(value).__name__}, "
                "not a number, boolean, string, date, list or object",
            )
        return ()
