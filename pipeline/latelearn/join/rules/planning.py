"""What all the rules use: steps of the plan, and actions that are scheduled for a row."""

import numpy as np

from latelearn.jit.compiled import inlined, whole
from latelearn.join import state as at
from latelearn.join.clock import TIME
from latelearn.join.queues.queue import Entry, append, find
from latelearn.join.state import JoinState, Plan
from latelearn.join.steps import FINAL, LEARN, NO_LABEL, SCORE


@inlined
def add_step(
    state: JoinState, plan: Plan, kind: int, row: int, value: float, former: float, delay: float
) -> None:
    step = state.totals[at.STEPS]
    plan.kind[step], plan.row[step], plan.delay[step] = kind, row, delay
    plan.value[step] = np.nan if value == NO_LABEL else value
    plan.former[step] = np.nan if former == NO_LABEL else former
    plan.time[step] = state.clock[TIME]
    state.totals[at.STEPS] += 1
    if kind & LEARN:
        state.rows.flags[row] |= at.LEARNT


@inlined
def final_kind(state: JoinState, row: int, flags: int) -> int:
    if state.rows.flags[row] & at.CARRIED:
        return 0
    return FINAL | SCORE if flags & at.SCORED else FINAL


@inlined
def schedule(state: JoinState, time: float, label: Entry, action: int) -> None:
    flags = whole(label.flags | action)
    key = label.key ^ np.uint64(flags & at.ACTIONS)
    append(state.scheduled, time, Entry(key, label.dated, label.value, flags))


@inlined
def find_scheduled(state: JoinState, row: int, action: int) -> int:
    return find(state.scheduled, state.rows.key[row] ^ np.uint64(action))


@inlined
def scheduled_label(state: JoinState, entry: int) -> Entry:
    """As it was before it was scheduled."""
    queue, flags = state.scheduled, whole(state.scheduled.flags[entry])
    key = queue.key[entry] ^ np.uint64(flags & at.ACTIONS)
    return Entry(key, queue.dated[entry], queue.value[entry], flags & at.LABEL_FLAGS)
