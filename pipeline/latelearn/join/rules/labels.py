"""What a label does, by where its row is: waiting, expired, finished, or not there yet."""

import math

import numpy as np

from latelearn.jit.compiled import inlined, outlined, whole
from latelearn.join import state as at
from latelearn.join.clock import TIME
from latelearn.join.finished_ids import recall
from latelearn.join.queues.queue import LIVE, Entry, append, entry_at, find, oldest, remove
from latelearn.join.rules import finishing
from latelearn.join.rules.expiry import expire
from latelearn.join.rules.planning import (
    add_step,
    final_kind,
    find_scheduled,
    schedule,
    scheduled_label,
)
from latelearn.join.rules.repeats import (
    NO_LABEL_TAG,
    is_repeated_label,
    note_replaced,
    tag_of,
    was_replaced,
)
from latelearn.join.rules.unknown import take_unknown
from latelearn.join.state import JoinState, Plan, Rules
from latelearn.join.steps import LEARN, NO_LABEL, RECEIVED, RESCORE, SCORE, TURNED_AWAY
from latelearn.join.wait import grown_wait, note_delay


@outlined
def take_label(state: JoinState, rules: Rules, label: Entry, plan: Plan) -> None:
    row = find(state.rows, label.key)
    if label.flags & at.UNKNOWN:
        _say_unknown(state, rules, row, label, plan)
        return
    if row >= 0 and state.is_waiting[row]:
        is_in_time = label.dated <= state.rows.time[row] + state.wait[0]
        if is_in_time or rules.wait_grows or find_scheduled(state, row, at.HELD_LABEL) >= 0:
            meet(state, rules, row, label, plan)
            return
        expire(state, rules, row, plan)  # the clock has yet to follow a jump
    expired, finished = find(state.expired, label.key), find(state.finished, label.key)
    if expired >= 0:
        _label_expired(state, rules, expired, label, plan)
    elif finished >= 0:
        _label_finished(state, rules, finished, label, plan)
    else:
        _label_without_row(state, rules, label)


