"""Whether a file can be played as it is, which saves sorting it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, U64
from latelearn.join.merge import id_numbers
from latelearn.join.queues.queue import keys_of
from latelearn_producers.source import Block

_MOST_IDS = 25_000_000  # that are checked for repeats in memory
_CONVINCING = 200_000  # rows in order, after which the rest is not read if it is beyond the limit


class Scan(NamedTuple):
    is_sorted: bool
    may_repeat: bool = False
    rows: int | None = None  # if all were read


def scan(keys: Iterable[Block], limit: int | None, on_progress: Callable[[int], None]) -> Scan:
    """Rows go by time, and those of one time by their ids if they have any."""
    hashes: list[U64] = []
    times, ids, rows = np.zeros(0), list[str](), 0
    for block in keys:
        if block.times is not None:
            times, ids = np.append(times[-1:], block.times), ids[-1:] + (block.ids or [])
            if not _is_sorted(times, ids):
                return Scan(is_sorted=False)
        if block.ids is not None:
            hashes.append(keys_of(block.ids))
        on_progress(rows := rows + len(block))
        if hashes and rows > _MOST_IDS:
            return Scan(is_sorted=True, may_repeat=True)
        if limit and rows >= max(limit, _CONVINCING):
            return Scan(is_sorted=True, may_repeat=_has_repeats(hashes))
    return Scan(is_sorted=True, may_repeat=_has_repeats(hashes), rows=rows)


def _is_sorted(times: F64, ids: list[str]) -> bool:
    gaps = np.diff(times)
    if (gaps < 0).any():
        return False
    if not ids or gaps.all():
        return True
    steps, is_tied = np.diff(id_numbers(ids)), gaps == 0
    undecided = np.flatnonzero(is_tied & (steps == 0)).tolist()
    return not (steps[is_tied] < 0).any() and all(ids[i] <= ids[i + 1] for i in undecided)


def _has_repeats(hashes: list[U64]) -> bool:
    keys = np.concatenate([np.zeros(0, np.uint64), *hashes])
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())
