"""Table 4's baselines, all nearest-neighbour classifiers on unscaled features.

Each gets the labels of the first `known` rows, and returns its guesses for the rest.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.vq import vq

from latelearn.jit.arrays import F64, I64

POOL = 300  # rows that SCARGC clusters at a time
_ROUNDS = 20  # of k-means
_BLOCK = 1000


def static(rows: F64, labels: I64, known: int) -> I64:
    """Never learns again."""
    return _nearest(rows[known:], rows[:known], labels[:known])


def sliding(rows: F64, labels: I64, known: int) -> I64:
    """Is told every label at once, and keeps the latest `known`."""
    windows, guesses = sliding_window_view(rows[:-1], known, axis=0), []
    for first in range(0, len(windows), _BLOCK):
        gaps = windows[first : first + _BLOCK] - rows[known + first :][:_BLOCK, :, None]
        nearest = np.square(gaps).sum(axis=1).argmin(axis=1)
        guesses.append(labels[first + np.arange(len(nearest)) + nearest])
    return np.concatenate(guesses)


def scargc(rows: F64, labels: I64, known: int, clusters_per_class: int) -> I64:
    """Souza, Silva, Gama and Batista (SDM 2015): each pool of rows is clustered, and each cluster
    takes the label of the nearest one before it. The pool then replaces the labelled rows."""
    examples, classes = rows[:known], labels[:known]
    members = {label: examples[classes == label] for label in np.unique(classes)}
    centres = np.vstack([_k_means(own, own[:clusters_per_class]) for own in members.values()])
    owners = np.concatenate(
        [[label] * len(own[:clusters_per_class]) for label, own in members.items()]
    )
    guesses = []
    for first in range(known, len(rows), POOL):
        pool = rows[first : first + POOL]
        guesses.append(_nearest(pool, examples, classes))
        moved = _k_means(pool, centres)
        centres, owners = moved, _nearest(moved, centres, owners)
        relabelled = _nearest(pool, centres, owners)
        if (relabelled != guesses[-1]).any():
            examples, classes = pool, relabelled
    return np.concatenate(guesses)


def _nearest(rows: F64, examples: F64, labels: I64) -> I64:
    guesses: I64 = labels[vq(rows, examples)[0]]
    return guesses


def _k_means(rows: F64, centres: F64) -> F64:
    for _ in range(_ROUNDS):
        members = np.eye(len(centres))[vq(rows, centres)[0]]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ rows / np.maximum(sizes, 1), centres)
    return centres
