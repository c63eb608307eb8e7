"""Takes over a partition's place in the checkpoints topic, and writes its checkpoints there.

No broker is asked where the topic ends, since a former leader may answer. The new owner commits a
claim, and reads until it meets it. Whatever was committed before must then have been read.
"""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from latelearn.kafka.checkpoints.reader import checkpoint_partitions
from latelearn.kafka.checkpoints.version_records import Requests, part_bytes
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
from latelearn.storage.checkpoint import Archive, Snapshot


class _Readable(Protocol):
    def read(self, topic: str, partitions: Collection[int]) -> Iterator[tuple[int, Record]]: ...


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
    cluster: _Readable, writer: Writer, topic: str, places: Iterable[int], key: bytes
) -> Iterator[tuple[int, Record]]:
    """All that these partitions had before now, and lastly in each the claim itself."""
    token, unread = uuid.uuid4().hex.encode(), set(places)
    with transaction(writer):
        for place in unread:
            writer.send(topic, [key], [token], place)
    for place, record in cluster.read(topic, sorted(unread)):
        if place in unread:
            yield place, record
            if record.key == key and record.value == token:
                unread.remove(place)
                if not unread:
                    return


class _Contents:
    """What one partition of the topic holds for one partition of the stream."""

    def __init__(self, partition: int, place: int) -> None:
        self.place, self.position, self.has_checkpoint = place, 0, False
        self.archive, self.requests = Archive(partition), Requests(partition)
        self._prefixes = b"%d/state/" % partition, b"%d/change/" % partition

    def add(self, record: Record) -> None:
        self.position = record.offset + 1
        self.has_checkpoint |= (record.key or b"").startswith(self._prefixes)
        self.archive.add(record.key, record.value)
        self.requests.add(record.key, record.value)


class CheckpointWriter:
    """The right to write one partition's checkpoints. Making one takes it from whoever had it."""

    def __init__(
        self, transport: Transport, topics: Topics, metadata: Metadata, partition: int
    ) -> None:
        self.metadata, self.number = metadata, partition
        self._topic, self._claim = topics.checkpoints, b"%d/owner" % partition
        self._writer = transport.writer(metadata, f"{self._topic}-{partition}")
        usual, *former = places = checkpoint_partitions(partition, metadata.partitions[self._topic])
        found = self._read(transport, [usual])
        if former and not found[0].has_checkpoint:
            found += self._read(transport, former)
        contents = next((one for one in found if one.has_checkpoint), found[0])
        self.archive, self.requests = contents.archive, contents.requests
        self.place, self.position = (self._topic, contents.place), contents.position
        searched = [(self._topic, place) for place in places]
        ranges = transport.offset_ranges([self.place] if contents.has_checkpoint else searched)
        self._first = ranges[self.place][0]
        self.has_lost_records = any(first for first, _ in ranges.values())

    def follow(self, fetched: Fetched) -> None:
        """Take what has been written since the claim, in which there may be requests."""
        if fetched.first > self._first:
            raise UnavailableError(
                f"records were deleted from {self._topic}, whose cleanup.policy must be compact"
            )
        if not fetched.start <= self.position < fetched.position:
            return
        for record in fetched.records:
            if record.offset >= self.position:
                if record.key == self._claim:
                    raise FencedError("another worker has taken it")
                self.requests.add(record.key, record.value)
        self.position = fetched.position

    def write(
        self, snapshot: Snapshot, more: Sequence[Entry], publish: Callable[[Writer], None]
    ) -> int:
        """Commit a checkpoint and all that goes with it, or nothing. Returns its size."""
        writer, (topic, place), size = self._writer, self.place, 0
        with transaction(writer):
            publish(writer)
            for key, value in more:
                writer.send(topic, [key], [value], place)
            for key, value in self.archive.records(snapshot, part_bytes(self.metadata, topic)):
                writer.send(topic, [key], [value], place)
                size += len(value or b"")
        return size

    def _read(self, transport: Transport, places: list[int]) -> list[_Contents]:
        found = {place: _Contents(self.number, place) for place in places}
        records = read_to_claim(transport, self._writer, self._topic, places, self._claim)
        for place, record in records:
            found[place].add(record)
        return list(found.values())
