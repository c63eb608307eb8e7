"""What a row and a label look like on the wire, and their limits."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from latelearn.errors import BrokerError, RecordError
from latelearn.formats.features import Present
from latelearn.formats.labels import Label

MAX_RECORD_BYTES = 512 << 10
MAX_KEY_BYTES = 1 << 10
MAX_SECONDS_AHEAD = 3600.0  # of the record's timestamp

_Batch = TypeVar("_Batch")


class Record(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...  # milliseconds
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class RegistryAway(BrokerError):  # noqa: N818  (a state that passes)
    """The schema registry does not answer, or refuses us. No record is to blame: try again."""


class RowEvent(msgspec.Struct, gc=False, kw_only=True, omit_defaults=True):
    id: str
    features: dict[str, Present]
    time: float
    due: float | None = None
    weight: float | None = None
    baseline: float | str | None = None


class LabelEvent(msgspec.Struct, gc=False, kw_only=True, omit_defaults=True):
    id: str
    label: Label | None  # None, as a correction, withdraws the row's label
    time: float
    score: bool = True
    correction: bool = False
    unknown: bool = False  # the row will never have a label


class Rejected(NamedTuple):
    record: Record
    error: RecordError


class Decoded(NamedTuple, Generic[_Batch]):
    batch: _Batch
    records: list[Record]  # those of the batch
    rejected: list[Rejected]


def size_of(records: Iterable[Record]) -> int:
    return sum(map(len, filter(None, map(attrgetter("value"), records))))


def are_small(values: list[Any], records: Sequence[Record]) -> bool:
    """Whether there are values, none is a tombstone, and they and their keys fit the limits."""
    try:
        longest_key = max(map(len, filter(None, map(attrgetter("key"), records))), default=0)
        return max(map(len, values)) <= MAX_RECORD_BYTES and longest_key <= MAX_KEY_BYTES
    except (TypeError, ValueError):
        return False
