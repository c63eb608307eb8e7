"""A few recent rows, as the model read them, on which to measure what its features are worth."""

from collections import deque
from itertools import pairwise

import numpy as np

from latelearn.features.table import Encoded
from latelearn.jit.arrays import ANY_COUNT, F64, I32, U64, State, check_range

_MOST_ROWS, _LEAST_ROWS = 128, 2
_MOST_ITEMS = 8192  # entries and tokens
_WIDEST_STRIDE = 251  # rows. It is odd so that it falls in step with no short cycle.
_Row = tuple[I32, F64, U64]


class Sample:
    def __init__(self) -> None:
        self._rows: deque[_Row] = deque()
        self._items = 0
        self.next = 0  # the number of the next row to be kept

    def offer(self, rows: Encoded, first: int) -> None:
        """`first` is the number of the first of them."""
        self.next = max(self.next, first)
        start, token_start = rows.start.item, rows.token_start.item
        while (row := self.next - first) < len(rows.start) - 1:
            entries = slice(start(row), start(row + 1))
            token = rows.token[token_start(row) : token_start(row + 1)]
            self._keep(rows.indices[entries].copy(), rows.value[entries].copy(), token.copy())
            self.next += min(_WIDEST_STRIDE, self.next // _MOST_ROWS | 1)

    def forget(self, indices: I32) -> None:
        rows, self._rows, self._items = self._rows, deque(), 0
        for index, value, token in rows:
            stays = ~np.isin(index, indices)
            self._keep(index[stays], value[stays], token)

    def rows(self) -> Encoded:
        indices, values, tokens = zip(_NOTHING, *self._rows, strict=True)
        start, token_start = (np.cumsum(list(map(len, each))) for each in (indices, tokens))
        index, value, token = map(np.concatenate, (indices, values, tokens))
        return Encoded(start, index, value, token_start, token)

    def state(self) -> State:
        return self.rows()._asdict() | {"next": np.array([self.next])}

    def restore(self, state: State, indices: int) -> None:
        index, value = state["indices"].astype(np.int32), state["value"].astype(np.float64)
        token = state["token"].astype(np.uint64)
        check_range("sample", index, indices)
        check_range("sample", np.diff(state["start"]), indices + 1)
        check_range("sample", state["next"], ANY_COUNT)
        if (index.shape, token.ndim) != (value.shape, 1) or index.ndim != 1:
            raise ValueError("the sample of rows has the wrong shape")
        spans = zip(pairwise(state["start"]), pairwise(state["token_start"]), strict=True)
        for entries, tokens in spans:
            self._keep(index[slice(*entries)], value[slice(*entries)], token[slice(*tokens)])
        self.next = int(state["next"][0])

    def _keep(self, index: I32, value: F64, token: U64) -> None:
        rows = self._rows
        rows.append((index, value, token))
        self._items += len(index) + len(token)
        while len(rows) > (_LEAST_ROWS if self._items > _MOST_ITEMS else _MOST_ROWS):
            index, _, token = rows.popleft()
            self._items -= len(index) + len(token)


_NOTHING: _Row = np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.uint64)
