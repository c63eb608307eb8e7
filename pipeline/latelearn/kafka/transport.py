"""All that a worker needs of Kafka, so that its logic also runs against a simulated cluster.

Any call may raise `UnavailableError`, which trying again may mend, or `RefusedError`. A call that
fails may still have had its effect, and an answer may be out of date.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from latelearn.errors import BrokerError

Partition = tuple[str, int]  # a topic and a partition
Headers = list[tuple[str, bytes | None]]
Entry = tuple[bytes, bytes | None]  # a key of a compacted topic, and its value or a tombstone
UNREADABLE: Headers = [("", None)]  # this very list stands for headers that cannot be decoded
SILENT_SECONDS = 20.0  # after which brokers that do not answer are reported
_HEADROOM = 8 << 10  # for framing, and for the short keys of our own records


def decoded_bytes(partitions: int) -> int:
    """How much each of a topic's partitions may have decoded and not yet applied."""
    return max(512 << 10, (8 << 20) // (partitions or 1))


class UnavailableError(BrokerError):
    """A broker is away or has changed its role. Starting over from what is stored mends it."""


class FencedError(UnavailableError):
    """A later writer of the same name has shut this one out."""


class RefusedError(BrokerError):
    """The cluster will go on refusing until somebody changes a right or a setting."""


class Record(msgspec.Struct, gc=False):
    offset: int
    timestamp: int | None  # milliseconds
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    partition: int = 0


class Fetched(NamedTuple):
    """The answer to a request for a partition's records from `start` on."""

    start: int
    records: Sequence[Record]
    position: int  # where to go on; transaction markers and compaction leave gaps
    end: int | None  # how far the partition can be read, as far as is known
    told_at: float  # when its leader last confirmed `end`
    size: int = 0  # of the records' values
    first: int = 0  # the earliest offset that the partition still has
    failure: str | None = None  # why it cannot be read on from here


class Request(NamedTuple):
    """What the worker wants of the next poll."""

    positions: dict[Partition, int]
    wanted: dict[Partition, int]  # the most records of each, where there is a limit
    to_confirm: set[Partition]  # their leaders should soon be asked where they end
    timeout: float


class TopicInfo(NamedTuple):
    id: str  # empty where the brokers give topics no ids
    partitions: int


class Poll(NamedTuple):
    fetched: Mapping[Partition, Fetched]
    heard_at: float  # when the leaders of all the inputs last answered
    topics: Mapping[str, TopicInfo] | None = None  # now and then, those that exist


@dataclass(frozen=True)
class Metadata:
    """What the cluster says of a stream's topics."""

    partitions: dict[str, int]
    message_bytes: dict[str, int]  # the most that each topic takes, and that our clients may send
    ids: dict[str, str]  # empty where the brokers give topics no ids
    policies: dict[str, str | None]  # cleanup.policy, or None if we may not see it
    replicas: dict[str, int]

    @property
    def batch_config(self) -> dict[str, int]:
        """A topic's limit is on a producer's whole batch, not on one record."""
        return {"batch.size": min(self.message_bytes.values()) // 2}

    def largest_value(self, topic: str) -> int:
        """A key and headers that come from a user's record count as a part of it."""
        limit = self.message_bytes[topic]
        return max(limit // 2, limit - _HEADROOM)


class Committed(NamedTuple):
    offset: int
    note: str


class Writer(Protocol):
    @property
    def queued(self) -> int: ...

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | str | None],
        values: Sequence[bytes | None],
        partition: int | Sequence[int] = -1,
        headers: Sequence[Headers | None] | None = None,
    ) -> None:
        """Queue records in order, all for one partition or each for its own. -1 goes by key."""

    def is_delivered(self, timeout: float) -> bool:
        """Wait until every record is safely with the brokers."""

    def begin(self) -> None: ...
    def commit(self) -> None: ...
    def discard(self) -> None: ...


class Member(Protocol):
    """Told from within `Transport.poll` what the consumer group has decided."""

    def assign(self, numbers: set[int]) -> None: ...
    def revoke(self) -> object: ...


class Transport(Protocol):
    """`poll` and `commit` are for one thread. The others may block, and any thread may call."""

    restores: Executor
    writes: Executor

    def now(self) -> float: ...
    def poll(self, request: Request, member: Member) -> Poll: ...

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        """To the consumer group, without waiting and without any promise."""

    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, Committed]: ...

    def metadata(self) -> Metadata:
        """Outputs that have been deleted are created again."""

    def offset_ranges(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        """The first offset that each still has, and where its committed records end."""

    def offsets_at(self, partitions: Collection[Partition], time: float) -> dict[Partition, int]:
        """Of the first record at or after that time, in each that has one."""

    def read(self, topic: str, starts: Mapping[int, int]) -> Iterator[Record]:
        """Committed records from those offsets, where 0 is the first that is left.

        It never ends, but fails if nothing more comes.
        """

    def writer(self, metadata: Metadata, name: str | None = None) -> Writer:
        """With a name it is transactional, and no earlier one of that name can commit any more."""
