"""The label memory while labels are away: prototypes of each class that move with the rows.

No one number of prototypes suits every stream, so three sets run side by side. A set may lead
only if the classes were clusters to it while there were labels, and the rows have since moved.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.models.arrays import F32, F64, I32, I64
from latelearn.models.compiled import inlined, inner
from latelearn.models.skipe_rnn.inputs import LANES
from latelearn.models.skipe_rnn.mapping import MEMORY, Memory

SIZES = (1, 2, 10)  # prototypes a class, by set
STEPS = (0.02, 0.03, 0.1)
SETS = len(SIZES)
SIZE_COST = 0.05  # log-likelihood that a set must gain over the one before it
ROOM = 64  # prototypes in a set
SEED_ROWS = 320  # the latest labelled rows that prototypes are fitted to
ROWS_PER_PROTOTYPE = 5
ROUNDS = 5  # of k-means with the labels, and again without
SLACK = 0.05  # error that a set may have beyond the network's
RATE = 0.005  # at which the fit fades
MOVED = 0.7  # rows have moved when prototypes leave this share of the error of their first places
ERROR, FIRST_ERROR, LIKELIHOOD = range(3)


class Tracker(NamedTuple):
    place: F32  # [set, prototype, lane]
    first_place: F32
    label: I32  # [set, prototype]
    size: I64  # by set; 0 for one that is not in use
    fit: F64  # [set, statistic]


class Fitting(NamedTuple):
    """Scratch space."""

    rows: F32  # [row, lane]
    labels: I32
    class_sizes: I32
    sums: F32  # [prototype, lane]
    members: F32
    distance: F32


def new_tracker() -> Tracker:
    place = np.zeros((SETS, ROOM, LANES), np.float32)
    label = np.zeros((SETS, ROOM), np.int32)
    return Tracker(place, place.copy(), label, np.zeros(SETS, np.int64), np.zeros((SETS, 3)))


def new_fitting(classes: int) -> Fitting:
    return Fitting(
        np.zeros((SEED_ROWS, LANES), np.float32),
        np.zeros(SEED_ROWS, np.int32),
        np.zeros(classes, np.int32),
        np.zeros((ROOM, LANES), np.float32),
        np.zeros(ROOM, np.float32),
        np.zeros(ROOM, np.float32),
    )


@inner
def _nearest(places: F32, size: int, row: F32, lanes: int, distance: F32) -> int:
    best = 0
    for prototype in range(size):
        total = np.float32(0)
        for lane in range(lanes):
            total += (places[prototype, lane] - row[lane]) ** 2
        distance[prototype] = total
        if total < distance[best]:
            best = prototype
    return best


@inner
def start(
    tracker: Tracker,
    memory: Memory,
    labelled: int,
    rows: int,
    lanes: int,
    error: float,
    work: Fitting,
) -> bool:
    """Fit the sets to the latest `rows` labelled rows. Returns whether any is worth following.

    `error` is the network's. Refitted without their labels, a set's prototypes must still come
    near that, and make at most half the mistakes of always naming the commonest class.
    """
    for label in range(len(work.class_sizes)):
        work.class_sizes[label] = 0
    commonest = 0
    for row in range(rows):
        place = (labelled - 1 - row) & (MEMORY - 1)
        work.labels[row] = label = memory.label[place]
        work.class_sizes[label] += 1
        commonest = max(commonest, work.class_sizes[label])
        for lane in range(lanes):
            work.rows[row, lane] = memory.sketch[lane, place]
    allowed = min((error + SLACK) * rows, (rows - commonest) / 2)
    for which in range(SETS):
        size = _pick(tracker, which, rows, lanes, work)
        mistakes, spread = rows, 0.0
        for turn in range(2 * ROUNDS):
            mistakes, spread = _refit(tracker, which, size, rows, lanes, turn < ROUNDS, work)
        tracker.size[which] = size if mistakes < allowed else 0
        tracker.fit[which, ERROR] = tracker.fit[which, FIRST_ERROR] = spread
        tracker.fit[which, LIKELIHOOD] = 0
        for prototype in range(ROOM):
            for lane in range(LANES):
                if lane >= lanes or prototype >= size:
                    tracker.place[which, prototype, lane] = 0
                tracker.first_place[which, prototype, lane] = tracker.place[which, prototype, lane]
    return leader(tracker) >= 0


@inlined
def _pick(tracker: Tracker, which: int, rows: int, lanes: int, work: Fitting) -> int:
    """Put the first prototypes of each class on its latest rows, and return how many there are."""
    size = 0
    for turn in range(SIZES[which]):  # in turns, so that classes share the room
        for label in range(len(work.class_sizes)):
            if work.class_sizes[label] > turn * ROWS_PER_PROTOTYPE and size < ROOM:
                row, passed = 0, 0
                while work.labels[row] != label or passed < turn:
                    passed += work.labels[row] == label
                    row += 1
                tracker.label[which, size] = label
                for lane in range(lanes):
                    tracker.place[which, size, lane] = work.rows[row, lane]
                size += 1
    return size


@inlined
def _refit(
    tracker: Tracker, which: int, size: int, rows: int, lanes: int, by_label: bool, work: Fitting
) -> tuple[int, float]:
    """One round of k-means. Returns the mistakes and the mean squared distance before it."""
    places, labels = tracker.place[which], tracker.label[which]
    for prototype in range(size):
        work.members[prototype] = 0
        for lane in range(lanes):
            work.sums[prototype, lane] = 0
    mistakes, spread = 0, 0.0
    for row in range(rows):
        best = _nearest(places, size, work.rows[row], lanes, work.distance)
        mistakes += labels[best] != work.labels[row]
        spread += work.distance[best] / rows
        for other in range(size if by_label else 0):
            if labels[other] == work.labels[row] and (
                labels[best] != labels[other] or work.distance[other] < work.distance[best]
            ):
                best = other
        work.members[best] += 1
        for lane in range(lanes):
            work.sums[best, lane] += work.rows[row, lane]
    for prototype in range(size):
        for lane in range(lanes if work.members[prototype] else 0):
            places[prototype, lane] = work.sums[prototype, lane] / work.members[prototype]
    return mistakes, spread


@inlined
def leader(tracker: Tracker) -> int:
    """The set that explains the rows best for its size, or −1 if none is in use."""
    best, best_score = -1, -math.inf
    for which in range(SETS):
        score = tracker.fit[which, LIKELIHOOD] - SIZE_COST * which
        if tracker.size[which] and score > best_score:
            best, best_score = which, score
    return best


@inlined
def _variance(tracker: Tracker, which: int, lanes: int) -> float:
    variance: float = tracker.fit[which, ERROR] / lanes + 1e-6
    return variance


@inner
def follow(tracker: Tracker, sketch: F32, lanes: int, distance: F32) -> bool:
    """Pull each set's nearest prototype towards the row. Returns whether the rows have moved."""
    for which in range(SETS):
        size, fit, places = tracker.size[which], tracker.fit[which], tracker.place[which]
        if size == 0:
            continue
        best = _nearest(tracker.first_place[which], size, sketch, lanes, distance)
        fit[FIRST_ERROR] += RATE * (distance[best] + 1e-12 - fit[FIRST_ERROR])
        best = _nearest(places, size, sketch, lanes, distance)
        fit[ERROR] += RATE * (distance[best] + 1e-12 - fit[ERROR])
        variance, density = _variance(tracker, which, lanes), 0.0
        for prototype in range(size):
            density += math.exp(max(-30.0, (distance[best] - distance[prototype]) / (2 * variance)))
        likelihood = (
            math.log(density / size) - (distance[best] / variance + lanes * math.log(variance)) / 2
        )
        fit[LIKELIHOOD] += RATE * (likelihood - fit[LIKELIHOOD])
        for lane in range(lanes):
            places[best, lane] += np.float32(STEPS[which]) * (sketch[lane] - places[best, lane])
    fit = tracker.fit[leader(tracker)]
    moved: bool = fit[ERROR] < MOVED * fit[FIRST_ERROR]
    return moved


@inner
def score(
    tracker: Tracker, sketch: F32, lanes: int, distance: F32, logits: F32, classes: int
) -> None:
    """Write each class's logit, by its nearest prototype in the leading set."""
    which = leader(tracker)
    best = _nearest(tracker.place[which], tracker.size[which], sketch, lanes, distance)
    variance = _variance(tracker, which, lanes)
    for label in range(classes):
        logits[label] = -10
    for prototype in range(tracker.size[which]):
        label = tracker.label[which, prototype]
        logits[label] = max(logits[label], (distance[best] - distance[prototype]) / (2 * variance))
