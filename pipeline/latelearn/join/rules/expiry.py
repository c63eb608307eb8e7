"""What becomes of a row that gets no label."""

import math

import numpy as np

from latelearn.jit.compiled import inlined, outlined, whole
from latelearn.join import state as at
from latelearn.join.queues.queue import Entry
from latelearn.join.rules.finishing import file_expired, finish, finish_unlabelled, stop_waiting
from latelearn.join.rules.planning import (
    add_step,
    final_kind,
    find_scheduled,
    scheduled_label,
)
from latelearn.join.state import JoinState, Plan, Rules
from latelearn.join.steps import LEARN


@outlined
def expire(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    """The row's window has closed."""
    held = find_scheduled(state, row, at.HELD_LABEL)
    if held >= 0:
        label, is_new = scheduled_label(state, held), not state.scheduled.flags[held] & at.TRAINED
    elif state.rows.flags[row] & at.UNKNOWN:
        label, is_new = Entry(state.rows.key[row], -np.inf, np.nan, whole(0)), False
    else:
        flags = whole(at.SCORED | at.ON_EXPIRY)
        label, is_new = Entry(state.rows.key[row], -np.inf, rules.expiry_value, flags), False
        state.totals[at.BY_AGE] += not state.rows.flags[row] & at.REREAD
    if not math.isnan(label.value):
        state.totals[at.LABELS] += is_new
        kind = final_kind(state, row, label.flags)
        kind |= LEARN * (is_new and label.value != rules.expiry_value)
        add_step(state, plan, kind, row, label.value, np.nan, np.nan)
        finish(state, rules, row, label, plan)
    elif rules.wait_grows or state.rows.flags[row] & at.UNKNOWN:
        stop_waiting(state, row)
        file_expired(state, row, label)
    else:
        finish_unlabelled(state, rules, row, plan)


@inlined
def kept_for(state: JoinState, rules: Rules) -> float:
    """How long a finished row is kept."""
    seconds: float = max(rules.kept_for, rules.kept_for_waits * state.wait[0])
    return seconds
