"""The order in which rows and labels apply: by time, with rows first on a tie."""

import numpy as np

from latelearn.core.arrays import F64, Bools
from latelearn.core.compiled import kernel


def merge(row_times: F64, label_times: F64, *, flush: bool = True) -> Bools:
    """For each event in order, whether it is the next label or the next row.

    The earlier head goes while both sides have one. What is then left of a side goes only with
    `flush`, which says that nothing earlier is to come on the other.
    """
    is_label = np.empty(len(row_times) + len(label_times), np.bool_)
    rows, labels = _interleave(row_times, label_times, is_label)
    is_label[rows + labels :] = labels < len(label_times)
    return is_label if flush else is_label[: rows + labels]


@kernel
def _interleave(row_times: F64, label_times: F64, is_label: Bools) -> tuple[int, int]:
    rows = labels = 0
    while rows < len(row_times) and labels < len(label_times):
        label_is_first = label_times[labels] < row_times[rows]
        is_label[rows + labels] = label_is_first
        if label_is_first:
            labels += 1
        else:
            rows += 1
    return rows, labels
