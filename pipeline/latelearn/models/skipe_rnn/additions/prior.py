"""A softmax over one class has no gradient, so the labels before the second class train nothing.

Where positives are rare there are thousands of them, and the first positive would get even odds.
"""

import math

from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.state import Learnt
from latelearn.models.skipe_rnn.weights import COPIES

LEAST_ODDS = 16  # a shorter run of one class may be chance, and the first steps soon make it up
MOST_ODDS = 500  # so that the second class is still learnt quickly if it proves common


@inlined
def admit_class(learnt: Learnt, label: int) -> None:
    """Count the classes. When the second comes, give the first the odds that it has earned."""
    counts = learnt.counts
    if counts[at.CLASSES] == 1 and label > 0 and counts[at.LABELS] >= LEAST_ODDS:
        for copy in range(COPIES):
            learnt.weights.output_bias[copy, 0] += math.log(min(counts[at.LABELS], MOST_ODDS))
    counts[at.CLASSES] = max(counts[at.CLASSES], label + 1)
