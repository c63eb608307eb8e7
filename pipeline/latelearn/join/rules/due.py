"""What happens as the clock moves on: labels settle, rows expire, and old ones are forgotten."""

from latelearn.jit.compiled import inlined, outlined
from latelearn.join import state as at
from latelearn.join.clock import TIME
from latelearn.join.finished_ids import forget_before
from latelearn.join.queues import timeline
from latelearn.join.queues.queue import find, remove
from latelearn.join.rules.expiry import expire, kept_for
from latelearn.join.rules.finishing import forget_finished
from latelearn.join.rules.labels import settle, take_label
from latelearn.join.rules.planning import scheduled_label
from latelearn.join.state import JoinState, Plan, Rules


@inlined
def is_anything_due(state: JoinState, rules: Rules) -> bool:
    oldest = min(timeline.earliest(state.rows.by_time), timeline.earliest(state.early.by_time))
    oldest = min(oldest, timeline.earliest(state.ids.blocks.by_time))
    due = min(oldest + state.wait[0], timeline.earliest(state.scheduled.by_time))
    due = min(due, timeline.earliest(state.finished.by_time) + kept_for(state, rules))
    is_due: bool = due < state.clock[TIME]
    return is_due


@outlined
def run_due(state: JoinState, rules: Rules, plan: Plan) -> None:
    """All that has fallen due, in order of time."""
    rows, early, scheduled, finished = state.rows, state.early, state.scheduled, state.finished
    time = state.clock[TIME]
    while True:
        action, expiry = (
            timeline.earliest(scheduled.by_time),
            timeline.earliest(rows.by_time) + state.wait[0],
        )
        if min(action, expiry) >= time:
            break
        if action <= expiry:
            entry = timeline.pop(scheduled.by_time)
            if scheduled.alive[entry]:
                run_scheduled(state, rules, entry, plan)
        else:
            row = timeline.pop(rows.by_time)
            if state.is_waiting[row]:
                expire(state, rules, row, plan)
    while timeline.earliest(early.by_time) + state.wait[0] < time:
        entry = timeline.pop(early.by_time)
        if early.alive[entry]:
            remove(early, entry)
            state.totals[at.ORPHANED] += 1
    while timeline.earliest(finished.by_time) + kept_for(state, rules) < time:
        entry = timeline.pop(finished.by_time)
        if finished.alive[entry]:
            forget_finished(state, rules, entry, plan)
    forget_before(state.ids, time - state.wait[0])


@outlined
def run_scheduled(state: JoinState, rules: Rules, entry: int, plan: Plan) -> None:
    action, label = state.scheduled.flags[entry], scheduled_label(state, entry)
    remove(state.scheduled, entry)
    if action & at.DEFERRED_LABEL:
        state.totals[at.DEFERRED_NOW] -= 1
        take_label(state, rules, label, plan)
    else:
        first = state.totals[at.STEPS]
        state.totals[at.HELD_NOW] -= 1
        settle(state, rules, find(state.rows, label.key), label, plan)
        for step in range(first, state.totals[at.STEPS]):
            plan.time[step] = min(plan.time[step], state.scheduled.time[entry])
