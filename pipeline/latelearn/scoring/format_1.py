"""The scores and signals as format 1 stored them, in today's terms."""

from latelearn.core.arrays import State


def scores_from_format_1(state: State) -> State:
    return state


def signals_from_format_1(state: State) -> State:
    return state
