"""Fits the tracker's mixtures to the latest labelled rows, once labels have stopped.

This happens at most once in a thousand rows, so it is plain numpy, and both backends use it.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP
from latelearn.jit.arrays import F64, I32, I64, Array
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.tracker_control import FIRST_LEAD
from latelearn.models.skipe_rnn.inputs.reading import LANES
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.tracking.drift import CELLS
from latelearn.models.skipe_rnn.tracking.mixtures import (
    LEAST_VARIANCE,
    MAX_COMPONENTS,
    PER_CLASS,
    PROTOTYPES,
)
from latelearn.models.skipe_rnn.tracking.tracker import ABSENT, Tracker

SEED_ROWS = 320
ROWS_PER_COMPONENT = 2
CELLS_PER_PROTOTYPE = 1.5
PRIOR_ROWS = 10  # of belief that classes are equally common, and components equally wide
LEAST_DEVIATION = 0.2
ROUNDS = 5  # of fitting with the labels, and again without
TOLERANCE = 0.05  # error that a mixture may have beyond the network's
ADDED_MISTAKES = (2, 2, 4, 6, 2)  # by mixture, since it is tested on the rows that it was fitted to
HANDICAP = 1.0  # on the log-likelihood of a mixture that fails the test. It fades.
RETRY_ROWS = 30_000  # labels that come in bursts leave a short silence after each


class _Fit(NamedTuple):
    mean: F64  # [component, lane]
    variance: F64  # by lane
    spread: F64  # by component, as are the rest
    label: I32
    weight: F64


def start_tracker(learnt: at.Learnt) -> None:
    """Start the tracker if the classes are clusters to at least one mixture.

    Refitted without the labels, it must still be about as good as the network, and make under half
    the mistakes of the majority and no-change baselines.
    """
    counts, means, tracker = learnt.counts, learnt.means, learnt.tracker
    latest = (counts[at.LABELS] - 1 - np.arange(min(counts[at.NEW_LABELS], SEED_ROWS))) % MEMORY
    counts[at.NEW_LABELS], counts[at.NEXT_TRY] = 0, counts[at.ROWS] + RETRY_ROWS
    labels = learnt.memory.label[latest]
    members = np.bincount(labels, minlength=len(tracker.mixtures.share))
    baseline = min(1 - members.max() / len(labels), np.mean(labels[1:] != labels[:-1]))
    allowed = baseline / 2 - np.array(ADDED_MISTAKES) / len(labels)
    allowed = np.minimum(allowed, means[at.NETWORK_ERROR] + TOLERANCE)
    if allowed.max() <= 0 or np.count_nonzero(members) > MAX_COMPONENTS:
        return
    rows = _rows(learnt, latest)
    deviation = _deviation_within_classes(rows, labels)
    rows /= deviation
    share = (members + PRIOR_ROWS) * (members > 0)
    share = share / share.sum()
    fits = [_with_labels(rows, labels, which) for which in range(len(PER_CLASS))]
    errors = np.array([np.mean(_without_labels(rows, fit, share) != labels) for fit in fits])
    # The prototypes can learn their rows by heart, so they answer for the lent labels' record too.
    errors[PROTOTYPES] = max(errors[PROTOTYPES], means[at.LENT_ERROR])
    if (errors < allowed).any():
        _install(tracker, fits, share)
        tracker.likelihood[:] = -HANDICAP * (errors >= allowed)
        _freeze_scaling(learnt, deviation)
        counts[at.MODE], means[at.TRACKER_LEAD] = at.FOLLOWING, FIRST_LEAD


def _rows(learnt: at.Learnt, places: I64) -> F64:
    """A narrow model's are scaled anew, since each was scaled a little differently as it came."""
    origin, scale = _present_scaling(learnt)
    if not 0 < len(scale) <= LANES:
        return learnt.memory.sketch[:, places].T.astype(np.float64)
    values = learnt.tracker.recent[: len(scale), places].T
    rows: F64 = (np.where(values == ABSENT, 0, values - origin) * scale).clip(-CLIP, CLIP)
    return rows


def _freeze_scaling(learnt: at.Learnt, deviation: F64) -> None:
    tracker, (origin, scale) = learnt.tracker, _present_scaling(learnt)
    width, lanes = len(scale), np.arange(len(scale)) % LANES
    tracker.origin[:width], tracker.scale[:width] = origin, scale / deviation[lanes]
    is_sparse = learnt.scaler.is_category[:width] | (learnt.flags.offset[:width] > 0)
    tracker.zero_if_absent[:] = np.bincount(lanes, is_sparse, LANES) > 0


def _present_scaling(learnt: at.Learnt) -> tuple[F64, F64]:
    """By index, the origin and scale of the straight line that now takes a value to its lane."""
    scaler, width = learnt.scaler, learnt.counts[at.WIDTH]
    is_category, offset = scaler.is_category[:width], learnt.flags.offset[:width]
    scale = np.where(is_category, 1, scaler.scale[:width])
    scale = np.where(scale > 0, scale, offset)
    origin = np.where(is_category, 0, scaler.mean[:width] - offset / np.where(scale, scale, 1))
    if width > LANES:  # it starts from sketches, in which such an index may be on no straight line
        scale[scaler.is_special[:width]] = 0
    return origin, scale * math.sqrt(LANES / max(width, LANES))


