"""How late labels are, and whether some outcomes come sooner than others."""

import math

import numpy as np

from latelearn.jit.arrays import F64, I64, State, enlarged
from latelearn.jit.compiled import kernel
from latelearn.join.steps import Steps

DELAY_BUCKETS = (0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21600.0, 86400.0, 604800.0, 2592000.0)
_MOST_OUTCOMES = 16  # that are compared: the first classes
_SHORTEST, _PER_DOUBLING, _FINE_BUCKETS = 1.0, 4, 116  # from a second to seventeen years
_LEAST_LABELS = 100  # of an outcome
_ERRORS = 4  # standard errors that a difference must exceed


class Delays:
    """In regression the two outcomes are a label below the estimate, and one above it."""

    def __init__(self) -> None:
        self._counts, self._sum = np.zeros(len(DELAY_BUCKETS) + 1, np.int64), np.zeros(1)
        self._by_outcome: I64 = np.zeros((2, _FINE_BUCKETS), np.int64)

    def run(self, steps: Steps, delays: F64, answers: F64, classes: int) -> None:
        self._by_outcome = enlarged(self._by_outcome, min(classes, _MOST_OUTCOMES))
        _count(self._counts, self._sum, self._by_outcome, steps, delays, answers)

    def histogram(self) -> tuple[list[int], float]:
        """Labels in each of `DELAY_BUCKETS` and beyond, and the sum of their delays."""
        return self._counts.tolist(), float(self._sum[0])

    def ratio(self) -> float | None:
        """The slowest outcome's typical delay over the quickest's, less what chance explains."""
        counts = self._by_outcome[self._by_outcome.sum(axis=1) >= _LEAST_LABELS]
        if len(counts) < 2:
            return None
        labels, doublings = counts.sum(axis=1), np.arange(_FINE_BUCKETS) / _PER_DOUBLING
        means = counts @ doublings / labels
        squared_errors = (counts @ doublings**2 / labels - means**2).clip(0) / labels
        error = math.sqrt(squared_errors[means.argmax()] + squared_errors[means.argmin()])
        return float(2 ** max(0.0, np.ptp(means) - _ERRORS * error))

    def state(self) -> State:
        own = {"counts": self._counts, "sum": self._sum, "by_outcome": self._by_outcome}
        return {name: array.copy() for name, array in own.items()}

    def restore(self, state: State) -> None:
        self._counts[:], self._sum[:] = state["counts"], state["sum"]
        self._by_outcome = enlarged(state["by_outcome"].astype(np.int64), 2, _FINE_BUCKETS)

    def forget_outcomes(self) -> None:
        self._by_outcome[:] = 0


@kernel
def _count(
    counts: I64, total: F64, by_outcome: I64, steps: Steps, delays: F64, answers: F64
) -> None:
    for step in range(len(delays)):
        delay = delays[step]
        if math.isnan(delay):
            continue
        bucket = 0
        for bound in DELAY_BUCKETS:
            bucket += delay > bound
        counts[bucket] += 1
        total[0] += delay
        outcome = int(steps.label[step])
        if outcome < 0:
            outcome = int(steps.target[step] > answers[steps.row[step], 0])
        if not math.isnan(steps.target[step]) and outcome < len(by_outcome):
            fine = int(_PER_DOUBLING * math.log2(delay / _SHORTEST)) if delay > _SHORTEST else 0
            by_outcome[outcome, min(fine, _FINE_BUCKETS - 1)] += 1
