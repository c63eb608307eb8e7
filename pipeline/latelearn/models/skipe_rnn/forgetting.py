"""Clears all that is known of indices whose features are gone, so that others can have them."""

import numpy as np

from latelearn.features import scaling
from latelearn.jit.arrays import I32
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.trend_choice import restart_trends
from latelearn.models.skipe_rnn.context import TRENDS
from latelearn.models.skipe_rnn.inputs.reading import LANES, input_count
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.tracking.tracker import ABSENT
from latelearn.models.skipe_rnn.weights import clear_inputs


def forget(learnt: Learnt, indices: I32) -> None:
    counts, trend, tracked = learnt.counts, learnt.trend, learnt.tracker
    scaling.forget(learnt.scaler, indices)
    for by_index in (*learnt.flags, trend.sampled, tracked.origin, tracked.scale):
        by_index[indices] = 0
    clear_inputs(learnt.weights, learnt.structure.counts[UNITS], TRENDS + indices.astype(np.int64))
    restart_trends(learnt, np.flatnonzero(np.isin(trend.source, TRENDS + indices)))
    tracked.recent[indices[indices < LANES]] = ABSENT
    was_wide = counts[at.WIDTH] > LANES
    if not was_wide:
        learnt.memory.sketch[indices[indices < LANES]] = 0

    # The network's cost is by its highest index, so after a burst of names it narrows again.
    width = counts[at.WIDTH] = len(np.trim_zeros(learnt.scaler.seen, "b"))
    unused = np.r_[TRENDS + indices, input_count(width) : len(trend.level)]
    trend.level[unused], trend.spread[unused], trend.extent[unused] = 0, 1, 1
    is_lost = trend.source >= TRENDS + max(width, TRENDS)
    trend.source[is_lost] = np.setdiff1d(TRENDS + np.arange(TRENDS), trend.source)[: is_lost.sum()]
    learnt.memory.sketch[width:] = 0
    if was_wide:
        tracked.recent[:] = ABSENT
        if width <= LANES:
            counts[at.NEW_LABELS] = min(0, counts[at.NEW_LABELS])
