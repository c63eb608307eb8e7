"""How far out the model is on the riskiest rows that it lets pass.

Where flagged rows are declined, these are the nearest ones that still get labels. If they turn out
positive more often than was said, the declined ones would have too.
"""

import math

import numpy as np

from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined

# Fading sums over trained rows, in which each counts by its probability p: of positives, p and p².
_ACTUAL, _EXPECTED, _SQUARES = range(3)
_MEMORY, _PRIOR = 30.0, 5.0  # positives
# A model that is trained on its own answers stays as unsure as it was when it began to decline,
# since only rows that it underrates ever pass and correct it. So the odds are raised, unless
# enough rows are explored to correct it both ways.
_LEANING, _GAIN, _ENOUGH_EXPLORED = 2.3, 2.0, 0.05


def new_near_misses() -> F64:
    return np.zeros(_SQUARES + 1)


def odds_factor(sums: F64, explore: float) -> float:
    """By which to multiply a declined row's odds. It falls if too much comes to be flagged."""
    prior = _PRIOR * sums[_SQUARES] / sums[_EXPECTED] if sums[_EXPECTED] > 0 else 1.0
    ratio = (max(0.0, sums[_ACTUAL]) + prior) / (sums[_EXPECTED] + prior)
    return float(_LEANING ** max(0.0, 1 - explore / _ENOUGH_EXPLORED) * ratio**_GAIN)


@inlined
def note_label(sums: F64, probability: float, weight: float, change: int, is_first: bool) -> None:
    """`change` is 1 if the row has become a positive, -1 if it has ceased to be one, or else 0."""
    sums[_ACTUAL] += weight * probability * change
    if is_first and probability > 1e-9:
        sums[_EXPECTED] += weight * probability**2
        sums[_SQUARES] += weight * probability**3
        nearness = min(1.0, probability * sums[_EXPECTED] / sums[_SQUARES])
        kept = math.exp(-weight * probability * nearness / _MEMORY)
        for i in range(len(sums)):
            sums[i] *= kept