@outlined
def _say_unknown(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    if row >= 0:
        take_unknown(state, rules, row, plan)
        return
    is_known = find(state.early, label.key) >= 0 or find(state.finished, label.key) >= 0
    if is_known or recall(state.ids, label.key) >= 0:
        state.totals[at.REPEATED] += 1
    else:
        _hold_early(state, rules, label)


@inlined
def _label_without_row(state: JoinState, rules: Rules, label: Entry) -> None:
    place = recall(state.ids, label.key)
    if place < 0:
        _hold_early(state, rules, label)
    elif state.ids.tags[place] == NO_LABEL_TAG:
        state.totals[at.ORPHANED] += 1
    elif state.ids.tags[place] == tag_of(label.value) or was_replaced(state, label):
        state.totals[at.REPEATED] += 1
    else:
        state.totals[at.UNMATCHED] += 1


@outlined
def meet(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    """A label has found its row waiting. It settles now, or is held until the row is due."""
    totals, rows, held = state.totals, state.rows, find_scheduled(state, row, at.HELD_LABEL)
    if held >= 0:
        _correct_held(state, rules, row, held, label, plan)
    elif label.flags & at.UNKNOWN:
        take_unknown(state, rules, row, plan)
    elif totals[at.WITHDRAWALS] and was_replaced(state, label):
        totals[at.REPEATED] += 1
    elif label.value == NO_LABEL:
        _withdraw_nothing(state, rules, label)
    elif rows.flags[row] & at.REREAD and label.dated <= state.loaded_until[1]:
        totals[at.REPEATED] += 1
        finishing.finish(state, rules, row, label, plan)
    else:
        _receive_first(state, rules, row, label, plan)
        if rows.time[row] > max(label.dated, rows.dated[row]):
            totals[at.HELD_NOW] += 1
            schedule(state, rows.time[row], label, whole(at.HELD_LABEL))
        else:
            settle(state, rules, row, label, plan)


@outlined
def settle(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    state.totals[at.LABELS] += 1
    if math.isnan(rules.expiry_value):
        kind = LEARN | final_kind(state, row, label.flags)
        add_step(state, plan, kind, row, label.value, np.nan, np.nan)
        finishing.finish(state, rules, row, label, plan)
        return
    # The row is scored when its window closes, like those that get no label: any sooner, and the
    # scores would see the positives alone. A negative label says no more than having none does,
    # unless its row was turned away.
    if label.value != rules.expiry_value or state.rows.flags[row] & at.UNKNOWN:
        _train(state, rules, row, label.value, np.nan, plan)
    state.totals[at.HELD_NOW] += 1
    schedule(state, np.inf, label, whole(at.HELD_LABEL | at.TRAINED))


@outlined
def _receive_first(state: JoinState, rules: Rules, row: int, label: Entry, plan: Plan) -> None:
    rows = state.rows
    delay = max(0.0, label.dated - rows.dated[row])
    kind = RECEIVED | TURNED_AWAY * (rows.flags[row] & (at.UNKNOWN | at.REREAD) == at.UNKNOWN)
    add_step(state, plan, whole(kind), row, label.value, np.nan, delay)
    waited = min(label.dated, state.clock[TIME]) - rows.time[row]
    if rules.wait_grows and note_delay(state.delays, waited):
        state.wait[0] = grown_wait(state.delays)


@outlined
def _is_correction(state: JoinState, rules: Rules, label: Entry, former: Entry) -> bool:
    """Counts the label as what it is."""
    if is_repeated_label(state, label, former):
        state.totals[at.REPEATED] += 1
        if label.dated != former.dated and not was_replaced(state, label):
            note_replaced(state, rules, label)
        return False
    state.totals[at.WITHDRAWALS if label.value == NO_LABEL else at.CORRECTED] += 1
    note_replaced(state, rules, former)
    return True


@inlined
def _withdraw_nothing(state: JoinState, rules: Rules, label: Entry) -> None:
    state.totals[at.WITHDRAWALS] += 1
    note_replaced(state, rules, label)


@inlined
def _in_place_of(label: Entry, former: Entry) -> Entry:
    """A correction is scored if the label that it replaces was."""
    return Entry(label.key, label.dated, label.value, former.flags & at.SCORED)


@outlined
def _correct_held(
    state: JoinState, rules: Rules, row: int, held: int, label: Entry, plan: Plan
) -> None:
    former, how = scheduled_label(state, held), state.scheduled.flags[held] & at.TRAINED
    if not _is_correction(state, rules, label, former):
        return
    add_step(state, plan, whole(RECEIVED), row, label.value, former.value, np.nan)
    remove(state.scheduled, held)
    if label.value == NO_LABEL:
        state.totals[at.HELD_NOW] -= 1
        note_replaced(state, rules, label)
        return
    time = state.scheduled.time[held]
    schedule(state, time, _in_place_of(label, former), whole(at.HELD_LABEL | how))
    if how:
        _retrain(state, rules, row, whole(0), label.value, former.value, plan)


@outlined
def _label_expired(state: JoinState, rules: Rules, entry: int, label: Entry, plan: Plan) -> None:
    """The row outlasted the wait, or its label was withdrawn."""
    former, row = entry_at(state.expired, entry), find(state.rows, label.key)
    if former.value == NO_LABEL:
        if not _is_correction(state, rules, label, former):
            return
        add_step(state, plan, whole(RECEIVED), row, label.value, np.nan, np.nan)
    elif label.value == NO_LABEL or was_replaced(state, label):
        state.totals[at.REPEATED] += 1
        return
    elif state.rows.flags[row] & at.REREAD and label.dated <= state.loaded_until[1]:
        state.totals[at.REPEATED] += 1
        finishing.forget_expired(state, rules, entry, plan)
        return
    else:
        state.totals[at.LABELS] += 1
        state.totals[at.AFTER_EXPIRY] += 1
        _receive_first(state, rules, row, label, plan)
    kind = LEARN | final_kind(state, row, label.flags)
    add_step(state, plan, kind, row, label.value, np.nan, np.nan)
    finishing.take_expired(state, entry, row)
    finishing.file_finished(state, rules, row, label, plan)


@outlined
def _label_finished(state: JoinState, rules: Rules, entry: int, label: Entry, plan: Plan) -> None:
    totals, former = state.totals, entry_at(state.finished, entry)
    if former.flags & at.UNLABELLED:
        totals[at.ORPHANED] += 1
        return
    if not former.flags & at.KEPT or (former.flags & at.ON_EXPIRY and label.value == former.value):
        lost = at.ORPHANED if former.flags & at.ON_EXPIRY else at.UNMATCHED
        totals[at.REPEATED if is_repeated_label(state, label, former) else lost] += 1
        return
    row = find(state.rows, label.key)
    if former.flags & at.ON_EXPIRY:
        if state.rows.flags[row] & at.REREAD and label.dated <= state.loaded_until[1]:
            totals[at.REPEATED] += 1
            return
        totals[at.LABELS] += 1
        totals[at.AFTER_EXPIRY] += 1
        _receive_first(state, rules, row, label, plan)
    elif _is_correction(state, rules, label, former):
        add_step(state, plan, whole(RECEIVED), row, label.value, former.value, np.nan)
    else:
        return
    kind = final_kind(state, row, former.flags)
    _retrain(
        state, rules, row, kind | RESCORE * (kind & SCORE != 0), label.value, former.value, plan
    )
    finishing.take_finished(state, entry, row)
    if label.value == NO_LABEL:
        finishing.file_expired(state, row, _in_place_of(label, former))
    else:
        finishing.file_finished(state, rules, row, _in_place_of(label, former), plan)


@outlined
def _retrain(
    state: JoinState, rules: Rules, row: int, kind: int, value: float, former: float, plan: Plan
) -> None:
    """Where only positives are labelled, a negative was never learnt, and so is not replaced."""
    replaced = np.nan if former == rules.expiry_value else former
    _train(state, rules, row, value, replaced, plan)
    if kind:
        add_step(state, plan, kind, row, value, former, np.nan)


@inlined
def _train(
    state: JoinState, rules: Rules, row: int, value: float, replaced: float, plan: Plan
) -> None:
    """The rows that a loaded model had read get no imputed negatives, so no positives either."""
    if math.isnan(rules.expiry_value) or not state.rows.flags[row] & at.REREAD:
        add_step(state, plan, LEARN, row, value, replaced, np.nan)


@outlined
def _hold_early(state: JoinState, rules: Rules, label: Entry) -> None:
    early, totals, entry = state.early, state.totals, find(state.early, label.key)
    if entry >= 0:
        former = entry_at(early, entry)
        if not (former.flags & at.UNKNOWN or _is_correction(state, rules, label, former)):
            return
        remove(early, entry)
    elif label.flags & at.CORRECTS:
        totals[at.UNMATCHED] += 1
    append(early, label.dated, label)
    if early.marks[LIVE] > rules.max_waiting:
        remove(early, oldest(early))
        totals[at.ORPHANED] += 1
