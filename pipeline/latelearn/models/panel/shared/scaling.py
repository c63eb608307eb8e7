"""Each index's running statistics: the scaler's, and how far its values wander."""

from typing import NamedTuple

import numpy as np

from latelearn.features import scaling
from latelearn.features.scaling import Scaler, observe
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I32, enlarged
from latelearn.jit.compiled import inlined, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import OBSERVE, Steps
from latelearn.models.panel.part import Part, Sizes, Step

# A row's change must be the same when it is learnt as when it was predicted. So there is a second
# recent mean, which moves with the labels and passes through the same values, later.
AT_ARRIVAL, AT_LABEL = range(2)
_RECENT_ROWS = 32


class Statistics(NamedTuple):
    scaler: Scaler
    recent: F64  # [index, AT_ARRIVAL or AT_LABEL]
    changes: F64  # by index: the sum of the squared distances from the recent mean


class Scaling(Part):
    learnt: Statistics

    def build(self) -> None:
        self.learnt = Statistics(scaling.new_scaler(), np.zeros((0, 2)), np.zeros(0))

    def resize(self, sizes: Sizes) -> None:
        scaler, recent, changes = self.learnt
        self.learnt = Statistics(
            Scaler(*(enlarged(array, sizes.indices) for array in scaler)),
            enlarged(recent, sizes.indices, fill=np.nan),
            enlarged(changes, sizes.indices),
        )

    def calls(self) -> dict[int, Call]:
        return {OBSERVE: (_observe, self.learnt)}

    def begin(self, steps: Steps, table: Table, schema: Schema) -> bool:
        scaling.fitted(self.learnt.scaler, schema)  # an evicted index may have a new role
        return False

    def forget(self, indices: I32) -> None:
        scaling.forget(self.learnt.scaler, indices)
        self.learnt.recent[indices], self.learnt.changes[indices] = np.nan, 0


@inlined
def _tamed(scaler: Scaler, index: int, value: float) -> float:
    """An outlier is drawn in, as the scaler does for its own statistics."""
    mean, limit = scaler.mean[index], scaler.limit[index]
    return min(mean + limit, max(mean - limit, value)) if limit > 0 else value


@inlined
def follow(own: Statistics, index: int, when: int, value: float) -> None:
    value, mean = _tamed(own.scaler, index, value), own.recent[index, when]
    moved = _tamed(own.scaler, index, mean + (value - mean) / _RECENT_ROWS)
    own.recent[index, when] = moved if abs(value - mean) > 1e-200 else value  # NaN, or denormal


@kernel
def _observe(step: Step, own: Statistics) -> bool:
    scaler = own.scaler
    for entry in range(len(step.indices)):
        index, value = step.indices[entry], step.values[entry]
        if scaler.seen[index] > 0:
            own.changes[index] += (
                _tamed(scaler, index, value) - own.recent[index, AT_ARRIVAL]
            ) ** 2
        observe(scaler, index, value)
        if scaler.weight[index] == 1:  # its statistics have begun afresh
            own.changes[index], own.recent[index, AT_ARRIVAL] = 0.0, value
        follow(own, index, AT_ARRIVAL, value)
    return False
