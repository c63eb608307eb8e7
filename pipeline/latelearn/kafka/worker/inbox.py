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

from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Decoded, Record, Rejected
from latelearn.jit.arrays import U8
from latelearn.join.merge import LABEL, labels_in, merge_fetched
from latelearn.kafka.transport import Fetched

SILENCE_SECONDS = 1.0
_MOST_RECORDS, _MOST_BYTES = 16_384, 8 << 20  # beyond either, a side is not fetched

_Batch = TypeVar("_Batch", Rows, Labels)


class Taken(NamedTuple):
    rows: Decoded[Rows]
    labels: Decoded[Labels]
    order: U8
    is_idle: bool  # no row is on its way


class InputBuffer(Generic[_Batch]):
    def __init__(
        self, empty: _Batch, decode: Callable[[Sequence[Record]], Decoded[_Batch]], position: int
    ) -> None:
        self.queue: _Batch = empty
        self.records: list[Record] = []
        self.position = position
        self.end: int | None = None
        self.least_end = 0  # known from when the partition was taken, whatever a fetch may say
        self.told_at = self.arrived_at = 0.0
        self._decode: Callable[[Sequence[Record]], Decoded[_Batch]] = decode
        self.rejected: deque[Rejected] = deque()
        self._loads: deque[tuple[int, int]] = deque()  # each fetch's end and bytes

    @property
    def applied(self) -> int:
        """The offset of the first record that has had no effect yet."""
        return self.records[0].offset if self.records else self.position

    @property
    def lag(self) -> int:
        return max(0, max(self.end or 0, self.least_end) - self.applied)

    @property
    def is_level(self) -> bool:
        return self.end is not None and self.position >= max(self.end, self.least_end)

    @property
    def has_room(self) -> bool:
        held = len(self.records) + len(self.rejected)
        return held < _MOST_RECORDS and sum(size for _, size in self._loads) < _MOST_BYTES

    @property
    def expects_more(self) -> bool:
        return not self.is_level and self.has_room

    def add(self, fetched: Fetched, now: float) -> None:
        """If decoding raises, the records count as not yet fetched."""
        if fetched.start != self.position:
            return  # asked for before this partition was restored
        self.end, self.told_at = fetched.end, fetched.told_at
        if fetched.records:
            batch, records, rejected = self._decode(fetched.records)
            self.queue = type(batch).concat([self.queue, batch])
            self.records += records
            self.rejected += rejected
            self.arrived_at = now
            self._loads.append((fetched.position, fetched.size))
        self.position = fetched.position

    def take(self, count: int) -> Decoded[_Batch]:
        """The first records, and the bad ones that the applied offset thereby passes."""
        batch, records = self.queue, self.records[:count]
        if count < len(batch):
            batch = batch.between(0, count)
        if count:
            self.queue = self.queue.between(count, len(self.queue))
            del self.records[:count]
        applied, rejected = self.applied, []
        while self.rejected and self.rejected[0].record.offset < applied:
            rejected.append(self.rejected.popleft())
        while self._loads and self._loads[0][0] <= applied:
            self._loads.popleft()
        return Decoded(batch, records, rejected)


class Inbox:
    def __init__(self, decoder: Decoder, offsets: Sequence[int], max_idle: float) -> None:
        self.rows = InputBuffer(NO_ROWS, decoder.rows, offsets[0])
        self.labels = InputBuffer(NO_LABELS, decoder.labels, offsets[1])
        self._max_idle = max_idle
        self._idle_since = 0.0
        self._label_ends: deque[tuple[float, int]] = deque()  # when each new end was first told
        self._told_end = self._ripe_end = 0

    def take(self, now: float) -> Taken:
        """All that can apply now, and the order in which to apply it."""
        rows, labels = self.rows, self.labels
        order, count = merge_fetched(
            rows.queue.times,
            labels.queue.times,
            more_rows=rows.expects_more,
            more_labels=labels.expects_more,
        )
        self._ripen_labels(now)
        is_silent = rows.is_level and rows.told_at - rows.arrived_at >= SILENCE_SECONDS
        if count < len(order) and not order[-1] & LABEL:
            count = len(order) if self._rows_may_go(now) else count
        elif count < len(order) and is_silent:
            first = labels_in(order[:count])
            ripe = bisect_left(labels.records, self._ripe_end, first, key=attrgetter("offset"))
            count += ripe - first
        order = order[:count]
        told = labels_in(order)
        taken = rows.take(len(order) - told), labels.take(told)
        return Taken(*taken, order, is_silent and not rows.records)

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
