"""Records in Confluent's wire format: a zero, a schema's id in four bytes, and the data.

Schemas come from the registry through Confluent's own client, once each. The formats' libraries
are extras, and are imported when a schema first needs them.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from latelearn.errors import RecordError, SettingsError
from latelearn.formats.events import RegistryAway
from latelearn.formats.json_values import decode_json, parse_json
from latelearn.formats.schemas.own import PREDICTION
from latelearn.formats.schemas.prefix import PREFIX_BYTES, is_prefixed, schema_id

_CLIENT = {"timeout": 2.0, "max.retries": 0}  # the caller retries, and does other work meanwhile
_RETRY_SECONDS = 1.0
_UNKNOWN_SECONDS = 60.0  # for which an id that the registry does not know is not asked for again
_MOST_SCHEMAS = 1000  # that are kept
_LARGEST_KEY_SCHEMA_ID = 10**7  # an 8-byte key with a larger one is a plain integer
_NO_SUCH_SCHEMA = range(40400, 40500)  # the registry's own codes, which a proxy's 404 lacks

_Result = TypeVar("_Result")
_Reader = Callable[[Sequence[bytes]], list[Any]]  # of records that have one schema
_Key = tuple[int, str | None]  # each context of a registry has its own ids, so the subject counts
Writer = Callable[[Sequence[bytes]], list[bytes]]  # from JSON records


def open_registry(config: Mapping[str, Any] | None) -> "Registry | None":
    """From the settings of Confluent's client. It makes no request."""
    return None if config is None else Registry(config)


