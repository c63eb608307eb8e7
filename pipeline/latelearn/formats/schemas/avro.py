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
from fastavro.read import LOGICAL_READERS

from latelearn.formats.schemas.logical import CONVERSIONS, Conversion, decimal_of
from latelearn.formats.schemas.prefix import PREFIX_BYTES

_MARK_BYTES = 8
_OURS = "latelearn"  # a logical type, whose schema holds the function that reads it
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_KEPT = ("type", "name", "namespace", "size", "symbols")


def _convert(value: Any, schema: Any, _: Any) -> Any:
    return schema["convert"](value, schema["parameters"])


for _kind in (*_PRIMITIVES, "fixed", "enum", "record"):
    LOGICAL_READERS[f"{_kind}-{_OURS}"] = _convert


def reader(text: str, references: Mapping[str, str]) -> Callable[[Sequence[bytes]], list[Any]]:
    """Reads a batch in one call, as an array, since a call costs more than a record does.

    A random mark follows each record, so one that is too short or too long cannot pass.
    """
    named: dict[str, Any] = {}
    for other in references.values():
        fastavro.parse_schema(_for_reading(json.loads(other)), named)
    fields = [
        {"name": "prefix", "type": {"type": "fixed", "name": "_Prefix", "size": PREFIX_BYTES}},
        {"name": "value", "type": _for_reading(json.loads(text))},
        {"name": "mark", "type": {"type": "fixed", "name": "_Mark", "size": _MARK_BYTES}},
    ]
    item = {"type": "record", "name": "_Marked", "fields": fields}
    items = {"name": "items", "type": {"type": "array", "items": item}}
    schema = fastavro.parse_schema({"type": "record", "name": "_Batch", "fields": [items]}, named)
    if any(_takes_no_bytes(items, named) for items in _array_items(list(named.values()))):
        raise ValueError("an array's items take no bytes, so a few could make any number of them")
    # The compiled reader has no limit of depth, and would overflow its stack.
    library: Any = _read_py if _is_recursive(named) else fastavro
    mark = os.urandom(_MARK_BYTES)

    def read(values: Sequence[bytes]) -> list[Any]:
        count = BytesIO()
        fastavro.schemaless_writer(count, "long", len(values))
        data = BytesIO(b"".join((count.getvalue(), mark.join(values), mark, b"\0")))
        found = library.schemaless_reader(data, schema, handle_unicode_errors="replace")["items"]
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


def _for_reading(schema: Any) -> Any:
    """Only what says how the bytes lie, since fastavro is stricter than Java about the rest."""
    if isinstance(schema, list):
        return list(map(_for_reading, schema))
    if isinstance(schema, str):
        return schema
    bare = {key: schema[key] for key in _KEPT if key in schema}
    match kind := schema["type"]:
        case "record" | "error":
            fields = schema["fields"]
            bare["fields"] = [{"name": f["name"], "type": _for_reading(f["type"])} for f in fields]
        case "array" | "map":
            inner = "items" if kind == "array" else "values"
            return bare | {inner: _for_reading(schema[inner])}
        case "enum" if not "".join(bare["symbols"]).isascii():
            symbols = {f"s{place}": symbol for place, symbol in enumerate(bare["symbols"])}
            return _converted(bare | {"symbols": list(symbols)}, lambda s, by: by[s], symbols)
        case _ if kind not in (*_PRIMITIVES, "fixed", "enum"):  # it only wraps a name or a type
            return _for_reading(kind)
    # Confluent's converter marks Debezium's types by their name in Connect alone.
    for name in (schema.get("connect.name"), schema.get("logicalType")):
        convert = _big_decimal if name == "big-decimal" else CONVERSIONS.get(name)
        if convert and kind not in ("string", "float", "double"):
            return _converted(bare, convert, schema | schema.get("connect.parameters", {}))
    return bare | {"logicalType": "duration"} if schema.get("logicalType") == "duration" else bare


def _converted(schema: dict[str, Any], convert: Conversion, parameters: Any) -> dict[str, Any]:
    return schema | {"logicalType": _OURS, "convert": convert, "parameters": parameters}


def _big_decimal(value: bytes, _: object) -> Any:
    data = BytesIO(value)
    return decimal_of(*(fastavro.schemaless_reader(data, kind) for kind in ("bytes", "int")))


def _array_items(schema: Any) -> Iterator[Any]:
    if isinstance(schema, list):
        for inner in schema:
            yield from _array_items(inner)
    elif isinstance(schema, dict):
        yield from [schema["items"]] if "items" in schema else []
        yield from _array_items([schema.get(key) for key in ("type", "items", "values", "fields")])


def _takes_no_bytes(schema: Any, named: Mapping[str, Any]) -> bool:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    if isinstance(schema, list):
        return False
    if "fields" in schema:
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)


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
