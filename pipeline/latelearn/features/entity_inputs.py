"""A model's side of the entity store: the values that it asks for, as columns of its rows."""

import math
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import cast

import numpy as np

from latelearn.entities.selection import Selection
from latelearn.entities.store import EntityStore
from latelearn.entities.values import INPUT, EntityValues, Value
from latelearn.features.roles import input_of, value_of
from latelearn.features.schema import FeatureSettings, Schema
from latelearn.features.spelling import as_texts
from latelearn.formats.features import Column, Features
from latelearn.formats.hashes import class_text
from latelearn.formats.values.amounts import amount_in
from latelearn.jit.arrays import F64, I32, I64
from latelearn.jit.compiled import kernel


class EntityInputs:
    """The store is borrowed, and no part of the model's state. Without one, rows get no values."""

    def __init__(self, spec: FeatureSettings, schema: Schema, textual: Set[str]) -> None:
        self._spec, self._schema, self._textual = spec, schema, textual
        self.store: EntityStore | None = None
        self.position = 0  # among the models that the store serves

    def selection(self) -> Selection:
        """For a store that begins to serve this model: all the values that it was trained on."""
        spec, values = self._spec, filter(None, map(value_of, self._schema.columns))
        positive = None if spec.positive is None else class_text(spec.positive)
        return Selection(
            spec.entity, spec.windows, positive, [v for v in values if v.entity in spec.entity]
        )

    def as_read(self, features: Features, store: EntityStore) -> Features:
        """With ids as texts and numbers as numbers, whatever they came as."""
        features = as_texts(features, self._textual | store.features.keys())
        return _as_numbers(features, self._spec.number) if self._spec.number else features

    def asked(self, features: Features, times: F64 | None) -> EntityValues | None:
        """The values that these rows would get if each came next. Nothing changes."""
        if self.store is None:
            return None
        return self.store.values_of(self.as_read(features, self.store), times)[self.position]


def with_values(features: Features, values: EntityValues) -> Features:
    """The further columns are `Input`s, and come last in each row."""
    size, width = len(features.column) + values.forms.size // 3, len(features.columns)
    start, column, value = np.empty_like(features.start), np.empty(size, np.int32), np.empty(size)
    given = features.start, features.column, features.value
    size = _append(given, np.ascontiguousarray(values.forms), width, (start, column, value))
    columns = features.derived(_followed_by, values.values)
    return Features(columns, start, column[:size], value[:size])


def _followed_by(columns: Sequence[Column], values: tuple[Value, ...]) -> list[Column]:
    return [*columns, *_columns_of(values)]


@lru_cache(8)
def _columns_of(values: tuple[Value, ...]) -> list[Column]:
    return cast(list[Column], list(map(input_of, values)))


@kernel
def _append(rows: tuple[I64, I32, F64], forms: F64, width: int, out: tuple[I64, I32, F64]) -> int:
    (start, column, value), (out_start, out_column, out_value) = rows, out
    size = out_start[0] = 0
    for row in range(len(forms)):
        for entry in range(start[row], start[row + 1]):
            out_column[size], out_value[size] = column[entry], value[entry]
            size += 1
        for position in range(forms.shape[1]):
            out_column[size], out_value[size] = width + position, forms[row, position, INPUT]
            size += math.isfinite(out_value[size])
        out_start[row + 1] = size
    return size


def _as_numbers(features: Features, names: tuple[str, ...]) -> Features:
    columns, amounts = list(features.columns), np.zeros(len(features.columns))
    is_text = np.zeros(len(columns), np.bool_)
    for i, (name, text, _) in enumerate(features.columns):
        if name in names:
            columns[i], is_text[i] = Column(name), text is not None
            amount = None if text is None else amount_in(text)
            amounts[i] = math.nan if amount is None else amount
    value = np.where(is_text[features.column], amounts[features.column], features.value)
    return Features(columns, features.start, features.column, value).keep(~np.isnan(value))
