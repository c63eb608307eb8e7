"""Predicting with averaged weights: the later labels are, the less the latest few should count."""

from latelearn.jit.compiled import inlined, whole
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.options import Settings
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.weights import AVERAGE, LIVE, Sizes, blend

EVERY = 8  # updates
HORIZON_PER_LAG = 8.0
LONGEST_HORIZON = 500.0  # updates
# Labels that come at once leave the average unused. It is then kept for the day that they stop.
SPARE_HORIZON = 100.0
STOPPED = 50  # rows without a label


@inlined
def copy_that_predicts(learnt: Learnt, settings: Settings) -> int:
    has_stopped = settings.averaging and learnt.counts[at.SILENCE] >= STOPPED
    return AVERAGE if has_stopped or _horizon(learnt, settings) > EVERY else LIVE


@inlined
def note_lag(learnt: Learnt, updates: int) -> None:
    learnt.means[at.LAG] += at.RATE * (updates + 1e-12 - learnt.means[at.LAG])


@inlined
def keep_average(learnt: Learnt, settings: Settings, sizes: Sizes) -> None:
    if learnt.counts[at.UPDATES] % EVERY == 0:
        horizon = _horizon(learnt, settings)
        if learnt.means[at.LAG] * HORIZON_PER_LAG <= EVERY:
            horizon = min(SPARE_HORIZON, learnt.counts[at.UPDATES] / 3)
        share = EVERY / max(horizon, EVERY)
        blend(learnt.weights, whole(AVERAGE), whole(LIVE), share, sizes)


@inlined
def _horizon(learnt: Learnt, settings: Settings) -> float:
    lag: float = learnt.means[at.LAG] * settings.averaging
    return min(HORIZON_PER_LAG * lag, LONGEST_HORIZON, learnt.counts[at.UPDATES] / 8)
