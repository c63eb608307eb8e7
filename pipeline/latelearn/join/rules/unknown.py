"""Rows that were turned away, and so can get no label.

Such a row keeps its place, since a real label always wins, whether it comes before or after. But it
gets none on expiry.
"""

import numpy as np

from latelearn.jit.arrays import I64, Bools
from latelearn.jit.compiled import kernel, outlined, whole
from latelearn.join import state as at
from latelearn.join.queues.queue import OUTDATED, Entry, Queue, entry_at, find
from latelearn.join.rules import finishing
from latelearn.join.rules.planning import add_step, final_kind, find_scheduled
from latelearn.join.state import JoinState, Plan, Rules
from latelearn.join.steps import RESCORE, SCORE, TURNED_AWAY


@outlined
def take_unknown(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    """A label says so of a row that is still here."""
    key = state.rows.key[row]
    finished = -1 if state.is_waiting[row] else find(state.finished, key)
    if not rules.kept_rows and state.is_waiting[row]:  # where nothing can follow, it need not stay
        finishing.finish_unlabelled(state, rules, row, plan)
        return
    has_label = find_scheduled(state, row, at.HELD_LABEL) >= 0
    has_label |= finished >= 0 and not state.finished.flags[finished] & at.ON_EXPIRY
    if has_label or state.rows.flags[row] & at.UNKNOWN:
        state.totals[at.REPEATED] += 1
        return
    state.totals[at.UNKNOWNS] += 1
    _mark(state.rows, state.is_waiting, state.totals, row)
    if not state.rows.flags[row] & at.REREAD:
        add_step(state, plan, whole(TURNED_AWAY), row, np.nan, np.nan, np.nan)
    if finished >= 0:
        former = entry_at(state.finished, finished)
        kind = final_kind(state, row, former.flags)
        if kind & SCORE:
            add_step(state, plan, kind | RESCORE, row, np.nan, former.value, np.nan)
        finishing.take_finished(state, finished, row)
        finishing.file_expired(state, row, Entry(key, -np.inf, np.nan, whole(0)))


@kernel
def decline(rows: Queue, scheduled: Queue, is_waiting: Bools, totals: I64, which: I64) -> int:
    """The same for rows that we turned away ourselves.

    Those that still wait with no label move to the front of `which`. Returns how many they are.
    """
    count = 0
    for row in which:
        has_label = find(scheduled, rows.key[row] ^ np.uint64(at.HELD_LABEL)) >= 0
        if is_waiting[row] and not (has_label or rows.flags[row] & at.UNKNOWN):
            _mark(rows, is_waiting, totals, row)
            which[count] = row
            count += 1
    return count


@outlined
def _mark(rows: Queue, is_waiting: Bools, totals: I64, row: int) -> None:
    rows.flags[row] |= at.UNKNOWN
    rows.saved_in[row] = min(rows.saved_in[row], OUTDATED)
    totals[at.UNKNOWN_NOW] += is_waiting[row]
