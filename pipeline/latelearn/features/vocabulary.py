"""Gives columns their indices, keeps count of their use, and lets unused ones go."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.features import roles
from latelearn.features.schema import FREE, Schema
from latelearn.features.tokens import hashed
from latelearn.formats.features import Column
from latelearn.jit.arrays import F64, I32, I64, State, capacity, enlarged, fill

_SHARE_ROWS = 4096  # over which an index's share of the rows fades
_STRAY_USES = 2  # a name that came no more often than this may be an accident
_STRAY_IDLE = 4096  # rows, after which it is taken for one
_LEAST_STRAYS = 32  # to be worth a pass over the waiting rows


class IndexTable(NamedTuple):
    """By index."""

    role: I32
    argument: I32
    name: I64  # a hash, whose top bits are those of the feature's tokens
    uses: I64  # since the latest review
    earlier_uses: I64
    idle: I64  # rows without it, up to the latest review
    share: F64  # of recent rows, at the latest review


class Vocabulary:
    """Indices go to columns in the order in which rows bring them, the lowest free one first."""

    def __init__(self, schema: Schema, max_features: int, entities: Sequence[str] = ()) -> None:
        self.schema, self._max_features, self._entities = schema, max_features, entities
        kinds = (np.int32,) * 2 + (np.int64,) * 4 + (np.float64,)
        self.indices = IndexTable._make(np.zeros(0, kind) for kind in kinds)
        self.categories = Counter[str]()  # with an index of their own, by feature
        self.role_counts = Counter[int]()
        self.refusals = 0  # times that `index_for` had none to give
        self._index_of: dict[Column, int] = {}
        self._free: list[int] = []
        for index, column in enumerate(schema.columns):
            self._describe(index, column)

    def __len__(self) -> int:
        return len(self._index_of)

    def __contains__(self, column: Column) -> bool:
        return column in self._index_of

    @property
    def room(self) -> int:
        return max(0, self._max_features - len(self._index_of))

    def index_for(self, column: Column, grow: bool) -> int:
        """-1 if it has none, and there is no room or it may not `grow`."""
        if (index := self._index_of.get(column)) is not None:
            return index
        if not grow or not self.room:
            self.refusals += 1
            return -1
        columns = self.schema.columns
        index = heapq.heappop(self._free) if self._free else len(columns)
        columns[index : index + 1] = [column]
        self._describe(index, column)
        return index

    def is_reviewed(self, column: Column) -> bool:
        """Whether it had been used by the latest review."""
        return column in self._index_of and bool(self.indices.earlier_uses[self._index_of[column]])

    def review(self, rows: int, all_rows: int) -> I64:
        """Close a period of `rows`. Returns the indices that were first used in it."""
        _, _, _, uses, earlier_uses, idle, share = self.indices
        new = np.flatnonzero((earlier_uses == 0) & (uses > 0))
        share += (uses / rows - share) * min(1, rows / min(all_rows, _SHARE_ROWS))
        share[share < 1e-9] = 0
        idle[:] = np.where(uses > 0, 0, idle + rows)
        earlier_uses += uses
        uses[:] = 0
        return new

    def unused(self) -> I32:
        """Just after a review: the indices to let go.

        While there is room, those are strays alone, and only once they outnumber the rest. When
        there is none, all strays go, and then the idlest others until an eighth is free.
        """
        size = len(self.schema.columns)
        role, _, _, _, uses, idle, _ = (array[:size] for array in self.indices)
        is_taken = np.ones(size, np.bool_)
        is_taken[self._free] = False
        is_stray = is_taken & (uses <= _STRAY_USES)
        if self.room:
            # A date's parts are admitted together, though some of them may never be used.
            is_part = (role >= roles.HOUR) & (role <= roles.WEEKDAY) & (uses == 0)
            strays = np.flatnonzero(is_stray & (idle >= _STRAY_IDLE) & ~is_part)
            is_enough = len(strays) >= max(_LEAST_STRAYS, len(self) // 2)
            return strays[: len(strays) * is_enough].astype(np.int32)
        others = np.flatnonzero(is_taken & ~is_stray & (idle > 0))
        wanted = max(0, self._max_features // 8 - int(is_stray.sum()))
        idlest = others[np.lexsort((uses[others], -idle[others]))[:wanted]]
        return np.union1d(np.flatnonzero(is_stray), idlest).astype(np.int32)

    def release(self, indices: I32) -> None:
        for index in indices.tolist():
            column, self.schema.columns[index] = self.schema.columns[index], FREE
            del self._index_of[column]
            self._count(column, int(self.indices.role[index]), -1)
            heapq.heappush(self._free, index)
        self.categories = +self.categories
        for array in (*self.indices, self.schema.is_category):
            array[indices] = 0

    def state(self) -> State:
        return {name: array.copy() for name, array in self._stored().items()}

    def restore(self, state: State) -> None:
        fill(self._stored(), state)

    def _stored(self) -> State:
        indices, size = self.indices, len(self.schema.columns)
        return {
            "uses": indices.uses[:size],
            "earlier_uses": indices.earlier_uses[:size],
            "idle": indices.idle[:size],
            "share": indices.share[:size],
        }

    def _describe(self, index: int, column: Column) -> None:
        if index >= len(self.indices.role):
            room = capacity(index + 1)
            self.indices = IndexTable(*(enlarged(array, room) for array in self.indices))
            self.schema.is_category = enlarged(self.schema.is_category, room)
        if column == FREE:
            self._free.append(index)
            return
        role, self.indices.argument[index] = roles.role_of(column, self._entities)
        self.indices.role[index], self._index_of[column] = role, index
        self.indices.name.view(np.uint64)[index] = hashed(column.name)
        self.schema.is_category[index] = role in (roles.CATEGORY, roles.WEEKDAY)
        self._count(column, role, 1)

    def _count(self, column: Column, role: int, change: int) -> None:
        self.role_counts[role] += change
        if role == roles.CATEGORY:
            self.categories[column.name] += change
