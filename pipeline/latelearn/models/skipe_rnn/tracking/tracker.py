"""The label memory while labels are away: prototypes of each class that move with the rows.

No one number of prototypes suits every stream, so four sets run side by side. They keep the
scaling that held when they were fitted: a scaler that went on adapting would bend their space.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32, F64, I32, I64
from latelearn.core.compiled import inlined, inner, kernel
from latelearn.models.scaling import CLIP
from latelearn.models.skipe_rnn.additions.inputs import LANES

SETS, FINE = 4, 3
ROOM = 64  # prototypes in a set
# By set:
SIZES = (1, 1, 2, 12)  # prototypes a class
OWN_STEPS = (0.005, 0.04, 0.02, 0.1)  # of the nearest prototype
SHARED_STEPS = (0.02, 0.01, 0.01, 0.0)  # of all together, which keeps overlapping classes apart
COSTS = (0.0, 0.04, 0.02, 0.2)  # in log-likelihood
MOVED = (
    0.75,
    0.7,
    0.55,
    0.4,
)  # the rows have moved once the error is this share of the first places'
# The fine set alone:
NEIGHBOUR_STEP = 0.01
STRAY_RATE, STRAY = 0.05, 0.8  # how often its neighbour is of another class, before it joins that

RATE = 0.005  # at which a set's fit fades
ERROR, FIRST_ERROR, LIKELIHOOD = range(3)
FARTHEST = 1e6
LEAST_LOGIT = -10.0


class Tracker(NamedTuple):
    origin: F64  # by slot
    scale: F64
    place: F32  # [set, prototype, lane]
    first_place: F32
    label: I32  # [set, prototype]
    stray: F32  # by prototype of the fine set
    size: I64  # by set; 0 for one that is not in use
    fit: F64  # [set, statistic]


class Point(NamedTuple):
    """Scratch space for one row."""

    place: F32  # by lane
    present: F32  # 1 for a lane that the row has a feature in
    distance: F32  # squared, by prototype


def new_tracker() -> Tracker:
    place = np.zeros((SETS, ROOM, LANES), np.float32)
    return Tracker(
        np.zeros(0),
        np.zeros(0),
        place,
        place.copy(),
        np.zeros((SETS, ROOM), np.int32),
        np.zeros(ROOM, np.float32),
        np.zeros(SETS, np.int64),
        np.zeros((SETS, 3)),
    )


def new_point() -> Point:
    return Point(*(np.zeros(size, np.float32) for size in (LANES, LANES, ROOM)))


@kernel
def locate(tracker: Tracker, slots: I32, values: F64, point: Point) -> None:
    for lane in range(LANES):
        point.place[lane] = point.present[lane] = 0
    for entry in range(len(slots)):
        slot = slots[entry]
        if tracker.scale[slot]:
            value = (values[entry] - tracker.origin[slot]) * tracker.scale[slot]
            point.place[slot % LANES] += min(FARTHEST, max(-FARTHEST, value))
            point.present[slot % LANES] = 1


@inlined
def _gap(point: Point, lane: int, place: np.float32) -> np.float32:
    """Clipped, so that one wild value cannot carry a prototype off."""
    gap = min(np.float32(CLIP), max(np.float32(-CLIP), point.place[lane] - place))
    return np.float32(gap * point.present[lane])


@inner
def _nearest(places: F32, size: int, lanes: int, point: Point) -> int:
    """Also leaves the distances to them all in `point`."""
    best = 0
    for prototype in range(size):
        total = np.float32(0)
        for lane in range(lanes):
            total += _gap(point, lane, places[prototype, lane]) ** 2
        point.distance[prototype] = total
        if total < point.distance[best]:
            best = prototype
    return best


@inner
def _leader(tracker: Tracker) -> int:
    """The set that explains the rows best for its size, or −1 if none is in use."""
    best, best_score = -1, -math.inf
    for which in range(SETS):
        score = tracker.fit[which, LIKELIHOOD] - COSTS[which]
        if tracker.size[which] and score > best_score:
            best, best_score = which, score
    return best


@kernel
def follow(tracker: Tracker, lanes: int, point: Point) -> bool:
    """Pull each set towards the row. Returns whether the rows have moved since the start."""
    distance = point.distance
    for which in range(SETS):
        size, fit, places = tracker.size[which], tracker.fit[which], tracker.place[which]
        if size == 0:
            continue
        best = _nearest(tracker.first_place[which], size, lanes, point)
        fit[FIRST_ERROR] += RATE * (distance[best] + 1e-6 - fit[FIRST_ERROR])
        best = _nearest(places, size, lanes, point)
        fit[ERROR] += RATE * (distance[best] + 1e-6 - fit[ERROR])
        width, density = 2 * fit[ERROR] / lanes, 0.0  # of an even mixture of round Gaussians
        for prototype in range(size):
            density += math.exp(max(LEAST_LOGIT, (distance[best] - distance[prototype]) / width))
        likelihood = math.log(density / size) - distance[best] / width - lanes * math.log(width) / 2
        fit[LIKELIHOOD] += RATE * (likelihood - fit[LIKELIHOOD])
        for lane in range(lanes):
            gap = _gap(point, lane, places[best, lane])
            places[best, lane] += np.float32(OWN_STEPS[which]) * gap
            for prototype in range(size):
                places[prototype, lane] += np.float32(SHARED_STEPS[which]) * gap
        if which == FINE:
            _heed_neighbour(tracker, best, lanes, point)
    which = _leader(tracker)
    moved: bool = tracker.fit[which, ERROR] < MOVED[which] * tracker.fit[which, FIRST_ERROR]
    return moved


@inlined
def _heed_neighbour(tracker: Tracker, best: int, lanes: int, point: Point) -> None:
    """Keep a class's prototypes together, and hand over one that has strayed into another class."""
    labels, places, distance = tracker.label[FINE], tracker.place[FINE], point.distance
    neighbour = kin = -1
    for other in range(tracker.size[FINE]):
        if other != best:
            if neighbour < 0 or distance[other] < distance[neighbour]:
                neighbour = other
            if labels[other] == labels[best] and (kin < 0 or distance[other] < distance[kin]):
                kin = other
    if kin < 0:
        return  # a class keeps its last prototype
    for lane in range(lanes):
        places[kin, lane] += np.float32(NEIGHBOUR_STEP) * _gap(point, lane, places[kin, lane])
    tracker.stray[best] += STRAY_RATE * ((neighbour != kin) + 1e-6 - tracker.stray[best])
    if tracker.stray[best] > STRAY:
        labels[best], tracker.stray[best] = labels[neighbour], 0


@kernel
def score(tracker: Tracker, lanes: int, point: Point, logits: F32, classes: int) -> None:
    """Write each class's logit, by its nearest prototype in the leading set."""
    which, distance = _leader(tracker), point.distance
    best = _nearest(tracker.place[which], tracker.size[which], lanes, point)
    width = 2 * tracker.fit[which, ERROR] / lanes
    for label in range(classes):
        logits[label] = LEAST_LOGIT
    for prototype in range(tracker.size[which]):
        label = tracker.label[which, prototype]
        logits[label] = max(logits[label], (distance[best] - distance[prototype]) / width)
