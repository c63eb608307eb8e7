"""Comparisons within groups of rows that came at about the same time.

Young rows can only have short delays, and the classes' shares drift. Across the whole sample that
would look like a link between label and delay.
"""

import numpy as np

from latelearn.jit.arrays import F64, I64, Array


def cohorts(kinds: Array, numbers: F64, size: int) -> I64:
    """Each row's group: `size` consecutive rows of one kind."""
    order = np.lexsort((numbers, kinds))
    first = np.searchsorted(kinds[order], kinds[order])
    groups = np.empty(len(order), np.int64)
    groups[order] = np.cumsum((np.arange(len(order)) - first) % size == 0) - 1
    return groups


def centred(values: F64, groups: I64) -> F64:
    means = np.bincount(groups, values) / np.bincount(groups)
    return np.asarray(values - means[groups])


def ranks(values: F64, groups: I64) -> F64:
    """Within each group, from about -0.5 to 0.5. Equal values share a rank."""
    order = np.lexsort((values, groups))
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (np.diff(values[order]) != 0) | (np.diff(groups[order]) != 0)
    ties = np.cumsum(is_new) - 1
    places = np.empty(len(order))
    places[order] = (np.flatnonzero(is_new) + np.bincount(ties) / 2)[ties]
    return np.asarray(centred(places, groups) / np.bincount(groups)[groups])
