"""What a row and a label look like on the wire, and their limits."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Annotated, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from latelearn.core.errors import RecordError
from latelearn.records.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_NAME_LENGTH

MAX_RECORD_BYTES = 512 << 10
MAX_KEY_BYTES = 1 << 10
MAX_SECONDS_AHEAD = 3600.0  # of the record's timestamp
LARGEST_INTEGER = 2**63 - 1

Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
_Text = Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)]
_Integer = Annotated[int, msgspec.Meta(ge=-LARGEST_INTEGER, le=LARGEST_INTEGER)]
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


class RowEvent(msgspec.Struct, gc=False, kw_only=True):
    id: Id | None = None
    features: dict[_Name, float | bool | str | None]
    time: float | None = None


class LabelEvent(msgspec.Struct, gc=False, kw_only=True, omit_defaults=True):
    id: Id | None = None
    label: _Text | _Integer | bool
    time: float | None = None
    score: bool = True


class Rejected(NamedTuple):
    record: Record
    error: RecordError


class Decoded(NamedTuple, Generic[_Batch]):
    batch: _Batch
    records: list[Record]  # those of the batch
    rejected: list[Rejected]


def size_of(records: Iterable[Record]) -> int:
    return sum(map(len, filter(None, map(attrgetter("value"), records))))
