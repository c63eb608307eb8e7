"""Writes a bad record to the dead-letter topic, with where it was and why it is bad."""

from typing import cast

from latelearn.formats.events import MAX_KEY_BYTES, Rejected
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Headers, Metadata, Record, Writer


def send_dead_letter(
    writer: Writer,
    rejected: Rejected,
    source: str,
    topics: Topics,
    metadata: Metadata,
) -> None:
    record, error = cast(Record, rejected.record), rejected.error
    facts = {
        "topic": source,
        "partition": record.partition,
        "offset": record.offset,
        "reason": error.reason,
        "detail": str(error)[:500],
    }
    key, value, room = record.key, record.value, metadata.largest_value(topics.dead_letters)
    if len(key or b"") + len(value or b"") > room:
        # The topic would refuse it whole, and that must not stop the worker.
        facts["truncated-from"] = len(value or b"")
        key, value = key and key[:MAX_KEY_BYTES], value and value[:room]
    if key is None and metadata.policies[topics.dead_letters] != "delete":
        key = f"{source}/{record.partition}/{record.offset}".encode()  # a compacted topic needs one
    headers: Headers = [(name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
    writer.send(topics.dead_letters, [key], [value], headers=[headers])
