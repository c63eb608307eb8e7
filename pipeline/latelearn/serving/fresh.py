"""A server's copy of a model's entity store: the latest checkpoint's, and all rows since. No I/O.

A row is counted once, whether this server answers it or finds it on the features topic. It stays
*pending* until a checkpoint covers its offset. A checkpoint overwrites the entities that it holds,
so the rows that are still pending are then counted again, for those entities alone.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from latelearn.entities import served
from latelearn.entities.values import EntityValues
from latelearn.features.entity_inputs import EntityInputs
from latelearn.formats.batches import Rows
from latelearn.formats.decoder import Decoder
from latelearn.jit.arrays import U64, Bools, section
from latelearn.join.queues.changes import section_of
from latelearn.kafka.headers import VALUES, size_of_headers
from latelearn.kafka.transport import Record
from latelearn.serving.row import Row
from latelearn.storage.checkpoint import Loaded

MOST_ROWS = 50_000  # that are pending, and that are remembered so as to know a repeat
MOST_BYTES = 256 << 20  # of those rows
_UNSEEN = -1  # the offset of a row that has been answered here, until it shows on the topic
_SECONDS_TO_SHOW = 600.0


class _Pending(msgspec.Struct, gc=False):
    record: Record | Row
    offset: int


class FreshEntities:
    """Requests and the follower's thread take turns."""

    def __init__(self, loaded: Loaded, reading: EntityInputs) -> None:
        self._lock, self._reading = threading.Lock(), reading
        self._store = loaded.entity_store()
        self._pending = OrderedDict[str, _Pending]()
        self._values = OrderedDict[str, bytes | None]()  # by id: those that a server gave the row
        self._sizes, self._total_size = deque[int](), 0  # of the same rows

    def answer(self, rows: Rows, records: Sequence[Row], *, counts: bool) -> EntityValues:
        """With `counts`, each record gets its values. A retry gets those that it had before."""
        with self._lock:
            if not counts:
                return self._take(rows, np.zeros(len(rows), np.bool_))
            is_new = self._admit(rows.ids, [_Pending(record, _UNSEEN) for record in records])
            values = self._take(rows, is_new)
            for i, (id_, record) in enumerate(zip(rows.ids, records, strict=True)):
                if (inputs := served.unpacked(self._values.get(id_), values.values)) is not None:
                    served.impose(values, {i: inputs})
                record.values = served.packed(values, i)
                if id_ in self._values:
                    self._values[id_] = record.values
            return values

    def add(self, rows: Rows, records: Sequence[Record]) -> int:
        """Rows from the topic. Returns how many were news."""
        with self._lock:
            is_new = self._admit(rows.ids, [_Pending(record, record.offset) for record in records])
            for id_, record in zip(rows.ids, records, strict=True):
                if (own := self._pending.get(id_)) and own.offset == _UNSEEN:
                    self._pending[id_] = _Pending(record, record.offset)
                elif record.headers and self._values.get(id_, b"") is None:
                    self._values[id_] = dict(record.headers).get(VALUES)
            if len(new := np.flatnonzero(is_new)):
                features = self._reading.as_read(rows.features.take(new), self._store)
                self._store.take_rows(features, rows.times[new], is_new[new])
            return len(new)

    def follow(
        self,
        loaded: Loaded,
        reading: EntityInputs,
        decoder: Decoder,
        offsets: Mapping[int, int],
        read_to: Mapping[int, int],
    ) -> None:
        """By partition, `offsets` are the checkpoint's and `read_to` how far `add` has got."""
        header, store = loaded.header.learner.entities, self._store
        assert header is not None
        is_same = header.saved_from is not None and header.saved_from == store.saved_from
        changes = section_of("entities", loaded.changes)
        keys = [piece["key"] for pieces in changes.values() for piece in pieces]
        overwritten = np.concatenate([np.zeros(0, np.uint64), *keys])
        other = None if is_same else loaded.entity_store()
        with self._lock:
            if other is None:
                store.follow(header, section("entities", loaded.state), changes)
            else:
                self._store = other
            self._reading = reading
            self._forget_covered(offsets, read_to, loaded.header.time)
            self._count_again(decoder, overwritten if is_same else None)

    def _admit(self, ids: list[str], rows: list[_Pending]) -> Bools:
        """Returns which are no repeats."""
        is_new = np.zeros(len(ids), np.bool_)
        for i, id_ in enumerate(ids):
            if id_ not in self._values:
                is_new[i], self._values[id_], self._pending[id_] = True, None, rows[i]
                self._sizes.append(_size_of(rows[i].record))
                self._total_size += self._sizes[-1]
        while len(self._values) > MOST_ROWS or self._total_size > MOST_BYTES:
            self._total_size -= self._sizes.popleft()
            self._pending.pop(self._values.popitem(last=False)[0], None)
        return is_new

    def _take(self, rows: Rows, counts: Bools) -> EntityValues:
        features = self._reading.as_read(rows.features, self._store)
        return self._store.take_rows(features, rows.times, counts)[self._reading.position]

    def _forget_covered(
        self, offsets: Mapping[int, int], read_to: Mapping[int, int], time: float
    ) -> None:
        for id_, (record, offset) in [(i, (p.record, p.offset)) for i, p in self._pending.items()]:
            covered_to, age = offsets.get(record.partition, 0), time - (record.timestamp or 0) / 1e3
            if offset == _UNSEEN:  # it may be in a stretch of the topic that is now skipped
                is_skipped = age > 0 and read_to.get(record.partition, 0) < covered_to
                if is_skipped or age > _SECONDS_TO_SHOW:
                    del self._pending[id_]
            elif offset < covered_to:
                del self._pending[id_]

    def _count_again(self, decoder: Decoder, overwritten: U64 | None) -> None:
        if self._pending:
            rows = decoder.rows([each.record for each in self._pending.values()]).batch
            features = self._reading.as_read(rows.features, self._store)
            self._store.take_rows(features, rows.times, np.ones(len(rows), np.bool_), overwritten)


def _size_of(record: Record | Row) -> int:
    headers = record.headers if isinstance(record, Record) else None
    return len(record.value or b"") + size_of_headers(headers or [])
