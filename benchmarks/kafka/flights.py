"""flights_late as another team's topics would hold it: nested, with ids and real times."""

import csv
import gzip
import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from benchmarks.kafka.stage import Stage
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.stream import Topics

FILE = Path("real", "flights_late.csv.gz")  # within the data's folder
FLAGS = (
    *("--id-field=leg.id", "--features-field=.", "--time-field=leg.scheduled"),
    *("--label-id-field=leg_id", "--label-time-field=landed", "--label-field=late"),
)
_TEXTS = {"aircraft": ("carrier", "flight", "tailnum"), "route": ("origin", "dest", "weekday")}
_NUMBERS = {
    "plan": ("distance", "sched_minutes", "dep_hour"),
    "weather": ("temp", "humid", "wind_speed", "precip", "visib"),
}
_PASS = timedelta(weeks=18)  # a little more than the file covers
_NUMBER = ["null", "double"]
_MOMENT = {"type": "long", "logicalType": "timestamp-millis"}

_Record = dict[str, Any]


def load(stage: Stage, data_dir: Path, rows: int, registry: str | None = None) -> Topics:
    """A stream with this many rows and their labels, as JSON or, with a registry's URL, as Avro."""
    topics, sender = stage.new_stream(), Sender(producer_config(stage.connection))
    writers: list[Callable[[_Record], Any]] = [msgspec.json.encode] * 2
    if registry:
        writers = list(map(_avro, [registry] * 2, (topics.features, topics.labels), _schemas()))
    labels = []
    for row, label in islice(_records(data_dir), rows):
        sender.send(topics.features, [label["leg_id"]], [writers[0](row)])
        labels.append(label)
    labels.sort(key=itemgetter("landed"))
    sender.send(topics.labels, [one["leg_id"] for one in labels], list(map(writers[1], labels)))
    sender.flush()
    return topics


def _records(data_dir: Path) -> Iterator[tuple[_Record, _Record]]:
    for number in count():
        with gzip.open(data_dir / FILE, "rt") as file:
            for line, cells in enumerate(csv.DictReader(file)):
                scheduled, landed = (
                    datetime.fromisoformat(cells[name]).replace(tzinfo=UTC) + number * _PASS
                    for name in ("time", "label_time")
                )
                row: _Record = {"leg": {"id": f"{number}-{line}", "scheduled": scheduled}}
                for group, names in _TEXTS.items():
                    row[group] = {name: cells[name] for name in names}
                for group, names in _NUMBERS.items():
                    row[group] = {n: float(cells[n]) if cells[n] else None for n in names}
                yield (
                    row,
                    {"leg_id": row["leg"]["id"], "landed": landed, "late": cells["label"] == "1"},
                )


def _schemas() -> tuple[_Record, _Record]:
    def record(name: str, fields: _Record) -> _Record:
        listed = [{"name": field, "type": kind} for field, kind in fields.items()]
        return {"type": "record", "name": name.title(), "fields": listed}

    groups = {"leg": {"id": "string", "scheduled": _MOMENT}}
    groups |= {group: dict.fromkeys(names, "string") for group, names in _TEXTS.items()}
    groups |= {group: dict.fromkeys(names, _NUMBER) for group, names in _NUMBERS.items()}
    row = record("departure", {group: record(group, fields) for group, fields in groups.items()})
    return row, record("arrival", {"leg_id": "string", "landed": _MOMENT, "late": "boolean"})


def _avro(registry: str, topic: str, schema: _Record) -> Callable[[_Record], Any]:
    serializer = AvroSerializer(SchemaRegistryClient({"url": registry}), json.dumps(schema))
    context = SerializationContext(topic, "value")
    return lambda record: serializer(record, context)
