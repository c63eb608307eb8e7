"""Cuts a batch where a learner must stop and take stock, so that its result depends on no batch."""

import numpy as np

from latelearn.jit.arrays import U8
from latelearn.join.merge import LABEL, labels_in

MOST_EVENTS = 1 << 16  # at a time, so that finding where to cut a long batch costs little


def first_rows(order: U8, rows: int) -> U8:
    """Up to and with the row of that number."""
    if rows > len(order) - labels_in(order):
        return order
    return order[: np.flatnonzero(order & LABEL == 0)[rows - 1] + 1 if rows else 0]


def first_labels(order: U8, labels: int) -> U8:
    """With no more than that many labels."""
    return order if labels >= labels_in(order) else order[: np.flatnonzero(order & LABEL)[labels]]
