"""Which flagged rows are let through. A row's id decides, so all who answer it agree."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from latelearn.formats.batches import Answer, Predictions
from latelearn.formats.hashes import hashed
from latelearn.jit.arrays import F64, I32, U64
from latelearn.join.queues.queue import keys_of
from latelearn.models.spec import ModelSpec

_ODD = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's


def with_fates(
    answers: Predictions, positives: I32, spec: ModelSpec, served: Mapping[int, Answer] = {}
) -> Predictions:
    """Each flagged row is declined or explored. `positives` is the positive class as of each."""
    is_flagged = (answers.best == positives) & (positives >= 0)
    is_explored, rows = np.zeros_like(is_flagged), np.flatnonzero(is_flagged)
    if spec.explore and len(rows):
        keys = keys_of([answers.ids[row] for row in rows.tolist()])
        is_explored[rows] = draws_for(keys, spec, "explore") < spec.explore
    for row, answer in served.items():
        is_explored[row] = is_flagged[row] and answer.explored
    return replace(answers, declined=is_flagged & ~is_explored, explored=is_explored)


def draws_for(keys: U64, spec: ModelSpec, purpose: str) -> F64:
    """From 0 to 1, and unrelated for different purposes. `keys` are the join's, for rows' ids."""
    bits = keys ^ np.uint64(hashed(f"{purpose} {spec.seed}"))
    for odd in _ODD:
        bits = (bits ^ (bits >> np.uint64(29))) * odd
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)
