"""How sure the difference between two models' scores on the same rows is.

Rows close in time are alike, as in one attack, so it is whole stretches that count as independent.
Each is left out in turn (the block jackknife; Künsch, 1989). The interval is for one look.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

CONFIDENCE = 0.95
_LEAST_STRETCHES = 10


class Difference(msgspec.Struct, frozen=True):
    """The model's score less the other's. It has no interval where there are too few rows."""

    value: float
    low: float | None = None
    high: float | None = None


def difference_of(value: float, without_each: Sequence[float]) -> Difference:
    """`without_each` has the same difference with one stretch of the rows left out."""
    from scipy.special import stdtrit

    stretches = len(without_each)
    if stretches < _LEAST_STRETCHES or not np.isfinite(without_each).all():
        return Difference(value)
    error = math.sqrt((stretches - 1) * np.var(without_each))
    margin = float(stdtrit(stretches - 1, (1 + CONFIDENCE) / 2)) * error
    return Difference(value, value - margin, value + margin)
