"""Cuts a batch where a learner must stop and take stock, so that its result depends on no batch."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from latelearn.jit.arrays import F64, I64, U8
from latelearn.join.join import Batch
from latelearn.join.merge import LABEL, labels_in

_T = TypeVar("_T")
_MOST_EVENTS = 1 << 16  # at a time, so that finding where to cut a long batch costs little


class Piece(NamedTuple):
    batch: Batch
    first_row: int  # in the whole batch
    is_last: bool

    def own(self, by_row: Mapping[int, _T] | None) -> dict[int, _T]:
        """Those of its rows, counted from its first."""
        first, stop = self.first_row, self.first_row + len(self.batch.rows)
        return {row - first: each for row, each in (by_row or {}).items() if first <= row < stop}


def pieces_of(
    whole: Batch,
    most_rows: Callable[[], int] | None,
    most_labels: Callable[[F64], int],
    stops: I64 | None = None,
) -> Iterator[Piece]:
    """At least one. The limits are asked anew for each, `most_labels` with the labels to come.

    `stops` says, by event, where a piece that begins with it must stop at the latest.
    """
    rows, labels, row, label, is_last = whole.rows, whole.labels, 0, 0, False
    while not is_last:
        order = whole.order[row + label : None if stops is None else stops[row + label]]
        if most_rows:
            order = _first_rows(order[:_MOST_EVENTS], most_rows())
        order = _first_labels(order, most_labels(whole.values[label : label + len(order)]))
        label_stop = label + labels_in(order)
        row_stop = row + len(order) - (label_stop - label)
        batch = Batch(
            rows if row_stop - row == len(rows) else rows.between(row, row_stop),
            whole.sizes[row:row_stop],
            labels.between(label, label_stop),
            whole.values[label:label_stop],
            order,
        )
        is_last = row_stop + label_stop == len(whole.order)
        yield Piece(batch, row, is_last)
        row, label = row_stop, label_stop


def _first_rows(order: U8, rows: int) -> U8:
    """Up to and with the row of that number."""
    if rows > len(order) - labels_in(order):
        return order
    return order[: np.flatnonzero(order & LABEL == 0)[rows - 1] + 1 if rows else 0]


def _first_labels(order: U8, labels: int) -> U8:
    """With no more than that many labels."""
    return order if labels >= labels_in(order) else order[: np.flatnonzero(order & LABEL)[labels]]
