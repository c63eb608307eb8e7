"""The order in which the records of many partitions are copied: by their own times.

Copying a backlog one partition at a time would let a model learn from the future.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from latelearn.errors import RecordError
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import LabelEvent, RowEvent
from latelearn.kafka.transport import Fetched, Record

_MOST_QUEUED = 10_000
_FOLLOWERS = 5  # by whose times a record from a clock that runs ahead is known
_AT_ONCE = -math.inf  # the turn of a bad record, which says nothing about the others'


class Item(NamedTuple):
    time: float
    record: Record
    event: RowEvent | LabelEvent | RecordError


class Source:
    """One partition of a topic that is copied."""

    def __init__(self, topic: str, partition: int, position: int, end: int, has_labels: bool):
        self.topic, self.partition, self.has_labels = topic, partition, has_labels
        self.position, self.end = position, end
        self.queue: deque[Item] = deque()
        self._least_end = end

    @property
    def copied(self) -> int:
        """The offset of the first record that has not been taken."""
        return self.queue[0].record.offset if self.queue else self.position

    @property
    def is_full(self) -> bool:
        return len(self.queue) >= _MOST_QUEUED

    @property
    def is_undecided(self) -> bool:
        """Whether its next turn depends on records that have not been fetched yet."""
        return len(self.queue) <= _FOLLOWERS and self.position < self.end

    def add(self, fetched: Fetched, decoder: Decoder) -> tuple[int, list[Any]]:
        """Returns how many records were good, and the bad ones."""
        self.end = max(self._least_end, fetched.end or 0)
        decode: Any = decoder.label_events if self.has_labels else decoder.row_events
        events, kept, rejected = decode(fetched.records)
        items = [Item(e.time or 0.0, record, e) for e, record in zip(events, kept, strict=True)]
        items += [Item(_AT_ONCE, record, error) for record, error in rejected]
        self.queue += sorted(items, key=lambda item: item.record.offset)
        self.position = fetched.position
        return len(kept), rejected

    def turn(self) -> float:
        """The next record's time, or the middle of its followers' if that is earlier."""
        queue = self.queue
        if (
            len(queue) < 2
            or queue[0].time <= queue[1].time <= queue[min(_FOLLOWERS, len(queue) - 1)].time
        ):
            return queue[0].time
        followers = sorted(i.time for i in islice(queue, 1, _FOLLOWERS + 1) if i.time != _AT_ONCE)
        return min(queue[0].time, followers[len(followers) // 2] if followers else math.inf)


def in_order(sources: list[Source]) -> Iterator[tuple[Source, Item]]:
    """The earliest item each time, for as long as no source can still hold an earlier one."""
    if any(source.is_undecided for source in sources):
        return
    heads = [(s.turn(), s.has_labels, i) for i, s in enumerate(sources) if s.queue]
    heapq.heapify(heads)
    while heads:
        source = sources[i := heapq.heappop(heads)[2]]
        yield source, source.queue.popleft()
        if source.is_undecided:
            return
        if source.queue:
            heapq.heappush(heads, (source.turn(), source.has_labels, i))
