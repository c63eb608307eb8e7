"""Writes predictions and dead letters."""

from operator import attrgetter

from latelearn.kafka.clients import Headers, Sender
from latelearn.kafka.partition import Output
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import Layout
from latelearn.records.events import MAX_KEY_BYTES, Rejected

_HEADROOM = 8 << 10  # for a record's key, headers and framing


def publish(sender: Sender, output: Output, partition: int, topics: Topics, layout: Layout) -> None:
    if output.rows:
        is_paired = layout.partitions[topics.predictions] == layout.partitions[topics.features]
        keys = list(map(attrgetter("key"), output.rows))
        sender.send(topics.predictions, keys, output.predictions, partition if is_paired else -1)
    for source, rejected in output.dead_letters:
        send_dead_letter(sender, rejected, source, partition, topics, layout)


def send_dead_letter(
    sender: Sender, rejected: Rejected, source: str, partition: int, topics: Topics, layout: Layout
) -> None:
    record, error = rejected
    headers: Headers = [
        ("topic", source),
        ("partition", str(partition)),
        ("offset", str(record.offset)),
        ("reason", error.reason),
        ("detail", str(error)[:500].encode(errors="replace")),
    ]
    key, value, room = record.key, record.value, largest_value(layout, topics.dead_letters)
    if len(key or b"") + len(value or b"") > room:
        # The topic would refuse it whole, and that must not stop the worker.
        headers.append(("truncated-from", str(len(value or b""))))
        key, value = key and key[:MAX_KEY_BYTES], value and value[:room]
    sender.send_one(topics.dead_letters, key, value, headers)


def largest_value(layout: Layout, topic: str) -> int:
    limit = layout.message_bytes[topic]
    return max(limit // 2, limit - _HEADROOM)