class Registry:
    """What asks the registry may raise `RegistryAway`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        with _needing("avro"):
            from confluent_kafka.schema_registry import SchemaRegistryClient
        self._name = f"the schema registry at {_without_logins(str(config.get('url')))}"
        numbers = {k: float(v) for k, v in config.items() if _is_numeric_setting(k, v)}
        try:
            self._client = SchemaRegistryClient({**_CLIENT, **config, **numbers})
        except (OSError, TypeError, ValueError) as error:
            cause = _without_logins(str(error))
            raise SettingsError(f"the settings for {self._name} are wrong: {cause}") from None
        self._readers: dict[_Key, _Reader] = {}
        self._unknown: dict[_Key, tuple[float, str]] = {}  # until when, and why
        self._away = 0.0, ""  # likewise

    def read(self, data: bytes, subject: str | None) -> Any:
        """One value or key, prefix and all."""
        return self._reader(schema_id(data), subject)([data])[0]

    def read_all(self, values: Sequence[bytes], subject: str | None) -> list[Any]:
        """Quicker than `read` on each, but an error does not say which is bad."""
        found: list[Any] = []
        for prefix, run in groupby(values, itemgetter(slice(PREFIX_BYTES))):
            if not is_prefixed(prefix):
                raise RecordError("no_schema", "the record has no schema's id")
            found += self._reader(schema_id(prefix), subject)(list(run))
        return found

    def is_key(self, key: bytes, subject: str | None) -> bool:
        """Whether bytes that may be a plain integer are a key in the wire format."""
        try:
            is_likely = 0 < schema_id(key) < _LARGEST_KEY_SCHEMA_ID
            return is_likely and self.read(key, subject) is not None
        except RecordError:
            return False

    def writer(self, topic: str, schema: dict[str, Any]) -> Writer:
        """Registers an Avro schema for a topic's values."""
        from confluent_kafka.schema_registry import Schema, SchemaRegistryError

        with _needing("avro"):
            from latelearn.formats.schemas import avro
        subject, registered = f"{topic}-value", Schema(json.dumps(schema), "AVRO")
        try:
            id_ = self._ask(lambda: self._client.register_schema(subject, registered), (409, 422))
        except SchemaRegistryError as error:
            message = f"{self._name} refuses our schema for {subject}: {error.error_message}"
            raise SettingsError(message) from None
        write = avro.writer(schema, id_.to_bytes(PREFIX_BYTES))
        return lambda records: list(map(write, map(decode_json, records)))

    def prediction_writer(self, topic: str) -> Writer:
        return self.writer(topic, PREDICTION)

    def _reader(self, id_: int, subject: str | None) -> _Reader:
        if reader := self._readers.get(key := (id_, subject)):
            return reader
        until, why = self._unknown.get(key, (0.0, ""))
        if time.monotonic() < until:
            raise RecordError("no_schema", why)
        for known in (self._readers, self._unknown):
            if len(known) >= _MOST_SCHEMAS:
                known.clear()
        try:
            reader = self._readers[key] = self._new_reader(id_, subject)
        except RecordError as error:
            self._unknown[key] = time.monotonic() + _UNKNOWN_SECONDS, str(error)
            raise
        return reader

    def _new_reader(self, id_: int, subject: str | None) -> _Reader:
        from confluent_kafka.schema_registry import SchemaRegistryError

        try:
            schema = self._schema(id_, subject)
            if schema.schema_type == "JSON":
                return lambda values: [parse_json(value[PREFIX_BYTES:]) for value in values]
            references = self._references(schema, {})
        except SchemaRegistryError:
            raise RecordError("no_schema", f"{self._name} has no schema {id_}") from None
        with _needing("protobuf" if schema.schema_type == "PROTOBUF" else "avro"):
            if schema.schema_type == "PROTOBUF":
                from latelearn.formats.schemas.protobuf import reader
            else:
                from latelearn.formats.schemas.avro import reader
        try:
            read = reader(schema.schema_str or "", references)
        except Exception as error:  # the libraries raise all kinds
            raise RecordError("no_schema", f"the schema {id_} cannot be used: {error}") from None

        def checked(values: Sequence[bytes]) -> list[Any]:
            try:
                return read(values)
            except Exception as error:  # likewise
                message = f"the bytes do not fit the schema {id_}: {error!r:.100}"
                raise RecordError("not_decodable", message) from None

        return checked

    def _schema(self, id_: int, subject: str | None) -> Any:
        """By the topic's subject, which finds its context, unless subjects have other names."""
        from confluent_kafka.schema_registry import SchemaRegistryError

        if subject:
            with suppress(SchemaRegistryError):
                return self._ask(lambda: self._client.get_schema(id_, subject), (403, 404))
        return self._ask(lambda: self._client.get_schema(id_), (404,))

    def _references(self, schema: Any, found: dict[str, str]) -> dict[str, str]:
        """The text of each schema that it refers to, by name, after those that they refer to."""
        for reference in schema.references or ():
            if reference.name not in found:
                found[reference.name] = ""  # so that a cycle ends
                inner = self._referred(reference.subject, reference.version)
                self._references(inner, found)
                del found[reference.name]
                found[reference.name] = inner.schema_str
        return found

    def _referred(self, subject: str, version: int) -> Any:
        ask = self._client.get_version
        return self._ask(lambda: ask(subject, version, True), (404,)).schema

    def _ask(self, request: Callable[[], _Result], verdicts: tuple[int, ...]) -> _Result:
        """Any failure means that it is away, but for a verdict with one of these HTTP statuses."""
        from confluent_kafka.schema_registry import SchemaRegistryError

        if time.monotonic() >= self._away[0]:
            try:
                return request()
            except SchemaRegistryError as error:
                status = error.http_status_code
                if status in verdicts and (status != 404 or error.error_code in _NO_SUCH_SCHEMA):
                    raise
                hints = {401: "the login", 403: "the login's rights", 404: "the URL's path"}
                why = f"answers with HTTP {status}"
                why += f": check {hints[status]}" if status in hints else ""
            except Exception as error:  # from HTTP, TLS or a token's issuer
                why = f"cannot be reached: {_without_logins(str(error)) or type(error).__name__}"
            self._away = time.monotonic() + _RETRY_SECONDS, f"{self._name} {why}"
        raise RegistryAway(self._away[1])


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"this needs {error.name}: pip install 'latelearn[{extra}]'"
        raise SettingsError(message) from None


def _is_numeric_setting(name: str, value: Any) -> bool:
    """A properties file has only text, and the client wants numbers."""
    is_numeric = name.endswith(("timeout", ".retries", ".ms", ".sec", ".capacity"))
    return is_numeric and str(value).replace(".", "", 1).isdecimal()


def _without_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^\s,]*@|[^\s/,]*@|\bBearer .*", "", text)
