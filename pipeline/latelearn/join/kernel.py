"""The join's rules, compiled: merged rows and labels in, a plan of steps out.

A row waits until its label settles or it expires, and is then finished. The latest finished rows
are kept, so that a correction can still reach them. docs/labels.md has the rules in words.
"""

import math
from typing import Any

import numpy as np

from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.join import heap
from latelearn.join import state as at
from latelearn.join.clock import TIME, tick
from latelearn.join.merge import AHEAD, LABEL
from latelearn.join.negatives import drawn_delay, is_owed, may_teach, note_positive
from latelearn.join.queue import LIVE, SIZE, append, find, oldest, remove
from latelearn.join.state import Events, JoinState, Plan, Rules
from latelearn.join.steps import ARRIVE, ASSUMED, FINAL, LEARN, RESCORE, SCORE

_LABEL_FLAGS = at.SCORED | at.CORRECTS
_REGROWTH = 0.1  # of the sample's share, times the spare room, each time that its rows turn over
_Half = np.uint64  # of a key


@kernel
def join(
    whole_state: JoinState, all_rules: Rules, all_events: Events, is_idle: bool, whole_plan: Plan
) -> int:
    """Fill `plan` and return its length. The rows must be staged, and room reserved.

    With `is_idle`, no row is coming, so labels that came ahead of their time need wait no longer.
    """
    state, rules = by_reference(whole_state), by_reference(all_rules)
    events, plan = by_reference(all_events), by_reference(whole_plan)
    state.totals[at.STEPS] = rows = labels = whole(0)
    for event in events.order:
        is_ahead = event & AHEAD != 0
        if event & LABEL:
            if not math.isnan(events.label_value[labels]):
                _receive_label(state, rules, events, labels, is_ahead, plan)
            labels += 1
        else:
            _receive_row(state, rules, events, rows, is_ahead, plan)
            rows += 1
    if is_idle and state.totals[at.DEFERRED_NOW]:
        for entry in range(state.scheduled.marks[SIZE]):
            if state.scheduled.alive[entry] and state.scheduled.flags[entry] & at.DEFERRED_LABEL:
                _run_scheduled(state, rules, entry, plan)
    steps: int = state.totals[at.STEPS]
    return steps


def draw_of(half: Any) -> Any:
    """A number from 0 to 1 that half of a row's key fixes, and that says nothing about the row."""
    return (half >> np.uint64(11)) / 2.0**53


_draw_of = inlined(draw_of)


@inlined
def _receive_row(
    state: JoinState, rules: Rules, events: Events, i: int, is_ahead: bool, plan: Plan
) -> None:
    high, low, time = events.row_key[i, 0], events.row_key[i, 1], events.row_time[i]
    totals = state.totals
    if is_ahead:
        totals[at.OFF_CLOCK] += time - state.clock[TIME] > rules.tolerance
    else:
        totals[at.OFF_CLOCK] += not tick(state.clock, time, rules.tolerance, rules.now)
    if _is_anything_due(state, rules):
        _run_due(state, rules, plan)
    former = find(state.rows, high, low)
    if former >= 0 and state.is_waiting[former]:
        totals[at.REPLACED] += 1
        _drop(state, former)
    else:
        finished = find(state.finished, high, low)
        if finished >= 0:
            _forget(state, finished)
    flags = 0 if math.isnan(rules.expiry_value) else at.HAS_NEGATIVE
    row = append(state.rows, high, low, events.row_due[i], time, whole(flags))
    state.is_waiting[row] = True
    totals[at.WAITING] += 1
    totals[at.WAITING_VALUES] += state.size[row]
    _add_step(state, plan, whole(ARRIVE), row, np.nan, np.nan, np.nan)
    if len(state.by_draw.rank):
        heap.push(state.by_draw, -_draw_of(low), row)
    if state.sample_share[0] < 1:
        _admit_by_lot(state, rules, row)
    if flags and state.is_waiting[row]:
        _make_room(state, rules)  # first, so that a row which will not stay teaches nothing
        if state.is_waiting[row]:
            _schedule_negative(state, rules, row, plan)
    if state.early.marks[LIVE] and state.is_waiting[row]:
        label = find(state.early, high, low)
        if label >= 0:
            remove(state.early, label)
            totals[at.EARLY] += 1
            value, flags = state.early.value[label], whole(state.early.flags[label])
            _meet(state, rules, row, time, value, flags, plan)
    if _is_over(rules, totals[at.WAITING], totals[at.WAITING_VALUES]):
        _make_room(state, rules)


