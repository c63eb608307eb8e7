"""How late labels are."""

import math

import msgspec
import numpy as np

from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, State, copied
from latelearn.jit.compiled import kernel

DELAY_BUCKETS = (0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21600.0, 86400.0, 604800.0, 2592000.0)
_SHORTEST = 1.0  # second. Delays below it count as equal.


class ClassDelay(msgspec.Struct, frozen=True):
    """The seconds within which a class's labels come, allowing for the rows that still wait."""

    label: Label  # in regression "low" or "high"
    median: float
    ninth_decile: float


def delay_ratio(delays: list[ClassDelay]) -> float | None:
    """The slowest class's median over the quickest's."""
    medians = [max(delay.median, _SHORTEST) for delay in delays]
    return max(medians) / min(medians) if len(medians) > 1 else None


class Delays:
    def __init__(self) -> None:
        self._counts, self._sum = np.zeros(len(DELAY_BUCKETS) + 1, np.int64), np.zeros(1)

    def run(self, delays: F64) -> None:
        """NaN stands for no label."""
        _count(self._counts, self._sum, delays)

    def histogram(self) -> tuple[list[int], float]:
        """Labels in each of `DELAY_BUCKETS` and beyond, and the sum of their delays."""
        return self._counts.tolist(), float(self._sum[0])

    def state(self) -> State:
        return copied({"counts": self._counts, "sum": self._sum})

    def restore(self, state: State) -> None:
        self._counts[:], self._sum[:] = state["counts"], state["sum"]


@kernel
def _count(counts: I64, total: F64, delays: F64) -> None:
    for delay in delays:
        if not math.isnan(delay):
            bucket = 0
            for bound in DELAY_BUCKETS:
                bucket += delay > bound
            counts[bucket] += 1
            total[0] += delay
