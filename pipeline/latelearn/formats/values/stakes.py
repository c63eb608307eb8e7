"""The value rules for a row's weight, its amount of money, and the answer of the system in use."""

import math
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Baseline
from latelearn.formats.features import Column, Features
from latelearn.formats.values.amounts import amount_in
from latelearn.formats.values.rules import feature_of, plain
from latelearn.formats.values.spellings import Mark, number_in, shown
from latelearn.jit.arrays import F64

MAX_WEIGHT, MAX_AMOUNT = 1e12, 1e15  # so that one row cannot round all others out of a sum
_BAD = -1.0


def weight_of(value: Any, decimal: Mark = "either") -> float | None:
    """None if the row has none, and so counts once."""
    if (value := plain(value)) is None or value == "":
        return None
    number = number_in(value.strip(), decimal) if isinstance(value, str) else value
    if number is None or type(number) not in (int, float) or not 0 <= number <= MAX_WEIGHT:
        message = f"the weight {shown(value)} is not a number from 0 to {MAX_WEIGHT:g}"
        raise RecordError("bad_weight", message)
    return float(number)


def weights_of(cells: Sequence[Any], decimal: Mark = "either") -> F64:
    """Those of `weight_of`, with 1 for none."""
    weights = None
    if set(map(type, cells)) <= {int, float, NoneType}:
        with suppress(OverflowError):
            weights = np.array(cells, np.float64)
    if weights is None or ((weights < 0) | (weights > MAX_WEIGHT)).any():
        weights = np.array([weight_of(cell, decimal) for cell in cells], np.float64)
    return np.nan_to_num(weights, nan=1.0)


def baseline_of(value: Any, decimal: Mark = "either") -> Baseline:
    """A record's. What is no number or class counts as missing, and costs the row no answer."""
    with suppress(RecordError):
        if isinstance(value := feature_of("baseline", value, decimal), float | str):
            return value
    return None


def amounts_in(features: Features, name: str) -> F64:
    """Each row's value of that feature. NaN where it has none, or a bad one."""
    amounts = _read_amounts(features, name)
    amounts[amounts < 0] = np.nan
    return amounts


def bad_amounts(features: Features, name: str) -> dict[int, RecordError]:
    """By row, for those whose amount is there but is no sum of money."""
    errors = {}
    for row in np.flatnonzero(_read_amounts(features, name) < 0).tolist():
        value = features.between(row, row + 1).to_dicts()[0].get(name)
        what = "a list or an object" if value is None else shown(value)
        message = f"the amount {shown(name)} is {what}, and not a number from 0 to {MAX_AMOUNT:g}"
        errors[row] = RecordError("bad_amount", message)
    return errors


def _read_amounts(features: Features, name: str) -> F64:
    """Below 0 for a bad one."""
    columns, amounts, inside = features.columns, np.full(len(features), np.nan), f"{name}."
    owners = np.repeat(np.arange(len(features)), np.diff(features.start))
    is_inside = np.array([column.name.startswith(inside) for column in columns], np.bool_)
    amounts[owners[is_inside[features.column]]] = _BAD
    factors = np.array(
        [_factor_of(column) if column.name == name else np.nan for column in columns]
    )
    entries = np.flatnonzero(~np.isnan(factors[features.column]))
    own, rows = factors[features.column[entries]], owners[entries]
    amounts[rows] = np.where(own < 0, _BAD, own * features.value[entries])
    amounts[rows[1:][rows[1:] == rows[:-1]]] = _BAD  # a list of texts
    amounts[amounts > MAX_AMOUNT] = _BAD
    return amounts


def _factor_of(column: Column) -> float:
    """By which its entries' values become amounts. A text, such as `12 EUR`, has the value 1."""
    if column.category is None:
        return _BAD if column.is_date else 1.0
    amount = amount_in(column.category, any_unit=False)
    return amount if amount is not None and math.isfinite(amount) else _BAD
