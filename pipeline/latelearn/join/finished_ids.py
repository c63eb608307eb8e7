"""The ids of rows that are no longer kept, by which a repeat is known.

Each takes nine bytes and its cell of the lookup: a hash, and a tag that says how its row ended.
They lie in blocks, which are the entries of a store, and so expire and are saved a block at a time.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import I32, U8, U64, State
from latelearn.jit.compiled import inlined, outlined, whole
from latelearn.jit.hash_table import new_lookup, probe, relink
from latelearn.join.queues import heap, timeline
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.queue import LIVE, OUTDATED, SIZE, Entry, Queue, append, oldest, remove
from latelearn.join.queues.store import Store

_BLOCK = 128  # ids


class Ids(NamedTuple):
    blocks: Queue  # time: by when all its ids had finished; value: how many it has
    keys: U64
    tags: U8
    lookup: I32


class FinishedIds:
    def __init__(self) -> None:
        columns: State = {
            "ids": np.zeros((0, _BLOCK), np.uint64),
            "tags": np.zeros((0, _BLOCK), np.uint8),
        }
        self.store = Store(Payload({}, columns))
        self._lookup, self._layout = new_lookup(0), -1

    def reserve(self, ids: int) -> Ids:
        """With room for so many more."""
        store = self.store
        store.reserve(ids // _BLOCK + 2)
        keys, tags = (store.payload.columns[name].reshape(-1) for name in ("ids", "tags"))
        if self._layout != store.layouts:
            self._lookup, self._layout = new_lookup(len(keys)), store.layouts
            relink(self._lookup, keys[: store.size * _BLOCK])
        return Ids(store.queue, keys, tags, self._lookup)

    def note_changed(self) -> None:
        """The store has been written to from outside."""
        self._layout = -1


@outlined
def recall(ids: Ids, key: np.uint64) -> int:
    """Where the id is, or -1."""
    if not ids.blocks.marks[LIVE]:
        return -1
    at = whole(ids.lookup[probe(ids.lookup, ids.keys, key)]) - 1
    return at if at >= 0 and ids.blocks.alive[at // _BLOCK] else -1


@inlined
def finished_by(ids: Ids, at: int) -> float:
    time: float = ids.blocks.time[at // _BLOCK]
    return time


@outlined
def remember(ids: Ids, key: np.uint64, tag: int, time: float, most: int) -> int:
    """`time` is when its row finished. Returns how many ids were forgotten to make room."""
    blocks, block = ids.blocks, ids.blocks.marks[SIZE] - 1
    if block < 0 or not blocks.alive[block] or blocks.value[block] == _BLOCK:
        block = append(blocks, time, Entry(np.uint64(0), 0.0, 0.0, whole(0)))
        for at in range(block * _BLOCK, (block + 1) * _BLOCK):
            ids.keys[at] = ids.tags[at] = 0
    at = block * _BLOCK + int(blocks.value[block])
    ids.keys[at], ids.tags[at] = key, tag
    ids.lookup[probe(ids.lookup, ids.keys, key)] = at + 1
    blocks.value[block] += 1
    blocks.time[block] = max(blocks.time[block], time)
    blocks.saved_in[block] = min(blocks.saved_in[block], OUTDATED)
    if (blocks.marks[LIVE] - 2) * _BLOCK < most:
        return 0
    remove(blocks, oldest(blocks))
    return _BLOCK


@outlined
def forget_before(ids: Ids, time: float) -> None:
    blocks = ids.blocks
    while timeline.earliest(blocks.by_time) < time:
        block = timeline.pop(blocks.by_time)
        if blocks.alive[block] and blocks.time[block] >= time:  # it has had more ids since
            heap.push(blocks.by_time.stragglers, blocks.time[block], block)
        elif blocks.alive[block]:
            remove(blocks, block)
