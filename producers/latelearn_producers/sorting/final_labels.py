"""Which label stands in the end, where an id has several labels or several rows.

The rules are the join's, but a label counts however late it comes.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

CORRECTS, UNKNOWN, UNSCORED = 1, 2, 4  # a label's flags, as in a record


class RowEvent(NamedTuple):
    position: int
    turn: float  # when it is read, on the same scale as the labels' turns
    time: float


class LabelEvent(NamedTuple):
    turn: float
    time: float | None  # None if it never came
    value: float | None  # None withdraws the label before it
    flags: int
    row: int | None  # the position of the row that it is written beside


class Outcome(NamedTuple):
    position: int
    final: LabelEvent | None
    is_scored: bool
    labels: list[LabelEvent]  # that come after this row


def outcomes(
    rows: Sequence[RowEvent], labels: Sequence[LabelEvent], wait: float
) -> Iterator[Outcome]:
    """For one id, whose rows and labels are each in the order of their turns."""
    turns = [row.turn for row in rows]
    own: dict[int, list[LabelEvent]] = {row.position: [] for row in rows}
    for label in labels:
        latest = rows[max(0, bisect_right(turns, label.turn) - 1)]
        own[latest.position if label.row is None else label.row].append(label)
    for copies in _uses(rows, own, wait):
        together = sorted((label for row in copies for label in own[row]), key=lambda one: one.turn)
        known = [label for label in together if not label.flags & UNKNOWN]
        is_scored = not known[0].flags & UNSCORED if known else not together
        final = _final(together)
        yield from (Outcome(row, final, is_scored, own[row]) for row in copies)


def _uses(
    rows: Sequence[RowEvent], labels: dict[int, list[LabelEvent]], wait: float
) -> list[list[int]]:
    """The positions of each row and its repeats. An id is free one wait after its row finished."""
    uses: list[list[int]] = []
    finished, value = -math.inf, None
    for position, _, time in rows:
        if time > finished + wait:
            uses.append([])
            finished, value = time + wait, None
        uses[-1].append(position)
        for label in labels[position]:
            if label.time is not None and label.value != value:
                since = time if value is None else finished
                finished, value = max(since, label.time), label.value
    return uses


def _replaces(label: LabelEvent, time: float, former: LabelEvent | None) -> bool:
    if former is None or former.time is None:
        return True
    return label.value != former.value and (time >= former.time or bool(label.flags & CORRECTS))


def _final(labels: Sequence[LabelEvent]) -> LabelEvent | None:
    final, seen = None, set[tuple[float, float | None]]()
    for label in labels:
        if label.flags & UNKNOWN:
            continue
        if label.time is None:  # these come first, or else no label has a time
            final = label
        elif (label.time, label.value) not in seen:
            seen.add((label.time, label.value))
            final = label if _replaces(label, label.time, final) else final
    return final if final and final.value is not None else None
