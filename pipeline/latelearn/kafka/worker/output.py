"""What a model has to publish: predictions and dead letters."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from latelearn.formats.events import Record, Rejected
from latelearn.kafka.dead_letters import send_dead_letter
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Headers, Metadata, Writer


class Output(NamedTuple):
    rows: list[Record]
    # One of each for each row. Most streams have no headers at all.
    keys: Sequence[bytes | str | None]
    predictions: list[bytes]
    headers: list[Headers | None] | None
    dead_letters: list[tuple[str, Rejected]]  # with their source topic


def publish(writer: Writer, output: Output, topics: Topics, metadata: Metadata) -> None:
    """A prediction goes to the partition of its row's number, or by key if the counts differ."""
    topic, (rows, keys, values, headers, _) = topics.predictions, output
    if rows:
        partitions: int | list[int] = -1
        if metadata.partitions[topic] == metadata.partitions[topics.features] > 1:
            partitions = list(map(attrgetter("partition"), rows))
        writer.send(topic, keys, values, partitions, headers)
    for source, rejected in output.dead_letters:
        send_dead_letter(writer, rejected, source, topics, metadata)
