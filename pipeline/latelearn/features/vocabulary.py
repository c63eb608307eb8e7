"""Permanent slots for feature names and categories."""

from collections import Counter
from zlib import crc32

import numpy as np

from latelearn.core.arrays import I32, capacity, enlarged
from latelearn.core.features import Column, Features
from latelearn.models.contract import Schema

MAX_CATEGORIES = 64  # of one text feature; later values share the buckets
MAX_CATEGORY_LENGTH = 256  # longer texts go to the buckets too
BUCKETS = 64
_BUCKET_MARK = "\0"
_LARGEST = 1e100  # so that a sum of squares stays finite


class Vocabulary:
    """Gives each column of `schema` a slot, in the order in which rows bring them."""

    def __init__(self, schema: Schema, max_slots: int) -> None:
        self._schema = schema
        self._max_slots = max_slots
        self._slots = {column: slot for slot, column in enumerate(schema.columns)}
        self._categories = Counter(c.name for c in schema.columns if c.category is not None)

    def encode(self, features: Features, *, grow: bool = True) -> Features:
        """`features` with slots for columns, less the entries that can get none."""
        slots = self._look_up(features)
        slot = slots[features.column]
        if (unknown := slot < 0).any():
            columns, first_seen = np.unique(features.column[unknown], return_index=True)
            for c in columns[np.argsort(first_seen)].tolist():
                slots[c] = self._admit(features.columns[c], grow)
            slot = slots[features.column]
        value = features.value.clip(-_LARGEST, _LARGEST)
        return Features(self._schema.columns, features.start, slot, value).keep(slot >= 0)

    def _look_up(self, features: Features) -> I32:
        columns, find = features.columns, self._slots.get
        if len(columns) <= len(features.column):
            return np.array([find(column, -1) for column in columns], np.int32)
        slots = np.full(len(columns), -1, np.int32)
        slots[features.column] = [find(columns[c], -1) for c in features.column.tolist()]
        return slots

    def _admit(self, column: Column, grow: bool) -> int:
        name, category = column.name, column.category
        if category is not None and (
            self._categories[name] >= MAX_CATEGORIES or len(category) > MAX_CATEGORY_LENGTH
        ):
            bucket = crc32(category.encode(errors="surrogatepass")) % BUCKETS
            column = Column(name, f"{_BUCKET_MARK}{bucket}")
        if column in self._slots:
            return self._slots[column]
        slot, schema = len(self._slots), self._schema
        if not grow or slot >= self._max_slots:
            return -1
        self._slots[column] = slot
        schema.columns.append(column)
        schema.is_category = enlarged(schema.is_category, capacity(slot + 1))
        if category is not None:
            schema.is_category[slot] = True
            self._categories[name] += 1
        return slot