@inlined
def _receive_label(
    state: JoinState, rules: Rules, events: Events, i: int, is_ahead: bool, plan: Plan
) -> None:
    high, low, time = events.label_key[i, 0], events.label_key[i, 1], events.label_time[i]
    value, flags = events.label_value[i], whole(events.label_flags[i])
    if is_ahead and time >= state.clock[TIME]:
        state.totals[at.DEFERRED] += 1
        state.totals[at.DEFERRED_NOW] += 1
        _schedule(state, high, low, time, value, flags | at.DEFERRED_LABEL)
        return
    if time > state.clock[TIME]:  # a label may well be dated like its row, long ago
        tick(state.clock, time, rules.tolerance, rules.now)
    if _is_anything_due(state, rules):
        _run_due(state, rules, plan)
    _take_label(state, rules, high, low, time, value, flags, plan)


@inner
def _take_label(
    state: JoinState,
    rules: Rules,
    high: _Half,
    low: _Half,
    time: float,
    value: float,
    flags: int,
    plan: Plan,
) -> None:
    totals, early, row = state.totals, state.early, find(state.rows, high, low)
    if row >= 0 and state.is_waiting[row]:
        if time <= state.rows.time[row] + rules.max_age:
            _meet(state, rules, row, time, value, flags, plan)
            return
        _expire(state, rules, row, plan)  # the clock has yet to follow a jump
    finished, former = find(state.finished, high, low), find(early, high, low)
    if finished >= 0:
        _relabel(state, rules, finished, time, value, flags, plan)
    elif former >= 0 and not flags & at.CORRECTS:
        totals[at.REPEATED] += 1
    else:
        if former >= 0:
            remove(early, former)
        if flags & at.CORRECTS:
            totals[at.CORRECTED if former >= 0 else at.UNMATCHED] += 1
        append(early, high, low, time, value, flags)
        if early.marks[LIVE] > rules.max_waiting:
            remove(early, oldest(early))
            totals[at.ORPHANED] += 1


@inner
def _meet(
    state: JoinState, rules: Rules, row: int, time: float, value: float, flags: int, plan: Plan
) -> None:
    """A label has found its row waiting. It settles now, or is held until the row is due."""
    totals, rows, scheduled = state.totals, state.rows, state.scheduled
    delay, held = max(0.0, time - rows.value[row]), _scheduled(state, row, at.HELD_LABEL)
    if held >= 0:
        former, former_flags = scheduled.value[held], whole(scheduled.flags[held])
        if not flags & at.CORRECTS or value == former:
            totals[at.REPEATED] += 1
            return
        totals[at.CORRECTED] += 1
        remove(scheduled, held)
        _schedule_for(state, row, scheduled.time[held], value, former_flags)
        if former_flags & at.TAUGHT:
            _reteach(state, rules, row, whole(0), value, former, plan)
        return
    if rows.flags[row] & at.HAS_NEGATIVE and value != rules.expiry_value:
        note_positive(state.negatives, delay)
    if rows.time[row] > rows.value[row]:  # its delay is not that of its lesson
        _add_step(state, plan, whole(0), row, value, np.nan, delay)
        delay = np.nan
    if rows.time[row] > max(time, rows.value[row]):
        totals[at.HELD_NOW] += 1
        _schedule_for(state, row, rows.time[row], value, flags | at.HELD_LABEL)
    else:
        _settle(state, rules, row, value, flags, delay, plan)


@inner
def _settle(
    state: JoinState, rules: Rules, row: int, value: float, flags: int, delay: float, plan: Plan
) -> None:
    state.totals[at.LABELS] += 1
    if math.isnan(rules.expiry_value):
        _add_step(state, plan, LEARN | _final_kind(state, row, flags), row, value, np.nan, delay)
        _finish(state, rules, row, value, flags & at.SCORED)
        return
    # Every row is taught as a negative anyway. It is scored when its window closes, like those
    # that get no label: any sooner, and the scores would see the positives alone.
    _add_step(state, plan, LEARN * (value != rules.expiry_value), row, value, np.nan, delay)
    state.totals[at.HELD_NOW] += 1
    _schedule_for(state, row, np.inf, value, flags | at.HELD_LABEL | at.TAUGHT)


