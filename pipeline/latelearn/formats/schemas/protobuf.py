"""Protobuf data as dicts, with the field names of its schema."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory

from latelearn.formats.limits import MAX_ROW_WIDTH
from latelearn.formats.schemas.logical import decimal_of, moment_of
from latelearn.formats.schemas.prefix import PREFIX_BYTES
from latelearn.formats.schemas.protoc import compiled

_Convert = Callable[[Any], Any]

# Two bytes can stand for a message with any number of defaults.
_MOST_FIELDS = 20 * MAX_ROW_WIDTH
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, _Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    **{f"google.protobuf.{k}": json_format.MessageToDict for k in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda time: moment_of(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda day: date(day.year or 1, day.month or 1, day.day or 1),
    "google.type.TimeOfDay": lambda t: t.hours * 3600 + t.minutes * 60 + t.seconds + t.nanos / 1e9,
    "google.type.Money": lambda money: money.units + money.nanos / 1e9,
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal_of(number.value, number.scale),
}


def reader(text: str, references: Mapping[str, str]) -> Callable[[Sequence[bytes]], list[Any]]:
    pool = descriptor_pool.DescriptorPool()
    for file in compiled(text, references):  # the last is the record's own
        pool.Add(file)

    converter = _Converter()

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
        return converter.record(kind_at(indexes).FromString(value[start:]))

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


class _Converter:
    """A field that cannot be unset has its default, such as 0. One that can, and is, is absent."""

    def __init__(self) -> None:
        self._fields_read = 0
        self._fields = cache(self._find_fields)

    def record(self, message: Any) -> Any:
        self._fields_read = 0
        return self._message(message)

    def _message(self, message: Any) -> Any:
        if convert := _WELL_KNOWN.get(message.DESCRIPTOR.full_name):
            return convert(message)
        fields = self._fields(message.DESCRIPTOR)
        self._fields_read += len(fields)
        if self._fields_read > _MOST_FIELDS:
            raise ValueError(f"the record has over {_MOST_FIELDS:,} fields")
        return {
            name: convert(getattr(message, name)) if convert else getattr(message, name)
            for name, may_be_unset, convert in fields
            if not may_be_unset or message.HasField(name)
        }

    def _find_fields(self, descriptor: Any) -> list[tuple[str, bool, _Convert | None]]:
        return [(one.name, one.has_presence, self._of_field(one)) for one in descriptor.fields]

    def _of_field(self, field: Any) -> _Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = self._of_item(field.message_type.fields_by_name["value"]) or _same
            return lambda entries: {str(key): inner(value) for key, value in entries.items()}
        item = self._of_item(field)
        if field.default_value == []:  # as only a repeated field's is
            return lambda items: list(map(item or _same, items))
        return item

    def _of_item(self, field: Any) -> _Convert | None:
        if field.enum_type:
            names = {value.number: value.name for value in reversed(list(field.enum_type.values))}
            return lambda number: names.get(number, number)
        return self._message if field.message_type else None


def _same(value: Any) -> Any:
    return value
