"""Takes the panel's parts through a batch of steps. It knows none of them."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table
from latelearn.jit.arrays import F32, I64, U8
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import kernel, whole
from latelearn.jit.indirect import caller
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.panel.contexts import Layout, pack, unpack
from latelearn.models.panel.part import CLASSES, ROWS, SERIAL, Step

PHASES = PREDICT, OBSERVE, LEARN
_ROW = (np.zeros(0, kind) for kind in ("i4", "f8", "u8", "f4", "f4", "f8"))
ANY_STEP = Step._make((0, *_ROW, 0, 0, 0, 0, 0.0, 0.0, 0.0, 0))
_SERIALS = 2**24 - 1  # as many as a float32 tells apart
_call = caller(ANY_STEP)


class Contexts(NamedTuple):
    layout: Layout
    as_bytes: U8  # a view of the table's
    in_hand: F32  # that of the step's row, unpacked


@kernel
def take_steps(
    calls: I64,
    starts: I64,
    counts: I64,
    most_tokens: int,
    is_regression: int,
    steps: Steps,
    table: Table,
    contexts: Contexts,
    first: int,
) -> int:
    """From `first`, until a part needs attention or a row has too many tokens.

    Returns the first step not taken. `starts` says where each phase begins among the `calls`.
    """
    layout, as_bytes, context = contexts
    for number in range(first, len(steps.kind)):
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
        for phase in range(len(PHASES)):
            if kind & PHASES[phase] and (counts[CLASSES] or PHASES[phase] == OBSERVE):
                for call in range(starts[phase], starts[phase + 1]):
                    needs_attention |= _call(calls[call], step)
        if kind & OBSERVE:
            context[SERIAL] = counts[ROWS] % _SERIALS + 1
            counts[ROWS] += 1
        if kind != LEARN:
            pack(layout, context, counts[CLASSES], table.context[row], as_bytes[row])
        if needs_attention:
            return number + 1
    return len(steps.kind)
