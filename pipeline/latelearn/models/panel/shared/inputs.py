"""Turns a row into the inputs of the linear learners and the networks.

A feature gives up to three: its scaled value, a flag for its presence, and its change, which is
how far it stands from its own recent mean. An input that is 0 is left out, and an input gets a
position among the weights only when it is first learnt from, so cost follows the data.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP, scaled
from latelearn.jit.arrays import (
    F32,
    I32,
    I64,
    check_range,
    enlarged,
)
from latelearn.jit.compiled import kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.part import Part, Sizes, Step
from latelearn.models.panel.shared.scaling import AT_ARRIVAL, AT_LABEL, Scaling, Statistics, follow

VALUE, PRESENCE, CHANGE = range(3)
KINDS = 3
BIAS = 0  # the position of the constant input
_WANDERING = 0.95  # a change is an input if its variance is below this share of the value's


class Positions(NamedTuple):
    position: I32  # [index, kind]; 0 while there is none
    used: I64  # [1]


class Row(NamedTuple):
    """Scratch: the inputs of the row in hand."""

    size: I64  # [1]
    position: I32
    kind: I32
    value: F32


class Inputs(Part):
    """An evicted index keeps its positions, for whichever feature comes to have it."""

    learnt: Positions

    def build(self) -> None:
        self._scaling = self.panel.need(Scaling)
        self.learnt = Positions(np.zeros((0, KINDS), np.int32), np.array([BIAS + 1]))

    def resize(self, sizes: Sizes) -> None:
        self.learnt = self.learnt._replace(position=enlarged(self.learnt.position, sizes.indices))
        self.most = most = KINDS * sizes.indices + 1
        positions, kinds = np.zeros((2, most), np.int32)
        self.row = Row(np.zeros(1, np.int64), positions, kinds, np.zeros(most, np.float32))

    def calls(self) -> dict[int, Call]:
        call = _expand, self.learnt, self._scaling.learnt, self.row
        return {PREDICT: (*call, AT_ARRIVAL), LEARN: (*call, AT_LABEL)}

    def check(self) -> None:
        taken = int(np.count_nonzero(self.learnt.position))
        check_range("used", self.used, taken + 2, taken + 1)
        check_range("position", self.learnt.position, self.used)

    @property
    def used(self) -> int:
        return int(self.learnt.used[0])

    def positions_of(self, indices: I32) -> I32:
        positions = self.learnt.position[indices]
        return np.extract(positions != BIAS, positions)


@kernel
def _expand(step: Step, own: Positions, statistics: Statistics, out: Row, when: int) -> bool:
    """Only a label changes anything."""
    scaler, rows, size = statistics.scaler, step.rows, 1
    out.position[0], out.kind[0], out.value[0] = BIAS, VALUE, 1.0
    for entry in range(len(step.indices)):
        index, value = step.indices[entry], step.values[entry]
        seen, scale = scaler.seen[index], scaler.scale[index]
        if seen == 0:
            continue
        change = (value - statistics.recent[index, when]) * scale
        wanders = statistics.changes[index] < _WANDERING * scaler.squares[index] and 2 * seen > rows
        by_kind = (
            scaled(scaler, index, value) if scale > 0 else 0.0,
            math.sqrt(1.0 - seen / rows) if seen < rows else 0.0,  # no news if it is always there
            min(CLIP, max(-CLIP, change)) if wanders and not math.isnan(change) else 0.0,
        )
        for kind in range(KINDS):
            if abs(by_kind[kind]) < 1e-4:
                continue
            if when == AT_LABEL and own.position[index, kind] == 0:
                own.position[index, kind] = own.used[0]
                own.used[0] += 1
            out.position[size], out.kind[size] = own.position[index, kind], kind
            out.value[size] = by_kind[kind]
            size += own.position[index, kind] != 0
        if when == AT_LABEL:
            follow(statistics, index, when, value)
    out.size[0] = size
    return False