@inner
def _relabel(
    state: JoinState, rules: Rules, entry: int, time: float, value: float, flags: int, plan: Plan
) -> None:
    """A label for a row that has finished."""
    finished, totals = state.finished, state.totals
    high, low = finished.key[entry, 0], finished.key[entry, 1]
    former, ending = finished.value[entry], whole(finished.flags[entry])
    if ending & at.UNLABELLED:
        totals[at.ORPHANED] += 1
    elif value == former or not (flags & at.CORRECTS or ending & at.ON_EXPIRY):
        totals[at.REPEATED] += 1
    elif not ending & at.KEPT:
        totals[at.ORPHANED if ending & at.ON_EXPIRY else at.UNMATCHED] += 1
    else:
        row = find(state.rows, high, low)
        kind = _final_kind(state, row, ending)
        kind |= RESCORE * (kind & SCORE != 0)
        if ending & at.ON_EXPIRY:
            totals[at.LABELS] += 1
            totals[at.AFTER_EXPIRY] += 1
            note_positive(state.negatives, time - state.rows.value[row])
            _add_step(
                state, plan, whole(0), row, value, np.nan, max(0.0, time - state.rows.value[row])
            )
        else:
            totals[at.CORRECTED] += 1
        _reteach(state, rules, row, kind, value, former, plan)
        remove(finished, entry)
        append(finished, high, low, state.clock[TIME], value, ending & ~at.ON_EXPIRY)


@inner
def _reteach(
    state: JoinState, rules: Rules, row: int, kind: int, value: float, former: float, plan: Plan
) -> None:
    """A positive comes on top of the row's lesson as a negative. Any other label replaces one."""
    replaced = np.nan if former == rules.expiry_value else former
    _add_step(state, plan, LEARN, row, value, replaced, np.nan)
    if kind:
        _add_step(state, plan, kind, row, value, former, np.nan)


