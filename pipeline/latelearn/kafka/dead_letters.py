"""Writes a bad record to the dead-letter topic, with where it was and why it is bad."""

from typing import cast

from latelearn.formats.events import MAX_KEY_BYTES, Rejected
from latelearn.kafka.headers import size_of_headers, size_of_key
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Headers, Metadata, Record, Writer

_LONGEST_DETAIL = 500  # characters


def send_dead_letter(
    writer: Writer,
    rejected: Rejected,
    source: str,
    topics: Topics,
    metadata: Metadata,
) -> None:
    record, error = cast(Record, rejected.record), rejected.error
    room = metadata.largest_value(topics.dead_letters)
    facts = {
        "topic": source,
        "partition": record.partition,
        "offset": record.offset,
        "reason": error.reason,
        "detail": str(error)[: min(_LONGEST_DETAIL, room // 16)],
    }
    headers: Headers = [(name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
    key, value = record.key, record.value or b""
    if key is None and metadata.policies[topics.dead_letters] != "delete":
        key = f"{source}/{record.partition}/{record.offset}".encode()  # a compacted topic needs one
    if size_of_key(key) + len(value) + size_of_headers(headers) > room:
        # The topic would refuse it whole, and that must not stop the worker.
        headers.append(("truncated-from", b"%d" % len(value)))
        room = max(0, room - size_of_headers(headers))
        key = key and key[: min(MAX_KEY_BYTES, room // 2)]
        value = value[: room - size_of_key(key)]
    writer.send(topics.dead_letters, [key], [value], headers=[headers])
