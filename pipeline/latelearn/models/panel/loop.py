"""Takes the panel's parts through a batch of steps. It knows none of them."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I64, U8
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, kernel, whole
from latelearn.jit.indirect import caller
from latelearn.jit.prefetch import prefetch
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.panel.combiners.sleep import sits_out
from latelearn.models.panel.contexts import Layout, pack, unpack
from latelearn.models.panel.part import CLASSES, ROWS, SERIAL, Step, serial_of

PHASES = PREDICT, OBSERVE, LEARN
_ROW = (np.zeros(0, kind) for kind in ("i4", "f8", "u8", "f4", "f4", "f8"))
ANY_STEP = Step._make((0, *_ROW, 0, 0, 0, 0, 0.0, 0.0, 0.0, 0))
_call = caller(ANY_STEP)


class Calls(NamedTuple):
    table: I64  # as the linker gives it
    starts: I64  # where each phase begins in it
    member: I64  # by call: its member's place in `idle`, or -1 if it never sleeps
    idle: I64


class Contexts(NamedTuple):
    layout: Layout
    as_bytes: U8  # a view of the table's
    in_hand: F32  # that of the step's row, unpacked


@kernel
def take_steps(
    calls: Calls,
    counts: I64,
    most_tokens: int,
    is_regression: int,
    steps: Steps,
    table: Table,
    contexts: Contexts,
    first: int,
) -> int:
    """From `first`, until a part needs attention or a row has too many tokens.

    Returns the first step not taken.
    """
    layout, as_bytes, context = contexts
    for number in range(first, len(steps.kind)):
        _prefetch(table, steps.row, number)
        kind, row, target = steps.kind[number], steps.row[number], steps.target[number]
        tokens = table.token[table.token_start[row] : table.token_start[row + 1]]
        if len(tokens) > most_tokens:
            return number
        label, former, replaces = whole(-1), whole(-1), steps.replaces[number]
        if kind == LEARN:
            label = -1 if math.isnan(target) else max(0, steps.label[number])
            counts[CLASSES] = max(counts[CLASSES], label + 1)
            if not math.isnan(replaces):
                former = 0 if is_regression else int(replaces)
            if former >= counts[CLASSES]:  # another model learnt it
                former, replaces = -1, math.nan
            if label < 0 and former < 0:
                continue
        unpack(layout, table.context[row], as_bytes[row], context)
        step = by_reference(
            Step(
                number,
                table.indices[table.start[row] : table.start[row + 1]],
                table.value[table.start[row] : table.start[row + 1]],
                tokens,
                context,
                table.probabilities[row],
                table.answer[row],
                counts[ROWS],
                counts[CLASSES],
                label,
                former,
                target,
                replaces,
                steps.weight[number],
                int(label >= 0) - int(former >= 0),
            )
        )
        needs_attention = False
        serial = whole(context[SERIAL]) if kind == LEARN else serial_of(counts[ROWS])
        for phase in range(len(PHASES)):
            if kind & PHASES[phase] and (counts[CLASSES] or PHASES[phase] == OBSERVE):
                for call in range(calls.starts[phase], calls.starts[phase + 1]):
                    member = calls.member[call]
                    if member < 0 or not sits_out(calls.idle, member, serial):
                        needs_attention |= _call(calls.table[call], step)
        if kind & OBSERVE:
            context[SERIAL] = serial_of(counts[ROWS])
            counts[ROWS] += 1
        if kind != LEARN:
            pack(layout, context, counts[CLASSES], table.context[row], as_bytes[row])
        if needs_attention:
            return number + 1
    return len(steps.kind)


@inlined
def _prefetch(table: Table, rows: I64, now: int) -> None:
    """A row whose label has come has long left the processor's cache."""
    if now + 2 < len(rows):
        near, far = rows[now + 1], rows[now + 2]
        prefetch(table.start, far)
        prefetch(table.token_start, far)
        prefetch(table.context, far)
        prefetch(table.context, far + 1)
        prefetch(table.indices, table.start[near])
        prefetch(table.value, table.start[near])
        prefetch(table.value, table.start[near + 1] - 1)
        prefetch(table.token, table.token_start[near])
