"""The order in which rows and labels apply: by time, with rows first on a tie.

A topic is read in the order in which it was written, so one record from a clock that runs ahead
would hold up all behind it, or let the other topic overtake them. Such a record is known by the
earlier times that follow it. It is marked, and takes its turn with its neighbours.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, U8
from latelearn.jit.compiled import kernel

# An event in the order is the next row (0) or the next label, and may be ahead of its time.
LABEL, AHEAD = 1, 2
LOOKAHEAD = 1024  # records


class Merged(NamedTuple):
    order: U8
    # How many of them come while both sides have a record. The rest are all of one side, and may
    # go only when nothing earlier is to come on the other.
    certain: int


def merge(row_times: F64, label_times: F64) -> U8:
    """The order of all these events."""
    return merge_fetched(row_times, label_times).order


def merge_fetched(
    row_times: F64, label_times: F64, *, more_rows: bool = False, more_labels: bool = False
) -> Merged:
    """While a side has more to fetch, its last records are left out until their followers are in.

    The order then does not depend on where a fetch happened to end.
    """
    row_turns, label_turns = row_times.copy(), label_times.copy()
    _place_rows(row_times, row_turns)
    _place_labels(label_times, label_turns)
    rows = max(0, len(row_times) - LOOKAHEAD * more_rows)
    labels = max(0, len(label_times) - LOOKAHEAD * more_labels)
    order = np.empty(rows + labels, np.uint8)
    certain = _interleave(row_times, row_turns[:rows], label_times, label_turns[:labels], order)
    return Merged(order, certain)


def labels_in(order: U8) -> int:
    return int(np.count_nonzero(order & LABEL))


@kernel
def _place_rows(times: F64, turns: F64) -> None:
    """A row goes at once if most of its followers are earlier. A few may be wrong themselves."""
    earliest = np.inf
    for i in range(len(times) - 1, -1, -1):
        if times[i] > earliest:
            followers, earlier = times[i + 1 : i + 1 + LOOKAHEAD], 0
            for k in range(len(followers)):
                earlier += followers[k] < times[i]
            if 2 * earlier > len(followers):
                turns[i] = -np.inf
        earliest = min(earliest, times[i])


@kernel
def _place_labels(times: F64, turns: F64) -> None:
    """A label goes with its earliest follower. The join then keeps it until its own time."""
    earliest = len(times) - 1
    for i in range(len(times) - 1, -1, -1):
        if earliest > i + LOOKAHEAD:
            earliest = i
            for k in range(i, i + LOOKAHEAD + 1):
                earliest = k if times[k] < times[earliest] else earliest
        elif times[i] <= times[earliest]:
            earliest = i
        turns[i] = times[earliest]


@kernel
def _interleave(
    row_times: F64, row_turns: F64, label_times: F64, label_turns: F64, order: U8
) -> int:
    rows = labels = certain = 0
    for event in range(len(order)):
        has_row, has_label = rows < len(row_turns), labels < len(label_turns)
        certain += has_row and has_label
        if has_label and (not has_row or label_turns[labels] < row_turns[rows]):
            order[event] = LABEL | AHEAD * (label_turns[labels] < label_times[labels])
            labels += 1
        else:
            order[event] = AHEAD * (row_turns[rows] < row_times[rows])
            rows += 1
    return certain
