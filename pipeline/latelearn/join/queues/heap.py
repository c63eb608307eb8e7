"""A compiled min-heap over a queue's entries. Of equal ranks, the earlier entry comes first."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from latelearn.jit.arrays import F64, I32, I64, Bools
from latelearn.jit.compiled import inlined, kernel, outlined, whole


class Heap(NamedTuple):
    rank: F64
    entry: I32
    size: I64  # [1]


def new_heap(room: int = 0) -> Heap:
    return Heap(np.empty(room), np.empty(room, np.int32), np.zeros(1, np.int64))


@inlined
def precedes(rank: float, entry: int, other_rank: float, other_entry: int) -> bool:
    return rank < other_rank or (rank == other_rank and entry < other_entry)


@outlined
def push(heap: Heap, rank: float, entry: int) -> None:
    at = heap.size[0]
    heap.size[0] += 1
    while at and precedes(rank, entry, heap.rank[(at - 1) // 2], heap.entry[(at - 1) // 2]):
        heap.rank[at], heap.entry[at] = heap.rank[(at - 1) // 2], heap.entry[(at - 1) // 2]
        at = (at - 1) // 2
    heap.rank[at], heap.entry[at] = rank, entry


@inlined
def least(heap: Heap) -> float:
    """The first entry's rank, or infinity."""
    return heap.rank[0] if heap.size[0] else np.inf


@outlined
def pop(heap: Heap) -> int:
    """Take out the first entry, of which there must be one."""
    first, size, at = whole(heap.entry[0]), heap.size[0] - 1, 0
    rank, entry, heap.size[0] = heap.rank[size], heap.entry[size], size
    while 2 * at + 1 < size:
        child = 2 * at + 1
        right = min(child + 1, size - 1)
        child += precedes(heap.rank[right], heap.entry[right], heap.rank[child], heap.entry[child])
        if precedes(rank, entry, heap.rank[child], heap.entry[child]):
            break
        heap.rank[at], heap.entry[at] = heap.rank[child], heap.entry[child]
        at = child
    heap.rank[at], heap.entry[at] = rank, entry
    return first


@inlined
def count_up_to(heap: Heap, rank: float) -> int:
    """How many entries have at most this rank. It looks at no others but their children."""
    count, at = 0, 1  # counted from 1, so that a left child is even
    while at:
        if at <= heap.size[0] and heap.rank[at - 1] <= rank:
            count, at = count + 1, 2 * at
        else:
            at >>= trailing_zeros(~at)
            at += at > 0
    return count


@kernel
def refill(heap: Heap, ranks: F64, chosen: Bools) -> None:
    heap.size[0] = 0
    for entry in range(len(ranks)):
        if chosen[entry]:
            push(heap, ranks[entry], entry)
