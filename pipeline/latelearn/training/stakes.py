"""A row's weight and the answer of the system in use, while the row waits for its label.

Their columns have no width, and so cost nothing, until a row brings one.
"""

import numpy as np

from latelearn.formats.batches import Rows
from latelearn.jit.arrays import F64, I64, U64
from latelearn.jit.compiled import kernel
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.queue import Queue, find, keys_of
from latelearn.join.queues.store import Store
from latelearn.join.steps import Steps
from latelearn.metrics.scores.live_baseline import packed
from latelearn.predicting.weights import EXTRA_WEIGHT, weights_at
from latelearn.training.waiting_rows import BASELINE_VALUE

_IN_SCORES = 1  # the place of that factor in the column of weights


def write(payload: Payload, places: I64, rows: Rows) -> None:
    if rows.weights is not None and (rows.weights != 1).any():
        payload.widen(EXTRA_WEIGHT, 1)
        payload.columns[EXTRA_WEIGHT][places, 0] = rows.weights - 1
    if rows.baseline and rows.baseline.count(None) < len(rows):
        values = packed(rows.baseline)
        payload.widen(BASELINE_VALUE, values.shape[1])
        payload.columns[BASELINE_VALUE][places] = values


def weighted(steps: Steps, payload: Payload) -> Steps:
    column = payload.columns[EXTRA_WEIGHT]
    return steps._replace(weight=weights_at(column, steps.row)) if column.shape[1] else steps


def for_scores(steps: Steps, payload: Payload) -> Steps:
    """From those that `weighted` gives."""
    factors = payload.columns[EXTRA_WEIGHT][:, _IN_SCORES:]
    if not factors.shape[1]:
        return steps
    return steps._replace(weight=steps.weight * weights_at(factors, steps.row))


def multiply_weights(
    rows: Store, places: I64, factors: F64 | float, *, in_scores_alone: bool = False
) -> None:
    if len(places) and np.any(factors != 1):
        place = _IN_SCORES if in_scores_alone else 0
        rows.payload.widen(EXTRA_WEIGHT, place + 1)
        column = rows.payload.columns[EXTRA_WEIGHT][:, place:]
        column[places, 0] = weights_at(column, places) * factors - 1
        rows.mark_changed(places)


def places_of(rows: Store, ids: list[str]) -> I64:
    """-1 for a row that is not there."""
    _find_all(rows.queue, keys_of(ids), places := np.empty(len(ids), np.int64))
    return places


@kernel
def _find_all(queue: Queue, keys: U64, places: I64) -> None:
    for i in range(len(keys)):
        places[i] = find(queue, keys[i])
