"""The scores and signals as format 1 stored them, in the terms of format 2.

The scores of the positive class, which it lacked, start empty.
"""

import math

import numpy as np

from latelearn.jit.arrays import State, prefixed

_UNANSWERED_LOSS = -math.log(1e-7)  # what it added for a row that came before any label


def scores_from_format_1(state: State) -> State:
    rows, learnt, scored, no_change, majority, _, latest, commonest = state["totals"].tolist()
    answered, was_answered = state["guessed"].sum(), state["recent"][:scored, 1] >= 0
    sums = np.zeros((6, 3))
    sums[0, :2] = state["sums"][0] - (scored - answered) * _UNANSWERED_LOSS, answered
    sums[5, :2] = state["recent_loss"][:scored][was_answered].sum(), was_answered.sum()
    probabilities: State = {
        "marks": np.array([0, scored, 1, 0], np.int64),
        "first": np.array([0, scored, *[2**62] * 4], np.int64),
        "sums": sums,
        "outcomes": np.zeros((6, 2, 2), np.int64),
        "rows": np.zeros((12, 2), np.int64),
        "rank_places": np.zeros(0, np.uint16),
        "rank_counts": np.zeros(0, np.uint8),
    }
    return prefixed("probabilities", probabilities) | {
        "counts": np.array([rows, learnt], np.int64),
        "totals": np.array([scored, no_change, majority, latest, commonest], np.int64),
        "by_class": np.column_stack([state[n] for n in ("learnt", "true", "guessed", "right")]),
        "recent": state["recent"],
    }


def signals_from_format_1(state: State) -> State:
    """They have kept their names and their meaning."""
    return state
