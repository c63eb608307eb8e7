"""Nested features as one flat, checked dict."""

import math
from collections.abc import Container, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from latelearn.core.errors import RecordError
from latelearn.records.limits import MAX_DEPTH, MAX_NAME_LENGTH


def flatten(features: Mapping[Any, Any], ignore: Container[str] = ()) -> dict[str, float | str]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1.0}`. Absent values and ignored paths are left out."""
    flat: dict[str, float | str] = {}
    _add(features, "", 1, ignore, flat)
    return flat


def _add(
    features: Mapping[Any, Any],
    prefix: str,
    depth: int,
    ignore: Container[str],
    flat: dict[str, float | str],
) -> None:
    if depth > MAX_DEPTH:
        raise RecordError("too_deep", f"the features are nested more than {MAX_DEPTH} deep")
    for key, value in features.items():
        name = f"{prefix}{key}"
        if value is None or name in ignore:
            continue
        if len(name) > MAX_NAME_LENGTH:
            raise RecordError(
                "too_large", f"the name {name[:40]!r}… is over {MAX_NAME_LENGTH} characters"
            )
        if not isinstance(value, (float, int, str)):
            if isinstance(value, Mapping):
                _add(value, f"{name}.", depth + 1, ignore, flat)
                continue
            if not isinstance(value, (Real, Decimal, np.bool_)):
                raise RecordError(
                    "wrong_shape",
                    f"the feature {name!r} is a {type(value).__name__}, "
                    "not a number, boolean, string or object",
                )
        if name in flat:
            raise RecordError("wrong_shape", f"two features have the path {name!r}")
        if isinstance(value, str):
            flat[name] = value
        elif not math.isnan(number := _finite(name, value)):
            flat[name] = number


def _finite(name: str, value: Any) -> float:
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise RecordError("infinite_value", f"the feature {name!r} is infinite")
    return number
