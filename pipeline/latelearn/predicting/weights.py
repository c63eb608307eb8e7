"""Keeps the rows' weights to a scale that suits every model.

A weight says how much a row counts beside the others. Where negatives are sampled 1 in 10 and
weighted by 10, steps ten times as long would be noisy, and steps of the usual length would learn
the positives a tenth as fast. So a recent mean weight above 1 is scaled to its square root.
"""

import numpy as np

from latelearn.jit.arrays import F64, I64, State, copied, fill
from latelearn.jit.compiled import kernel
from latelearn.join.steps import LEARN, Steps

# The column in which waiting rows have their weights, less 1. It has no width until one is not 1.
# A second place has, likewise, a further factor by which a row counts in the scores alone.
EXTRA_WEIGHT = "extra_weight"
_SPAN = 1000.0  # labels
_HEAVIEST = 100.0  # times the mean
_LIGHTEST, _LARGEST_MEAN = 1e-6, 4.0  # once scaled
_COUNT, _MEAN = range(2)


def weights_at(column: F64, rows: I64) -> F64:
    return 1 + column[rows, 0] if column.shape[1] else np.ones(len(rows))


class Weights:
    def __init__(self) -> None:
        self._totals = np.zeros(2)

    def rescaled(self, steps: Steps) -> Steps:
        weight = np.empty(len(steps.kind))
        _rescale(self._totals, steps, weight)
        return steps._replace(weight=weight)

    def state(self) -> State:
        return copied({"totals": self._totals})

    def restore(self, state: State) -> None:
        fill({"totals": self._totals}, state)


@kernel
def _rescale(totals: F64, steps: Steps, out: F64) -> None:
    for step in range(len(out)):
        weight = min(steps.weight[step], _HEAVIEST * max(1.0, totals[_MEAN]))
        if steps.kind[step] & LEARN and np.isnan(steps.replaces[step]):
            totals[_COUNT] = min(_SPAN, totals[_COUNT] + 1)
            totals[_MEAN] += (weight - totals[_MEAN]) / totals[_COUNT]
        mean = max(1.0, totals[_MEAN])
        out[step] = max(_LIGHTEST, weight / max(np.sqrt(mean), mean / _LARGEST_MEAN))
