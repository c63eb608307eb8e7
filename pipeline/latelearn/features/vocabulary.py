"""Gives columns their slots, keeps count of their use, and lets unused ones go."""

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

_SHARE_ROWS = 4096  # over which a slot's share of the rows fades
_STRAY_USES = 2  # a name that came no more often than this may be an accident
_STRAY_IDLE = 4096  # rows, after which it is taken for one
_LEAST_STRAYS = 32  # to be worth a pass over the waiting rows


class Slots(NamedTuple):
    """By slot."""

    role: I32
    argument: I32
    name: I64  # a hash, whose top bits are those of the feature's tokens
    uses: I64  # since the latest review
    earlier_uses: I64
    idle: I64  # rows without it, up to the latest review
    share: F64  # of recent rows, at the latest review


class Vocabulary:
    """Slots go to columns in the order in which rows bring them, the lowest free one first."""

    def __init__(self, schema: Schema, max_slots: int, entities: Sequence[str] = ()) -> None:
        self.schema, self._max_slots, self._entities = schema, max_slots, entities
        kinds = (np.int32,) * 2 + (np.int64,) * 4 + (np.float64,)
        self.slots = Slots._make(np.zeros(0, kind) for kind in kinds)
        self.categories = Counter[str]()  # with a slot of their own, by feature
        self.role_counts = Counter[int]()
        self.refusals = 0  # times that `slot_for` had none to give
        self._slot_of: dict[Column, int] = {}
        self._free: list[int] = []
        for slot, column in enumerate(schema.columns):
            self._describe(slot, column)

    def __len__(self) -> int:
        return len(self._slot_of)

    def __contains__(self, column: Column) -> bool:
        return column in self._slot_of

    @property
    def free_slots(self) -> int:
        return max(0, self._max_slots - len(self._slot_of))

    def slot_for(self, column: Column, grow: bool) -> int:
        """-1 if it has none, and there is no room or it may not `grow`."""
        if (slot := self._slot_of.get(column)) is not None:
            return slot
        if not grow or not self.free_slots:
            self.refusals += 1
            return -1
        columns = self.schema.columns
        slot = heapq.heappop(self._free) if self._free else len(columns)
        columns[slot : slot + 1] = [column]
        self._describe(slot, column)
        return slot

    def is_reviewed(self, column: Column) -> bool:
        """Whether it had been used by the latest review."""
        return column in self._slot_of and bool(self.slots.earlier_uses[self._slot_of[column]])

    def review(self, rows: int, all_rows: int) -> I64:
        """Close a period of `rows`. Returns the slots that were first used in it."""
        _, _, _, uses, earlier_uses, idle, share = self.slots
        new = np.flatnonzero((earlier_uses == 0) & (uses > 0))
        share += (uses / rows - share) * min(1, rows / min(all_rows, _SHARE_ROWS))
        share[share < 1e-9] = 0
        idle[:] = np.where(uses > 0, 0, idle + rows)
        earlier_uses += uses
        uses[:] = 0
        return new

    def unused(self) -> I32:
        """Just after a review: the slots to let go.

        While there is room, those are strays alone, and only once they outnumber the rest. When
        there is none, all strays go, and then the idlest others until an eighth is free.
        """
        size = len(self.schema.columns)
        role, _, _, _, uses, idle, _ = (array[:size] for array in self.slots)
        is_taken = np.ones(size, np.bool_)
        is_taken[self._free] = False
        is_stray = is_taken & (uses <= _STRAY_USES)
        if self.free_slots:
            # A date's parts are admitted together, though some of them may never be used.
            is_part = (role >= roles.HOUR) & (role <= roles.WEEKDAY) & (uses == 0)
            strays = np.flatnonzero(is_stray & (idle >= _STRAY_IDLE) & ~is_part)
            is_enough = len(strays) >= max(_LEAST_STRAYS, len(self) // 2)
            return strays[: len(strays) * is_enough].astype(np.int32)
        others = np.flatnonzero(is_taken & ~is_stray & (idle > 0))
        wanted = max(0, self._max_slots // 8 - int(is_stray.sum()))
        idlest = others[np.lexsort((uses[others], -idle[others]))[:wanted]]
        return np.union1d(np.flatnonzero(is_stray), idlest).astype(np.int32)

    def release(self, slots: I32) -> None:
        for slot in slots.tolist():
            column, self.schema.columns[slot] = self.schema.columns[slot], FREE
            del self._slot_of[column]
            self._count(column, int(self.slots.role[slot]), -1)
            heapq.heappush(self._free, slot)
        self.categories = +self.categories
        for array in (*self.slots, self.schema.is_category):
            array[slots] = 0

    def state(self) -> State:
        return {name: array.copy() for name, array in self._stored().items()}

    def restore(self, state: State) -> None:
        fill(self._stored(), state)

    def _stored(self) -> State:
        slots, size = self.slots, len(self.schema.columns)
        return {
            "uses": slots.uses[:size],
            "earlier_uses": slots.earlier_uses[:size],
            "idle": slots.idle[:size],
            "share": slots.share[:size],
        }

    def _describe(self, slot: int, column: Column) -> None:
        if slot >= len(self.slots.role):
            room = capacity(slot + 1)
            self.slots = Slots(*(enlarged(array, room) for array in self.slots))
            self.schema.is_category = enlarged(self.schema.is_category, room)
        if column == FREE:
            self._free.append(slot)
            return
        role, self.slots.argument[slot] = roles.role_of(column, self._entities)
        self.slots.role[slot], self._slot_of[column] = role, slot
        self.slots.name.view(np.uint64)[slot] = hashed(column.name)
        self.schema.is_category[slot] = role in (roles.CATEGORY, roles.WEEKDAY)
        self._count(column, role, 1)

    def _count(self, column: Column, role: int, change: int) -> None:
        self.role_counts[role] += change
        if role == roles.CATEGORY:
            self.categories[column.name] += change
