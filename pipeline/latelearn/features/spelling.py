"""The text by which a value is known, for the features that are read as categories."""

from collections.abc import Set
from datetime import UTC, datetime

import msgspec
import numpy as np

from latelearn.formats.features import Column, Features, plain_among

_LARGEST_EXACT = 2**53


class Spelling(msgspec.Struct, frozen=True):
    """How a model spells one feature's categories, where that is not how they are read."""

    is_text: bool = False  # its numbers and dates are categories too
    aliases: dict[str, str] = {}  # the model's text, by the one that is read
    digits: int = 0  # whole numbers are padded to so many, as 2134 is to `02134`

    def of(self, text: str) -> str:
        return self.aliases.get(text, text.zfill(self.digits) if text.isdigit() else text)


def text_of(value: float | datetime) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return str(int(value)) if value.is_integer() and abs(value) <= _LARGEST_EXACT else repr(value)


def as_texts(features: Features, names: Set[str]) -> Features:
    """Each row keeps its order, but the columns are no longer sorted."""
    chosen = [i for i in features.derived(plain_among) if features.columns[i].name in names]
    if not chosen:
        return features
    columns, column, value = list(features.columns), features.column.copy(), features.value.copy()
    for i in chosen:
        entries, (name, _, is_date) = np.flatnonzero(features.column == i), columns[i]
        distinct, which = np.unique(value[entries], return_inverse=True)
        column[entries], value[entries] = len(columns) + which, 1
        columns += [
            Column(name, text_of(datetime.fromtimestamp(each, UTC) if is_date else each))
            for each in distinct.tolist()
        ]
    return Features(columns, features.start, column, value)
