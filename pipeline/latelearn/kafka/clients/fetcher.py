"""Reads the partitions of one topic, each from where its caller says.

Each topic has a consumer of its own. When one topic runs ahead of another, it is then enough not
to consume: pausing a partition would throw away what librdkafka had fetched of it.
"""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from latelearn.kafka.clients.errors import failure
from latelearn.kafka.transport import Fetched, Record, RefusedError

_BATCH = 8192
_MOST_KEPT, _MOST_KEPT_BYTES = 65_536, 8 << 20  # of a partition that runs ahead of its neighbours
# The client knows the high watermark, but not where committed records end. A small distance to the
# former may be a transaction's marker or an open transaction, which must hold nothing up.
_CLEARLY_BEHIND = 1000
_NO_CONCERN = {
    KafkaError.GROUP_AUTHORIZATION_FAILED,  # librdkafka looks for the group, which we never join
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


def records_of(messages: Sequence[Message], *, with_headers: bool = False) -> list[Record]:
    """They must be of one partition. No Python code runs for each of them."""
    first: Any = messages[0].offset()
    has_gaps = messages[-1].offset() != first + len(messages) - 1
    fields: tuple[Any, ...] = (
        map(Message.offset, messages) if has_gaps else range(first, first + len(messages)),
        map(itemgetter(1), map(Message.timestamp, messages)),
        map(Message.key, messages),
        map(Message.value, messages),
        map(Message.headers, messages) if with_headers else repeat(None),
    )
    return list(map(Record, *fields))


def problem_of(error: KafkaError, topic: str) -> str | None:
    """Why a consumer's error ends the reading of a partition, if it does."""
    if error.code() == KafkaError._PARTITION_EOF or error.code() in _NO_CONCERN:
        return None
    if isinstance(found := failure(error, f"cannot read {topic}"), RefusedError):
        raise found
    return str(found)


class _Chunk(NamedTuple):
    records: list[Record]
    size: int


class _Cursor:
    def __init__(self, position: int) -> None:
        self.position = self.fetched_to = position
        self.chunks: deque[_Chunk] = deque()  # what lies between those two
        self.end: int | None = None
        self.first, self.told_at = 0, 0.0
        self.failure: str | None = None
        self.is_fetched = self.has_news = False

    @property
    def is_overfull(self) -> bool:
        count = sum(len(chunk.records) for chunk in self.chunks)
        return count > _MOST_KEPT or sum(chunk.size for chunk in self.chunks) > _MOST_KEPT_BYTES

    def move_end(self, end: int) -> None:
        """An answer that was long on its way may name less than a leader has vouched for since."""
        if end < (self.end or 0):
            self.told_at = 0.0
        self.end, self.has_news = end, True

    def take(self) -> Fetched:
        start, records, size = self.position, list[Record](), 0
        while self.chunks and len(records) < _BATCH:
            chunk = self.chunks.popleft()
            records += chunk.records
            size += chunk.size
        self.position = self.chunks[0].records[0].offset if self.chunks else self.fetched_to
        self.has_news = bool(self.chunks)
        known = self.end, self.told_at, size, self.first, self.failure
        return Fetched(start, records, self.position, *known)


class Fetcher:
    def __init__(self, config: dict[str, Any], topic: str, *, with_headers: bool = False) -> None:
        self.topic, self._with_headers = topic, with_headers
        self.consumer = Consumer(config | {"auto.offset.reset": "error"})
        self._cursors: dict[int, _Cursor] = {}
        self._wanted: dict[int, _Cursor] = {}

    @property
    def has_news(self) -> bool:
        return any(cursor.has_news for cursor in self._wanted.values())

    @property
    def is_hungry(self) -> bool:
        return any(not cursor.chunks for cursor in self._wanted.values())

    @property
    def is_behind(self) -> bool:
        return any(c.end is None or c.fetched_to < c.end for c in self._wanted.values())

    def aim(self, positions: Mapping[int, int], full: Collection[int] = ()) -> None:
        for number, cursor in list(self._cursors.items()):
            if positions.get(number) != cursor.position or cursor.failure:
                self._stop(number, self._cursors.pop(number))
        for number, position in positions.items():
            if (known := self._cursors.get(number)) is None:
                known = self._cursors[number] = _Cursor(position)
            if not known.is_fetched and len(known.chunks) <= 1 and not known.is_overfull:
                place = TopicPartition(self.topic, number, known.fetched_to)
                self.consumer.incremental_assign([place])
                known.is_fetched = True
        self._wanted = {n: cursor for n, cursor in self._cursors.items() if n not in full}

    def pull(self, timeout: float = 0) -> None:
        """Take in what has come. With a timeout, wait for the first record."""
        if self._cursors and not self.is_hungry:
            return
        messages = self.consumer.consume(_BATCH * min(4, len(self._cursors) or 1), 0)
        if timeout and not messages and (messages := self.consumer.consume(1, timeout)):
            messages += self.consumer.consume(_BATCH, 0)
        if any(map(Message.error, messages)):
            for is_record, run in groupby(messages, lambda message: message.error() is None):
                (self._add_records if is_record else self._add_events)(list(run))
        elif messages:
            self._add_records(messages)

    def vouch(self, number: int, end: int, at: float) -> None:
        if cursor := self._cursors.get(number):
            cursor.end, cursor.told_at, cursor.has_news = max(end, cursor.end or 0), at, True

    def look_for_deletions(self) -> None:
        for number, cursor in self._cursors.items():
            if (first := self._watermarks(number)[0]) > cursor.first:
                cursor.first, cursor.has_news = first, True

    def take(self) -> dict[int, Fetched]:
        return {n: cursor.take() for n, cursor in self._wanted.items() if cursor.has_news}

    def close(self) -> None:
        self.consumer.close()

    def _add_records(self, messages: list[Message]) -> None:
        if len(self._cursors) == 1:
            self._add_run(next(iter(self._cursors)), messages)
            return
        for number, run in groupby(messages, Message.partition):
            self._add_run(number or 0, list(run))

    def _add_run(self, number: int, messages: list[Message]) -> None:
        if (cursor := self._cursors.get(number)) is None or cursor.failure:
            return
        if not cursor.is_fetched:
            return  # it is fetched again from `fetched_to`
        if (messages[0].offset() or 0) < cursor.fetched_to:
            messages = [m for m in messages if (m.offset() or 0) >= cursor.fetched_to]
            if not messages:
                return
        records = records_of(messages, with_headers=self._with_headers)
        cursor.chunks.append(_Chunk(records, sum(map(len, messages))))
        cursor.fetched_to = records[-1].offset + 1
        high = self._watermarks(number)[1]
        is_behind = high - cursor.fetched_to > _CLEARLY_BEHIND
        cursor.move_end(high if is_behind else max(cursor.end or 0, cursor.fetched_to))
        if len(self._cursors) > 1 and cursor.is_overfull:
            self._stop(number, cursor)

    def _add_events(self, events: list[Message]) -> None:
        for event in events:
            error: Any = event.error()
            problem, number = problem_of(error, self.topic), event.partition()
            cursor = None if number is None else self._cursors.get(number)
            if cursor is None or not cursor.is_fetched or cursor.failure:
                continue
            if problem:
                cursor.failure, cursor.has_news = problem, True
            elif error.code() == KafkaError._PARTITION_EOF:
                cursor.fetched_to = max(cursor.fetched_to, event.offset() or 0)
                cursor.move_end(cursor.fetched_to)

    def _watermarks(self, number: int) -> tuple[int, int]:
        """As of the latest fetch."""
        return self.consumer.get_watermark_offsets(TopicPartition(self.topic, number), cached=True)

    def _stop(self, number: int, cursor: _Cursor) -> None:
        if cursor.is_fetched:
            self.consumer.incremental_unassign([TopicPartition(self.topic, number)])
            cursor.is_fetched = False
