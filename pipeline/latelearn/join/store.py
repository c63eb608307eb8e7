"""The memory behind a queue: making room, and saving only what has changed."""

from typing import Any

import numpy as np

from latelearn.jit.arrays import I64, Bools, State
from latelearn.jit.compiled import kernel
from latelearn.jit.pages import lengthened
from latelearn.join.heap import new_heap
from latelearn.join.payload import Payload, move_to_front, with_slack
from latelearn.join.queue import (
    ENTRY_FIELDS,
    HEAD,
    LIVE,
    NEXT_SERIAL,
    OUTDATED,
    SIZE,
    UNSAVED,
    link_all,
    new_queue,
)

Changes = dict[int, State]  # by generation

_STORED = ("key", "time", "serial", "value", "flags")


class Store:
    """Entry r of the queue is row r of the payload, which only the store of rows has."""

    def __init__(self, payload: Payload | None = None) -> None:
        self.queue, self.payload = new_queue(), payload or Payload({}, {})
        self._removed: list[I64] = []  # serials that a checkpoint holds and that have since gone

    def __len__(self) -> int:
        return int(self.queue.marks[LIVE])

    @property
    def size(self) -> int:
        """The entries in use, with the gaps between them."""
        return int(self.queue.marks[SIZE])

    def live(self) -> I64:
        return np.flatnonzero(self.queue.alive[: self.size])

    def reserve(self, entries: int) -> bool:
        """Make room for more entries. Returns whether the queue was laid out anew."""
        if self.size + entries <= len(self.queue.alive):
            return False
        if len(self) < self.size:
            self._note_removed()
            live = self.live()
            for name in ENTRY_FIELDS:
                move_to_front(getattr(self.queue, name), live)
            self.payload.pack(live)
            self.queue.marks[[HEAD, SIZE]] = 0, len(live)
        self._enlarge(with_slack(len(self) + entries))
        self._relink()
        return True

    def mark_changed(self, entries: I64) -> None:
        """Their payload has been rewritten, so the next checkpoint must hold them again."""
        saved_in = self.queue.saved_in
        saved_in[entries] = np.minimum(saved_in[entries], OUTDATED)

    def count_by_generation(self, oldest: int, generations: int) -> I64:
        """Live entries that no generation from `oldest` on holds, then those that each does."""
        counts, size = np.zeros(generations + 1, np.int64), self.size
        _count_saved(self.queue.saved_in[:size], self.queue.alive[:size], oldest, counts)
        return counts

    def save_changes(self, generation: int, oldest_kept: int) -> State:
        """What has gone since the last call, and the entries that no kept generation holds."""
        self._note_removed()
        queue, size = self.queue, self.size
        entries = np.flatnonzero(queue.alive[:size] & (queue.saved_in[:size] < oldest_kept))
        queue.saved_in[entries] = generation
        removed, self._removed = np.concatenate(self._removed), []
        return self.export(entries) | {"removed": removed}

    def export(self, entries: I64) -> State:
        """These entries, as a change that `restore` takes."""
        own = {name: getattr(self.queue, name)[entries] for name in _STORED}
        return own | self.payload.export(entries) | {"removed": np.zeros(0, np.int64)}

    def restore(self, changes: Changes, next_serial: int) -> None:
        """Empties `changes` as it goes, so that the entries are not held twice."""
        generations = sorted(changes, reverse=True)
        serials = [changes[generation]["serial"] for generation in generations]
        removed = np.concatenate([change["removed"] for change in changes.values()])
        distinct, newest = np.unique(np.concatenate(serials), return_index=True)
        newest = newest[~np.isin(distinct, removed)]
        self._enlarge(with_slack(len(newest)))
        parts, first = [], 0
        for generation, count in zip(generations, map(len, serials), strict=True):
            places = np.flatnonzero((first <= newest) & (newest < first + count))
            chosen, first = newest[places] - first, first + count
            for name in _STORED:
                getattr(self.queue, name)[places] = changes[generation][name][chosen]
            self.queue.saved_in[places] = generation
            parts.append((changes.pop(generation), chosen, places))
        self.payload.restore(parts, len(newest))
        self.queue.alive[: len(newest)] = True
        self.queue.marks[[SIZE, LIVE, NEXT_SERIAL]] = len(newest), len(newest), next_serial
        self._relink()

    def _note_removed(self) -> None:
        queue, size = self.queue, self.size
        gone = np.flatnonzero(~queue.alive[:size] & (queue.saved_in[:size] != UNSAVED))
        if len(gone) or not self._removed:
            self._removed.append(queue.serial[gone])
        queue.saved_in[gone] = UNSAVED

    def _enlarge(self, entries: int) -> None:
        for name in ENTRY_FIELDS:
            longer: Any = lengthened(getattr(self.queue, name), entries)
            self.queue = self.queue._replace(**{name: longer})
        self.payload.enlarge(entries)

    def _relink(self) -> None:
        queue, room = self.queue, len(self.queue.alive)
        if len(queue.by_time.rank) < room:
            lookup = np.empty(1 << (room * 3 // 2).bit_length(), np.int32)
            queue = self.queue = queue._replace(lookup=lookup, by_time=new_heap(room))
        queue.lookup[:], queue.by_time.size[0] = -1, 0
        link_all(queue)


@kernel
def _count_saved(saved_in: I64, alive: Bools, oldest: int, counts: I64) -> None:
    for entry in range(len(saved_in)):
        if alive[entry]:
            counts[max(0, saved_in[entry] - oldest + 1)] += 1
