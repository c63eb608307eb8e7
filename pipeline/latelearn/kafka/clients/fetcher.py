"""Reads the partitions of one topic, each from where its caller says.

Each topic has a consumer of its own. When one topic runs ahead of another, it is then enough not
to consume: pausing a partition would throw away what librdkafka had fetched of it.
"""

import sys
from collections.abc import Mapping, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from latelearn.kafka.clients.errors import failure
from latelearn.kafka.transport import (
    UNREADABLE,
    Fetched,
    Headers,
    Record,
    RefusedError,
    decoded_bytes,
)

_BATCH = 8192
_AT_A_TIME = 512  # messages, which are then still in the processor's cache for each of their fields
# Of all partitions together. One that runs further ahead than its share is no longer fetched.
_MOST_KEPT, _MOST_KEPT_BYTES = 262_144, 32 << 20
_LEAST_SHARE = 1 / 32
# The client knows the high watermark, but not where committed records end. A small distance to the
# former may be a transaction's marker or an open transaction, which must hold nothing up.
_CLEARLY_BEHIND = 1000
_NO_CONCERN = {
    KafkaError.GROUP_AUTHORIZATION_FAILED,  # librdkafka looks for the group, which we never join
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,  # one that has just been added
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
        _headers_of(messages) if with_headers else repeat(None),
        repeat(messages[0].partition()),
    )
    return list(map(Record, *fields))


def _headers_of(messages: Sequence[Message]) -> list[Headers | None]:
    """The client fails on a name that is not UTF-8. Asked again, it would crash the process."""
    found: list[Any] = []
    rest = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(rest)  # keeps what came before an exception
        except (SystemError, UnicodeDecodeError):
            found.append(UNREADABLE)
    return found


def problem_of(error: KafkaError, topic: str) -> str | None:
    """Why a consumer's error ends the reading of a partition, if it does."""
    if error.code() == KafkaError._PARTITION_EOF or error.code() in _NO_CONCERN:
        return None
    if isinstance(found := failure(error, f"cannot read {topic}"), RefusedError):
        raise found
    return str(found)


class _Cursor:
    def __init__(self, position: int) -> None:
        self.position = self.fetched_to = position
        self.records: list[Record] = []  # what lies between those two
        self.size = self.wanted = 0
        self.end: int | None = None
        self.queued_to = 0  # how far its records may go in the queue that all partitions share
        self.first, self.told_at = 0, 0.0
        self.failure: str | None = None
        self.is_fetched = self.has_news = False

    @property
    def is_behind(self) -> bool:
        return self.end is None or self.fetched_to < max(self.end, self.queued_to)

    def move_end(self, end: int) -> None:
        """An answer that was long on its way may name less than a leader has confirmed since."""
        if end < (self.end or 0):
            self.told_at = 0.0
        self.end, self.has_news = end, True

    def take(self, most_bytes: int) -> Fetched:
        start, held = self.position, len(self.records)
        count = min(self.wanted, held, 1 + most_bytes * held // (self.size or 1))
        records, size = self.records[:count], self.size * count // (held or 1)
        del self.records[:count]
        self.size -= size
        self.position = self.records[0].offset if self.records else self.fetched_to
        self.has_news = bool(self.records)
        end = None if self.end is None else max(self.end, self.queued_to)
        return Fetched(
            start, records, self.position, end, self.told_at, size, self.first, self.failure
        )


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
    def is_wanted(self) -> bool:
        return bool(self._wanted)

    @property
    def is_behind(self) -> bool:
        return any(cursor.is_behind for cursor in self._wanted.values())

    def aim(self, positions: Mapping[int, int], wanted: Mapping[int, int] = {}) -> None:
        """`wanted` has the most records to take next, for the partitions that have a limit."""
        for number, cursor in list(self._cursors.items()):
            if positions.get(number) != cursor.position or cursor.failure:
                self._stop(number, self._cursors.pop(number))
        share, resumed = max(_LEAST_SHARE, 1 / (len(positions) or 1)), []
        for number, position in positions.items():
            if (known := self._cursors.get(number)) is None:
                known = self._cursors[number] = _Cursor(position)
            known.wanted = wanted.get(number, sys.maxsize)
            fill = max(len(known.records) / _MOST_KEPT, known.size / _MOST_KEPT_BYTES) / share
            if fill > 1:
                self._stop(number, known)
            elif fill <= 0.5 and not known.is_fetched:
                resumed.append(TopicPartition(self.topic, number, known.fetched_to))
                known.is_fetched = True
        if resumed:
            self.consumer.incremental_assign(resumed)
        self._wanted = {n: cursor for n, cursor in self._cursors.items() if cursor.wanted}

    def pull(self, timeout: float = 0) -> None:
        """Take in what has come, unless enough is at hand. With a timeout, wait for a record."""
        cursors = self._wanted.values()
        if self._cursors and not cursors:
            return
        if any(cursor.records for cursor in cursors):
            self._note_queue(is_empty=False)
            if not any(len(c.records) < min(c.wanted, _BATCH) and c.is_behind for c in cursors):
                return
        most, count = _BATCH * min(4, len(self._cursors) or 1), self._consume(_AT_A_TIME, 0)
        if timeout and not count and self._consume(1, timeout):
            count = self._consume(_AT_A_TIME, 0)
        while count == _AT_A_TIME and (most := most - count) > 0:
            count = self._consume(_AT_A_TIME, 0)
        self._note_queue(is_empty=count < _AT_A_TIME)

    def confirm(self, number: int, end: int, at: float) -> None:
        if cursor := self._cursors.get(number):
            cursor.end, cursor.told_at, cursor.has_news = max(end, cursor.end or 0), at, True

    def look_for_deletions(self) -> None:
        for number, cursor in self._cursors.items():
            if (first := self._watermarks(number)[0]) > cursor.first:
                cursor.first, cursor.has_news = first, True

    def take(self) -> dict[int, Fetched]:
        most = decoded_bytes(len(self._cursors))
        return {n: cursor.take(most) for n, cursor in self._wanted.items() if cursor.has_news}

    def close(self) -> None:
        self.consumer.close()

    def _consume(self, most: int, timeout: float) -> int:
        messages = self.consumer.consume(most, timeout)
        if any(map(Message.error, messages)):
            for is_record, run in groupby(messages, lambda message: message.error() is None):
                (self._add_records if is_record else self._add_events)(list(run))
        elif messages:
            self._add_records(messages)
        return len(messages)

    def _note_queue(self, *, is_empty: bool) -> None:
        """A partition is not at its end while its records may be queued behind another's."""
        for number, cursor in self._cursors.items():
            queued_to = 0 if is_empty else self._watermarks(number)[1]
            if queued_to != cursor.queued_to:
                cursor.queued_to, cursor.has_news = queued_to, True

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
        cursor.records += records_of(messages, with_headers=self._with_headers)
        cursor.size += sum(map(len, messages))
        cursor.fetched_to = cursor.records[-1].offset + 1
        high = self._watermarks(number)[1]
        is_behind = high - cursor.fetched_to > _CLEARLY_BEHIND
        cursor.move_end(high if is_behind else max(cursor.end or 0, cursor.fetched_to))

    def _add_events(self, events: list[Message]) -> None:
        for event in events:
            error: Any = event.error()
            problem, number = problem_of(error, self.topic), event.partition()
            cursor = None if number is None else self._cursors.get(number)
            if number is None or cursor is None or not cursor.is_fetched or cursor.failure:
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
            cursor.end = max(cursor.end or 0, self._watermarks(number)[1])
            self.consumer.incremental_unassign([TopicPartition(self.topic, number)])
            cursor.is_fetched = False
