"""Gives inputs their feature indices, counts their use, and evicts those that go unused."""

import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np

from latelearn.features import roles
from latelearn.features.roles import FREE, Input, Role
from latelearn.features.schema import Schema
from latelearn.formats.hashes import hashed
from latelearn.jit.arrays import F64, I32, I64, State, capacity, check_range, enlarged, fill

_SHARE_ROWS = 4096  # over which an index's share of the rows fades
_STRAY_USES = 2  # a name that came no more often than this may be an accident
_STRAY_IDLE = 4096  # rows, after which it is taken for one
_LEAST_STRAYS = 32  # to be worth a pass over the waiting rows


class IndexTable(NamedTuple):
    """By index."""

    role: I32
    argument: I32
    name: I64  # a hash, whose top bits are those of the feature's tokens
    uses: I64  # in this period: since the latest eviction
    earlier_uses: I64
    idle: I64  # rows without it, before this period
    share: F64  # of recent rows, before this period


class Vocabulary:
    """Indices go to inputs in the order in which rows bring them, the lowest free one first."""

    def __init__(self, schema: Schema, max_features: int) -> None:
        self.schema, self._max_features = schema, max_features
        kinds = (np.int32,) * 2 + (np.int64,) * 4 + (np.float64,)
        self.indices = IndexTable._make(np.zeros(0, kind) for kind in kinds)
        self.categories = Counter[str]()  # with an index of their own, by feature
        self.role_counts = Counter[Role]()
        self.refusals = 0  # times that `index_for` had none to give
        self._index_of: dict[Input, int] = {}
        self._free: list[int] = []
        for index, column in enumerate(schema.columns):
            self._describe(index, column)

    def __len__(self) -> int:
        return len(self._index_of)

    def __contains__(self, column: Input) -> bool:
        return column in self._index_of

    @property
    def free_count(self) -> int:
        return max(0, self._max_features - len(self._index_of))

    def index_for(self, column: Input, grow: bool) -> int:
        """-1 if it has none, and none is free or it may not `grow`."""
        if (index := self._index_of.get(column)) is not None:
            return index
        if not grow or not self.free_count:
            self.refusals += 1
            return -1
        columns = self.schema.columns
        index = heapq.heappop(self._free) if self._free else len(columns)
        columns[index : index + 1] = [column]
        self._describe(index, column)
        return index

    def is_established(self, column: Input) -> bool:
        """Whether it was used before this period."""
        return column in self._index_of and bool(self.indices.earlier_uses[self._index_of[column]])

    def close_period(self, rows: int, all_rows: int) -> I64:
        """Returns the indices that were first used in these `rows`."""
        _, _, _, uses, earlier_uses, idle, share = self.indices
        new = np.flatnonzero((earlier_uses == 0) & (uses > 0))
        share += (uses / rows - share) * min(1, rows / min(all_rows, _SHARE_ROWS))
        share[share < 1e-9] = 0
        idle[:] = np.where(uses > 0, 0, idle + rows)
        idle[len(self.schema.columns) :] = 0  # spare room, which is not stored
        earlier_uses += uses
        uses[:] = 0
        return new

    def unused(self) -> I32:
        """Between two periods: the indices to evict.

        While some are free, those are strays alone, and only once they outnumber the rest. When
        none is, all strays go, and then the idlest others until an eighth is free.
        """
        size = len(self.schema.columns)
        role, _, _, _, uses, idle, _ = (array[:size] for array in self.indices)
        is_taken = np.ones(size, np.bool_)
        is_taken[self._free] = False
        is_stray = is_taken & (uses <= _STRAY_USES)
        if self.free_count:
            # A date's parts are admitted together, though some of them may never be used.
            is_part = (role >= roles.HOUR) & (role <= roles.WEEKDAY) & (uses == 0)
            strays = np.flatnonzero(is_stray & (idle >= _STRAY_IDLE) & ~is_part)
            is_enough = len(strays) >= max(_LEAST_STRAYS, len(self) // 2)
            return strays[: len(strays) * is_enough].astype(np.int32)
        others = np.flatnonzero(is_taken & ~is_stray & (idle > 0))
        wanted = max(0, self._max_features // 8 - int(is_stray.sum()))
        idlest = others[np.lexsort((uses[others], -idle[others]))[:wanted]]
        return np.union1d(np.flatnonzero(is_stray), idlest).astype(np.int32)

    def evict(self, indices: I32) -> None:
        for index in indices.tolist():
            column, self.schema.columns[index] = self.schema.columns[index], FREE
            del self._index_of[column]
            self._count(column, -1)
            heapq.heappush(self._free, index)
        self.categories = +self.categories
        for array in (*self.indices, self.schema.is_category):
            array[indices] = 0

    def state(self) -> State:
        return {name: array.copy() for name, array in self._stored().items()}

    def restore(self, state: State) -> None:
        fill(self._stored(), state)
        if len(self) + len(self._free) != len(self.schema.columns):
            raise ValueError("an input has two indices")
        days = self.indices.argument[self.indices.role == roles.WEEKDAY]
        check_range("weekday", days, len(roles.WEEKDAYS))

    def _stored(self) -> State:
        indices, size = self.indices, len(self.schema.columns)
        return {
            "uses": indices.uses[:size],
            "earlier_uses": indices.earlier_uses[:size],
            "idle": indices.idle[:size],
            "share": indices.share[:size],
        }

    def _describe(self, index: int, column: Input) -> None:
        if index >= len(self.indices.role):
            size = capacity(index + 1)
            self.indices = IndexTable(*(enlarged(array, size) for array in self.indices))
            self.schema.is_category = enlarged(self.schema.is_category, size)
        if column == FREE:
            self._free.append(index)
            return
        self._index_of[column] = index
        self.indices.role[index] = role = roles.CODES[column.role]
        self.indices.argument[index] = column.argument if isinstance(column.argument, int) else 0
        self.indices.name.view(np.uint64)[index] = hashed(column.name)
        self.schema.is_category[index] = role in (roles.CATEGORY, roles.WEEKDAY)
        self._count(column, 1)

    def _count(self, column: Input, change: int) -> None:
        self.role_counts[column.role] += change
        if roles.CODES[column.role] == roles.CATEGORY:
            self.categories[column.name] += change
