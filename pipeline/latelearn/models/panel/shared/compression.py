"""For a median, the members learn long-tailed numbers on a scale that is logarithmic past a knee.

The median of the compressed labels is the compressed median, so nothing is lost, and the tail no
longer drags the means from which the members start. That is done if, of the first labels, one is
usually several times the next. Others are left as they are, so that a linear rule stays linear.

On that scale an overshoot is costly. Corrections all push one way when a backlog of long cases is
resolved, so they count for less while they come faster than rows do.
"""

import math

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F64, State, copied, fill
from latelearn.jit.compiled import inlined, kernel
from latelearn.join.steps import IMPUTED, LEARN, OBSERVE, PREDICT, Steps

# The knee is 0 while the first labels come, and below 0 if there is to be none.
# The labels' usual size, the usual step between two of them, and the latest are logarithms.
_KNEE, _LARGEST, _LABELS, _SIZE, _STEP, _LATEST, _CORRECTIONS = range(7)
_LEAST_LABELS, _MOST_LABELS = 32, 128  # other than 0. Later, too much would have to be unlearnt.
_LONG_STEP, _LONGEST_STEP = 1.7, 4.0  # normal labels' is at most 1.2
_RECENT_ROWS = 100.0  # over which the count of corrections fades


class Compression:
    def __init__(self) -> None:
        self._totals = np.zeros(_CORRECTIONS + 1)

    def compressed(self, steps: Steps) -> tuple[Steps, F64]:
        """With the knee and the largest label at each step, for `expand`."""
        scales = np.empty((len(steps.kind), 2))
        own = steps._replace(
            target=steps.target.copy(), replaces=steps.replaces.copy(), weight=steps.weight.copy()
        )
        _compress(self._totals, own, scales)
        return own, scales

    def expand(self, steps: Steps, table: Table, scales: F64) -> None:
        _expand(steps, table.answer, scales)

    def state(self) -> State:
        return copied({"totals": self._totals})

    def restore(self, state: State) -> None:
        fill({"totals": self._totals}, state)


@inlined
def _seek_knee(totals: F64, size: float) -> None:
    step = min(abs(size - totals[_LATEST]), _LONGEST_STEP) if totals[_LABELS] else 0.0
    totals[_LABELS], totals[_LATEST] = totals[_LABELS] + 1, size
    totals[_SIZE] += (size - totals[_SIZE]) / totals[_LABELS]
    totals[_STEP] += (step - totals[_STEP]) / totals[_LABELS]
    if totals[_LABELS] >= _LEAST_LABELS and totals[_STEP] > _LONG_STEP:
        totals[_KNEE] = math.exp(totals[_SIZE])
    elif totals[_LABELS] >= _MOST_LABELS:
        totals[_KNEE] = -1


@kernel
def _compress(totals: F64, steps: Steps, scales: F64) -> None:
    for step in range(len(steps.kind)):
        label, kind = steps.target[step], steps.kind[step]
        if kind & OBSERVE:
            totals[_CORRECTIONS] = max(1e-9, totals[_CORRECTIONS] * (1 - 1 / _RECENT_ROWS))
        if kind & LEARN and abs(label) > 1e-100:
            totals[_LARGEST] = max(totals[_LARGEST], abs(label))
            if not (totals[_KNEE] or kind & IMPUTED):
                _seek_knee(totals, math.log(abs(label)))
        knee = totals[_KNEE]
        if kind & LEARN and knee > 0:
            if not math.isnan(steps.replaces[step]):
                totals[_CORRECTIONS] += 1
                steps.weight[step] *= min(1.0, _RECENT_ROWS / totals[_CORRECTIONS]) ** 2
            steps.target[step] = knee * math.asinh(label / knee)
            steps.replaces[step] = knee * math.asinh(steps.replaces[step] / knee)
        scales[step, 0], scales[step, 1] = knee, totals[_LARGEST]


@kernel
def _expand(steps: Steps, answers: F64, scales: F64) -> None:
    for step in range(len(steps.kind)):
        row, knee, most = steps.row[step], scales[step, 0], scales[step, 1]
        if steps.kind[step] & PREDICT and knee > 0 and not math.isnan(answers[row, 0]):
            answers[row, 0] = min(most, max(-most, knee * math.sinh(answers[row, 0] / knee)))
