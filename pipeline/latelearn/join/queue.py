"""A compiled queue that can also be searched by id and by time: the join's data structure.

Entries are appended in order of arrival, never change, and are removed in any order.
An id is kept as a 128-bit hash, so a million entries are a few flat arrays.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I32, I64, U64, Array, Bools
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.join.heap import Heap, new_heap, push

HEAD, SIZE, LIVE, NEXT_SERIAL = range(4)
UNSAVED, OUTDATED = -1, 0  # no checkpoint holds the entry; one holds it as it no longer is


class Queue(NamedTuple):
    key: U64  # [entry, 2]
    time: F64
    serial: I64  # rises with every entry ever appended
    value: F64  # this and the flags are for the owner's use
    flags: I32
    alive: Bools
    saved_in: I64  # the generation of checkpoint that holds the entry, or UNSAVED
    lookup: I32  # open addressing, -1 when empty; its size is a power of two
    marks: I64  # HEAD (no entry before it is alive), SIZE, LIVE, NEXT_SERIAL
    by_time: Heap  # may hold entries that have gone


ENTRY_FIELDS = ("key", "time", "serial", "value", "flags", "alive", "saved_in")


def new_queue() -> Queue:
    return Queue(
        key=np.zeros((0, 2), np.uint64),
        time=np.zeros(0),
        serial=np.zeros(0, np.int64),
        value=np.zeros(0),
        flags=np.zeros(0, np.int32),
        alive=np.zeros(0, np.bool_),
        saved_in=np.zeros(0, np.int64),
        lookup=np.full(1, -1, np.int32),
        marks=np.zeros(4, np.int64),
        by_time=new_heap(),
    )


def keys_of(ids: Sequence[str]) -> U64:
    keys = np.empty((len(ids), 2), np.uint64)
    text = np.frombuffer("".join(ids).encode("utf-32-le", "surrogatepass"), np.uint32)
    _hash(text, np.fromiter(map(len, ids), np.int64, len(ids)), keys)
    return keys


@inlined
def _stir(bits: np.uint64, odd: int) -> np.uint64:
    bits *= np.uint64(odd)
    return bits ^ (bits >> np.uint64(29))


@kernel
def _hash(text: Array, lengths: I64, keys: U64) -> None:
    """Checkpoints hold these keys, so this function must never change."""
    at = 0
    for i in range(len(lengths)):
        a = b = _stir(np.uint64(lengths[i] + 1), 0x2545F4914F6CDD1D)
        for _ in range(lengths[i]):
            a = _stir(a ^ np.uint64(text[at]), 0x5851F42D4C957F2D)
            b = _stir(b + np.uint64(text[at]), 0x369DEA0F31A53F85)
            at += 1
        keys[i, 0], keys[i, 1] = _stir(a, 0x2545F4914F6CDD1D), b


@inlined
def _first_cell(queue: Queue, high: np.uint64) -> int:
    return int(np.int64(high >> np.uint64(1))) & (len(queue.lookup) - 1)


@inlined
def find(queue: Queue, high: np.uint64, low: np.uint64) -> int:
    """The live entry with this key, or -1."""
    cell = _first_cell(queue, high)
    while queue.lookup[cell] >= 0:
        entry: int = queue.lookup[cell]
        if queue.key[entry, 0] == high and queue.key[entry, 1] == low and queue.alive[entry]:
            return entry
        cell = (cell + 1) & (len(queue.lookup) - 1)
    return -1


@kernel
def contains(queue: Queue, keys: U64) -> bool:
    """Whether the first of these keys is in the queue."""
    return find(queue, keys[0, 0], keys[0, 1]) >= 0


@inlined
def _link(queue: Queue, entry: int) -> None:
    cell = _first_cell(queue, queue.key[entry, 0])
    while queue.lookup[cell] >= 0 and queue.alive[queue.lookup[cell]]:
        cell = (cell + 1) & (len(queue.lookup) - 1)
    queue.lookup[cell] = entry


@inner
def append(
    queue: Queue, high: np.uint64, low: np.uint64, time: float, value: float, flags: int
) -> int:
    entry: int = queue.marks[SIZE]
    queue.key[entry, 0], queue.key[entry, 1] = high, low
    queue.value[entry], queue.flags[entry] = value, flags
    queue.time[entry] = time
    queue.serial[entry] = queue.marks[NEXT_SERIAL]
    queue.alive[entry] = True
    queue.saved_in[entry] = UNSAVED
    _link(queue, entry)
    push(queue.by_time, time, entry)
    queue.marks[SIZE] += 1
    queue.marks[LIVE] += 1
    queue.marks[NEXT_SERIAL] += 1
    return entry


@inlined
def remove(queue: Queue, entry: int) -> None:
    queue.alive[entry] = False
    queue.marks[LIVE] -= 1


@inlined
def oldest(queue: Queue) -> int:
    """The first live entry, of which there must be one."""
    while not queue.alive[queue.marks[HEAD]]:
        queue.marks[HEAD] += 1
    entry: int = queue.marks[HEAD]
    return entry


@kernel
def link_all(queue: Queue) -> None:
    """Fill an empty `lookup` and `by_time`, when every entry is alive."""
    for entry in range(queue.marks[SIZE]):
        _link(queue, entry)
        push(queue.by_time, queue.time[entry], entry)
