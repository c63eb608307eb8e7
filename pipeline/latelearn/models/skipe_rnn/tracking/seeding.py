"""Fitting the tracker's prototypes to the latest labelled rows, once labels have stopped.

This happens at most once in a thousand rows, so it is plain numpy, and both backends use it.
"""

import math

import numpy as np

from latelearn.core.arrays import F64, I32, Array
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.inputs import LANES
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.tracking import tracker
from latelearn.models.skipe_rnn.tracking.control import FIRST_LEAD

SEED_ROWS = 320
ROWS_PER_PROTOTYPE = 2
LEAST_DEVIATION = 0.2
ROUNDS = 5  # of k-means with the labels, and again without
SLACK = 0.05  # error that a set may have beyond the network's
ADDED_MISTAKES = 2  # mistakes counted against each set, which matter when there are few rows
RETRY_ROWS = 30_000  # rows: labels that come in bursts leave a short silence after each


def start_tracker(learnt: at.Learnt) -> None:
    """Start the sets to which the classes are clusters, if there are any.

    Refitted without the labels, a set must still be about as good as the network, and make under
    half the mistakes of the majority and no-change baselines.
    """
    counts, means, state = learnt.counts, learnt.means, learnt.tracker
    width, lanes = counts[at.WIDTH], max(1, min(counts[at.WIDTH], LANES))
    latest = (counts[at.LABELS] - 1 - np.arange(min(counts[at.NEW_LABELS], SEED_ROWS))) % MEMORY
    rows = learnt.memory.sketch[:lanes, latest].T.astype(np.float64)
    labels = learnt.memory.label[latest]
    deviation = _deviation_within_classes(rows, labels)
    rows /= deviation
    baseline = min(1 - np.bincount(labels).max() / len(labels), np.mean(labels[1:] != labels[:-1]))
    allowed = min(means[at.NETWORK_ERROR] + SLACK, baseline / 2 - ADDED_MISTAKES / len(rows))
    for array in state:
        array.fill(0)
    for which in range(tracker.SETS):
        # The fine set can learn its rows by heart, so it answers for the lent labels' record too.
        if which == tracker.FINE and means[at.LENT_ERROR] >= allowed:
            continue
        places, owners = _fit(rows, labels, tracker.SIZES[which])
        free = _k_means(rows, places, 0.0)
        if np.mean(owners[_distances(rows, free).argmin(axis=1)] != labels) < allowed:
            size = state.size[which] = len(owners)
            state.label[which, :size] = owners
            state.place[which, :size, :lanes] = state.first_place[which, :size, :lanes] = places
            spread = _distances(rows, places).min(axis=1).mean() + 1e-6
            state.fit[which, [tracker.ERROR, tracker.FIRST_ERROR]] = spread
    counts[at.NEW_LABELS], counts[at.NEXT_TRY] = 0, counts[at.ROWS] + RETRY_ROWS
    if state.size.any():
        counts[at.MODE], means[at.TRACKER_LEAD] = at.FOLLOWING, FIRST_LEAD
        scaler, shrink = learnt.scaler, math.sqrt(LANES / max(width, LANES))
        state.origin[:width] = np.where(scaler.is_category, 0, scaler.mean)[:width]
        state.scale[:width] = np.where(scaler.is_category, 1, scaler.scale)[:width] * shrink
        state.scale[:width] /= deviation[np.arange(width) % LANES]


def _deviation_within_classes(rows: F64, labels: I32) -> F64:
    """By lane. In these units clusters are round, and a lane that parts the classes counts most."""
    members = labels[:, None] == np.unique(labels)
    centres = members.T @ rows / members.sum(axis=0)[:, None]
    deviation: F64 = (rows - members @ centres).std(axis=0).clip(LEAST_DEVIATION)
    return deviation


def _fit(rows: F64, labels: I32, per_class: int) -> tuple[F64, I32]:
    """The prototypes and their classes. They start on each class's latest rows."""
    same = labels[:, None] == labels
    rank = np.tril(same, -1).sum(axis=1)
    first = np.flatnonzero((rank < per_class) & (rank * ROWS_PER_PROTOTYPE < same.sum(axis=1)))
    first = first[np.argsort(rank[first], kind="stable")][: tracker.ROOM]  # classes share the room
    return _k_means(rows, rows[first], np.where(same[:, first], 0, 1e9)), labels[first]


def _k_means(rows: F64, places: F64, barrier: Array | float) -> F64:
    for _ in range(ROUNDS):
        members = np.eye(len(places))[(_distances(rows, places) + barrier).argmin(axis=1)]
        sizes = members.sum(axis=0)[:, None]
        places = np.where(sizes > 0, members.T @ rows / np.maximum(sizes, 1), places)
    return places


def _distances(rows: F64, places: F64) -> F64:
    squares: F64 = (rows**2).sum(axis=1)[:, None] - 2 * rows @ places.T + (places**2).sum(axis=1)
    return squares
