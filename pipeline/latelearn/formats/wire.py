"""The bytes of records' values and keys as Python's values, whichever format they are in."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import attrgetter, contains
from typing import Any, TypeVar

from latelearn.errors import RecordError
from latelearn.formats.events import MAX_KEY_BYTES, MAX_RECORD_BYTES, Record, are_small
from latelearn.formats.json_values import decode_json, parse_json
from latelearn.formats.registry import Registry
from latelearn.formats.schemas.connect import is_envelope, payload_of
from latelearn.formats.schemas.prefix import is_prefixed
from latelearn.formats.shape import RecordShape
from latelearn.formats.values.json_tables import JsonTables
from latelearn.formats.values.paths import value_at
from latelearn.formats.values.rules import id_of
from latelearn.formats.values.tables import IrregularError, Table, table_of

_INTEGER_KEY_BYTES = (4, 8)  # Kafka's IntegerSerializer and LongSerializer
_FEWEST_IN_TABLE = 6  # records; fewer do not repay the work that each column takes
_TOO_LARGE = f"the value is over {MAX_RECORD_BYTES} bytes, or the key over {MAX_KEY_BYTES}"
_NO_REGISTRY = "the {} is in a schema registry's wire format: give --schema-registry-url"

_Batch = TypeVar("_Batch")

# What a record's value holds: an object, or None if it is a tombstone, or why it is neither.
Content = dict[str, Any] | RecordError | None


class Wire:
    """For the records of one topic."""

    def __init__(self, shape: RecordShape, registry: Registry | None, topic: str | None) -> None:
        self._subjects = {part: topic and f"{topic}-{part}" for part in ("key", "value")}
        self._registry = registry
        self._json = JsonTables()
        paths = (shape.features_field, shape.id_field, shape.label_field)
        self._paths_name_payload = any(path.split(".")[0] == "payload" for path in paths)

    def contents(self, records: Sequence[Record]) -> list[Content]:
        """One for each record."""
        values = list(map(attrgetter("value"), records))
        if are_small(values, records):
            with suppress(ValueError, RecursionError):
                found: list[Any] = self._all(values)
                if set(map(type, found)) == {dict} and not any(
                    map(contains, found, repeat("payload"))
                ):
                    return found
        return list(map(self._content, records))

    def by_column(
        self, records: Sequence[Record], read: Callable[[Table, Sequence[Record]], _Batch]
    ) -> _Batch | list[Content]:
        """What `read` makes of their table or, if there is none or it raises, their contents."""
        contents = None
        if len(records) >= _FEWEST_IN_TABLE:
            with suppress(IrregularError, RecordError):
                table = self._json.read(records)
                if table is None or {"schema", "payload"} <= table.keys():
                    table = table_of(contents := self.contents(records))
                    self._json.expect(table)
                return read(table, records)
        return contents or self.contents(records)

    def ids_in_keys(self, records: Sequence[Record]) -> list[str] | None:
        """If all the keys are plain text."""
        keys = list(map(attrgetter("key"), records))
        if all(keys) and _is_text(joined := b" ".join(keys)) and b'{"schema"' not in joined:
            return list(map(bytes.decode, keys))
        return None

    def id_in_key(self, key: bytes | None, path: str) -> str:
        """`path` finds the id in a key that has several fields."""
        value = self._key(key) if key else None
        if isinstance(value, dict):
            value = next(iter(value.values())) if len(value) == 1 else value_at(value, path)
        if not (id_ := id_of(value)):
            raise RecordError("no_id", "there is no id, in the value or as the key")
        return id_

    def field_of_key(self, key: bytes | None, name: str) -> Any:
        """The key itself if it has no fields. Here a key may be JSON with no schema too."""
        value = self._key(key) if key else None
        if isinstance(value, str) and value.startswith("{"):
            with suppress(RecordError):
                value = parse_json(value)
        return value.get(name) if isinstance(value, dict) else value

    def _all(self, values: list[bytes]) -> list[Any]:
        if self._registry and is_prefixed(values[0]):
            return self._registry.read_all(values, self._subjects["value"])
        return list(map(decode_json, values))

    def _content(self, record: Record) -> Content:
        try:
            if (value := record.value) is None:
                return None
            if len(value) > MAX_RECORD_BYTES or len(record.key or b"") > MAX_KEY_BYTES:
                raise RecordError("too_large", _TOO_LARGE)
            content = self._prefixed(value, "value") if is_prefixed(value) else parse_json(value)
            if is_envelope(content):
                if (content := payload_of(content)) is None:
                    return None
                content = {"payload": content} if self._paths_name_payload else content
            if not isinstance(content, dict):
                raise RecordError("wrong_shape", "the value is not an object")
        except RecordError as error:
            return error.with_traceback(None)
        return content

    def _key(self, key: bytes) -> Any:
        if len(key) in _INTEGER_KEY_BYTES and not _is_text(key):
            subject = self._subjects["key"]
            if self._registry and is_prefixed(key) and self._registry.is_key(key, subject):
                return self._registry.read(key, subject)
            return int.from_bytes(key, signed=True)
        if is_prefixed(key):
            return self._prefixed(key, "key")
        if key.startswith(b'{"schema"') and is_envelope(envelope := parse_json(key)):
            return payload_of(envelope)
        try:
            return key.decode()
        except UnicodeDecodeError:
            raise RecordError("no_id", "there is no id, and the key is not text") from None

    def _prefixed(self, data: bytes, part: str) -> Any:
        if not self._registry:
            raise RecordError("no_schema", _NO_REGISTRY.format(part))
        return self._registry.read(data, self._subjects[part])


def _is_text(key: bytes) -> bool:
    """Not by decoding alone, which half of the small integers would pass."""
    return key.decode(errors="surrogateescape").isprintable()
