"""Records of any shape into their copies: in latelearn's own shape, and with their new keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Decoded, Rejected
from latelearn.formats.registry import Registry
from latelearn.formats.shape import RecordShape
from latelearn.jit.arrays import F64
from latelearn.kafka.settings import RouteSettings
from latelearn.kafka.transport import Record

_Read = Callable[[Decoder, Sequence[Record]], Decoded[list[Any]]]


@dataclass(frozen=True, slots=True)
class Copies:
    ids: list[str]
    times: F64
    keys: list[bytes | str]
    values: list[bytes]

    def between(self, first: int, stop: int) -> Self:
        part = slice(first, stop)
        return type(self)(self.ids[part], self.times[part], self.keys[part], self.values[part])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.times for part in parts]),
            list(chain.from_iterable(part.keys for part in parts)),
            list(chain.from_iterable(part.values for part in parts)),
        )


NO_COPIES = Copies([], np.zeros(0), [], [])


class CopyDecoder:
    def __init__(
        self,
        shape: RecordShape,
        settings: RouteSettings,
        registry: Registry | None,
        topics: tuple[str, str],
    ) -> None:
        self._key_field, self._keeps_key = settings.key_field, settings.keep_key
        self._decoder = Decoder(shape, regression=None, registry=registry, topics=topics)
        # The key is read as an id is, so that 7 and "7" are one key.
        by_key = replace(shape, id_field=settings.key_field or "", label_id_field=None)
        self._key_decoder = Decoder(by_key, regression=None, registry=registry, topics=topics)

    @property
    def tombstones(self) -> int:
        return self._decoder.tombstones

    def rows(self, records: Sequence[Record]) -> Decoded[Copies]:
        return self._copies(Decoder.row_events, records)

    def labels(self, records: Sequence[Record]) -> Decoded[Copies]:
        return self._copies(Decoder.label_events, records)

    def _copies(self, read: _Read, records: Sequence[Record]) -> Decoded[Copies]:
        fields = self._key_fields(read, records)
        events, kept, rejected = read(self._decoder, records)
        keyed = []
        for event, record in zip(events, kept, strict=True):
            key = fields.get(id(record)) or (record.key if self._keeps_key else None)
            if key or not (self._key_field or self._keeps_key):
                keyed.append((event, record, key or event.id))
            else:
                why = (
                    f"there is no key at {self._key_field!r}"
                    if self._key_field
                    else "it has no key"
                )
                rejected.append(Rejected(record, RecordError("no_id", why)))
        rejected.sort(key=lambda one: one.record.offset)
        copies = Copies(
            [event.id for event, _, _ in keyed],
            np.array([event.time for event, _, _ in keyed], np.float64),
            [key for _, _, key in keyed],
            [msgspec.json.encode(event) for event, _, _ in keyed],
        )
        return Decoded(copies, [record for _, record, _ in keyed], rejected)

    def _key_fields(self, read: _Read, records: Sequence[Record]) -> dict[int, str]:
        """By the `id` of each record that has the field."""
        if not self._key_field:
            return {}
        # Without their Kafka keys, which would stand in for a missing field.
        bare = [
            Record(i, one.timestamp, None, one.value, one.headers) for i, one in enumerate(records)
        ]
        events, kept, _ = read(self._key_decoder, bare)
        return {id(records[one.offset]): event.id for event, one in zip(events, kept, strict=True)}
