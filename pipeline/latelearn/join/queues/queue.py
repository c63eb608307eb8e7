"""A compiled queue that can also be searched by id and by time.

Entries are appended in order of arrival, and are removed in any order.
An id is kept as a 64-bit hash, so a million entries are a few flat arrays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I32, I64, U64, Array, Bools
from latelearn.jit.compiled import inlined, kernel, outlined, whole
from latelearn.jit.hash_table import new_lookup, probe
from latelearn.join.queues import timeline
from latelearn.join.queues.timeline import Timeline, new_timeline

HEAD, SIZE, LIVE, NEXT_SERIAL = range(4)
UNSAVED, OUTDATED = -1, 0  # no checkpoint holds the entry; one holds it as it no longer is


class Queue(NamedTuple):
    key: U64
    time: F64  # by which `by_time` orders it
    serial: I64  # rises with every entry ever appended
    dated: F64  # the time of the record itself
    value: F64
    flags: I32
    alive: Bools
    saved_in: I32  # the generation of checkpoint that holds the entry, or UNSAVED
    lookup: I32
    marks: I64  # HEAD (no entry before it is alive), SIZE, LIVE, NEXT_SERIAL
    by_time: Timeline  # may hold entries that have gone


class Entry(NamedTuple):
    """A row or a label, apart from the queue that it is in."""

    key: np.uint64
    dated: float
    value: float
    flags: int


STORED_FIELDS = ("key", "time", "serial", "dated", "value", "flags")
ENTRY_FIELDS = (*STORED_FIELDS, "alive", "saved_in")


def new_queue() -> Queue:
    return Queue(
        key=np.zeros(0, np.uint64),
        time=np.zeros(0),
        serial=np.zeros(0, np.int64),
        dated=np.zeros(0),
        value=np.zeros(0),
        flags=np.zeros(0, np.int32),
        alive=np.zeros(0, np.bool_),
        saved_in=np.zeros(0, np.int32),
        lookup=new_lookup(0),
        marks=np.zeros(4, np.int64),
        by_time=new_timeline(np.zeros(0)),
    )


def keys_of(ids: Sequence[str]) -> U64:
    keys = np.empty(len(ids), np.uint64)
    text = np.frombuffer("".join(ids).encode("utf-32-le", "surrogatepass"), np.uint32)
    _hash(text, np.fromiter(map(len, ids), np.int64, len(ids)), keys)
    return keys


@inlined
def stirred(bits: np.uint64, odd: int) -> np.uint64:
    bits *= np.uint64(odd)
    return bits ^ (bits >> np.uint64(29))


@kernel
def _hash(text: Array, lengths: I64, keys: U64) -> None:
    """Checkpoints hold these keys, so this function must never change."""
    at = 0
    for i in range(len(lengths)):
        bits = stirred(np.uint64(lengths[i] + 1), 0x2545F4914F6CDD1D)
        for _ in range(lengths[i]):
            bits = stirred(bits ^ np.uint64(text[at]), 0x5851F42D4C957F2D)
            at += 1
        keys[i] = stirred(bits, 0x2545F4914F6CDD1D)


@outlined
def find(queue: Queue, key: np.uint64) -> int:
    """The latest entry with this key if it is alive, or -1."""
    if not queue.marks[LIVE]:
        return -1
    entry = whole(queue.lookup[probe(queue.lookup, queue.key, key)]) - 1
    return entry if entry >= 0 and queue.alive[entry] else -1


@inlined
def entry_at(queue: Queue, at: int) -> Entry:
    return Entry(queue.key[at], queue.dated[at], queue.value[at], whole(queue.flags[at]))


@outlined
def append(queue: Queue, time: float, entry: Entry) -> int:
    at: int = queue.marks[SIZE]
    queue.key[at], queue.dated[at], queue.value[at], queue.flags[at] = entry
    queue.time[at] = time
    queue.serial[at] = queue.marks[NEXT_SERIAL]
    queue.alive[at] = True
    queue.saved_in[at] = UNSAVED
    _link(queue, at)
    queue.marks[SIZE] += 1
    queue.marks[LIVE] += 1
    queue.marks[NEXT_SERIAL] += 1
    return at


@inlined
def remove(queue: Queue, at: int) -> None:
    queue.alive[at] = False
    queue.marks[LIVE] -= 1


@inlined
def oldest(queue: Queue) -> int:
    """The first live entry, of which there must be one."""
    while not queue.alive[queue.marks[HEAD]]:
        queue.marks[HEAD] += 1
    at: int = queue.marks[HEAD]
    return at


@kernel
def link_from(queue: Queue, first: int) -> None:
    """Enter the entries from `first` on in `lookup` and `by_time`."""
    for at in range(first, queue.marks[SIZE]):
        _link(queue, at)


@inlined
def _link(queue: Queue, at: int) -> None:
    queue.lookup[probe(queue.lookup, queue.key, queue.key[at])] = at + 1
    timeline.add(queue.by_time, at)
