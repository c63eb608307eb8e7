"""The records that have been fetched from one topic, until they are taken in time order.

All partitions share one decoded batch, so the cost of a record does not grow with their number.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from latelearn.formats.events import Decoded, Rejected
from latelearn.jit.arrays import F64, I64
from latelearn.join.merge import LOOKAHEAD, Merged, Partitions, id_numbers, merge_partitions
from latelearn.kafka.transport import Fetched, Record, UnavailableError, decoded_bytes

STALL_SECONDS = 3.0  # the longest that a partition which delivers nothing holds up live rows
# And labels. It outlasts a change of leader, which therefore lets no label pass a row.
LABEL_STALL_SECONDS = 30.0
_BATCH = 12_000  # records of all partitions that are decoded at once
_LEAST_LOOKAHEAD = 64
_MOST_REJECTED = 16_384
_PARTITION, _TIMESTAMP, _ID_NUMBER, _KNOWN_AT = range(4)  # what is kept with each record


class Batch(Protocol):
    """A dataclass whose fields have an entry for each record, as `Rows` and `Labels` are."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def ids(self) -> list[str]: ...
    @property
    def times(self) -> F64: ...
    def between(self, first: int, stop: int) -> Self: ...
    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self: ...


B = TypeVar("B", bound=Batch)


@dataclass(slots=True)
class PartitionState:
    position: int  # the next offset to fetch
    watermark: float = -math.inf  # the latest time that was in order
    backlog_end: int = 0  # where it ended when reading began, whatever a fetch may say
    end: int | None = None
    confirmed_at: float = 0.0  # when its leader last said that it had nothing beyond `end`
    known_end: int = 0  # the records before this offset were known to exist ...
    known_at: float = 0.0  # ... at this time
    held: int = 0
    first_held: int = 0  # the offset
    waited: float = 0.0  # how long it has held up the others since it last delivered
    unheard: float = 0.0  # how long it has neither delivered nor confirmed, while others have
    share: float = 1.0  # of the recent records, times the number of partitions
    rejected: deque[Rejected] = field(default_factory=deque)
    loads: deque[tuple[int, int]] = field(default_factory=deque)  # each fetch's end and bytes

    @property
    def applied(self) -> int:
        """The offset of the first record that has not been taken."""
        return self.first_held if self.held else self.position

    @property
    def lag(self) -> int:
        return max(0, max(self.end or 0, self.backlog_end) - self.applied)

    @property
    def is_given_up(self) -> bool:
        """Whether even labels no longer wait for it."""
        return self.unheard >= LABEL_STALL_SECONDS and self.position >= self.backlog_end

    @property
    def is_at_end(self) -> bool:
        return self.end is not None and self.position >= max(self.end, self.backlog_end)


class Sorted(NamedTuple):
    """The records of a buffer whose order is certain."""

    merged: Merged
    records: I64  # as indices into the buffer
    partitions: I64  # into `TopicBuffer.partitions`, which is in order
    known_at: F64


_NO_INDICES, _NO_TIMES = np.zeros(0, np.int64), np.zeros(0)
_NOTHING = Sorted(
    Merged(_NO_INDICES, _NO_TIMES, _NO_TIMES, _NO_TIMES, False), _NO_INDICES, _NO_INDICES, _NO_TIMES
)


