"""Hash tables of a fixed size, of which only the cells in use are stored."""

import numpy as np

from latelearn.jit.arrays import Bools, State
from latelearn.jit.compiled import inlined


@inlined
def cell_of(key: np.uint64, bits: int) -> int:
    mixed = (key ^ (key >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(64 - bits)))


@inlined
def pair_of(first: np.uint64, second: np.uint64) -> np.uint64:
    return (first ^ (first >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + second


def packed(table: State, in_use: Bools) -> State:
    """Arrays by cell, as a bitmap of the cells in use and their contents."""
    cells = np.flatnonzero(in_use)
    bitmap = np.packbits(in_use[: cells.max(initial=-1) + 1])
    return {"cells": bitmap} | {name: a.take(cells, 0) for name, a in table.items()}


def unpack(state: State, table: State) -> None:
    """Fill an empty table from what `packed` gave."""
    cells = np.flatnonzero(np.unpackbits(state["cells"]).view(np.bool_))
    for name, array in table.items():
        if cells.max(initial=0) >= len(array):
            raise ValueError(f"{name!r} has too many cells")
        array[cells] = state[name]
