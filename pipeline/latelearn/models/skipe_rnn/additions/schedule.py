"""The step sizes: large at first, and in proportion to the inputs so that they suit any width."""

import math

import numpy as np

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.paper.network import StepSizes
from latelearn.models.skipe_rnn.state import Learnt

HIDDEN_STEP = 0.02  # divided by the usual length of the inputs
OUTPUT_STEP = 0.02
BIAS_STEP = 0.01
FIRST_BOOST = 8.0  # the first steps are longer by this many times the last
BOOST_UPDATES = 200.0  # after which half of that is left
MOST_FACTOR = 16.0  # of the boost and a row's weight together
LENT_WEIGHT = 0.5  # of a step on a lent label


@inlined
def next_step(learnt: Learnt, x: F32, count: int, weight: float) -> StepSizes:
    """Count an update on the first `count` inputs of `x`, and return its step sizes."""
    learnt.counts[at.UPDATES] += 1
    updates, means, squares = learnt.counts[at.UPDATES], learnt.means, np.float32(1)
    for i in range(count):
        squares += x[i] * x[i]
    means[at.SQUARED_LENGTH] += max(at.RATE, 1 / updates) * (squares - means[at.SQUARED_LENGTH])
    factor = min(MOST_FACTOR, (1 + FIRST_BOOST / (1 + updates / BOOST_UPDATES)) * weight)
    length = math.sqrt(means[at.SQUARED_LENGTH])
    return StepSizes(HIDDEN_STEP * factor / length, OUTPUT_STEP * factor, BIAS_STEP * factor)
