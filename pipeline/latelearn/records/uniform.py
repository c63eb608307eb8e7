"""The fast path for a batch whose records are all good and in our own shape.

No loop here runs in Python. Anything unusual gives None, and the decoder then goes record by
record, with the same result for those that are good.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from latelearn.core.arrays import F64
from latelearn.core.batches import Labels, Rows
from latelearn.core.features import Features, Value
from latelearn.records.events import (
    MAX_KEY_BYTES,
    MAX_RECORD_BYTES,
    MAX_SECONDS_AHEAD,
    Id,
    LabelEvent,
    Record,
)
from latelearn.records.limits import MAX_ID_LENGTH
from latelearn.records.objects import struct_of

_Decode = Callable[[bytes], Any]
_decode_label = msgspec.json.Decoder(LabelEvent).decode


class _Read(NamedTuple):
    events: list[Any]
    ids: list[str]
    times: F64


class UniformRows:
    """Reads rows whose features are all numbers, under names that earlier rows have had."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()
        self._decode: _Decode | None = None

    def expect(self, examples: Sequence[Mapping[str, Value]]) -> None:
        names, self._decode = tuple(dict.fromkeys(chain(self._names, *examples))), None
        if not any(isinstance(value, str) for row in examples for value in row.values()):
            self._decode = _row_decoder(names)
        self._names = names if self._decode else ()

    def read(self, records: Sequence[Record]) -> Rows | None:
        if not (self._decode and (read := _read(records, self._decode))):
            return None
        cells = map(msgspec.structs.astuple, map(attrgetter("features"), read.events))
        shape = len(records), len(self._names)
        matrix = np.fromiter(chain.from_iterable(cells), np.float64, shape[0] * shape[1])
        return Rows(read.ids, read.times, Features.from_matrix(self._names, matrix.reshape(shape)))


def uniform_labels(records: Sequence[Record]) -> Labels | None:
    if not (read := _read(records, _decode_label)):
        return None
    scored = np.fromiter(map(attrgetter("score"), read.events), np.bool_, len(records))
    return Labels(read.ids, read.times, _column(read.events, "label"), scored)


@lru_cache(64)
def _row_decoder(names: tuple[str, ...]) -> _Decode | None:
    if not (features := struct_of(names)):
        return None
    fields: Any = [("features", features), ("id", Id | None, None), ("time", float | None, None)]
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, gc=False)).decode


def _column(items: Sequence[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), items))


def _read(records: Sequence[Record], decode: _Decode) -> _Read | None:
    values, keys = _column(records, "value"), _column(records, "key")
    try:
        longest_key = max(map(len, filter(None, keys)), default=0)
        if max(map(len, values)) > MAX_RECORD_BYTES or longest_key > MAX_KEY_BYTES:
            return None
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records)) / 1000
        events = list(map(decode, values))
        if not all(ids := _column(events, "id")):
            ids = [id_ or key.decode() for id_, key in zip(ids, keys, strict=True)]
            if not all(ids) or max(map(len, ids)) > MAX_ID_LENGTH:
                return None
    except (AttributeError, TypeError, ValueError, RecursionError, msgspec.DecodeError):
        return None  # the first two are for a key, value or timestamp that is None
    times = np.fromiter(map(attrgetter("time"), events), np.float64, len(records))
    if not (stamps > 0).all() or (times > stamps + MAX_SECONDS_AHEAD).any():
        return None
    return _Read(events, ids, np.where(np.isnan(times), stamps, times))
