"""Turns a row into the inputs of the linear learners and the networks.

A feature gives up to three: its scaled value, a flag for its presence, and its change, which is
how far it stands from its own recent mean. An input that is 0 is left out, and an input gets a
place among the weights only when it is first learnt from, so cost and size follow the data.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP, Scaler, fitted, forget, new_scaler, observe, scaled
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, I64, capacity, enlarged
from latelearn.jit.compiled import inlined

VALUE, PRESENCE, CHANGE = range(3)
KINDS = 3
BIAS = 0  # the place of the constant input
# A row's change must be the same when it is learnt as when it was predicted. So there is a second
# recent mean, which moves with the labels and passes through the same values, later.
AT_ARRIVAL, AT_LABEL = range(2)
_RECENT_ROWS = 32
_WANDERING = 0.95  # a change is an input if its variance is below this share of the value's
_ROWS, _PLACES = range(2)


class Inputs(NamedTuple):
    scaler: Scaler
    recent: F64  # [index, AT_ARRIVAL or AT_LABEL]
    changes: F64  # by index: the sum of the squared changes
    place: I32  # [index, kind]; 0 while there is none
    totals: I64


class Row(NamedTuple):
    """Scratch: the inputs of the row in hand."""

    place: I32
    kind: I32
    value: F32


def new_inputs() -> Inputs:
    places = np.zeros((0, KINDS), np.int32)
    return Inputs(new_scaler(), np.zeros((0, 2)), np.zeros(0), places, np.array([0, BIAS + 1]))


def fitted_inputs(inputs: Inputs, schema: Schema) -> Inputs:
    indices = capacity(len(schema.columns))
    recent, place = enlarged(inputs.recent, indices, fill=np.nan), enlarged(inputs.place, indices)
    return Inputs(
        fitted(inputs.scaler, schema),
        recent,
        enlarged(inputs.changes, indices),
        place,
        inputs.totals,
    )


def forget_inputs(inputs: Inputs, indices: I32) -> None:
    """The indices keep their places, for whichever features come to have them."""
    forget(inputs.scaler, indices)
    inputs.recent[indices], inputs.changes[indices] = np.nan, 0


def most_places(indices: int) -> int:
    return KINDS * capacity(indices) + 1


def new_row(indices: int) -> Row:
    size = most_places(indices)
    return Row(np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.float32))


def places_used(inputs: Inputs) -> int:
    return int(inputs.totals[_PLACES])


@inlined
def _tamed(scaler: Scaler, index: int, value: float) -> float:
    """An outlier is drawn in, as the scaler does for its own statistics."""
    mean, limit = scaler.mean[index], scaler.limit[index]
    return min(mean + limit, max(mean - limit, value)) if limit > 0 else value


@inlined
def _follow(inputs: Inputs, index: int, when: int, value: float) -> None:
    value = _tamed(inputs.scaler, index, value)
    mean = inputs.recent[index, when]
    moved = _tamed(inputs.scaler, index, mean + (value - mean) / _RECENT_ROWS)
    inputs.recent[index, when] = moved if abs(value - mean) > 1e-200 else value  # NaN, or denormal


@inlined
def observe_row(inputs: Inputs, table: Table, row: int) -> None:
    inputs.totals[_ROWS] += 1
    for entry in range(table.start[row], table.start[row + 1]):
        index, value = table.indices[entry], table.value[entry]
        if inputs.scaler.seen[index] > 0:
            change = _tamed(inputs.scaler, index, value) - inputs.recent[index, AT_ARRIVAL]
            inputs.changes[index] += change**2
        observe(inputs.scaler, index, value)
        if inputs.scaler.weight[index] == 1:  # its statistics have begun afresh
            inputs.changes[index], inputs.recent[index, AT_ARRIVAL] = 0.0, value
        _follow(inputs, index, AT_ARRIVAL, value)


@inlined
def expand(inputs: Inputs, table: Table, row: int, learning: bool, out: Row) -> int:
    """Write a row's inputs, and return their number. Only `learning` changes anything."""
    scaler, rows, when = inputs.scaler, inputs.totals[_ROWS], AT_LABEL if learning else AT_ARRIVAL
    out.place[0], out.kind[0], out.value[0] = BIAS, VALUE, 1.0
    size = 1
    for entry in range(table.start[row], table.start[row + 1]):
        index, value = table.indices[entry], table.value[entry]
        seen, scale = scaler.seen[index], scaler.scale[index]
        if seen == 0:
            continue
        change = (value - inputs.recent[index, when]) * scale
        wanders = inputs.changes[index] < _WANDERING * scaler.squares[index] and 2 * seen > rows
        by_kind = (
            scaled(scaler, index, value) if scale > 0 else 0.0,
            math.sqrt(1.0 - seen / rows) if seen < rows else 0.0,  # no news if it is always there
            min(CLIP, max(-CLIP, change)) if wanders and not math.isnan(change) else 0.0,
        )
        for kind in range(KINDS):
            if abs(by_kind[kind]) < 1e-4:
                continue
            if learning and inputs.place[index, kind] == 0:
                inputs.place[index, kind] = inputs.totals[_PLACES]
                inputs.totals[_PLACES] += 1
            out.place[size], out.kind[size] = inputs.place[index, kind], kind
            out.value[size] = by_kind[kind]
            size += inputs.place[index, kind] != 0
        if learning:
            _follow(inputs, index, when, value)
    return size
