"""When to learn from lent labels. The paper always does; here they must have proved useful."""

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.context import MODE_THEN
from latelearn.models.skipe_rnn.paper.mapping import MEMORY
from latelearn.models.skipe_rnn.state import Learnt

ERROR_RATIO = 0.75  # they are trusted while they make under this share of the network's mistakes,
LEAST_GAIN = 0.01  # and this many fewer a row: where a class is rare, chance decides the ratio


@inlined
def is_trusted(learnt: Learnt, context: F32) -> bool:
    means, is_silent = learnt.means, learnt.counts[at.SILENCE] > MEMORY
    if context[MODE_THEN] == at.ANSWERING:  # while labels come, the network is the tracker's rival
        return bool(is_silent)
    most = min(ERROR_RATIO * means[at.NETWORK_ERROR], means[at.NETWORK_ERROR] - LEAST_GAIN)
    return bool(not is_silent and means[at.LENT_ERROR] < most)


@inlined
def check(learnt: Learnt, lent_right: bool, guessed_right: bool, weight: float) -> None:
    """Count a true label for or against the lent one, and the network's own guess."""
    counts, means = learnt.counts, learnt.means
    counts[at.LENT_CHECKED] += 1
    counts[at.LENT_RIGHT] += lent_right
    rate = min(1.0, weight * max(at.RATE, 1 / counts[at.LENT_CHECKED]))
    means[at.NETWORK_ERROR] += rate * (1 + 1e-12 - guessed_right - means[at.NETWORK_ERROR])
    means[at.LENT_ERROR] += rate * (1 + 1e-12 - lent_right - means[at.LENT_ERROR])
