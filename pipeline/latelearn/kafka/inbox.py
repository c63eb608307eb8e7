"""Holds what has been fetched from a partition's two topics until it is safe to apply.

Rows cannot wait, labels can. So a row goes as soon as the labels side is level with its end, while
a label is held until a later row has been seen or the features side has proved silent. A live run
can then make a label later than its time, but never earlier.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from latelearn.core.arrays import U8
from latelearn.core.batches import NO_LABELS, NO_ROWS, Labels, Rows
from latelearn.join.merge import labels_in, merge_fetched
from latelearn.records.decoder import Decoder
from latelearn.records.events import Decoded, Record, Rejected, size_of

SILENCE_SECONDS = 1.0
_MOST_RECORDS, _MOST_BYTES = 16_384, 8 << 20  # beyond either, a side is not fetched

_Batch = TypeVar("_Batch", Rows, Labels)


class Fetched(NamedTuple):
    """The answer to a request for a topic's records from `start` on."""

    start: int
    records: Sequence[Record]
    position: int  # where to go on; transaction markers and compaction leave gaps
    end: int | None  # the last stable offset, when the broker last told it
    told_at: float


class Side(Generic[_Batch]):
    def __init__(
        self, empty: _Batch, decode: Callable[[Sequence[Record]], Decoded[_Batch]], position: int
    ) -> None:
        self.queue: _Batch = empty
        self.records: list[Record] = []
        self.position = position
        self.end: int | None = None
        self.told_at = self.arrived_at = 0.0
        self._decode: Callable[[Sequence[Record]], Decoded[_Batch]] = decode
        self._rejected: deque[Rejected] = deque()
        self._loads: deque[tuple[int, int]] = deque()  # each fetch's end and bytes

    @property
    def applied(self) -> int:
        """The offset of the first record that has had no effect yet."""
        return self.records[0].offset if self.records else self.position

    @property
    def lag(self) -> int:
        return max(0, (self.end or 0) - self.applied)

    @property
    def is_level(self) -> bool:
        return self.end is not None and self.position >= self.end

    @property
    def has_room(self) -> bool:
        held = len(self.records) + len(self._rejected)
        return held < _MOST_RECORDS and sum(size for _, size in self._loads) < _MOST_BYTES

    def add(self, fetched: Fetched, now: float) -> None:
        if fetched.start != self.position:
            return  # asked for before this partition was restored
        self.position, self.end, self.told_at = fetched.position, fetched.end, fetched.told_at
        if fetched.records:
            batch, records, rejected = self._decode(fetched.records)
            self.queue = type(batch).concat([self.queue, batch])
            self.records += records
            self._rejected += rejected
            self.arrived_at = now
            size = size_of(fetched.records)
            self._loads.append((self.position, size))

    def take(self, count: int) -> Decoded[_Batch]:
        """The first records, and the bad ones that the applied offset thereby passes."""
        batch, records = self.queue, self.records[:count]
        if count < len(batch):
            batch = batch.between(0, count)
        if count:
            self.queue = self.queue.between(count, len(self.queue))
            del self.records[:count]
        applied, rejected = self.applied, []
        while self._rejected and self._rejected[0].record.offset < applied:
            rejected.append(self._rejected.popleft())
        while self._loads and self._loads[0][0] <= applied:
            self._loads.popleft()
        return Decoded(batch, records, rejected)


class Inbox:
    def __init__(self, decoder: Decoder, offsets: Sequence[int], max_idle: float) -> None:
        self.rows = Side(NO_ROWS, decoder.rows, offsets[0])
        self.labels = Side(NO_LABELS, decoder.labels, offsets[1])
        self._max_idle = max_idle
        self._idle_since = 0.0
        self._label_ends: deque[tuple[float, int]] = deque()  # when each new end was first told
        self._told_end = self._ripe_end = 0

    def take(self, now: float) -> tuple[Decoded[Rows], Decoded[Labels], U8]:
        """All that can apply now, and the order in which to apply it."""
        merged = merge_fetched(self.rows.queue.times, self.labels.queue.times)
        order = merged.order[: merged.certain]
        labels = labels_in(order)
        rows = len(order) - labels
        self._ripen_labels(now)
        if rows < len(self.rows.records):
            if self._rows_may_go(now):
                order = np.append(order, np.zeros(len(self.rows.records) - rows, np.bool_))
                rows = len(self.rows.records)
        elif self.rows.is_level and self.rows.told_at - self.rows.arrived_at >= SILENCE_SECONDS:
            ripe = bisect_left(
                self.labels.records, self._ripe_end, labels, key=attrgetter("offset")
            )
            order, labels = np.append(order, np.ones(ripe - labels, np.bool_)), ripe
        return self.rows.take(rows), self.labels.take(labels), order

    def _rows_may_go(self, now: float) -> bool:
        if not self.labels.is_level:
            return False
        if self._idle_since <= self.labels.arrived_at:  # this silence has not been waited out
            self._idle_since = np.nextafter(now, np.inf)
        return not self._max_idle or now - self._idle_since >= self._max_idle

    def _ripen_labels(self, now: float) -> None:
        """A label is ripe once the features side has answered a good while after it was written.

        Until then, rows that were sent just before it may still be on their way.
        """
        if (end := max(self.labels.end or 0, self.labels.position)) > self._told_end:
            self._told_end = end
            self._label_ends.append((now, end))
        while self._label_ends and self.rows.told_at - self._label_ends[0][0] >= SILENCE_SECONDS:
            self._ripe_end = self._label_ends.popleft()[1]
