"""The memory behind a queue: making room, and saving only what has changed."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from latelearn.jit.arrays import I32, I64, Bools, State
from latelearn.jit.compiled import kernel
from latelearn.jit.hash_table import new_lookup
from latelearn.jit.pages import drained, lengthened, release, slices, trim
from latelearn.join.queues import timeline
from latelearn.join.queues.changes import Changes, Piece
from latelearn.join.queues.payload import Part, Payload, move_to_front, with_slack
from latelearn.join.queues.queue import (
    ENTRY_FIELDS,
    HEAD,
    LIVE,
    NEXT_SERIAL,
    OUTDATED,
    SIZE,
    STORED_FIELDS,
    UNSAVED,
    link_from,
    new_queue,
)

_ENTRY_BYTES = 44  # of its stored fields
_MANY = 200_000  # entries


class Store:
    """Entry r of the queue is row r of the payload, if the store has one."""

    def __init__(self, payload: Payload | None = None) -> None:
        self.queue, self.payload = new_queue(), payload or Payload({}, {})
        self._removed: list[I64] = []  # serials that a checkpoint holds and that have since gone
        self.layouts = 0  # how often the entries may have moved

    def __len__(self) -> int:
        return int(self.queue.marks[LIVE])

    @property
    def size(self) -> int:
        """The entries in use, with the gaps between them."""
        return int(self.queue.marks[SIZE])

    @property
    def is_rewritten(self) -> bool:
        """Whether most entries are no longer as a checkpoint holds them."""
        is_outdated = self.queue.alive[: self.size] & (self.queue.saved_in[: self.size] == OUTDATED)
        return bool(2 * np.count_nonzero(is_outdated) > len(self))

    def live(self) -> I64:
        return np.flatnonzero(self.queue.alive[: self.size])

    def reserve(self, entries: int) -> None:
        """Make room for more entries, which may move those that are there."""
        if self.size + entries <= len(self.queue.alive):
            return
        if len(self) < self.size:
            self._note_removed()
            live = self.live()
            for name in ENTRY_FIELDS:
                move_to_front(getattr(self.queue, name), live)
            self.payload.pack(live)
            self.queue.marks[[HEAD, SIZE]] = 0, len(live)
        self._enlarge(with_slack(len(self) + entries))
        self._relink()
        self.layouts += 1

    def remove(self, entries: I64) -> None:
        self.queue.marks[LIVE] -= np.count_nonzero(self.queue.alive[entries])
        self.queue.alive[entries] = False

    def mark_changed(self, entries: I64) -> None:
        """Their payload has been rewritten, so the next checkpoint must hold them again."""
        saved_in = self.queue.saved_in
        saved_in[entries] = np.minimum(saved_in[entries], OUTDATED)

    def count_by_generation(self, oldest: int, generations: int) -> I64:
        """Live entries that no generation from `oldest` on holds, then those that each does."""
        counts, size = np.zeros(generations + 1, np.int64), self.size
        _count_saved(self.queue.saved_in[:size], self.queue.alive[:size], oldest, counts)
        return counts

    def save_changes(self, generation: int, oldest_kept: int) -> Iterator[State]:
        """What has gone since the last call, and the entries that no kept generation holds.

        Each piece is copied when it is asked for, and until then the store must not change.
        """
        self._note_removed()
        queue, size = self.queue, self.size
        entries = np.flatnonzero(queue.alive[:size] & (queue.saved_in[:size] < oldest_kept))
        queue.saved_in[entries] = generation
        removed, self._removed = np.sort(np.concatenate(self._removed)), []
        return (
            self.export(piece) | {"removed": removed[:0] if i else removed}
            for i, piece in enumerate(self._in_pieces(entries))
        )

    def export(self, entries: I64) -> State:
        """These entries, as a piece of a change."""
        own = {name: getattr(self.queue, name)[entries] for name in STORED_FIELDS}
        return own | self.payload.export(entries) | {"removed": np.zeros(0, np.int64)}

    def restore(self, changes: Changes, next_serial: int) -> None:
        """Into an empty store. It empties `changes`, so that the entries are not held twice."""
        self._append(_parts_of(changes))
        trim()
        self.queue.marks[NEXT_SERIAL] = next_serial

    def follow(
        self, changes: Changes, next_serial: int, oldest: int, payload: Payload | None = None
    ) -> None:
        """Take the next changes of the store that this is a copy of.

        Entries that no generation from `oldest` on holds have gone. An empty `payload` says that
        the rows now have other arrays.
        """
        while changes and not payload and self._take_all(changes[min(changes)], min(changes)):
            del changes[min(changes)]
        if changes:
            self._restore_anew(changes, oldest, payload)
        self._discard(np.flatnonzero(self.queue.saved_in[: self.size] < oldest))
        self.queue.marks[NEXT_SERIAL] = next_serial

    def extend(self, entries: State) -> None:
        """Append what another store has exported."""
        order = np.arange(len(entries["serial"]))
        entries["serial"] = self.queue.marks[NEXT_SERIAL] + order
        self._append([Part(entries, order, order, UNSAVED)])
        self.queue.marks[NEXT_SERIAL] += len(order)

    def _in_pieces(self, entries: I64) -> list[I64]:
        each = _ENTRY_BYTES + self.payload.bytes_of(self.size) // max(1, self.size)
        return [entries[piece] for piece in slices(len(entries), len(entries) * each)]

    def _take_all(self, pieces: list[Piece], generation: int) -> bool:
        """Returns False at the first whose entries do not fit where they belong, and leaves it."""
        for piece in drained(pieces):
            if not self._take(piece, generation):
                pieces.insert(0, piece)
                return False
        return True

    def _take(self, piece: Piece, generation: int) -> bool:
        gone, serials = self._places_of(np.asarray(piece["removed"])), np.asarray(piece["serial"])
        self._discard(gone[gone >= 0])
        places = self._places_of(serials)
        known, new = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        rewritten = Part(piece, known, places[known], generation)
        is_out_of_order = self.size and (serials[new] < self.queue.serial[self.size - 1]).any()
        if is_out_of_order or not self.payload.has_room_for(rewritten):
            return False
        self._fill(rewritten, 0)
        self._append([Part(piece, new, np.arange(len(new)), generation)])
        return True

    def _restore_anew(self, changes: Changes, oldest: int, payload: Payload | None) -> None:
        for piece in chain.from_iterable(changes.values()):
            places = self._places_of(np.asarray(piece["serial"]))
            self._discard(places[places >= 0])
        live = self.live()
        live = live[self.queue.saved_in[live] >= oldest]
        serials, saved_in = self.queue.serial[live], self.queue.saved_in[live]
        changes[UNSAVED] = []
        for entries in self._in_pieces(live):
            changes[UNSAVED].append(self.export(entries))
            self.payload.release(int(entries.max(initial=0)))
        self.payload.release(self.size)
        for name in ENTRY_FIELDS:
            release(getattr(self.queue, name), 0, self.size)
        self.queue, self.payload = new_queue(), payload or self.payload
        self.restore(changes, 0)
        own = np.flatnonzero(self.queue.saved_in[: self.size] == UNSAVED)
        self.queue.saved_in[own] = saved_in[serials.searchsorted(self.queue.serial[own])]

    def _places_of(self, serials: I64) -> I64:
        """-1 for those that are not here."""
        own = self.queue.serial[: self.size]
        if not len(own):
            return np.full(len(serials), -1)
        places = own.searchsorted(serials).clip(max=len(own) - 1)
        return np.where(own[places] == serials, places, -1)

    def _discard(self, entries: I64) -> None:
        """Remove entries that no later checkpoint needs to be told of."""
        self.remove(entries)
        self.queue.saved_in[entries] = UNSAVED

    def _append(self, parts: list[Part]) -> None:
        """Their places count from the end of the queue. It empties `parts`."""
        count = sum(len(part.places) for part in parts)
        self.reserve(count)
        first = self.size
        parts[:] = [part for part in parts if len(part.chosen)]
        self.payload.lay_out(parts, first, count)
        for part in drained(parts):
            self._fill(part, first)
        self.queue.alive[first : first + count] = True
        self.queue.marks[[SIZE, LIVE]] += count
        link_from(self.queue, first)

    def _fill(self, part: Part, first: int) -> None:
        for name in STORED_FIELDS:
            getattr(self.queue, name)[first + part.places] = part.of(name)
        self.queue.saved_in[first + part.places] = part.generation
        self.payload.fill(part, first)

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
        if len(queue.by_time.time) < room:
            by_time = timeline.new_timeline(queue.time)
            queue = self.queue = queue._replace(lookup=new_lookup(room), by_time=by_time)
            if room > _MANY:  # what it has outgrown is too small for anything that follows
                trim()
        else:
            queue.lookup[:] = 0
            timeline.clear(queue.by_time)
        link_from(queue, 0)


def _parts_of(changes: Changes) -> list[Part]:
    """The newest copy of each entry that has not been removed. It empties `changes`."""
    pieces = [(piece, g) for g in sorted(changes, reverse=True) for piece in changes.pop(g)]
    serials = np.concatenate([piece["serial"] for piece, _ in pieces])
    distinct, newest = np.unique(serials, return_index=True)
    newest = newest[~np.isin(distinct, np.concatenate([piece["removed"] for piece, _ in pieces]))]
    places = np.full(len(serials), -1)
    places[newest] = np.arange(len(newest))
    parts = []
    for piece, generation in pieces:
        own, places = np.split(places, [len(piece["serial"])])
        parts.append(Part(piece, np.flatnonzero(own >= 0), own[own >= 0], generation))
    return parts


@kernel
def _count_saved(saved_in: I32, alive: Bools, oldest: int, counts: I64) -> None:
    for entry in range(len(saved_in)):
        if alive[entry]:
            counts[max(0, saved_in[entry] - oldest + 1)] += 1
