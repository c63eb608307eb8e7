"""Takes the right to write a model's checkpoints, and writes them.

No broker is asked where the topic ends, since a former leader may answer. The new owner commits a
claim, and reads until it meets it. Whatever was committed before must then have been read.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

import msgspec

from latelearn.kafka.checkpoints.log import (
    MODEL_COUNT_KEY,
    CheckpointLog,
    ModelCount,
    checkpoint_partitions,
)
from latelearn.kafka.checkpoints.version_records import part_bytes
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import (
    Entry,
    FencedError,
    Fetched,
    Metadata,
    Record,
    Transport,
    UnavailableError,
    Writer,
)
from latelearn.storage.checkpoint import Snapshot


class _Readable(Protocol):
    def read(self, topic: str, starts: Mapping[int, int]) -> Iterator[Record]: ...


@contextmanager
def transaction(writer: Writer) -> Iterator[None]:
    try:
        writer.begin()
        yield
        writer.commit()
    except BaseException:
        writer.discard()
        raise


def read_to_claim(
    cluster: _Readable, writer: Writer, topic: str, starts: Mapping[int, int], key: bytes
) -> Iterator[Record]:
    """All that these partitions had from those offsets until now, and lastly the claim itself."""
    token, unread = uuid.uuid4().hex.encode(), set(starts)
    with transaction(writer):
        for partition in unread:
            writer.send(topic, [key], [token], partition)
    for record in cluster.read(topic, starts):
        if record.partition in unread:
            yield record
            if record.key == key and record.value == token:
                unread.remove(record.partition)
                if not unread:
                    return


class CheckpointWriter:
    """The right to write one model's checkpoints. Making one takes it from whoever had it.

    `followed` is what a standby has read already.
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        metadata: Metadata,
        number: int,
        followed: CheckpointLog | None = None,
    ) -> None:
        self.metadata, self.number = metadata, number
        self._transport, self._topic, self._claim = (
            transport,
            topics.checkpoints,
            b"%d/owner" % number,
        )
        self._writer = transport.writer(metadata, f"{self._topic}-{number}")
        count = metadata.partitions[self._topic]
        usual, *former = searched = checkpoint_partitions(number, count)
        logs = self._read(
            [followed if followed and followed.partition == usual else CheckpointLog(number, usual)]
        )
        if not logs[0].has_checkpoint:
            # A stream is new only if no model at all has a checkpoint, wherever that may be.
            others = former if number else range(1, count)
            logs += self._read([CheckpointLog(number, partition) for partition in others])
        self.log = next((log for log in logs if log.has_checkpoint), logs[0])
        self.model_count = next(filter(None, (log.model_count for log in logs)), None)
        self.is_new_stream = not any(log.has_any_model for log in logs)
        self.partition = self._topic, self.log.partition
        asked = [self.log.partition] if self.log.has_checkpoint else searched
        ranges = transport.offset_ranges([(self._topic, partition) for partition in asked])
        self._first = ranges[self.partition][0]
        self.has_lost_records = any(first for first, _ in ranges.values())

    def follow(self, fetched: Fetched) -> None:
        """Take what has been written since the claim, in which there may be requests."""
        if fetched.failure:
            raise UnavailableError(fetched.failure)
        if fetched.first > self._first:
            raise UnavailableError(
                f"records were deleted from {self._topic}, whose cleanup.policy must be compact"
            )
        for record in self.log.unread(fetched):
            if record.key == self._claim:
                raise FencedError("another worker has taken it")
            self.log.requests.add(record.key, record.value)

    def write(
        self, snapshot: Snapshot, more: Sequence[Entry], publish: Callable[[Writer], None]
    ) -> int:
        """Commit a checkpoint and all that goes with it, or nothing. Returns its size."""
        with transaction(self._writer):
            publish(self._writer)
            self._send(self.log.partition, more)
            return self._send(self.log.partition, self.records(snapshot))

    def write_model_count(
        self, count: ModelCount, more: Iterable[tuple[int, Iterable[Entry]]] = ()
    ) -> None:
        """In one transaction with more records, by partition."""
        with transaction(self._writer):
            for partition, entries in more:
                self._send(partition, entries)
            for partition in range(self.metadata.partitions[self._topic]):
                self._send(partition, [(MODEL_COUNT_KEY, msgspec.json.encode(count))])

    def records(self, snapshot: Snapshot) -> Iterator[Entry]:
        return self.log.archive.records(snapshot, part_bytes(self.metadata, self._topic))

    def _send(self, partition: int, entries: Iterable[Entry]) -> int:
        size = 0
        for key, value in entries:
            self._writer.send(self._topic, [key], [value], partition)
            size += len(value or b"")
        return size

    def _read(self, logs: list[CheckpointLog]) -> list[CheckpointLog]:
        if by_partition := {log.partition: log for log in logs}:
            starts = {log.partition: log.position for log in logs}
            for record in read_to_claim(
                self._transport, self._writer, self._topic, starts, self._claim
            ):
                by_partition[record.partition].add(record)
        return logs
