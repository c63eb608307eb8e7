"""A queue's entries in order of time. Of equal times, the earlier entry comes first.

Most come in that order, and are read where they lie. Only the stragglers take room in a heap.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64, Bools
from latelearn.jit.compiled import inlined, kernel, outlined
from latelearn.join.queues import heap
from latelearn.join.queues.heap import Heap, new_heap

_NEXT, _STOP = range(2)


class Timeline(NamedTuple):
    time: F64  # by entry, as is the next. That of the last entry may yet rise.
    is_straggler: Bools
    marks: I64  # the first entry in order that is left, and one past the last; equal if none is
    stragglers: Heap


def new_timeline(time: F64) -> Timeline:
    """For as many entries as `time` has room for."""
    return Timeline(time, np.empty(len(time), np.bool_), np.zeros(2, np.int64), new_heap(len(time)))


def clear(line: Timeline) -> None:
    line.marks[:] = line.stragglers.size[0] = 0


@inlined
def add(line: Timeline, entry: int) -> None:
    """The entry after the one that was added last."""
    marks, is_empty = line.marks, line.marks[_NEXT] == line.marks[_STOP]
    line.is_straggler[entry] = not (is_empty or line.time[entry] >= line.time[marks[_STOP] - 1])
    if line.is_straggler[entry]:
        heap.push(line.stragglers, line.time[entry], entry)
    else:
        marks[_NEXT], marks[_STOP] = entry if is_empty else marks[_NEXT], entry + 1


@inlined
def _next_time(line: Timeline) -> float:
    return line.time[line.marks[_NEXT]] if line.marks[_NEXT] < line.marks[_STOP] else np.inf


@inlined
def earliest(line: Timeline) -> float:
    """The first entry's time, or infinity."""
    return min(_next_time(line), heap.least(line.stragglers))


@outlined
def pop(line: Timeline) -> int:
    """Take out the first entry, of which there must be one with a time below infinity."""
    marks, stragglers = line.marks, line.stragglers
    first: int = marks[_NEXT]
    if stragglers.size[0] and heap.precedes(
        stragglers.rank[0], stragglers.entry[0], _next_time(line), first
    ):
        return heap.pop(stragglers)
    marks[_NEXT] += 1
    while marks[_NEXT] < marks[_STOP] and line.is_straggler[marks[_NEXT]]:
        marks[_NEXT] += 1
    return first


@kernel
def count_up_to(line: Timeline, time: float) -> int:
    count = heap.count_up_to(line.stragglers, time)
    for entry in range(line.marks[_NEXT], line.marks[_STOP]):
        if not line.is_straggler[entry]:
            if line.time[entry] > time:
                break
            count += 1
    return count
