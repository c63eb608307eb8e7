"""How sure the difference between two models' scores on the same rows is.

Rows close in time are alike, as in one attack, so it is whole stretches that count as independent.
Each is left out in turn (the block jackknife; Künsch, 1989).
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

CONFIDENCE = 0.95
_LEAST_STRETCHES = 10
_TIGHTEST_FROM = 1000.0  # rows: ρ below. A confidence sequence is at its best some ten times later.


class Difference(msgspec.Struct, frozen=True):
    """The model's score less the other's. It has no interval where there are too few rows."""

    value: float
    low: float | None = None
    high: float | None = None


def difference_of(
    value: float, without_each: Sequence[float], level: float = CONFIDENCE
) -> Difference:
    """For one look. `without_each` has the same difference with one stretch left out."""
    from scipy.special import stdtrit

    stretches = len(without_each)
    if stretches < _LEAST_STRETCHES or not np.isfinite(without_each).all():
        return Difference(value)
    error = math.sqrt((stretches - 1) * np.var(without_each))
    margin = float(stdtrit(stretches - 1, (1 + level) / 2)) * error
    return Difference(value, value - margin, value + margin)


def sequential_difference(value: float, without_each: Sequence[float], rows: float) -> Difference:
    """For any number of looks, as the `rows` grow: the intervals hold all together.

    This is Robbins's normal mixture (1970), which the mean of any well-behaved series obeys in the
    long run (Waudby-Smith et al., 2024). It is widened to Student's t, for the estimated variance.
    """
    growth = 1 + rows / _TIGHTEST_FROM
    squared = (1 + _TIGHTEST_FROM / rows) * math.log(growth / (1 - CONFIDENCE) ** 2)
    return difference_of(value, without_each, math.erf(math.sqrt(squared / 2)))
