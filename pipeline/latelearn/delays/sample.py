"""A weighted sample of rows, each with its label and delay or with how long it has had none.

A row's chance of being in it falls as one over the rows that have come since, so a few thousand
cover any delay at any traffic. Each class has its own rate, so a rare one is kept whole.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I32, I64, Array, State
from latelearn.jit.compiled import inlined

# The fields of a record.
NUMBER = 0  # of the row, counting from 1
START = 1  # when its label could first have been learnt
HELD = 2  # how long after the row that was
WATCHED = 3  # for how long from its start, if that has ended without a label; else infinity
DELAY = 4  # from its start to its label. This and the next two are NaN if it has none.
LAG = 5  # the same in rows
TARGET = 6
CHANCE = 7  # of being in the sample
WEIGHT = 8  # the row's own
FIELDS = 9

MOST_FEATURES = 64  # of a row
LEAST_WEIGHT = 1e-12


class Sample(NamedTuple):
    records: F64  # [row, field]
    lengths: I64  # by row: how many of the entries below it has
    indices: I32
    values: F32  # as `squashed` gives them

    @property
    def has_label(self) -> Array:
        return ~np.isnan(self.records[:, DELAY])

    def take(self, chosen: Array) -> "Sample":
        """`chosen` is a mask."""
        entries = np.repeat(chosen, self.lengths)
        return Sample(
            self.records[chosen], self.lengths[chosen], self.indices[entries], self.values[entries]
        )

    def without_features(self, gone: I32 | None = None) -> "Sample":
        """Without these feature indices, or without any."""
        stays = np.isin(self.indices, self.indices if gone is None else gone, invert=True)
        lengths = np.bincount(self.rows_of_entries()[stays], minlength=len(self.records))
        return Sample(self.records, lengths, self.indices[stays], self.values[stays])

    def rows_of_entries(self) -> I64:
        return np.repeat(np.arange(len(self.records)), self.lengths)


EMPTY = Sample(
    np.zeros((0, FIELDS)), np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32)
)


def sample_of(records: F64, first: I64, stop: I64, indices: I32, values: F64) -> Sample:
    """Each record's features are the entries from its `first` to its `stop`."""
    lengths = np.minimum(stop - first, MOST_FEATURES)
    entries = np.repeat(first - (np.cumsum(lengths) - lengths), lengths)
    entries += np.arange(len(entries))
    return Sample(records, lengths, indices[entries], squashed(values[entries]).astype(np.float32))


def joined(samples: Sequence[Sample]) -> Sample:
    return Sample._make(map(np.concatenate, zip(*samples, strict=True)))


def restored_sample(state: State, indices: int) -> Sample:
    sample = Sample._make(state[name].astype(a.dtype) for name, a in EMPTY._asdict().items())
    is_whole = sample.records.shape == (len(sample.lengths), FIELDS)
    is_whole &= sample.lengths.sum() == len(sample.indices) == len(sample.values)
    if not is_whole or ((sample.indices < 0) | (sample.indices >= indices)).any():
        raise ValueError("the sample of delays was made for other features")
    return sample


def squashed(values: Any) -> Any:
    """A logarithm that takes any number, so that a delay in proportion to a feature is linear."""
    return np.sign(values) * np.log1p(np.abs(values))


def draws_of(numbers: Any) -> Any:
    """From 0 to 1, and evenly spread over any run of rows. A row is kept below its chance."""
    return numbers * 0.6180339887498949 % 1.0


squashed_value, draw_of = inlined(squashed), inlined(draws_of)
