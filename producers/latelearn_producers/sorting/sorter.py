"""A file's blocks into the tables, and out again in order."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from latelearn.jit.arrays import F64, I64, U64
from latelearn.join.merge import id_numbers
from latelearn.join.queues.queue import keys_of
from latelearn_producers.sorting.final_labels import UNKNOWN
from latelearn_producers.sorting.packing import Packer
from latelearn_producers.sorting.spans import Span, is_within
from latelearn_producers.sorting.tables import Tables
from latelearn_producers.source import Arrival, Block, Source, hashes_of, rows_per_block


class Sorter:
    """Rows of one time go by the number in their ids and then by the ids, as a worker's do.

    With no ids they stay in the file's order if that `is_sorted`, and else go by their content.
    `has_waits` says whether the labels have times, of which the `skipped` ones are left out.
    """

    def __init__(
        self,
        rows: Source,
        *,
        has_classes: bool,
        has_waits: bool,
        is_sorted: bool,
        skipped: Sequence[Span],
    ) -> None:
        self.tables, self._packer = Tables(has_classes=has_classes), Packer()
        self._source, self._has_waits, self._is_sorted = rows, has_waits, is_sorted
        self._skipped, self._values = skipped, 0
        self.labels = self.labels_skipped = 0

    def add_rows(self, block: Block) -> None:
        """With the labels that are written beside them."""
        features, size = block.features, len(block)
        positions = self.tables.rows + np.arange(size)
        keys = positions.astype(np.uint64) if block.ids is None else keys_of(block.ids)
        times = np.zeros(size) if block.times is None else block.times
        turns = positions.astype(np.float64) if block.times is None else times
        others = {"tie": self._ties(block)} | self._packer.packed(features)
        others["id"] = pa.array(block.ids or [""] * size)
        if block.holds is not None:
            others["hold"] = block.holds
        if (baseline := block.baseline) is not None:
            for name, kind, arrow in ("score", float, pa.float64()), ("class", str, pa.string()):
                others[name] = pa.array([b if type(b) is kind else None for b in baseline], arrow)
        if block.weights is not None:
            others["weight"] = block.weights
        self.tables.add_rows(keys, turns, times, others)
        self._values += len(features.value)
        if "label" not in self._source.roles:
            return
        if block.waits is not None:
            turns = times = times + block.waits
        elif block.times is None:
            times = np.full(size, np.nan)
        self._add_labels(keys, turns, times, block, positions)

    def add_labels(self, block: Block) -> None:
        """From a file of their own. Those with no times go to the first row with their id."""
        keys, turns = keys_of(block.ids or []), np.full(len(block), np.nan)
        times = block.times if self._has_waits and block.times is not None else turns
        self._add_labels(keys, times, times, block, None)

    def blocks(self) -> Iterator[Block]:
        order = "time, tie, id, position" if self._source.has_times else "position"
        size = rows_per_block(self._values // self.tables.rows)
        return map(self._block, self.tables.labelled(order, size))

    def _add_labels(
        self, keys: U64, turns: F64, times: F64, block: Block, rows: I64 | None
    ) -> None:
        """No label, at a time of its own, is a withdrawal."""
        labels, is_unknown = block.labels, block.unknown
        has_label = np.array([label is not None for label in labels], np.bool_)
        is_skipped = is_within(self._skipped, times)
        is_withdrawal = ~np.isnan(times) & self._has_waits
        kept = np.flatnonzero((has_label | is_withdrawal | is_unknown) & ~is_skipped)
        self.labels_skipped += int(is_skipped.sum())
        self.labels += int(has_label[kept].sum())
        if len(kept):
            values = [labels[i] for i in kept.tolist()]
            turns = np.fmax(turns[kept], -np.inf)
            own = None if rows is None else rows[kept]
            flags = UNKNOWN * is_unknown[kept].astype(np.int64)
            self.tables.add_labels(keys[kept], turns, times[kept], values, flags=flags, rows=own)

    def _ties(self, block: Block) -> F64:
        if block.ids is not None:
            return id_numbers(block.ids)
        if self._is_sorted:
            return np.zeros(len(block))
        hashes = hashes_of(block.features) ^ keys_of(list(map(str, block.labels)))
        return hashes.astype(np.float64)

    def _block(self, batch: Any) -> Block:
        source, times = self._source, _floats(batch["time"])
        ids = batch["id"] if source.has_ids else batch["position"].cast(pa.string())
        baseline = None
        if "baseline" in source.roles:
            pairs = zip(batch["score"].to_pylist(), batch["class"].to_pylist(), strict=True)
            baseline = [text or number for number, text in pairs]
        arrivals = None
        if batch["arrivals"].null_count < len(batch):
            arrivals = list(map(self._arrivals, batch["arrivals"].to_pylist(), times.tolist()))
        return Block(
            self._packer.unpacked(batch),
            self.tables.labels_of(batch["label"].to_pylist()),
            ids.to_pylist(),
            times if source.has_times else None,
            _floats(batch["label_time"]) - times if self._has_waits else None,
            _floats(batch["hold"]) if "due" in source.roles else None,
            baseline,
            arrivals,
            _floats(batch["weight"]) if "weight" in source.roles else None,
        )

    def _arrivals(self, text: str | None, time: float) -> list[Arrival] | None:
        if text is None:
            return None
        events = msgspec.json.decode(text)
        labels = self.tables.labels_of([value for _, value, _ in events])
        waits = [np.nan if own is None else own - time for own, _, _ in events]
        return list(map(Arrival, waits, labels, [is_unknown for _, _, is_unknown in events]))


def _floats(column: Any) -> F64:
    """NaN for null."""
    return np.array(column.to_numpy(zero_copy_only=False), np.float64)
