"""Writes a played stream to its features and labels topics."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import KafkaException

from latelearn.errors import BrokerError, DataError
from latelearn.formats.batches import Scene
from latelearn.formats.events import MAX_RECORD_BYTES
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.formats.registry import Registry, Writer
from latelearn.formats.schemas.own import LABEL, ROW
from latelearn.formats.values.rules import read_text
from latelearn.formats.values.structs import objects_of
from latelearn.kafka.clients.admin import persistently
from latelearn.kafka.clients.config import REQUEST_SECONDS, producer_config
from latelearn.kafka.clients.errors import describe
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from latelearn_producers.play import DatedScene
from latelearn_producers.timetable import Departures, Timetable

_SLICE = 128  # records that go out together, rows first; less than a producer's batch
_REPORT_SECONDS = 0.1
_FRAMING = 400  # bytes of a batch with one record, besides its value
_PRESENT_TIME = "the stream has rows already, so these take the present time, not their own"
_PRODUCER = {
    # A short queue keeps the two topics level when the broker is slow.
    "queue.buffering.max.messages": 20_000,
    "queue.buffering.max.kbytes": 64 << 10,
    "delivery.timeout.ms": int(REQUEST_SECONDS * 1000),
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sent:
    rows: int = 0
    labels: int = 0


class _Row(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    features: Any
    time: float
    due: float | None = None
    weight: float | None = None
    baseline: float | str | None = None


class _Label(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    label: Label | None
    time: float
    score: bool = True
    correction: bool = False
    unknown: bool = False


class _Records(NamedTuple):
    keys: list[str]
    values: list[bytes]


class _Outlet(NamedTuple):
    """One of the two topics."""

    topic: str
    largest: int  # bytes of a value
    write: Writer | None  # from JSON to another format

    def fitted(self, records: _Records) -> _Records:
        """In the topic's format. Raises if one is too large for the topic, or for a worker."""
        values = self.write(records.values) if self.write else records.values
        if max(map(len, values), default=0) > self.largest:
            key, value = next(
                r for r in zip(records.keys, values, strict=True) if len(r[1]) > self.largest
            )
            limit = "a worker" if self.largest == MAX_RECORD_BYTES else f"the topic {self.topic}"
            raise DataError(
                f"the record of the row {key!r} has {len(value):,} bytes, "
                f"and {limit} takes {self.largest:,}"
            )
        return _Records(records.keys, values)


def replay(
    scenes: Iterable[Scene],
    connection: Connection,
    topics: Topics,
    *,
    partitions: int = 1,
    rate: float | None = None,
    on_progress: Callable[[Sent], None] | None = None,
    stop: threading.Event | None = None,
    avro: Registry | None = None,
    has_ids: bool = True,
) -> Sent:
    """Send until the scenes end or `stop` is set. All that is counted is with the broker by then.

    `rate` is in rows a second, and should be that of the scenes' scenario. With `avro`, records
    are Avro, under schemas that are registered there. Without `has_ids` the ids are the rows'
    numbers, which go on from those in the topic, or a worker would take the rows for repeats.
    """
    scenes = iter(scenes)
    first = list(islice(scenes, 1))  # a file that is bad from the start leaves no topics behind
    stop, sent, reported = stop or threading.Event(), Sent(), 0.0
    try:
        layout = ensure_topics(connection, topics, partitions)
        count = layout.partitions[topics.features]
        limits = {topic: layout.message_bytes[topic] for topic in (topics.features, topics.labels)}
        outlets = [
            _Outlet(
                topic,
                min(limit - _FRAMING, MAX_RECORD_BYTES),
                avro.writer(topic, schema) if avro else None,
            )
            for (topic, limit), schema in zip(limits.items(), (ROW, LABEL), strict=True)
        ]
        is_dated = any(isinstance(scene, DatedScene) for scene in first)
        earlier = _rows_so_far(connection, topics, count)
        if is_dated and earlier:
            _log.warning(_PRESENT_TIME)
        scenes = chain(first, scenes)
        if earlier and not has_ids:
            scenes = (_renumbered(scene, earlier) for scene in scenes)
        sender = _ready_sender(connection, limits)
        timetable = Timetable(rate, is_dated=is_dated, keeps_times=is_dated and not earlier)
        try:
            for rows, labels in _slices(scenes, timetable, stop):
                for outlet, records in zip(outlets, (rows, labels), strict=True):
                    sender.send(outlet.topic, *outlet.fitted(records))
                sent = Sent(sent.rows + len(rows.keys), sent.labels + len(labels.keys))
                if on_progress and time.monotonic() - reported >= _REPORT_SECONDS:
                    reported = time.monotonic()
                    on_progress(sent)
        except (DataError, KeyboardInterrupt):
            sender.flush()
            raise
        sender.flush()
    except KafkaException as error:
        raise BrokerError(f"cannot write to the stream: {describe(error)}") from None
    if on_progress:
        on_progress(sent)
    return sent


