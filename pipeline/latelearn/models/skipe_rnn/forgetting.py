"""Clears all that is known of slots whose features are gone, so that others can have them."""

import numpy as np

from latelearn.features import scaling
from latelearn.jit.arrays import I32
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.inputs import LANES, input_count
from latelearn.models.skipe_rnn.additions.trend_choice import restart_trends
from latelearn.models.skipe_rnn.memo import TRENDS
from latelearn.models.skipe_rnn.paper.structure import UNITS
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.tracking.tracker import ABSENT
from latelearn.models.skipe_rnn.weights import clear_inputs


def forget(learnt: Learnt, slots: I32) -> None:
    counts, trend, tracked = learnt.counts, learnt.trend, learnt.tracker
    scaling.forget(learnt.scaler, slots)
    for by_slot in (*learnt.flags, trend.sampled, tracked.origin, tracked.scale):
        by_slot[slots] = 0
    clear_inputs(learnt.weights, learnt.structure.counts[UNITS], TRENDS + slots.astype(np.int64))
    restart_trends(learnt, np.flatnonzero(np.isin(trend.source, TRENDS + slots)))
    tracked.recent[slots[slots < LANES]] = ABSENT
    was_wide = counts[at.WIDTH] > LANES
    if not was_wide:
        learnt.memory.sketch[slots[slots < LANES]] = 0

    # The network's cost is by its highest slot, so after a burst of names it narrows again.
    width = counts[at.WIDTH] = len(np.trim_zeros(learnt.scaler.seen, "b"))
    unused = np.r_[TRENDS + slots, input_count(width) : len(trend.level)]
    trend.level[unused], trend.spread[unused], trend.extent[unused] = 0, 1, 1
    is_lost = trend.source >= TRENDS + max(width, TRENDS)
    trend.source[is_lost] = np.setdiff1d(TRENDS + np.arange(TRENDS), trend.source)[: is_lost.sum()]
    learnt.memory.sketch[width:] = 0
    if was_wide:
        tracked.recent[:] = ABSENT
        if width <= LANES:
            counts[at.NEW_LABELS] = min(0, counts[at.NEW_LABELS])
