"""One row's nested features as a flat dict, read by the value rules."""

from collections.abc import Container, Iterable, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.features import Present
from latelearn.formats.limits import MAX_DEPTH, MAX_LIST_LENGTH, MAX_NAME_LENGTH
from latelearn.formats.values.rules import LARGEST_EXACT, feature_of, tidy
from latelearn.formats.values.spellings import MISSING, shown


def flatten(
    features: Mapping[Any, Any], ignore: Container[str] = (), depth: int = 1
) -> dict[str, Present]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1.0}`. Absent values and ignored paths are left out.

    A list's strings are categories of the list's own name, and its other items are named by place.
    """
    flat: dict[str, Present] = {}
    _add(features.items(), "", depth, ignore, flat)
    return flat


def _add(
    items: Iterable[tuple[Any, Any]],
    prefix: str,
    depth: int,
    ignore: Container[str],
    flat: dict[str, Present],
) -> None:
    if depth > MAX_DEPTH:
        raise RecordError("too_deep", f"the features are nested more than {MAX_DEPTH} deep")
    for key, given in items:
        name = f"{prefix}{key}"
        if given is None or name in ignore:
            continue
        if len(name) > MAX_NAME_LENGTH:
            message = f"the name {shown(name)} is over {MAX_NAME_LENGTH} characters"
            raise RecordError("too_large", message)
        is_usual = type(given) is float and -LARGEST_EXACT < given < LARGEST_EXACT
        value = given if is_usual else feature_of(name, given)
        if not isinstance(value, (float, str, datetime)):
            value = _add_nested(name, value, depth, ignore, flat)
            if not value:
                continue
        if name in flat:
            raise RecordError("wrong_shape", f"two features have the path {shown(name)}")
        flat[name] = value


def _add_nested(
    name: str, value: Any, depth: int, ignore: Container[str], flat: dict[str, Present]
) -> tuple[str, ...]:
    """Adds all that has a path of its own, and returns the rest: a list's strings."""
    if isinstance(value, Mapping):
        _add(value.items(), f"{name}.", depth + 1, ignore, flat)
    elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
        items = np.atleast_1d(value) if isinstance(value, np.ndarray) else value
        if len(items) > MAX_LIST_LENGTH:
            message = f"the list {shown(name)} has over {MAX_LIST_LENGTH:,} items"
            raise RecordError("too_large", message)
        others = [(place, item) for place, item in enumerate(items) if not isinstance(item, str)]
        _add(others, f"{name}.", depth + 1, ignore, flat)
        texts = {tidy(item) for item in items if isinstance(item, str)}
        return tuple(sorted(text for text in texts if text.lower() not in MISSING))
    elif value is not None:
        raise RecordError(
            "wrong_shape",
            f"the feature {shown(name)} is a {type(value).__name__}, "
            "not a number, boolean, string, date, list or object",
        )
    return ()
