"""Avro data, by fastavro. Each record is read with the schema that it was written with."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from io import BytesIO
from operator import itemgetter
from typing import Any

import fastavro
from fastavro import _read_py

from latelearn.formats.schemas.prefix import PREFIX_BYTES

_MARK_BYTES = 8


def reader(text: str, references: Mapping[str, str]) -> Callable[[Sequence[bytes]], list[Any]]:
    """Reads a batch in one call, as an array, since a call costs more than a record does.

    A random mark follows each record, so one that is too short or too long cannot pass.
    """
    named: dict[str, Any] = {}
    for other in references.values():
        fastavro.parse_schema(json.loads(other), named)
    fields = [
        {"name": "prefix", "type": {"type": "fixed", "name": "_Prefix", "size": PREFIX_BYTES}},
        {"name": "value", "type": json.loads(text)},
        {"name": "mark", "type": {"type": "fixed", "name": "_Mark", "size": _MARK_BYTES}},
    ]
    item = {"type": "record", "name": "_Marked", "fields": fields}
    items = {"name": "items", "type": {"type": "array", "items": item}}
    schema = fastavro.parse_schema({"type": "record", "name": "_Batch", "fields": [items]}, named)
    # The compiled reader has no limit of depth, and would overflow its stack.
    library: Any = _read_py if _is_recursive(named) else fastavro
    mark = os.urandom(_MARK_BYTES)

    def read(values: Sequence[bytes]) -> list[Any]:
        count = BytesIO()
        fastavro.schemaless_writer(count, "long", len(values))
        data = BytesIO(b"".join((count.getvalue(), mark.join(values), mark, b"\0")))
        found = library.schemaless_reader(data, schema)["items"]
        if list(map(itemgetter("mark"), found)) != [mark] * len(values):
            raise ValueError("there are too few or too many")
        return list(map(itemgetter("value"), found))

    return read


def writer(schema: dict[str, Any], prefix: bytes) -> Callable[[Any], bytes]:
    parsed = fastavro.parse_schema(schema)

    def write(record: Any) -> bytes:
        data = BytesIO()
        fastavro.schemaless_writer(data, parsed, record)
        return prefix + data.getvalue()

    return write


def _is_recursive(named: Mapping[str, Any]) -> bool:
    uses = {name: set(_names_in(schema.get("fields", []))) for name, schema in named.items()}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return False


def _names_in(schema: Any) -> Iterator[str]:
    """Of the types that a type, a field or a list of either refers to directly."""
    if isinstance(schema, str):
        yield schema
    elif isinstance(schema, list):
        for inner in schema:
            yield from _names_in(inner)
    elif schema["type"] == "record":
        yield schema["name"]
    else:
        yield from _names_in([schema[key] for key in ("type", "items", "values") if key in schema])
