"""The join's kernel, which takes each row and label in turn."""

import math

import numpy as np

from latelearn.jit.arrays import U64
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, kernel, outlined, whole
from latelearn.jit.hash_table import prefetch_keys
from latelearn.join import state as at
from latelearn.join.clock import TIME, Tolerance, note_ahead, tick
from latelearn.join.merge import AHEAD, LABEL
from latelearn.join.queues import heap
from latelearn.join.queues.queue import HEAD, SIZE, Entry, append, entry_at, find, remove
from latelearn.join.rules import finishing
from latelearn.join.rules.due import is_anything_due, run_due, run_scheduled
from latelearn.join.rules.labels import meet, take_label
from latelearn.join.rules.planning import add_step, schedule
from latelearn.join.rules.repeats import is_in_model, is_repeated_row
from latelearn.join.rules.sampling import admit_by_lot, draw_of, is_full, make_room
from latelearn.join.state import Events, JoinState, Plan, Rules
from latelearn.join.steps import ARRIVE, NO_LABEL, PREDICT, REPEAT


@kernel
def join(
    whole_state: JoinState, all_rules: Rules, all_events: Events, is_idle: bool, whole_plan: Plan
) -> int:
    """Fill `plan` and return its length. Room must have been reserved.

    A repeat does not join the queue of rows: the first one's row is -1, the next one's -2.
    With `is_idle`, no row is coming, so labels that came ahead of their time need wait no longer.
    """
    state, rules = by_reference(whole_state), by_reference(all_rules)
    events, plan = by_reference(all_events), by_reference(whole_plan)
    state.totals[at.STEPS] = state.totals[at.REPEATS_NOW] = rows = labels = whole(0)
    for event in events.order:
        is_ahead = event & AHEAD != 0
        if event & LABEL:
            _prefetch(state, events.label_key, labels)
            if not math.isnan(events.label_value[labels]):
                _receive_label(state, rules, events, labels, is_ahead, plan)
            labels += 1
        else:
            _prefetch(state, events.row_key, rows)
            _receive_row(state, rules, events, rows, is_ahead, plan)
            rows += 1
    if is_idle and state.totals[at.DEFERRED_NOW]:
        for entry in range(state.scheduled.marks[SIZE]):
            if state.scheduled.alive[entry] and state.scheduled.flags[entry] & at.DEFERRED_LABEL:
                run_scheduled(state, rules, entry, plan)
    steps: int = state.totals[at.STEPS]
    return steps


@outlined
def _prefetch(state: JoinState, coming: U64, now: int) -> None:
    ids, finished = state.ids, state.finished
    prefetch_keys(state.rows.lookup, state.rows.key, coming, now)
    prefetch_keys(finished.lookup, finished.key, coming, now)
    prefetch_keys(ids.lookup, ids.keys, coming, now)
    prefetch_keys(ids.lookup, ids.keys, finished.key, finished.marks[HEAD])
    prefetch_keys(state.rows.lookup, state.rows.key, finished.key, finished.marks[HEAD])


@inlined
def _tolerance(state: JoinState, rules: Rules) -> Tolerance:
    return Tolerance(rules.tolerance, state.wait[0], rules.now)


@outlined
def _receive_row(
    state: JoinState, rules: Rules, events: Events, i: int, is_ahead: bool, plan: Plan
) -> None:
    key, time, totals = events.row_key[i], events.row_time[i], state.totals
    totals[at.ROWS] += 1
    if is_repeated_row(state, key, time):
        totals[at.ROWS_REPEATED] += 1
        totals[at.REPEATS_NOW] += 1
        add_step(state, plan, PREDICT | REPEAT, -totals[at.REPEATS_NOW], np.nan, np.nan, np.nan)
        return
    if is_ahead:
        note_ahead(state.clock, time, _tolerance(state, rules))
    else:
        totals[at.OFF_CLOCK] += tick(state.clock, time, True, _tolerance(state, rules))
    if is_anything_due(state, rules):
        run_due(state, rules, plan)
    if find(state.rows, key) >= 0 or find(state.finished, key) >= 0:
        _drop_namesake(state, rules, key, plan)
    kind, flags = ARRIVE, 0
    if is_in_model(state, time):
        totals[at.ROWS_REPEATED] += 1
        kind, flags = PREDICT | REPEAT, at.CARRIED | at.REREAD
    row = append(state.rows, events.row_due[i], Entry(key, time, events.row_size[i], whole(flags)))
    add_step(state, plan, kind, row, np.nan, np.nan, np.nan)
    _start_waiting(state, rules, row, plan)


@outlined
def _start_waiting(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    key, totals = state.rows.key[row], state.totals
    state.is_waiting[row] = True
    totals[at.WAITING] += 1
    totals[at.WAITING_VALUES] += finishing.size_of(state, row)
    if len(state.by_draw.rank):
        heap.push(state.by_draw, -draw_of(key), row)
    if state.sample_share[0] < 1:
        admit_by_lot(state, rules, row, plan)
    entry = find(state.early, key)
    if entry >= 0 and state.is_waiting[row]:
        remove(state.early, entry)
        totals[at.EARLY] += 1
        meet(state, rules, row, entry_at(state.early, entry), plan)
    if is_full(state, rules):
        make_room(state, rules, plan)


@outlined
def _drop_namesake(state: JoinState, rules: Rules, key: np.uint64, plan: Plan) -> None:
    """An earlier row had the id that a new one now takes."""
    row, expired = find(state.rows, key), find(state.expired, key)
    if row >= 0 and state.is_waiting[row]:
        state.totals[at.REPLACED] += 1
        finishing.stop_waiting(state, row)
        finishing.remove_row(state, row, plan)
    elif expired >= 0:
        finishing.forget_expired(state, rules, expired, plan)
    else:
        finishing.forget_finished(state, rules, find(state.finished, key), plan)


@outlined
def _receive_label(
    state: JoinState, rules: Rules, events: Events, i: int, is_ahead: bool, plan: Plan
) -> None:
    time, value, flags = events.label_time[i], events.label_value[i], whole(events.label_flags[i])
    if value == NO_LABEL and not (flags & at.UNKNOWN or math.isnan(rules.expiry_value)):
        value = rules.expiry_value  # where only positives have a label, to have none is a label
    label = Entry(events.label_key[i], time, value, flags)
    if is_ahead and time >= state.clock[TIME]:
        state.totals[at.DEFERRED] += 1
        state.totals[at.DEFERRED_NOW] += 1
        schedule(state, time, label, whole(at.DEFERRED_LABEL))
        return
    if time > state.clock[TIME]:  # a label may well be dated like its row, long ago
        state.totals[at.OFF_CLOCK] += tick(state.clock, time, False, _tolerance(state, rules))
    if is_anything_due(state, rules):
        run_due(state, rules, plan)
    take_label(state, rules, label, plan)
