"""Joins rows to their labels by id."""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import I64, Bools, State, enlarged, prefixed, section
from latelearn.core.batches import Labels, Rows
from latelearn.core.labels import Label
from latelearn.join import kernel
from latelearn.join.classes import LabelCodes
from latelearn.join.kernel import CLASSES, COUNTERS, STEPS, Books, Events, Plan, Rules
from latelearn.join.limits import Limits
from latelearn.join.queue import NEXT_SERIAL, keys_of
from latelearn.join.store import Changes, RowStore, Store
from latelearn.models.contract import Steps


class Joined(NamedTuple):
    plan: Plan
    rows: slice  # where the batch's rows are in the table
    refused: I64  # the labels that would have been one class too many


class Join:
    """`classes` is the schema's own list: the join appends to it as classes are first learnt."""

    def __init__(self, limits: Limits, classes: list[Label], memo_width: int) -> None:
        self.limits = limits
        self.codes = LabelCodes(classes, limits.max_classes)
        self.waiting, self.early, self._finished = RowStore(memo_width), Store(), Store()
        self.stores = {"waiting": self.waiting, "early": self.early, "finished": self._finished}
        self._classes = classes
        self._class_of_code = np.arange(len(classes), dtype=np.int32)
        self._totals = np.zeros(kernel.TOTALS, np.int64)
        self._totals[CLASSES] = len(classes)
        self._clock = np.array([-np.inf])

    def apply(self, rows: Rows, labels: Labels, is_label: Bools) -> Joined:
        """Take a merged batch, whose features are in slots."""
        rules, codes = self._rules(), self.codes.encode(labels.values)
        self._class_of_code = enlarged(self._class_of_code, len(self.codes.labels), fill=-1)
        place = self.waiting.stage(rows.features)
        # Any row may expire in this batch. Memory that is reserved but never written costs nothing.
        finishing = len(rows) + len(self.waiting)
        self.early.reserve(len(labels))
        self._finished.reserve(finishing)
        size = len(rows) + finishing
        steps = Steps(np.empty(size, np.uint8), np.empty(size, np.int64), np.empty(size, np.int32))
        plan = Plan(steps, np.empty(size, np.bool_), np.empty(size))
        events = Events(
            is_label,
            keys_of(rows.ids),
            rows.times,
            keys_of(labels.ids),
            labels.times,
            codes,
            labels.scored,
        )
        size = kernel.join(self._books(), rules, events, plan)
        self._name_new_classes()
        steps = Steps(steps.kind[:size], steps.row[:size], steps.label[:size])
        plan = Plan(steps, plan.scored[:size], plan.delay[:size])
        return Joined(plan, place, np.flatnonzero(codes < 0))

    def counters(self) -> dict[str, int]:
        return dict(zip(COUNTERS, self._totals.tolist(), strict=False))

    def state(self) -> State:
        """All but the stores' entries, which are saved as changes."""
        return {
            "class_of_code": self._class_of_code.copy(),
            "totals": self._totals[:STEPS].copy(),
            "clock": self._clock.copy(),
            "serials": np.array([s.ledger.marks[NEXT_SERIAL] for s in self.stores.values()]),
        }

    def save_changes(self, generation: int, oldest_kept: int) -> State:
        changes: State = {}
        for name, store in self.stores.items():
            changes |= prefixed(name, store.save_changes(generation, oldest_kept))
        return changes

    def restore(self, state: State, labels: list[Label], changes: Changes) -> None:
        self.codes = LabelCodes(labels, self.limits.max_classes)
        self._class_of_code = state["class_of_code"].copy()
        self._totals[:STEPS] = state["totals"]
        self._clock[:] = state["clock"]
        parts = [
            {g: section(name, change) for g, change in changes.items()} for name in self.stores
        ]
        changes.clear()
        for store, part, serial in zip(self.stores.values(), parts, state["serials"], strict=True):
            store.restore(part, serial)
        self.waiting.widen(len(self._classes))

    def _books(self) -> Books:
        ledgers = (self.waiting.ledger, self.early.ledger, self._finished.ledger)
        start = self.waiting.table.start
        return Books(*ledgers, start, self._class_of_code, self._totals, self._clock)

    def _rules(self) -> Rules:
        limits, label = self.limits, self.limits.label_on_expiry
        expiry_code = -1 if label is None else int(self.codes.encode([label])[0])
        bounds = (limits.max_waiting, limits.max_waiting_values, limits.remembered_ids)
        return Rules(float(limits.max_age), *bounds, expiry_code)

    def _name_new_classes(self) -> None:
        if self._totals[CLASSES] > len(self._classes):
            codes = np.flatnonzero(self._class_of_code >= len(self._classes))
            codes = codes[np.argsort(self._class_of_code[codes])]
            self._classes.extend(self.codes.labels[code] for code in codes)
        self.waiting.widen(len(self._classes))
