"""Gives the trends to the features whose trends say most about the label.

This happens at most once in 256 labels, so it is plain numpy, and both backends use it.
"""

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import TRENDS
from latelearn.models.skipe_rnn.inputs import trends
from latelearn.models.skipe_rnn.options import Settings
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.weights import clear_inputs

EVERY = 256  # labels between choices,
INDICES = 128  # and as many again for each so many indices, which are then sampled less often
FIRST_CHOICES, SLOWING = 16, 8  # after so many choices, they come this many times less often
WANDERING = 0.01  # the merit of a feature that has a trend at all, as a share of variance explained
MARGIN = 1.5  # times the merit of the feature that loses its trend,
LEAST_MERIT = 0.002  # plus this
MOST_SAMPLES = 2000  # of an index, beyond which the older fade


def wants_choice(counts: I64, settings: Settings) -> bool:
    if not settings.trends or counts[at.WIDTH] <= TRENDS:
        return False
    labels, every = counts[at.LABELS], EVERY * (1 + counts[at.WIDTH] // INDICES)
    return bool(labels % (every if labels < FIRST_CHOICES * every else SLOWING * every) == 0)


should_choose = inlined(wants_choice)


def choose_trends(learnt: Learnt) -> None:
    trend, (width, classes) = learnt.trend, learnt.counts[[at.WIDTH, at.CLASSES]]
    sampled = trend.sampled[:width, :classes]
    merit = WANDERING * (trends.GATE_SLOPE * (1 - trend.spread / trend.extent)).clip(0, 1)
    merit[TRENDS : TRENDS + width] += _variance_explained(sampled)
    sampled[sampled[:, :, trends.COUNT].sum(axis=1) > MOST_SAMPLES] /= 2
    others = np.setdiff1d(TRENDS + np.arange(width), trend.source, assume_unique=True)
    best = others[np.argsort(-merit[others], kind="stable")[:TRENDS]]
    worst = np.argsort(merit[trend.source], kind="stable")[: len(best)]
    wins = merit[best] > MARGIN * merit[trend.source[worst]] + LEAST_MERIT
    trend.source[worst[wins]] = best[wins]
    restart_trends(learnt, worst[wins])


def restart_trends(learnt: Learnt, which: I64) -> None:
    learnt.trend.since[which] = learnt.counts[at.ROWS]
    clear_inputs(learnt.weights, learnt.structure.counts[UNITS], which)


def _variance_explained(sampled: F32) -> F64:
    """By index: the share of its trend's variance that lies between classes, less chance's."""
    counts, sums, squares = np.moveaxis(sampled.astype(np.float64), 2, 0)
    count = counts.sum(axis=1).clip(1)
    common = sums.sum(axis=1) ** 2 / count
    between = (sums**2 / counts.clip(1e-9)).sum(axis=1) - common
    share = between / (squares.sum(axis=1) - common + 1)
    explained: F64 = (share - 2 * np.count_nonzero(counts, axis=1) / count).clip(0)
    return explained
