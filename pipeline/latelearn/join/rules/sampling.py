"""When more rows wait than fit, those that stay are a sample, chosen by a hash of the id."""

from typing import Any

import numpy as np

from latelearn.jit.compiled import inlined, outlined
from latelearn.join import state as at
from latelearn.join.queues import heap
from latelearn.join.queues.queue import LIVE, oldest
from latelearn.join.rules.finishing import finish_unlabelled, forget_expired, is_over
from latelearn.join.state import JoinState, Plan, Rules

_REGROWTH = 0.1  # of the sample's share, times the spare room, each time that its rows turn over


def draws_of(keys: Any) -> Any:
    """A number from 0 to 1 that a row's key fixes, and that says nothing about the row."""
    return ((keys * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) / 2.0**53


draw_of = inlined(draws_of)


@inlined
def is_full(state: JoinState, rules: Rules) -> bool:
    totals = state.totals
    rows = totals[at.WAITING] + state.expired.marks[LIVE]
    return is_over(rules, rows, totals[at.WAITING_VALUES] + totals[at.EXPIRED_VALUES])


@outlined
def make_room(state: JoinState, rules: Rules, plan: Plan) -> None:
    """Expired rows go first. Then those with the highest draws, and only lower ones are let in."""
    while is_full(state, rules):
        if state.expired.marks[LIVE]:
            forget_expired(state, rules, oldest(state.expired), plan)
            continue
        row = heap.pop(state.by_draw)
        if state.is_waiting[row]:
            state.sample_share[0] = min(state.sample_share[0], draw_of(state.rows.key[row]))
            _drop(state, rules, row, plan)


@outlined
def admit_by_lot(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    """Most rows that must go do so on arrival, so a slow label has the chance of a quick one.

    The share grows back with the free room, slowly enough that few admitted rows lose their place.
    """
    rows = state.totals[at.WAITING]
    values = state.totals[at.WAITING_VALUES] + rows * rules.values_per_row
    spare = min(rules.max_waiting / rows, rules.max_values / max(values, 1)) - 1
    share = state.sample_share[0]
    state.sample_share[0] = min(1.0, share * (1 + share * _REGROWTH * max(0.0, spare) / rows))
    if draw_of(state.rows.key[row]) >= state.sample_share[0]:
        _drop(state, rules, row, plan)


@inlined
def _drop(state: JoinState, rules: Rules, row: int, plan: Plan) -> None:
    state.totals[at.BY_COUNT] += 1
    finish_unlabelled(state, rules, row, plan)
