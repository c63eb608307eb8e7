"""Protobuf data as dicts, with the field names of its schema."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory

from latelearn.formats.schemas.connect import decimal_of
from latelearn.formats.schemas.prefix import PREFIX_BYTES
from latelearn.formats.schemas.protoc import compiled

_Convert = Callable[[Any], Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, _Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    **{f"google.protobuf.{k}": json_format.MessageToDict for k in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda moment: moment.ToDatetime(UTC),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda day: date(day.year or 1, day.month or 1, day.day or 1),
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal_of(number.value, number.scale),
}


def reader(text: str, references: Mapping[str, str]) -> Callable[[Sequence[bytes]], list[Any]]:
    pool = descriptor_pool.DescriptorPool()
    for file in compiled(text, references):  # the last is the record's own
        pool.Add(file)

    @lru_cache(64)
    def kind_at(indexes: tuple[int, ...]) -> Any:
        names, messages = [file.package], file.message_type
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(
            pool.FindMessageTypeByName(".".join(names).strip("."))
        )

    def read_one(value: bytes) -> Any:
        indexes, start = _indexes(value)
        return _plain(kind_at(indexes).FromString(value[start:]))

    return lambda values: list(map(read_one, values))


def _indexes(value: bytes) -> tuple[tuple[int, ...], int]:
    """The way to the record's message among those of its schema, and where the data starts."""
    count, start = _zigzag(value, PREFIX_BYTES)
    indexes = []
    for _ in range(count):
        index, start = _zigzag(value, start)
        indexes.append(index)
    return tuple(indexes) or (0,), start


def _zigzag(value: bytes, start: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(value[start : start + 4]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80 and not number & 1:
            return number >> 1, start + place + 1
    raise ValueError("they name none of its messages")


def _plain(message: Any) -> Any:
    """A field that cannot be unset has its default, such as 0. One that can, and is, is absent."""
    if convert := _WELL_KNOWN.get(message.DESCRIPTOR.full_name):
        return convert(message)
    return {
        name: convert(getattr(message, name)) if convert else getattr(message, name)
        for name, may_be_unset, convert in _fields(message.DESCRIPTOR)
        if not may_be_unset or message.HasField(name)
    }


@lru_cache(1000)
def _fields(descriptor: Any) -> list[tuple[str, bool, _Convert | None]]:
    return [(field.name, field.has_presence, _converter(field)) for field in descriptor.fields]


def _converter(field: Any) -> _Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = _item_converter(field.message_type.fields_by_name["value"]) or _same
        return lambda entries: {str(key): inner(value) for key, value in entries.items()}
    item = _item_converter(field)
    # Only a repeated field's default is a list.
    return (lambda items: list(map(item or _same, items))) if field.default_value == [] else item


def _item_converter(field: Any) -> _Convert | None:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(list(field.enum_type.values))}
        return lambda number: names.get(number, number)
    return _plain if field.message_type else None


def _same(value: Any) -> Any:
    return value
