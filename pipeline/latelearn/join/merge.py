"""The order in which rows and labels apply: by time, with rows first on a tie.

Each partition is read in the order in which it was written, so one record from a clock that runs
ahead would hold up all behind it. Such a record is known by its followers, whose times return to
where the partition was before it. It gets an earlier *turn* than its time. Followers from further
back, such as records that are sent again, say nothing about it.

Records of different partitions with the same turn go by their Kafka timestamps, and then by the
number in their ids. That is the order in which they were produced, as far as it can be known, and
it does not depend on which partition each went to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I64, U8, Bools
from latelearn.jit.compiled import inlined, inner, kernel, whole

# An event in the order is the next row (0) or the next label, and may be ahead of its time.
LABEL, AHEAD = 1, 2
LOOKAHEAD = 1024  # followers that are looked at, in a topic of one partition
_NEAR = 4  # a row is never later than this many followers
_MANY_TIES = 8  # fewer followers with the very time of the last record may be copies of it


class Partitions(NamedTuple):
    """Records of one topic. Those of partition p are from `start[p]` up to `start[p + 1]`."""

    start: I64
    times: F64
    timestamps: F64
    id_numbers: F64
    watermarks: F64  # of each partition: the latest time that was in order, before these records
    # Whether it has more to come. Its last records then wait for their followers, so that the
    # order does not depend on where a fetch ended. Otherwise it is taken to be complete.
    awaits_followers: Bools
    is_open: Bools  # nothing of the other partitions may go beyond its end


class Merged(NamedTuple):
    """The records of one topic whose order is certain."""

    records: I64  # as indices into `Partitions`
    times: F64
    turns: F64
    watermarks: F64  # of each record's partition, after it
    is_open: bool  # nothing of the other topic may go beyond its end


def merge(row_times: F64, label_times: F64) -> U8:
    """The order of all these rows and labels, each of one partition."""
    turns = []
    for times, are_labels in (row_times, False), (label_times, True):
        turns.append(own := np.empty(len(times)))
        _find_turns(times, -np.inf, LOOKAHEAD, are_labels, own, np.empty(len(times)))
    return interleave(row_times, turns[0], label_times, turns[1])


def merge_partitions(partitions: Partitions, lookahead: int, *, are_labels: bool) -> Merged:
    size, count = len(partitions.times), len(partitions.is_open)
    turns, watermarks, records = np.empty(size), np.empty(size), np.empty(size, np.int64)
    scratch = np.empty((3, count), np.int64)
    size = _merge(partitions, lookahead, are_labels, turns, watermarks, scratch, records)
    records = records[:size]
    is_open = bool(partitions.is_open.any())
    return Merged(records, partitions.times[records], turns[records], watermarks[records], is_open)


def compile_merge() -> None:
    """So that no record waits for these kernels."""
    none, flags = np.zeros(0), np.zeros(0, np.bool_)
    nothing = Partitions(np.zeros(1, np.int64), none, none, id_numbers([]), none, flags, flags)
    merge_partitions(nothing, LOOKAHEAD, are_labels=False)


def interleave(row_times: F64, row_turns: F64, label_times: F64, label_turns: F64) -> U8:
    order = np.empty(len(row_times) + len(label_times), np.uint8)
    _interleave(row_times, row_turns, label_times, label_turns, order)
    return order


def labels_in(order: U8) -> int:
    return int(np.count_nonzero(order & LABEL))


def id_numbers(ids: Sequence[str]) -> F64:
    """What the last 15 digits of each id spell, so that `order-9` comes before `order-10`."""
    text = np.frombuffer("".join(ids).encode("ascii", "replace"), np.uint8)
    numbers = np.empty(len(ids))
    _read_digits(text, np.fromiter(map(len, ids), np.int64, len(ids)), numbers)
    return numbers


@kernel
def _read_digits(text: U8, lengths: I64, numbers: F64) -> None:
    stop = 0
    for i in range(len(lengths)):
        first, stop, number = stop, stop + lengths[i], 0
        for character in text[first:stop]:
            if ord("0") <= character <= ord("9"):
                number = (10 * number + character - ord("0")) % 10**15
        numbers[i] = number


@kernel
def _find_turns(
    times: F64, watermark: float, lookahead: int, are_labels: bool, turns: F64, watermarks: F64
) -> None:
    earliest = np.inf
    for i in range(len(times) - 1, -1, -1):  # for now, `turns` has each one's earliest follower
        turns[i] = earliest
        earliest = min(earliest, times[i])
    for i in range(len(times)):
        time, followers = times[i], times[i + 1 : i + 1 + lookahead]
        is_in_doubt, turns[i] = turns[i] < time, time
        if time < watermark:
            # Nothing returns to it before the partition ends, so it may have been a stray time.
            if len(followers) < lookahead and not _reaches(followers, watermark):
                watermark = time
        else:
            if is_in_doubt and time > watermark:
                turns[i] = _turn(time, followers, watermark, are_labels)
            if turns[i] == time:
                watermark = time
        watermarks[i] = watermark


@inner
def _reaches(times: F64, watermark: float) -> bool:
    count = 0
    for k in range(len(times)):
        count += times[k] >= watermark
    return count > 0


@inner
def _turn(time: float, followers: F64, watermark: float, is_label: bool) -> float:
    """A label goes with its earliest follower, and the join then keeps it until its own time.

    A row cannot be kept, so it goes at once only if most of its followers are earlier.
    """
    tied = earlier = later = 0
    for k in range(len(followers)):
        tied += followers[k] == watermark
        earlier += watermark < followers[k] < time
        later += followers[k] >= time
    if tied < _MANY_TIES:
        tied = 0
    if not is_label and earlier + tied > later:
        return -np.inf
    if tied:
        return watermark
    turn = time
    if earlier:
        for follower in followers if is_label else followers[:_NEAR]:
            if watermark < follower < turn:
                turn = follower
    return turn


@kernel
def _merge(
    partitions: Partitions,
    lookahead: int,
    are_labels: bool,
    turns: F64,
    watermarks: F64,
    scratch: I64,
    records: I64,
) -> int:
    """Take the earliest of the partitions' next records, until one that is open has no next."""
    heap, heads, stops = scratch[0], scratch[1], scratch[2]
    size = count = 0
    for p in range(len(heap)):
        own = slice(partitions.start[p], partitions.start[p + 1])
        watermark = partitions.watermarks[p]
        _find_turns(
            partitions.times[own], watermark, lookahead, are_labels, turns[own], watermarks[own]
        )
        heads[p], stops[p] = own.start, own.stop - lookahead * partitions.awaits_followers[p]
        if heads[p] < stops[p]:
            heap[size] = p
            size += 1
        elif partitions.is_open[p]:
            return 0
    for node in range(size // 2, -1, -1):
        _sift_down(heap[:size], node, heads, turns, partitions)
    while size:
        p = heap[0]
        records[count] = heads[p]
        count += 1
        heads[p] += 1
        if heads[p] == stops[p]:
            if partitions.is_open[p]:
                break
            size -= 1
            heap[0] = heap[size]
        _sift_down(heap[:size], whole(0), heads, turns, partitions)
    return count


@inlined
def _sift_down(heap: I64, node: int, heads: I64, turns: F64, partitions: Partitions) -> None:
    while 2 * node + 1 < len(heap):
        child = 2 * node + 1
        if child + 1 < len(heap):
            child += _is_before(heads[heap[child + 1]], heads[heap[child]], turns, partitions)
        if not _is_before(heads[heap[child]], heads[heap[node]], turns, partitions):
            return
        heap[node], heap[child] = heap[child], heap[node]
        node = child


@inlined
def _is_before(a: int, b: int, turns: F64, partitions: Partitions) -> bool:
    if turns[a] != turns[b]:
        return bool(turns[a] < turns[b])
    timestamps, numbers = partitions.timestamps, partitions.id_numbers
    return (timestamps[a], numbers[a], a) < (timestamps[b], numbers[b], b)


@kernel
def _interleave(
    row_times: F64, row_turns: F64, label_times: F64, label_turns: F64, order: U8
) -> None:
    rows = labels = 0
    for event in range(len(order)):
        has_row, has_label = rows < len(row_turns), labels < len(label_turns)
        if has_label and (not has_row or label_turns[labels] < row_turns[rows]):
            order[event] = LABEL | AHEAD * (label_turns[labels] < label_times[labels])
            labels += 1
        else:
            order[event] = AHEAD * (row_turns[rows] == -np.inf)
            rows += 1