class TopicBuffer(Generic[B]):
    """`decode` may raise. The records then count as not yet fetched."""

    def __init__(
        self,
        topic: str,
        empty: B,
        decode: Callable[[Sequence[Record]], Decoded[B]],
        *,
        has_labels: bool,
    ) -> None:
        self.topic, self._empty, self._decode, self._has_labels = topic, empty, decode, has_labels
        self.partitions: dict[int, PartitionState] = {}
        self.arrived_at = 0.0
        self._batch: B = empty
        self._records: list[Any] = []
        self._facts: F64 = np.zeros((0, 4))

    def __len__(self) -> int:
        return len(self._records)

    @property
    def lag(self) -> int:
        return sum(state.lag for state in self.partitions.values())

    @property
    def stalled(self) -> int:
        """Partitions that have more records, and have not delivered them in time."""
        return sum(s.waited >= STALL_SECONDS and not s.is_at_end for s in self.partitions.values())

    def assign(
        self,
        number: int,
        position: int,
        watermark: float = -math.inf,
        backlog_end: int = 0,
        now: float = 0.0,
    ) -> None:
        """Add a partition, with the highest number yet. At the time `now` it had that end."""
        self.partitions[number] = PartitionState(
            position, watermark, backlog_end, confirmed_at=now, known_end=backlog_end, known_at=now
        )

    def wanted(self) -> Iterable[tuple[int, int]]:
        """How many more records each partition should deliver. One that is far ahead gets none."""
        least, batch = 2 * self._lookahead, _BATCH / (len(self.partitions) or 1)
        for number, state in self.partitions.items():
            room = 0 if self._is_full(state) else int(least + batch * state.share) - state.held
            yield number, max(0, room)

    def add(self, answers: Mapping[int, Fetched], now: float) -> Decoded[B]:
        """Returns what was new."""
        if failure := next(filter(None, (one.failure for one in answers.values())), None):
            raise UnavailableError(failure)
        # Another start was asked for before the model was restored.
        fresh = {n: one for n, one in answers.items() if one.start == self.partitions[n].position}
        records = list(chain.from_iterable(one.records for one in fresh.values()))
        new = self._decode(records) if records else Decoded(self._empty, [], [])
        for number, fetched in fresh.items():
            _note(self.partitions[number], fetched, now)
        for rejected in new.rejected:
            self.partitions[cast(Record, rejected.record).partition].rejected.append(rejected)
        if new.records:
            self._append(new, None if len(new.records) < len(records) else fresh)
        self.arrived_at = now if records else self.arrived_at
        return new

    def note_wait(self, seconds: float) -> None:
        """Records have been waiting, which is the fault of the partitions with none to merge."""
        is_any_heard = any(state.unheard < STALL_SECONDS for state in self.partitions.values())
        for state in self.partitions.values():
            state.unheard += seconds * (is_any_heard and not state.held)
            if state.held <= self._lookahead * (not state.is_at_end) and not self._is_full(state):
                state.waited += seconds

    def sort(self, max_idle: float) -> Sorted:
        states = self.partitions.values()
        is_open = [state.waited < _patience(state, max_idle) for state in states]
        if not self._records:
            return _NOTHING._replace(merged=_NOTHING.merged._replace(is_open=any(is_open)))
        awaits = [
            is_waited_for and not (state.is_at_end or self._is_full(state))
            for is_waited_for, state in zip(is_open, states, strict=True)
        ]
        by_partition = np.argsort(self._facts[:, _PARTITION].astype(np.int16), kind="stable")
        facts = self._facts[by_partition].T.copy()
        partitions = Partitions(
            start=np.cumsum([0, *(state.held for state in states)]),
            times=self._batch.times[by_partition],
            timestamps=facts[_TIMESTAMP],
            id_numbers=facts[_ID_NUMBER],
            watermarks=np.array([state.watermark for state in states], np.float64),
            awaits_followers=np.array(awaits, np.bool_),
            is_open=np.array(is_open, np.bool_),
        )
        merged = merge_partitions(partitions, self._lookahead, are_labels=self._has_labels)
        which, known_at = facts[_PARTITION, merged.records], facts[_KNOWN_AT, merged.records]
        return Sorted(merged, by_partition[merged.records], which.astype(np.int64), known_at)

    def take(self, order: Sorted, count: int) -> Decoded[B]:
        """The first records of that order, and the bad ones that the offsets thereby pass."""
        if not count:
            return Decoded(self._empty, [], self.take_rejected())
        if len(self.partitions) == 1:
            chosen: slice | I64 = slice(0, count)
            rest: slice | I64 = slice(count, len(self))
        else:
            chosen = order.records[:count]
            rest = np.delete(np.arange(len(self)), chosen)
        batch, records = _pick(self._batch, chosen), _entries(self._records, chosen)
        self._batch, self._records = _pick(self._batch, rest), _entries(self._records, rest)
        self._facts = self._facts[rest]
        states, which = list(self.partitions.values()), order.partitions[:count]
        watermarks = np.zeros(len(states))
        watermarks[which] = order.merged.watermarks[:count]  # the last of each stays
        counts = np.bincount(which, minlength=len(states)).tolist()
        for state, taken, watermark in zip(states, counts, watermarks.tolist(), strict=True):
            state.share = (state.share + len(states) * taken / count) / 2
            if taken:
                state.held, state.watermark = state.held - taken, watermark
        self._find_firsts()
        return Decoded(batch, records, self.take_rejected())

    def take_rejected(self) -> list[Rejected]:
        rejected = []
        for state in self.partitions.values():
            while state.rejected and state.rejected[0].record.offset < state.applied:
                rejected.append(state.rejected.popleft())
            while state.loads and state.loads[0][0] <= state.applied:
                state.loads.popleft()
        return rejected

    @property
    def _lookahead(self) -> int:
        """About the same stretch of the topic, however many partitions share it."""
        return max(_LEAST_LOOKAHEAD, LOOKAHEAD // (len(self.partitions) or 1))

    def _is_full(self, state: PartitionState) -> bool:
        size, most = sum(size for _, size in state.loads), decoded_bytes(len(self.partitions))
        return size >= most or len(state.rejected) >= _MOST_REJECTED

    def _append(self, new: Decoded[B], whole: Mapping[int, Fetched] | None) -> None:
        """`whole` has the records by partition, unless some of them were left out."""
        states, size = list(self.partitions.values()), len(new.records)
        if whole:
            numbers = np.repeat(list(whole), [len(one.records) for one in whole.values()])
        else:
            numbers = np.fromiter(map(attrgetter("partition"), new.records), np.int64, size)
        facts, which = np.zeros((size, 4)), np.searchsorted(list(self.partitions), numbers)
        facts[:, _PARTITION] = which
        facts[:, _KNOWN_AT] = np.array([state.known_at for state in states])[which]
        if len(states) > 1:
            timestamps = map(attrgetter("timestamp"), new.records)
            facts[:, _TIMESTAMP] = np.fromiter(timestamps, np.int64, size)
            facts[:, _ID_NUMBER] = id_numbers(new.batch.ids)
        for state, count in zip(states, np.bincount(which).tolist(), strict=False):
            state.held += count
        self._batch = type(new.batch).concat([self._batch, new.batch])
        self._records = self._records + new.records
        self._facts = np.concatenate((self._facts, facts))
        self._find_firsts()

    def _find_firsts(self) -> None:
        firsts = np.zeros(len(self.partitions), np.int64)
        firsts[self._facts[::-1, _PARTITION].astype(np.int64)] = np.arange(len(self))[::-1]
        for state, first in zip(self.partitions.values(), firsts.tolist(), strict=True):
            if state.held:
                state.first_held = self._records[first].offset


def _note(state: PartitionState, fetched: Fetched, now: float) -> None:
    if fetched.position > state.known_end:
        state.known_end, state.known_at = max(fetched.position, fetched.end or 0), now
    if fetched.records:
        state.loads.append((fetched.position, fetched.size))
    if fetched.records or (state.is_at_end and fetched.position < (fetched.end or 0)):
        state.waited = 0.0
    is_confirmed = fetched.told_at > state.confirmed_at and fetched.position >= (fetched.end or 0)
    if fetched.records or is_confirmed:
        state.unheard = 0.0
    if fetched.told_at or (fetched.end or 0) < (state.end or 0):
        state.confirmed_at = fetched.told_at
    state.position, state.end = fetched.position, fetched.end


def _patience(state: PartitionState, max_idle: float) -> float:
    """How long the others wait for it. On a backlog the order matters more than the time."""
    if state.position < state.backlog_end:
        return math.inf
    return max_idle if state.is_at_end else max(max_idle, STALL_SECONDS)


def _pick(batch: B, chosen: slice | I64) -> B:
    if isinstance(chosen, slice):
        return batch.between(chosen.start, chosen.stop)
    make: Callable[..., B] = type(batch)
    return make(**{f.name: _entries(getattr(batch, f.name), chosen) for f in fields(batch)})


def _entries(column: Any, chosen: slice | I64) -> Any:
    if isinstance(chosen, slice):
        return column[chosen]
    if isinstance(column, list):
        indices = chosen.tolist()
        return (
            list(itemgetter(*indices)(column)) if len(indices) > 1 else [column[i] for i in indices]
        )
    return None if column is None else column.take(chosen)
