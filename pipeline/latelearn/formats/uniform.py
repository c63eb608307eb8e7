"""The fast path for a batch whose records are all good and in our own shape.

No loop here runs in Python. Anything unusual gives None, and the decoder then takes a slower
path, with the same result for those that are good.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.columns import are_ordinary
from latelearn.formats.events import MAX_SECONDS_AHEAD, Record, are_small, labels_from, rows_from
from latelearn.formats.features import Features
from latelearn.formats.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_NAME_LENGTH
from latelearn.formats.objects import struct_of
from latelearn.formats.values import LARGEST_INTEGER, MOST_SECONDS
from latelearn.jit.arrays import F64

_Decode = Callable[[bytes], Any]
_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
_Seconds = Annotated[float, msgspec.Meta(gt=-MOST_SECONDS, lt=MOST_SECONDS)]
_Class = (
    Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)]
    | Annotated[int, msgspec.Meta(ge=-LARGEST_INTEGER, le=LARGEST_INTEGER)]
    | bool
)


class _Read(NamedTuple):
    events: list[Any]
    ids: list[str]
    times: F64


class UniformRows:
    """Reads rows whose features are all numbers, under names that earlier rows have had."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()
        self._decode: _Decode | None = None

    def expect(self, examples: Sequence[Any]) -> None:
        """From the features of some records, good or bad, as they were written."""
        rows = [row for row in examples if isinstance(row, dict)]
        names, self._decode = tuple(dict.fromkeys(chain(self._names, *rows))), None
        kinds = set(map(type, chain.from_iterable(map(dict.values, rows))))
        is_short = max(map(len, names), default=0) <= MAX_NAME_LENGTH
        if is_short and kinds <= {float, int, bool, type(None)}:
            self._decode = _row_decoder(names)
        self._names = names if self._decode else ()

    def read(self, records: Sequence[Record]) -> Rows | None:
        if not (self._decode and (read := _read(records, self._decode))):
            return None
        cells = map(msgspec.structs.astuple, map(attrgetter("features"), read.events))
        shape = len(records), len(self._names)
        matrix = np.fromiter(chain.from_iterable(cells), np.float64, shape[0] * shape[1])
        if not are_ordinary(matrix):
            return None
        return rows_from(*read, Features.from_matrix(self._names, matrix.reshape(shape)))


def uniform_labels(records: Sequence[Record], regression: bool | None) -> Labels | None:
    read = _read(records, _decode_target if regression else _decode_class)
    return labels_from(*read) if read else None


def _decoder(first: tuple[str, Any], *others: tuple[str, Any, Any]) -> _Decode:
    fields: Any = [("id", _Id | None, None), first, ("time", _Seconds | None, None), *others]
    return msgspec.json.Decoder(msgspec.defstruct("Event", fields, gc=False, kw_only=True)).decode


_MARKS = ("score", bool, True), ("correction", bool, False)
_decode_class, _decode_target = (_decoder(("label", kind), *_MARKS) for kind in (_Class, float))


@lru_cache(64)
def _row_decoder(names: tuple[str, ...]) -> _Decode | None:
    features = struct_of(names)
    return _decoder(("features", features), ("due", _Seconds | None, None)) if features else None


def _read(records: Sequence[Record], decode: _Decode) -> _Read | None:
    if not are_small(values := list(map(attrgetter("value"), records)), records):
        return None
    try:
        events = list(map(decode, values))
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records)) / 1000
        if not all(ids := list(map(attrgetter("id"), events))):
            keys = map(attrgetter("key"), records)
            ids = [id_ or key.decode() for id_, key in zip(ids, keys, strict=True)]
            text = "".join(ids)  # a key may also be an integer, or have a schema
            is_plain = text.isprintable() and '{"schema"' not in text
            if not (is_plain and all(ids)) or max(map(len, ids)) > MAX_ID_LENGTH:
                return None
    except (AttributeError, TypeError, ValueError, RecursionError):
        return None  # the first two are for a key or timestamp that is None
    times = np.fromiter(map(attrgetter("time"), events), np.float64, len(records))
    if np.count_nonzero((stamps <= 0) | (times > stamps + MAX_SECONDS_AHEAD)):
        return None
    return _Read(events, ids, np.where(np.isnan(times), stamps, times))