def _rows_so_far(connection: Connection, topics: Topics, partitions: int) -> int:
    asked = [(topics.features, number) for number in range(partitions)]
    ranges = persistently(lambda: Cluster(connection, topics).offset_ranges(asked))
    return sum(end for _, end in ranges.values())


def _renumbered(scene: Scene, first: int) -> Scene:
    rows, labels = ([str(first + int(n)) for n in own.ids] for own in (scene.rows, scene.labels))
    return replace(
        scene, rows=replace(scene.rows, ids=rows), labels=replace(scene.labels, ids=labels)
    )


def _ready_sender(connection: Connection, limits: dict[str, int]) -> Sender:
    """One that knows both topics. Else the first to be found would get a long start."""
    batch = {"batch.size": min(limits.values()) // 2}  # a topic's limit is on a whole batch
    sender = Sender(producer_config(connection, _PRODUCER | batch))
    for topic in limits:
        sender.producer.list_topics(topic, timeout=REQUEST_SECONDS)
    return sender


def _slices(
    scenes: Iterable[Scene], timetable: Timetable, stop: threading.Event
) -> Iterator[tuple[_Records, _Records]]:
    """Rows and labels as they fall due. A long wait is broken up by empty slices."""
    for scene in scenes:
        departures = timetable.add(scene)
        rows, labels = _encoded(scene, departures)
        labels_before = np.concatenate(([0], np.cumsum(departures.is_label))).tolist()
        done = 0
        while done < len(departures.due):
            if stop.wait(min(max(0, departures.due[done] - time.monotonic()), _REPORT_SECONDS)):
                return
            end = min(done + _SLICE, int(departures.due.searchsorted(time.monotonic(), "right")))
            a, b = labels_before[done], labels_before[end]
            yield _between(rows, done - a, end - b), _between(labels, a, b)
            done = end


def _encoded(scene: Scene, departures: Departures) -> tuple[_Records, _Records]:
    rows, labels, times = scene.rows, scene.labels, departures.times
    row_times, label_times = times[~departures.is_label], times[departures.is_label]
    dues: Iterable[float | None] = repeat(None)
    if rows.due is not None:  # each stays as long after its row as it was
        moved = rows.due + (row_times - rows.times)
        dues = [None if math.isnan(due) else due for due in moved.tolist()]
    weights: Iterable[float | None] = repeat(None)
    if rows.weights is not None:
        weights = [None if weight == 1 else weight for weight in rows.weights.tolist()]
    further = dues, weights, rows.baseline or repeat(None)
    row_records = map(_Row, rows.ids, _objects(rows.features), row_times.tolist(), *further)
    unknown = [False] * len(labels) if labels.unknown is None else labels.unknown.tolist()
    withdraws = [
        value is None and not own for value, own in zip(labels.values, unknown, strict=True)
    ]
    flags = labels.scored.tolist(), withdraws, unknown
    label_records = map(_Label, labels.ids, labels.values, label_times.tolist(), *flags)
    encode = msgspec.json.Encoder().encode
    return (
        _Records(rows.ids, list(map(encode, row_records))),
        _Records(labels.ids, list(map(encode, label_records))),
    )


def _objects(features: Features) -> list[Any]:
    columns = features.columns
    is_full = len(features.value) == len(features) * len(columns)
    if is_full and not any(c.category is not None or c.is_date for c in columns):
        matrix = features.value.reshape(len(features), len(columns))
        return list(objects_of(tuple(column.name for column in columns), matrix))
    rows = features.to_dicts()
    # The one text of a list, such as ["17"], would be read as a number if it stood alone.
    listed = {name for name, text, _ in columns if text is not None and read_text(text) != text}
    for row in rows if listed else ():
        row.update({k: (v,) for k, v in row.items() if k in listed and isinstance(v, str)})
    return rows


def _between(records: _Records, first: int, stop: int) -> _Records:
    return _Records(records.keys[first:stop], records.values[first:stop])
