"""What a model has to publish: predictions and dead letters."""

from collections.abc import Sequence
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


def publish(
    writer: Writer, output: Output, partition: int, topics: Topics, metadata: Metadata
) -> None:
    if output.rows:
        is_paired = metadata.partitions[topics.predictions] == metadata.partitions[topics.features]
        place = partition if is_paired else -1
        writer.send(topics.predictions, output.keys, output.predictions, place, output.headers)
    for source, rejected in output.dead_letters:
        send_dead_letter(writer, rejected, source, partition, topics, metadata)
