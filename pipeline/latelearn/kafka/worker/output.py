"""What a model has to publish: predictions and dead letters."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from operator import attrgetter
from typing import NamedTuple, cast

import msgspec

from latelearn.errors import RecordError
from latelearn.formats.batches import Rows
from latelearn.formats.events import MAX_KEY_BYTES, Decoded, Rejected
from latelearn.formats.registry import Registry
from latelearn.kafka.dead_letters import send_dead_letter
from latelearn.kafka.headers import passed_on, size_of_key, without_answer
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Headers, Metadata, Record, Writer


class Formats(NamedTuple):
    """How records are read and written."""

    registry: Registry | None = None
    rewrite: Callable[[list[bytes]], list[bytes]] = list  # predictions, from JSON
    most_bytes: int = 1 << 19  # of a prediction with its key and headers


class Output(NamedTuple):
    rows: list[Record]
    # One of each for each row. Most streams have no headers at all.
    keys: Sequence[bytes | str | None]
    predictions: list[bytes]
    headers: list[Headers | None] | None
    dead_letters: list[tuple[str, Rejected]]  # with their source topic


def predictions_output(
    rows: Decoded[Rows], as_json: list[bytes], formats: Formats, counts: Counter[str]
) -> Output:
    """A row whose prediction cannot be made to fit its topic is added to `rows.rejected`."""
    records, values = cast(list[Record], rows.records), formats.rewrite(as_json)
    keys = list(map(attrgetter("key"), records))
    if None in keys:  # a compacted topic would refuse it
        keys = [id_ if key is None else key for key, id_ in zip(keys, rows.batch.ids, strict=True)]
    if max(map(len, values)) + MAX_KEY_BYTES > formats.most_bytes:
        for i, key in enumerate(keys):
            if len(values[i]) > (room := formats.most_bytes - size_of_key(key)):
                values[i] = _shortened(as_json[i], room, formats)
                counts["predictions_shortened"] += bool(values[i])
            if not values[i]:
                why = "its prediction is too large for the predictions topic"
                rows.rejected.append(Rejected(records[i], RecordError("too_large", why)))
        records, keys = list(compress(records, values)), list(compress(keys, values))
        values = list(filter(None, values))
    if not any(map(attrgetter("headers"), records)):
        return Output(records, keys, values, None, [])
    headers = [
        passed_on(
            without_answer(record.headers),
            formats.most_bytes - len(value) - size_of_key(key),
            counts,
            has_same_key=key is record.key,
        )
        for record, key, value in zip(records, keys, values, strict=True)
    ]
    return Output(records, keys, values, headers, [])


def _shortened(prediction: bytes, room: int, formats: Formats) -> bytes:
    """Without its reasons, and then its least likely classes. Empty if that is not enough."""
    fields = msgspec.json.decode(prediction)
    fields.pop("reasons", None)
    likeliest = Counter(fields.get("probabilities")).most_common()
    while len(value := formats.rewrite([msgspec.json.encode(fields)])[0]) > room:
        if not (likeliest := likeliest[: len(likeliest) // 2]):
            return b""
        fields["probabilities"] = dict(likeliest)
    return value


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
