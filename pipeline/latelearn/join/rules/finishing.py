"""How a row stops waiting, and what is kept of it for how long."""

import numpy as np

from latelearn.jit.compiled import inlined, outlined, whole
from latelearn.join import state as at
from latelearn.join.clock import TIME
from latelearn.join.queues.queue import LIVE, Entry, append, find, oldest, remove
from latelearn.join.rules.planning import add_step, find_scheduled
from latelearn.join.rules.repeats import NO_LABEL_TAG, remember_id, tag_of
from latelearn.join.state import JoinState, Plan, Rules
from latelearn.join.steps import GONE


@inlined
def is_over(rules: Rules, rows: int, values: int) -> bool:
    return rows > rules.max_waiting or values + rows * rules.values_per_row > rules.max_values


@inlined
def size_of(state: JoinState, row: int) -> int:
    return int(state.rows.value[row])


@inlined
def finish(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    stop_waiting(state, row)
    file_finished(state, rules, row, label, plan)


@inlined
def finish_unlabelled(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    finish(
        state, rules, row, Entry(state.rows.key[row], -np.inf, np.nan, whole(at.UNLABELLED)), plan
    )


@outlined
def file_finished(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    """Note how a row has ended, and keep it for a correction if it may have one."""
    finished, totals, flags = state.finished, state.totals, label.flags
    if flags & at.UNLABELLED or size_of(state, row) > rules.widest_kept:
        remove_row(state, row, plan)
        if state.rows.flags[row] & at.BY_POSITION:
            return
    else:
        totals[at.KEPT_VALUES] += size_of(state, row)
        flags |= at.KEPT
    append(finished, state.clock[TIME], Entry(label.key, label.dated, label.value, whole(flags)))
    while finished.marks[LIVE] > rules.kept_rows or is_over(
        rules, 0, totals[at.KEPT_VALUES] + _kept(state) * rules.values_per_row
    ):
        forget_finished(state, rules, oldest(finished), plan)


@inlined
def file_expired(state: JoinState, row: int, label: Entry) -> None:
    """Keep a row that has no label, in case one still comes."""
    append(state.expired, state.clock[TIME], label)
    state.totals[at.EXPIRED_VALUES] += size_of(state, row)


@inlined
def take_finished(state: JoinState, entry: int, row: int) -> None:
    """Its row stays, to be filed anew."""
    remove(state.finished, entry)
    state.totals[at.KEPT_VALUES] -= size_of(state, row)


@inlined
def take_expired(state: JoinState, entry: int, row: int) -> None:
    remove(state.expired, entry)
    state.totals[at.EXPIRED_VALUES] -= size_of(state, row)


@outlined
def forget_finished(state: JoinState, rules: Rules, entry: int, plan: Plan) -> None:
    finished, key = state.finished, state.finished.key[entry]
    if finished.flags[entry] & at.KEPT:
        row = find(state.rows, key)
        take_finished(state, entry, row)
        remove_row(state, row, plan)
        if state.rows.flags[row] & at.BY_POSITION:
            return
    else:
        remove(finished, entry)
    has_label = not finished.flags[entry] & (at.UNLABELLED | at.ON_EXPIRY)
    tag = tag_of(finished.value[entry]) if has_label else NO_LABEL_TAG
    remember_id(state, rules, key, whole(tag), finished.time[entry])


@outlined
def forget_expired(state: JoinState, rules: Rules, entry: int, plan: Plan) -> None:
    key = state.expired.key[entry]
    row = find(state.rows, key)
    take_expired(state, entry, row)
    remove_row(state, row, plan)
    if not state.rows.flags[row] & at.BY_POSITION:
        remember_id(state, rules, key, whole(NO_LABEL_TAG), state.expired.time[entry])


@outlined
def stop_waiting(state: JoinState, row: int) -> None:
    state.is_waiting[row] = False
    state.totals[at.WAITING] -= 1
    state.totals[at.UNKNOWN_NOW] -= state.rows.flags[row] & at.UNKNOWN != 0
    state.totals[at.WAITING_VALUES] -= size_of(state, row)
    entry = find_scheduled(state, row, at.HELD_LABEL)
    if entry >= 0:
        remove(state.scheduled, entry)
        state.totals[at.HELD_NOW] -= 1


@outlined
def remove_row(state: JoinState, row: int, plan: Plan) -> None:
    remove(state.rows, row)
    if not state.rows.flags[row] & at.LEARNT:
        add_step(state, plan, whole(GONE), row, np.nan, np.nan, np.nan)


@inlined
def _kept(state: JoinState) -> int:
    kept: int = state.rows.marks[LIVE] - state.totals[at.WAITING] - state.expired.marks[LIVE]
    return kept