@inner
def _schedule_negative(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    rows = state.rows
    delay = drawn_delay(state.negatives, _draw_of(rows.key[row, 0]))
    due = max(rows.time[row], rows.value[row] + delay)
    is_short = is_owed(state.negatives, state.clock[TIME], rules.remembered_for)
    if due > rows.value[row]:
        _schedule_for(state, row, due, np.nan, whole(at.NEGATIVE))
    if due <= rows.value[row] or (is_short and rows.time[row] <= rows.value[row]):
        _teach_negative(state, rules, row, plan)


@inlined
def _teach_negative(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    if may_teach(state.negatives, state.clock[TIME], rules.max_age):
        _add_step(state, plan, LEARN | ASSUMED, row, rules.expiry_value, np.nan, np.nan)


@inlined
def _is_anything_due(state: JoinState, rules: Rules) -> bool:
    oldest_time = min(heap.least(state.rows.by_time), heap.least(state.early.by_time))
    due = min(oldest_time + rules.max_age, heap.least(state.scheduled.by_time))
    due = min(due, heap.least(state.finished.by_time) + rules.remembered_for)
    is_due: bool = due < state.clock[TIME]
    return is_due


@inner
def _run_due(state: JoinState, rules: Rules, plan: Plan) -> None:
    """All that has fallen due, in order of time."""
    rows, early, scheduled, finished = state.rows, state.early, state.scheduled, state.finished
    time = state.clock[TIME]
    while True:
        action, expiry = heap.least(scheduled.by_time), heap.least(rows.by_time) + rules.max_age
        if min(action, expiry) >= time:
            break
        if action <= expiry:
            entry = heap.pop(scheduled.by_time)
            if scheduled.alive[entry]:
                _run_scheduled(state, rules, entry, plan)
        else:
            row = heap.pop(rows.by_time)
            if state.is_waiting[row]:
                _expire(state, rules, row, plan)
    while heap.least(early.by_time) + rules.max_age < time:
        entry = heap.pop(early.by_time)
        if early.alive[entry]:
            remove(early, entry)
            state.totals[at.ORPHANED] += 1
    while heap.least(finished.by_time) + rules.remembered_for < time:
        entry = heap.pop(finished.by_time)
        if finished.alive[entry]:
            _forget(state, entry)


@inner
def _run_scheduled(state: JoinState, rules: Rules, entry: int, plan: Plan) -> None:
    scheduled = state.scheduled
    flags, value = whole(scheduled.flags[entry]), scheduled.value[entry]
    high, low = scheduled.key[entry, 0], scheduled.key[entry, 1] ^ _Half(flags & at.ACTIONS)
    remove(scheduled, entry)
    if flags & at.DEFERRED_LABEL:
        state.totals[at.DEFERRED_NOW] -= 1
        _take_label(
            state, rules, high, low, scheduled.time[entry], value, flags & _LABEL_FLAGS, plan
        )
    elif flags & at.HELD_LABEL:
        state.totals[at.HELD_NOW] -= 1
        _settle(
            state, rules, find(state.rows, high, low), value, flags & _LABEL_FLAGS, np.nan, plan
        )
    else:
        _teach_negative(state, rules, find(state.rows, high, low), plan)


@inner
def _expire(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    """The row's window has closed."""
    value, flags = rules.expiry_value, at.SCORED | at.ON_EXPIRY
    held = _scheduled(state, row, at.HELD_LABEL)
    if held >= 0:
        value, flags = state.scheduled.value[held], state.scheduled.flags[held] & at.SCORED
    else:
        state.totals[at.BY_AGE] += 1
    if math.isnan(value):
        flags = at.UNLABELLED
    else:
        is_new = held >= 0 and not state.scheduled.flags[held] & at.TAUGHT
        state.totals[at.LABELS] += is_new
        kind = _final_kind(state, row, flags) | LEARN * (is_new and value != rules.expiry_value)
        _add_step(state, plan, kind, row, value, np.nan, np.nan)
    _finish(state, rules, row, value, flags)


@inlined
def _is_over(rules: Rules, rows: int, values: int) -> bool:
    return rows > rules.max_waiting or values + rows * rules.values_per_row > rules.max_values


@inner
def _make_room(state: JoinState, rules: Rules) -> None:
    """Let the rows with the highest draws go, and from now on admit only lower ones."""
    totals = state.totals
    while _is_over(rules, totals[at.WAITING], totals[at.WAITING_VALUES]):
        row = heap.pop(state.by_draw)
        if state.is_waiting[row]:
            state.sample_share[0] = min(state.sample_share[0], _draw_of(state.rows.key[row, 1]))
            _let_go(state, rules, row)


@inner
def _admit_by_lot(state: JoinState, rules: Rules, row: int) -> None:
    """Most rows that must go do so on arrival, so a slow label has the chance of a quick one.

    The share grows back with the free room, slowly enough that few admitted rows lose their place.
    """
    rows = state.totals[at.WAITING]
    values = state.totals[at.WAITING_VALUES] + rows * rules.values_per_row
    spare = min(rules.max_waiting / rows, rules.max_values / max(values, 1)) - 1
    share = state.sample_share[0]
    state.sample_share[0] = min(1.0, share * (1 + share * _REGROWTH * max(0.0, spare) / rows))
    if _draw_of(state.rows.key[row, 1]) >= state.sample_share[0]:
        _let_go(state, rules, row)


@inlined
def _let_go(state: JoinState, rules: Rules, row: int) -> None:
    state.totals[at.BY_COUNT] += 1
    _finish(state, rules, row, np.nan, whole(at.UNLABELLED))


@inner
def _finish(state: JoinState, rules: Rules, row: int, value: float, flags: int) -> None:
    finished, totals, size = state.finished, state.totals, state.size[row]
    if flags & at.UNLABELLED or size > rules.widest_kept:
        _drop(state, row)
    else:
        _stop_waiting(state, row)
        totals[at.KEPT_VALUES] += size
        flags |= at.KEPT
    append(
        finished, state.rows.key[row, 0], state.rows.key[row, 1], state.clock[TIME], value, flags
    )
    while finished.marks[LIVE] > rules.remembered or _is_over(
        rules, 0, totals[at.KEPT_VALUES] + _kept(state) * rules.values_per_row
    ):
        _forget(state, oldest(finished))


@inlined
def _kept(state: JoinState) -> int:
    kept: int = state.rows.marks[LIVE] - state.totals[at.WAITING]
    return kept


@inner
def _forget(state: JoinState, entry: int) -> None:
    finished = state.finished
    remove(finished, entry)
    if finished.flags[entry] & at.KEPT:
        row = find(state.rows, finished.key[entry, 0], finished.key[entry, 1])
        _remove_row(state, row)
        state.totals[at.KEPT_VALUES] -= state.size[row]


@inlined
def _drop(state: JoinState, row: int) -> None:
    _stop_waiting(state, row)
    _remove_row(state, row)


@inner
def _stop_waiting(state: JoinState, row: int) -> None:
    state.is_waiting[row] = False
    state.totals[at.WAITING] -= 1
    state.totals[at.WAITING_VALUES] -= state.size[row]
    entry = _scheduled(state, row, at.HELD_LABEL)
    if entry >= 0:
        remove(state.scheduled, entry)
        state.totals[at.HELD_NOW] -= 1


@inner
def _remove_row(state: JoinState, row: int) -> None:
    remove(state.rows, row)
    entry = _scheduled(state, row, at.NEGATIVE)
    if entry >= 0:
        remove(state.scheduled, entry)


@inlined
def _scheduled(state: JoinState, row: int, action: int) -> int:
    if not state.scheduled.marks[LIVE]:
        return -1
    return find(state.scheduled, state.rows.key[row, 0], state.rows.key[row, 1] ^ _Half(action))


@inlined
def _schedule(
    state: JoinState, high: _Half, low: _Half, time: float, value: float, flags: int
) -> None:
    append(state.scheduled, high, low ^ _Half(flags & at.ACTIONS), time, value, whole(flags))


@inlined
def _schedule_for(state: JoinState, row: int, time: float, value: float, flags: int) -> None:
    _schedule(state, state.rows.key[row, 0], state.rows.key[row, 1], time, value, flags)


@inlined
def _final_kind(state: JoinState, row: int, flags: int) -> int:
    if state.rows.flags[row] & at.CARRIED:
        return 0
    return FINAL | SCORE if flags & at.SCORED else FINAL


@inlined
def _add_step(
    state: JoinState, plan: Plan, kind: int, row: int, value: float, former: float, delay: float
) -> None:
    step = state.totals[at.STEPS]
    plan.kind[step], plan.row[step], plan.value[step] = kind, row, value
    plan.former[step], plan.delay[step] = former, delay
    state.totals[at.STEPS] += 1


@kernel
def recount(state: JoinState) -> None:
    """Work out what is not stored, from queues that have just been restored."""
    rows, finished, scheduled, totals = state.rows, state.finished, state.scheduled, state.totals
    for total in range(at.WAITING, at.TOTALS):
        totals[total] = 0
    for row in range(rows.marks[SIZE]):
        entry = find(finished, rows.key[row, 0], rows.key[row, 1])
        is_kept = entry >= 0 and finished.flags[entry] & at.KEPT != 0
        if entry >= 0 and not is_kept:  # an earlier row of its id, which format 1 remembered
            remove(finished, entry)
        state.is_waiting[row] = not is_kept
        totals[at.WAITING] += not is_kept
        totals[at.KEPT_VALUES if is_kept else at.WAITING_VALUES] += state.size[row]
    for entry in range(scheduled.marks[SIZE]):
        totals[at.HELD_NOW] += scheduled.flags[entry] & at.HELD_LABEL != 0
        totals[at.DEFERRED_NOW] += scheduled.flags[entry] & at.DEFERRED_LABEL != 0


@kernel
def plan_scoring_of_held(state: JoinState, plan: Plan) -> int:
    """Steps that score the labels which have yet to settle, and teach nothing."""
    scheduled, state.totals[at.STEPS] = state.scheduled, 0
    for entry in range(scheduled.marks[SIZE]):
        flags = scheduled.flags[entry]
        if scheduled.alive[entry] and flags & at.HELD_LABEL:
            high, low = scheduled.key[entry, 0], scheduled.key[entry, 1] ^ _Half(at.HELD_LABEL)
            row = find(state.rows, high, low)
            kind = _final_kind(state, row, flags)
            _add_step(state, plan, kind, row, scheduled.value[entry], np.nan, np.nan)
    steps: int = state.totals[at.STEPS]
    return steps
