"""A compiled queue that can also be searched by id: the join's one data structure.

Entries are appended in order of arrival and struck out in any order. An id is kept as a 128-bit
hash, so a million entries are a few flat arrays and no Python objects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F64, I32, I64, U64, Array, Bools
from latelearn.core.compiled import inlined, kernel

HEAD, SIZE, LIVE, NEXT_SERIAL = range(4)
UNSAVED = -1


class Ledger(NamedTuple):
    key: U64  # [entry, 2]
    time: F64
    serial: I64  # rises with every entry ever appended
    note: I32  # [entry, 2], for the owner's use
    alive: Bools
    home: I64  # the generation of checkpoint that holds the entry, or UNSAVED
    lookup: I32  # open addressing, -1 when empty; its size is a power of two
    marks: I64  # HEAD (no entry before it is alive), SIZE, LIVE, NEXT_SERIAL


ENTRY_FIELDS = ("key", "time", "serial", "note", "alive", "home")


def new_ledger() -> Ledger:
    return Ledger(
        key=np.zeros((0, 2), np.uint64),
        time=np.zeros(0),
        serial=np.zeros(0, np.int64),
        note=np.zeros((0, 2), np.int32),
        alive=np.zeros(0, np.bool_),
        home=np.zeros(0, np.int64),
        lookup=np.full(1, -1, np.int32),
        marks=np.zeros(4, np.int64),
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
def _first_cell(ledger: Ledger, high: np.uint64) -> int:
    return int(np.int64(high >> np.uint64(1))) & (len(ledger.lookup) - 1)


@inlined
def find(ledger: Ledger, high: np.uint64, low: np.uint64) -> int:
    """The live entry with this key, or -1."""
    cell = _first_cell(ledger, high)
    while ledger.lookup[cell] >= 0:
        entry: int = ledger.lookup[cell]
        if ledger.key[entry, 0] == high and ledger.key[entry, 1] == low and ledger.alive[entry]:
            return entry
        cell = (cell + 1) & (len(ledger.lookup) - 1)
    return -1


@inlined
def _link(ledger: Ledger, entry: int) -> None:
    cell = _first_cell(ledger, ledger.key[entry, 0])
    while ledger.lookup[cell] >= 0 and ledger.alive[ledger.lookup[cell]]:
        cell = (cell + 1) & (len(ledger.lookup) - 1)
    ledger.lookup[cell] = entry


@inlined
def append(ledger: Ledger, high: np.uint64, low: np.uint64, time: float, a: int, b: int) -> int:
    entry: int = ledger.marks[SIZE]
    ledger.key[entry, 0], ledger.key[entry, 1] = high, low
    ledger.note[entry, 0], ledger.note[entry, 1] = a, b
    ledger.time[entry] = time
    ledger.serial[entry] = ledger.marks[NEXT_SERIAL]
    ledger.alive[entry] = True
    ledger.home[entry] = UNSAVED
    _link(ledger, entry)
    ledger.marks[SIZE] += 1
    ledger.marks[LIVE] += 1
    ledger.marks[NEXT_SERIAL] += 1
    return entry


@inlined
def strike(ledger: Ledger, entry: int) -> None:
    ledger.alive[entry] = False
    ledger.marks[LIVE] -= 1


@inlined
def oldest(ledger: Ledger) -> int:
    """The first live entry, of which there must be one."""
    while not ledger.alive[ledger.marks[HEAD]]:
        ledger.marks[HEAD] += 1
    entry: int = ledger.marks[HEAD]
    return entry


@kernel
def link_all(ledger: Ledger) -> None:
    """Fill an empty `lookup`, when every entry is alive."""
    for entry in range(ledger.marks[SIZE]):
        _link(ledger, entry)
