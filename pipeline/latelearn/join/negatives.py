"""When to teach a row as a negative, on a stream that labels only its positives.

Waiting for expiry would teach nothing but positives for a whole window. So every row is taught as
a negative without waiting to see, and again as a positive if its label comes (Ktena et al., 2019).
That is fair only while the two kinds of lesson keep step. Each negative is therefore as late as
one of the positives has been, which holds through a pause in the rows and at the end of a file.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined, inner

_SHORTEST, _PER_DOUBLING, _BUCKETS = 1e-6, 2, 96  # from a microsecond to nine years
_MEMORY = 4000  # positives, at which their counts are halved
_MOST_AHEAD = 1000  # negatives beyond the rows, that count against later rows
_POSITIVES, _PER_POSITIVE, _ALLOWED, _OWED, _BEGAN = range(5)


class Negatives(NamedTuple):
    delays: F64  # positives by bucket
    pacing: F64


def new_negatives() -> Negatives:
    return Negatives(np.zeros(_BUCKETS), np.array([0.0, 0.0, 0.0, 0.0, np.nan]))


def expect_positives(negatives: Negatives, share: float) -> None:
    """A trained model has learnt this share of positives, from labels whose delays are unknown."""
    negatives.pacing[_PER_POSITIVE] = 1 / share if share else 0.0


@inner
def note_positive(negatives: Negatives, delay: float) -> None:
    delays, pacing = negatives.delays, negatives.pacing
    bucket = int(_PER_DOUBLING * math.log2(max(delay, _SHORTEST) / _SHORTEST))
    delays[min(bucket, _BUCKETS - 1)] += 1
    pacing[_POSITIVES] += 1
    pacing[_ALLOWED] += pacing[_PER_POSITIVE]
    if pacing[_POSITIVES] >= _MEMORY:
        pacing[_POSITIVES] /= 2
        for bucket in range(_BUCKETS):
            delays[bucket] /= 2


@inner
def drawn_delay(negatives: Negatives, draw: float) -> float:
    """The positives' delay at the quantile `draw`."""
    below = draw * negatives.pacing[_POSITIVES]
    for bucket in range(_BUCKETS):
        count = negatives.delays[bucket]
        if below < count:
            return _SHORTEST * 2 ** ((bucket + below / count) / _PER_DOUBLING) if bucket else 0.0
        below -= count
    return 0.0


@inlined
def is_owed(negatives: Negatives, time: float, horizon: float) -> bool:
    """Take a new row. Returns whether to teach it at once, as well as when it is due.

    At first, each longer delay that is seen makes later negatives later still, and so fewer fall
    due than rows come. Until the delays are known, new rows make up the number.
    """
    pacing = negatives.pacing
    if not pacing[_BEGAN] <= time:
        pacing[_BEGAN] = time
    pacing[_OWED] = pacing[_OWED] + 1 if time < pacing[_BEGAN] + 2 * horizon else 0
    owed: bool = pacing[_OWED] > 0
    return owed


@inlined
def may_teach(negatives: Negatives, time: float, window: float) -> bool:
    """For half a window after a warm start, negatives may not outrun the share that was learnt.

    The positives of the first rows are still on their way, and nothing yet says for how long.
    """
    pacing = negatives.pacing
    pacing[_OWED] = max(pacing[_OWED] - 1, -_MOST_AHEAD)
    if not (pacing[_PER_POSITIVE] and time < pacing[_BEGAN] + window / 2):
        return True
    is_allowed: bool = pacing[_ALLOWED] >= 1
    pacing[_ALLOWED] -= is_allowed
    return is_allowed
