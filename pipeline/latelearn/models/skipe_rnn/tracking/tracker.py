"""Follows the classes while labels are away, and answers from the mixture that fits best.

That mixture, the leader, says how likely each class is for a row, and all the mixtures learn from
its view. On their own, two could swap the classes' names, and fit the rows equally well.

They keep the scaling that held when they were fitted: one that went on adapting would bend their
space.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I32, enlarged
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.models.skipe_rnn.inputs.reading import LANES
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.paper.network import argmax
from latelearn.models.skipe_rnn.tracking import drift, mixtures, prototypes
from latelearn.models.skipe_rnn.tracking.mixtures import (
    MAX_COMPONENTS,
    MIXTURES,
    PROTOTYPES,
    Mixtures,
    Point,
    log_likelihood,
)

SIZE_PENALTY = (0.0, 0.0, 0.04, 0.1, 0.2)  # by mixture: the log-likelihood it must gain to lead

LIKELIHOOD_RATE = 0.002
SHARE_RATE, RECENT_RATE = 0.0001, 0.005
SHARE_CHANGE = 0.04  # χ² a row between the recent shares and those in use, beyond chance's
LEAST_SHARE = 0.001
FARTHEST = 1e6
ABSENT = 1e300  # beyond any value
LEAST_LOGIT = -10.0


class Tracker(NamedTuple):
    recent: F64  # [index, place]: the memory's rows unscaled, if narrow.
    origin: F64  # by index
    scale: F64
    zero_if_absent: F32  # by lane: 1 for one that holds a category or a flag
    mixtures: Mixtures
    disagreement: F32  # by prototype
    recent_share: F64  # by class
    likelihood: F64  # by mixture: the fading mean of its log
    histogram: drift.Histogram


def new_tracker() -> Tracker:
    return Tracker(
        np.full((LANES, MEMORY), ABSENT),
        np.zeros(0),
        np.zeros(0),
        np.zeros(LANES, np.float32),
        mixtures.new_mixtures(),
        np.zeros(MAX_COMPONENTS, np.float32),
        np.zeros(0),
        np.zeros(MIXTURES),
        drift.new_histogram(),
    )


def resized(tracker: Tracker, indices: int, classes: int) -> Tracker:
    return tracker._replace(
        origin=enlarged(tracker.origin, indices),
        scale=enlarged(tracker.scale, indices),
        recent_share=enlarged(tracker.recent_share, classes),
        mixtures=tracker.mixtures._replace(share=enlarged(tracker.mixtures.share, classes)),
    )


@kernel
def remember(tracker: Tracker, place: int, indices: I32, values: F64, width: int) -> None:
    """Keep a labelled row to start from."""
    if width <= LANES:
        for index in range(width):
            tracker.recent[index, place] = ABSENT
        for entry in range(len(indices)):
            if indices[entry] < width:
                tracker.recent[indices[entry], place] = values[entry]


@kernel
def locate(tracker: Tracker, indices: I32, values: F64, point: Point) -> None:
    for lane in range(LANES):
        point.place[lane], point.present[lane] = 0, tracker.zero_if_absent[lane]
    for entry in range(len(indices)):
        index = indices[entry]
        if tracker.scale[index]:
            value = (values[entry] - tracker.origin[index]) * tracker.scale[index]
            point.place[index % LANES] += min(FARTHEST, max(-FARTHEST, value))
            point.present[index % LANES] = 1


@inner
def _leader(tracker: Tracker) -> int:
    best, best_score = 0, -math.inf
    for which in range(MIXTURES):
        score = tracker.likelihood[which] - SIZE_PENALTY[which]
        if tracker.mixtures.size[which] and score > best_score:
            best, best_score = which, score
    return best


@kernel
def follow(tracker: Tracker, lanes: int, point: Point) -> None:
    """Learn from an unlabelled row."""
    mixed, leader = tracker.mixtures, _leader(tracker)
    for which in range(MIXTURES):
        if mixed.size[which]:
            fit = log_likelihood(mixed, which, mixed.mean, lanes, point)
            tracker.likelihood[which] += LIKELIHOOD_RATE * (fit - tracker.likelihood[which])
    _classify(mixed, leader, point)
    _follow_shares(mixed.share, tracker.recent_share, point.posterior)
    for which in range(PROTOTYPES):
        mixtures.move(mixed, which, lanes, point)
    if mixed.size[PROTOTYPES]:
        verdict = -1 if leader == PROTOTYPES else argmax(point.posterior, len(point.posterior))
        prototypes.move(mixed, tracker.disagreement, verdict, lanes, point)


@inlined
def _classify(mixed: Mixtures, leader: int, point: Point) -> None:
    """Write the leader's posterior."""
    posterior, total = point.posterior, 0.0
    mixtures.sum_by_class(mixed, leader, point, posterior)
    for component in range(mixed.size[leader]):
        total += point.density[leader, component]
    for label in range(len(posterior)):
        posterior[label] /= total


@inlined
def _follow_shares(share: F64, recent: F64, posterior: F32) -> None:
    """The classes' shares move slowly, unless they have clearly changed.

    Classes that overlap are told apart by their shares too. But a class that has become rare must
    not go looking for rows among another's.
    """
    excess = -SHARE_CHANGE
    for label in range(len(share)):
        if share[label]:
            recent[label] += RECENT_RATE * (posterior[label] + LEAST_SHARE - recent[label])
            excess += (recent[label] - share[label]) ** 2 / share[label] - RECENT_RATE
    for label in range(len(share)):
        share[label] += (RECENT_RATE if excess > 0 else SHARE_RATE) * (recent[label] - share[label])


@kernel
def score(tracker: Tracker, lanes: int, point: Point, logits: F32, classes: int) -> None:
    """Write each class's logit, by its likeliest component in the leader."""
    mixed, leader = tracker.mixtures, _leader(tracker)
    log_likelihood(mixed, leader, mixed.mean, lanes, point)
    density = point.density[leader]
    greatest = density[argmax(density, mixed.size[leader])]
    for label in range(classes):
        logits[label] = LEAST_LOGIT
    for component in range(mixed.size[leader]):
        label = mixed.label[leader, component]
        logits[label] = max(logits[label], math.log(density[component] / greatest))