def _deviation_within_classes(rows: F64, labels: I32) -> F64:
    """By lane. In these units, a lane that parts the classes counts most."""
    members = labels[:, None] == np.unique(labels)
    centres = members.T @ rows / members.sum(axis=0)[:, None]
    deviation: F64 = (rows - members @ centres).std(axis=0).clip(LEAST_DEVIATION)
    return deviation


def _with_labels(rows: F64, labels: I32, which: int) -> _Fit:
    """k-means within each class. The prototypes, as many and small, all have one variance."""
    first = _first_rows(rows, labels, which)
    label, ones = labels[first], np.ones(len(first))
    weight = ones / (len(first) if which == PROTOTYPES else np.bincount(label)[label])
    fit = _Fit(rows[first], np.ones(rows.shape[1]), ones, label, weight)
    for _ in range(ROUNDS):
        distances = np.where(labels[:, None] == label, _distances(rows, fit.mean), np.inf)
        fit = _refitted(rows, fit, np.eye(len(first))[distances.argmin(axis=1)])
    if which == PROTOTYPES:
        return fit._replace(variance=np.full_like(fit.variance, fit.variance.mean()), spread=ones)
    return fit


def _first_rows(rows: F64, labels: I32, which: int) -> I64:
    """Where components start: on rows of their class, the latest or those far from one another."""
    chosen, classes = [], np.unique(labels)
    for label in classes:
        own = np.flatnonzero(labels == label)
        count = min(
            PER_CLASS[which], len(own) // ROWS_PER_COMPONENT, MAX_COMPONENTS // len(classes)
        )
        picks = list(own[: max(1, count if which == PROTOTYPES else 1)])
        while len(picks) < count:
            picks.append(own[_distances(rows[own], rows[picks]).min(axis=1).argmax()])
        chosen += picks
    return np.array(chosen)


def _without_labels(rows: F64, fit: _Fit, share: F64) -> I32:
    """The rows' classes, after EM has been free to leave the labels behind."""
    for _ in range(ROUNDS):
        fit = _refitted(rows, fit, _responsibilities(rows, fit, share))
    classes: I32 = fit.label[_responsibilities(rows, fit, share).argmax(axis=1)]
    return classes


def _responsibilities(rows: F64, fit: _Fit, share: F64) -> F64:
    unit = np.sqrt(fit.variance)
    misfit = _distances(rows / unit, fit.mean / unit) / fit.spread + len(unit) * np.log(fit.spread)
    density = fit.weight * share[fit.label] * np.exp((misfit.min(axis=1)[:, None] - misfit) / 2)
    parts: F64 = density / density.sum(axis=1)[:, None]
    return parts


def _refitted(rows: F64, fit: _Fit, parts: Array) -> _Fit:
    """`parts` is each component's share of each row."""
    sizes = parts.sum(axis=0)[:, None]
    mean = (parts.T @ rows + 1e-9 * fit.mean) / (sizes + 1e-9)
    squares = parts.T @ rows**2 - sizes * mean**2 + sizes * LEAST_VARIANCE  # [component, lane]
    variance = squares.sum(axis=0) / len(rows)
    spread = ((squares / variance).mean(axis=1) + PRIOR_ROWS) / (sizes[:, 0] + PRIOR_ROWS)
    return fit._replace(mean=mean, variance=variance, spread=spread)


def _distances(rows: F64, places: F64) -> F64:
    squares: F64 = (rows**2).sum(axis=1)[:, None] - 2 * rows @ places.T + (places**2).sum(axis=1)
    return squares


def _install(tracker: Tracker, fits: list[_Fit], share: F64) -> None:
    mixtures = tracker.mixtures
    for array in (*mixtures, *tracker.histogram, tracker.disagreement):
        array.fill(0)
    mixtures.share[:] = tracker.recent_share[:] = share
    mixtures.variance[:] = 1
    for which, fit in enumerate(fits):
        size, lanes = fit.mean.shape
        mixtures.size[which] = size
        mixtures.variance[which, :lanes] = fit.variance
        mixtures.mean[which, :size, :lanes] = fit.mean
        mixtures.label[which, :size] = fit.label
        mixtures.weight[which, :size] = fit.weight
        mixtures.spread[which, :size] = fit.spread
    centres = _with_gaps(fits[PROTOTYPES].mean)
    tracker.histogram.counts[CELLS], lanes = centres.shape
    tracker.histogram.centre[: len(centres), :lanes] = centres


def _with_gaps(prototypes: F64) -> F64:
    """The histogram's cells: one for each prototype, and some for the widest gaps between them.

    A shape that turns takes as many rows out of a prototype's cell as into it, but fills the gaps.
    """
    midpoints = ((prototypes[:, None] + prototypes) / 2).reshape(-1, prototypes.shape[1])
    centres = prototypes
    while len(centres) < min(MAX_COMPONENTS, int(CELLS_PER_PROTOTYPE * len(prototypes))):
        widest = _distances(midpoints, centres).min(axis=1).argmax()
        centres = np.vstack((centres, midpoints[widest]))
    return centres
