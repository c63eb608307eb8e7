"""The one hash table: open addressing over a dense array of 64-bit keys.

A *lookup* holds, in each cell, a key's position in that array plus 1, or 0. Keys lie in the order
in which they came, so only those in use are stored, and a lookup never is. `probe` and `relink`
serve any such array.

`HashTable` adds a few numbers for each key, and grows with the data up to a bound. When it is
full, the quarter that has gone unused for longest is dropped, and first those that came only once.
"""

from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import I32, I64, U64, Array, State, enlarged, fill
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.jit.prefetch import prefetch

_FIRST_ROOM = 256
_AHEAD = 4  # keys
_SIZE, _INSERTED, _ROOM, _MOST = range(4)
_REPRIEVE = 4  # an entry that has come again outlasts this many tables of new ones
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def new_lookup(keys: int) -> I32:
    """An empty lookup for that many keys. At least a third of its cells stay free."""
    return np.zeros(1 << (keys * 3 // 2).bit_length(), np.int32)


@inlined
def first_cell(lookup: I32, key: np.uint64) -> int:
    return whole(key >> np.uint64(8)) & len(lookup) - 1


@inlined
def probe(lookup: I32, keys: U64, key: np.uint64) -> int:
    """The cell that has this key, or the free one that would. Keys must be well mixed."""
    cell, mask = first_cell(lookup, key), len(lookup) - 1
    while lookup[cell] and keys[lookup[cell] - 1] != key:
        cell = (cell + 1) & mask
    return cell


@inlined
def prefetch_keys(lookup: I32, keys: U64, coming: U64, now: int) -> None:
    """For a caller that probes for each of `coming` in turn: first a cell, and later its key."""
    if now + 2 * _AHEAD < len(coming):
        prefetch(lookup, first_cell(lookup, coming[now + 2 * _AHEAD]))
        prefetch(keys, lookup[first_cell(lookup, coming[now + _AHEAD])] - 1)


@kernel
def relink(lookup: I32, keys: U64) -> None:
    """Fill a lookup anew. Of equal keys, it gives the last."""
    for cell in range(len(lookup)):
        lookup[cell] = 0
    for position in range(len(keys)):
        prefetch_keys(lookup, keys, keys, position)
        lookup[probe(lookup, keys, keys[position])] = position + 1


class Entries(NamedTuple):
    key: U64
    values: Array  # [entry, column]; 0 in a new entry
    used: I64  # how many had been inserted when it was last used, and its reprieve
    lookup: I32
    totals: I64


class HashTable:
    def __init__(self, most: int, columns: int, kind: Any) -> None:
        """`most` is a power of 2."""
        keys, values = np.zeros(0, np.uint64), np.zeros((0, columns), kind)
        totals = np.array([0, 0, 0, most])
        self.entries = Entries(keys, values, np.zeros(0, np.int64), np.zeros(0, np.int32), totals)
        self._resize(_FIRST_ROOM)

    def __len__(self) -> int:
        return int(self.entries.totals[_SIZE])

    @property
    def free(self) -> int:
        return int(self.entries.totals[_ROOM]) - len(self)

    @property
    def dropped(self) -> int:
        return int(self.entries.totals[_INSERTED]) - len(self)

    def make_room(self) -> None:
        """For when a kernel has stopped because `has_room` was false."""
        entries = self.entries
        size, _, room, most = entries.totals.tolist()
        if room == most:
            kept = np.sort(np.argsort(-entries.used[:size], kind="stable")[: most * 3 // 4])
            for array in entries[:3]:
                array[: len(kept)] = array[kept]
                array[len(kept) :] = 0
            entries.totals[_SIZE] = len(kept)
        self._resize(min(most, 2 * room))

    def state(self) -> State:
        arrays = {name: array.copy() for name, array in self._stored(len(self)).items()}
        return arrays | {"totals": self.entries.totals[:_MOST].copy()}

    def restore(self, state: State) -> None:
        size, inserted, room = state["totals"].tolist()
        if not 0 <= size <= room <= self.entries.totals[_MOST] or room.bit_count() != 1:
            raise ValueError("a table of histories has the wrong size")
        self._resize(room)
        fill(self._stored(size), state)
        self.entries.totals[:_ROOM] = size, inserted
        relink(self.entries.lookup, self.entries.key[: len(self)])

    def _stored(self, size: int) -> State:
        key, values, used = (array[:size] for array in self.entries[:3])
        return {"key": key, "values": values, "used": used}

    def _resize(self, room: int) -> None:
        key, values, used = (enlarged(array, room) for array in self.entries[:3])
        self.entries = Entries(key, values, used, new_lookup(room), self.entries.totals)
        self.entries.totals[_ROOM] = room
        if len(self):  # so that making a table compiles nothing
            relink(self.entries.lookup, self.entries.key[: len(self)])


@inlined
def combined(key: Any, other: Any) -> np.uint64:
    """A key for a pair."""
    bits = (np.uint64(key) ^ (np.uint64(other) + np.uint64(1)) * _GOLDEN) * _GOLDEN
    return bits ^ (bits >> np.uint64(32))


@inlined
def has_room(entries: Entries, wanted: int) -> bool:
    totals = entries.totals
    return bool(totals[_SIZE] + min(wanted, totals[_MOST] // 8) <= totals[_ROOM])


@inlined
def find(entries: Entries, key: np.uint64) -> int:
    """The entry's place, or -1."""
    return whole(entries.lookup[probe(entries.lookup, entries.key, key)]) - 1


@inlined
def prefetch_entry(entries: Entries, key: np.uint64) -> None:
    """It takes no branch, so the waits for several keys overlap."""
    place = entries.lookup[first_cell(entries.lookup, key)] - 1
    prefetch(entries.key, place)
    prefetch(entries.values, place)


@inlined
def use(entries: Entries, key: np.uint64) -> int:
    """The place of the entry, which is made if need be. -1 if there is no room."""
    totals, at = entries.totals, probe(entries.lookup, entries.key, key)
    place = whole(entries.lookup[at]) - 1
    if place >= 0:
        entries.used[place] = totals[_INSERTED] + _REPRIEVE * totals[_MOST]
    elif totals[_SIZE] < totals[_ROOM]:
        place = totals[_SIZE]
        entries.key[place], entries.used[place], entries.lookup[at] = (
            key,
            totals[_INSERTED],
            place + 1,
        )
        totals[_SIZE] += 1
        totals[_INSERTED] += 1
    return place
