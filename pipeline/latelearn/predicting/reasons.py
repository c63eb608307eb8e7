"""Why a row got its answer: how much the answer changes when each feature is taken out.

It needs nothing of a model but predictions, and every model can predict with a feature absent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import msgspec
import numpy as np

from latelearn.features.roles import Input
from latelearn.features.table import FEATURE_SHIFT, Encoded
from latelearn.features.tokens import feature_of
from latelearn.jit.arrays import F64, I64, Array, Bools

MAX_TRIED = 128  # features of one row that are taken out singly
_GROUPS = 64  # in which those of a wider row are tried first


class Reason(msgspec.Struct, frozen=True):
    """A feature of a row, and what it did to the row's answer."""

    feature: str
    value: float | str | datetime | tuple[str, ...]
    # The predicted class's probability with the feature, less that without it. In regression, the
    # same for the estimate.
    effect: float


# For some rows, the first of which is whole: how strongly each supports the first one's answer.
Judge = Callable[[Encoded], F64]


def effects(rows: Encoded, columns: Sequence[Input], judge: Judge) -> Iterator[dict[str, float]]:
    """For each row, its features' effects, the weightiest first. Those of 0 are left out."""
    for r in range(len(rows.start) - 1):
        entries, tokens = slice(*rows.start[r : r + 2]), slice(*rows.token_start[r : r + 2])
        row = _Row(rows.indices[entries], rows.value[entries], rows.token[tokens], columns)
        tried = np.arange(len(row.names))
        if len(tried) > MAX_TRIED:
            group = tried * _GROUPS // len(tried)
            sizes = np.abs(row.effects(group == np.arange(_GROUPS)[:, None], judge))
            tried = np.argsort(-sizes[group], kind="stable")[:MAX_TRIED]
        found = row.effects(tried[:, None] == np.arange(len(row.names)), judge)
        order = np.argsort(-np.abs(found), kind="stable").tolist()
        yield {row.names[tried[i]]: float(found[i]) for i in order if abs(found[i]) > 0}


def mean_sizes(rows: Iterator[dict[str, float]]) -> dict[str, float]:
    """Each feature's mean absolute effect, the largest first."""
    totals, count = defaultdict[str, float](float), 0
    for count, row in enumerate(rows, 1):  # noqa: B007
        for name, effect in row.items():
            totals[name] += abs(effect)
    return {name: totals[name] / count for name in sorted(totals, key=lambda n: -totals[n])}


class _Row:
    def __init__(self, index: Array, value: F64, token: Array, columns: Sequence[Input]) -> None:
        self._index, self._value, self._token = index, value, token
        number: dict[str, int] = {}
        owners = [number.setdefault(columns[s].name, len(number)) for s in index.tolist()]
        self.names, self._owner = list(number), np.array(owners, np.int64)
        # The tokens of a feature that has no index are never taken out.
        by_hash = {feature_of(name): n for name, n in number.items()} if len(token) else {}
        hashes = (token >> np.uint64(FEATURE_SHIFT)).tolist()
        self._token_owner = np.array([by_hash.get(h, len(number)) for h in hashes], np.int64)

    def effects(self, absent: Bools, judge: Judge) -> F64:
        """`absent` is by [trial, feature]."""
        present = np.ones((len(absent) + 1, len(self.names) + 1), np.bool_)
        present[1:, :-1] = ~absent
        start, entries = _chosen(present[:, self._owner])
        token_start, tokens = _chosen(present[:, self._token_owner])
        index, value, token = self._index[entries], self._value[entries], self._token[tokens]
        support = judge(Encoded(start, index, value, token_start, token))
        return support[0] - support[1:]  # type: ignore[no-any-return]


def _chosen(kept: Bools) -> tuple[I64, I64]:
    start = np.zeros(len(kept) + 1, np.int64)
    np.cumsum(kept.sum(axis=1), out=start[1:])
    return start, np.nonzero(kept)[1]
