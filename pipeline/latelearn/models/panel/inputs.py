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
    recent: F64  # [slot, AT_ARRIVAL or AT_LABEL]
    changes: F64  # by slot: the sum of the squared changes
    place: I32  # [slot, kind]; 0 while there is none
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
    slots = capacity(len(schema.columns))
    recent, place = enlarged(inputs.recent, slots, fill=np.nan), enlarged(inputs.place, slots)
    return Inputs(
        fitted(inputs.scaler, schema), recent, enlarged(inputs.changes, slots), place, inputs.totals
    )


def forget_inputs(inputs: Inputs, slots: I32) -> None:
    """The slots keep their places, for whichever features come to have them."""
    forget(inputs.scaler, slots)
    inputs.recent[slots], inputs.changes[slots] = np.nan, 0


def most_places(slots: int) -> int:
    return KINDS * capacity(slots) + 1


def new_row(slots: int) -> Row:
    size = most_places(slots)
    return Row(np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.float32))


def places_used(inputs: Inputs) -> int:
    return int(inputs.totals[_PLACES])


@inlined
def _tamed(scaler: Scaler, slot: int, value: float) -> float:
    """An outlier is drawn in, as the scaler does for its own statistics."""
    mean, limit = scaler.mean[slot], scaler.limit[slot]
    return min(mean + limit, max(mean - limit, value)) if limit > 0 else value


@inlined
def _follow(inputs: Inputs, slot: int, when: int, value: float) -> None:
    value = _tamed(inputs.scaler, slot, value)
    mean = inputs.recent[slot, when]
    moved = _tamed(inputs.scaler, slot, mean + (value - mean) / _RECENT_ROWS)
    inputs.recent[slot, when] = moved if abs(value - mean) > 1e-200 else value  # NaN, or denormal


@inlined
def observe_row(inputs: Inputs, table: Table, row: int) -> None:
    inputs.totals[_ROWS] += 1
    for entry in range(table.start[row], table.start[row + 1]):
        slot, value = table.slot[entry], table.value[entry]
        if inputs.scaler.seen[slot] > 0:
            change = _tamed(inputs.scaler, slot, value) - inputs.recent[slot, AT_ARRIVAL]
            inputs.changes[slot] += change**2
        observe(inputs.scaler, slot, value)
        if inputs.scaler.weight[slot] == 1:  # its statistics have begun afresh
            inputs.changes[slot], inputs.recent[slot, AT_ARRIVAL] = 0.0, value
        _follow(inputs, slot, AT_ARRIVAL, value)


@inlined
def expand(inputs: Inputs, table: Table, row: int, learning: bool, out: Row) -> int:
    """Write a row's inputs, and return their number. Only `learning` changes anything."""
    scaler, rows, when = inputs.scaler, inputs.totals[_ROWS], AT_LABEL if learning else AT_ARRIVAL
    out.place[0], out.kind[0], out.value[0] = BIAS, VALUE, 1.0
    size = 1
    for entry in range(table.start[row], table.start[row + 1]):
        slot, value = table.slot[entry], table.value[entry]
        seen, scale = scaler.seen[slot], scaler.scale[slot]
        if seen == 0:
            continue
        change = (value - inputs.recent[slot, when]) * scale
        wanders = inputs.changes[slot] < _WANDERING * scaler.squares[slot] and 2 * seen > rows
        by_kind = (
            scaled(scaler, slot, value) if scale > 0 else 0.0,
            math.sqrt(1.0 - seen / rows) if seen < rows else 0.0,  # no news if it is always there
            min(CLIP, max(-CLIP, change)) if wanders and not math.isnan(change) else 0.0,
        )
        for kind in range(KINDS):
            if abs(by_kind[kind]) < 1e-4:
                continue
            if learning and inputs.place[slot, kind] == 0:
                inputs.place[slot, kind] = inputs.totals[_PLACES]
                inputs.totals[_PLACES] += 1
            out.place[size], out.kind[size] = inputs.place[slot, kind], kind
            out.value[size] = by_kind[kind]
            size += inputs.place[slot, kind] != 0
        if learning:
            _follow(inputs, slot, when, value)
    return size
