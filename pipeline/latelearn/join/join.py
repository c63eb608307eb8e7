"""Joins rows to their labels by id. To it a row is a payload, and a label is a number."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.jit.arrays import F64, I64, U8, State, prefixed, section
from latelearn.jit.pages import lengthened
from latelearn.join import heap, kernel
from latelearn.join import state as at
from latelearn.join.clock import TIME, new_clock
from latelearn.join.limits import Limits
from latelearn.join.negatives import Negatives, new_negatives
from latelearn.join.payload import Payload, Ragged
from latelearn.join.queue import NEXT_SERIAL, UNSAVED, contains, keys_of
from latelearn.join.state import COUNTERS, Events, JoinState, Plan, Rules
from latelearn.join.store import Changes, Store

# Unless a window for corrections is asked for, wider rows are not kept once they have finished.
# Each would have to be written to a checkpoint.
WIDEST_KEPT = 256  # values
_LATE_POSITIVES_WINDOW = 30 * 86400.0  # the least, for which rows are kept after they expire
_TOLERANCE = 0.01  # of the shortest wait


class Batch(NamedTuple):
    rows: Rows  # for their ids and times
    payload: Mapping[str, Ragged]
    labels: Labels  # likewise, and their flags
    values: F64  # what stands for each label; NaN for one that was refused
    order: U8


class Joined(NamedTuple):
    plan: Plan
    rows: slice  # where the batch's rows are in the payload


class Join:
    """`expiry_value` stands for `limits.label_on_expiry`, or is NaN."""

    def __init__(self, limits: Limits, payload: Payload, expiry_value: float = math.nan) -> None:
        self.limits, self.payload, self._expiry_value = limits, payload, expiry_value
        self.rows, self._scheduled = Store(payload), Store()
        self._early, self._finished = Store(), Store()
        self.stores = {
            "rows": self.rows,
            "early": self._early,
            "scheduled": self._scheduled,
            "finished": self._finished,
        }
        self._is_waiting, self._size = np.zeros(0, np.bool_), np.zeros(0, np.int64)
        self._by_draw, self._sample_share = heap.new_heap(), np.ones(1)
        self._negatives, self._clock = new_negatives(), new_clock()
        self._totals = np.zeros(at.TOTALS, np.int64)

    @property
    def waiting(self) -> I64:
        """Where the rows that wait for a label are. `rows_waiting` counts them faster."""
        return np.flatnonzero(self._is_waiting[: self.rows.size])

    @property
    def rows_waiting(self) -> int:
        return int(self._totals[at.WAITING])

    @property
    def has_deferred(self) -> bool:
        """Whether any label came ahead of its time, and waits for it."""
        return bool(self._totals[at.DEFERRED_NOW])

    @property
    def time(self) -> float | None:
        return float(self._clock[TIME]) if math.isfinite(self._clock[TIME]) else None

    def has_row(self, id_: str) -> bool:
        return contains(self.rows.queue, keys_of([id_]))

    def apply(
        self, batch: Batch, values_per_row: int, *, now: float = math.inf, is_idle: bool = False
    ) -> Joined:
        """`values_per_row` count against the limit for each row, beside those in its payload."""
        rows, labels, rules = batch.rows, batch.labels, self._rules(values_per_row, now)
        place = self._stage(batch, rules)
        # Anything may fall due in this batch. Room that is never written to costs no memory.
        arriving = len(labels) + int(self._totals[at.DEFERRED_NOW])
        finishing = len(rows) + self.rows_waiting + arriving
        self._early.reserve(arriving)
        self._scheduled.reserve(3 * (len(rows) + arriving) + int(self._totals[at.HELD_NOW]))
        self._finished.reserve(finishing)
        plan = _new_plan(4 * finishing + len(self._scheduled))
        due = rows.times + self.limits.settle_after
        flags = labels.scored.astype(np.int32) * at.SCORED
        if labels.corrects is not None:
            flags[labels.corrects] |= at.CORRECTS
        events = Events(
            batch.order,
            keys_of(rows.ids),
            rows.times,
            due if rows.due is None else np.fmax(due, rows.due),
            keys_of(labels.ids),
            labels.times,
            batch.values,
            flags,
        )
        size = kernel.join(self._state(), rules, events, is_idle, plan)
        return Joined(plan.take(slice(size)), place)

    def plan_scoring_of_held(self) -> Plan:
        plan = _new_plan(len(self._scheduled))
        size = kernel.plan_scoring_of_held(self._state(), plan)
        return plan.take(slice(size))

    def expect_positives(self, share: float) -> None:
        """The model has learnt this share of positives, from labels whose delays are unknown."""
        self._negatives = new_negatives(share)

    def note_rewritten(self, rows: I64) -> None:
        """The payload of these rows has been changed in place."""
        self.rows.mark_changed(rows)
        sizes, size = self.payload.sizes(slice(0, self.rows.size)), self._size[: self.rows.size]
        change, waits = (sizes - size)[rows], self._is_waiting[rows]
        self._totals[[at.WAITING_VALUES, at.KEPT_VALUES]] += (
            change[waits].sum(),
            change[~waits].sum(),
        )
        size[:] = sizes

    def counters(self) -> dict[str, int]:
        now = {"rows_waiting": self.rows_waiting, "labels_waiting": len(self._early)}
        now["labels_held"] = int(self._totals[at.HELD_NOW] + self._totals[at.DEFERRED_NOW])
        return dict(zip(COUNTERS, self._totals.tolist(), strict=False)) | now

    def state(self) -> State:
        """All but the stores' entries, which are saved as changes."""
        serials = {name: store.queue.marks[[NEXT_SERIAL]] for name, store in self.stores.items()}
        counters = {name: self._totals[[i]] for i, name in enumerate(COUNTERS)}
        own = self._timing() | {"sample_share": self._sample_share.copy()}
        return own | prefixed("counters", counters) | prefixed("next_serial", serials)

    def save_changes(self, generation: int, oldest_kept: int) -> State:
        changes: State = {}
        for name, store in self.stores.items():
            changes |= prefixed(name, store.save_changes(generation, oldest_kept))
        return changes

    def restore(self, state: State, changes: Changes) -> None:
        self._totals[: len(COUNTERS)] = [state[f"counters.{name}"][0] for name in COUNTERS]
        self._sample_share[:] = state["sample_share"]
        serials = [int(state[f"next_serial.{name}"][0]) for name in self.stores]
        self._restore(state, changes, serials)

    def export_waiting(self) -> State:
        """For a model file: the rows that a label may yet teach, and the labels held for them."""
        late_positives = self.limits.label_on_expiry is not None
        none = np.zeros(0, np.int64)
        chosen = {
            "rows": self.rows.live() if late_positives else self.waiting,
            "early": none,
            "scheduled": self._scheduled.live(),
            "finished": self._finished.live() if late_positives else none,
        }
        state = self._timing()
        for name, store in self.stores.items():
            state |= prefixed(name, store.export(chosen[name]))
            state[f"{name}.serial"] = np.arange(-len(chosen[name]), 0)
        return state

    def import_waiting(
        self, state: State, partitions: int = 1, *, with_delays: bool = True
    ) -> None:
        """The inverse, into a new join. It gets the labels of only one in `partitions` rows."""
        state = state | {"rows.flags": state["rows.flags"] | at.CARRIED}
        if not with_delays:
            state |= self._timing()
        is_negative = state["scheduled.flags"] & at.NEGATIVE != 0
        serials = state["scheduled.serial"]
        state["scheduled.removed"] = serials[is_negative & (serials % partitions != 0)]
        self._restore(state, {UNSAVED: state}, [0] * len(self.stores))
        self._clock = new_clock()  # the next row's time is the stream's

    def _timing(self) -> State:
        delays, pacing = self._negatives
        timing = {"clock": self._clock, "positive_delays": delays, "negative_pacing": pacing}
        return {name: array.copy() for name, array in timing.items()}

    def _restore(self, state: State, changes: Changes, serials: list[int]) -> None:
        self._clock[:] = state["clock"]
        self._negatives = Negatives(
            state["positive_delays"].copy(), state["negative_pacing"].copy()
        )
        parts = [{g: section(name, each) for g, each in changes.items()} for name in self.stores]
        changes.clear()
        for store, part, serial in zip(self.stores.values(), parts, serials, strict=True):
            store.restore(part, serial)
        self._fit_to_rows()
        kernel.recount(self._state())

    def _stage(self, batch: Batch, rules: Rules) -> slice:
        """Write the rows' payload where the queue's next entries will be."""
        count, alive = len(batch.rows), self.rows.queue.alive[: self.rows.size]
        if self.rows.size + count > len(self._is_waiting):
            waits = self._is_waiting[: self.rows.size][alive]
            self.rows.reserve(count)
            self._fit_to_rows()
            self._is_waiting[: len(waits)] = waits
        place = slice(self.rows.size, self.rows.size + count)
        self.payload.write(place.start, batch.payload)
        sizes = self._size[place] = self.payload.sizes(place)
        rows, values = self.rows_waiting + count, self._totals[at.WAITING_VALUES] + sizes.sum()
        may_fill = (
            rows > rules.max_waiting or values + rows * rules.values_per_row > rules.max_values
        )
        if may_fill and not len(self._by_draw.rank):
            self._by_draw = heap.new_heap(len(self._is_waiting))
            draws = kernel.draw_of(self.rows.queue.key[: place.start, 1])
            heap.refill(self._by_draw, -draws, self._is_waiting)
        return place

    def _fit_to_rows(self) -> None:
        room, used = len(self.rows.queue.alive), slice(0, self.rows.size)
        self._is_waiting, self._size = (
            lengthened(self._is_waiting, room),
            lengthened(self._size, room),
        )
        self._size[used], self._by_draw = self.payload.sizes(used), heap.new_heap()

    def _state(self) -> JoinState:
        return JoinState(
            rows=self.rows.queue,
            early=self._early.queue,
            scheduled=self._scheduled.queue,
            finished=self._finished.queue,
            is_waiting=self._is_waiting,
            size=self._size,
            by_draw=self._by_draw,
            sample_share=self._sample_share,
            negatives=self._negatives,
            clock=self._clock,
            totals=self._totals,
        )

    def _rules(self, values_per_row: int, now: float) -> Rules:
        limits, window = self.limits, self.limits.correction_window
        if limits.label_on_expiry is not None:
            window = max(limits.max_age, window or _LATE_POSITIVES_WINDOW)
        return Rules(
            max_age=float(limits.max_age),
            max_waiting=limits.max_waiting,
            max_values=limits.max_waiting_values,
            values_per_row=values_per_row,
            remembered=max(limits.remembered_ids, limits.max_waiting if window else 0),
            remembered_for=float(window or math.inf),
            widest_kept=WIDEST_KEPT
            if window is None
            else limits.max_waiting_values
            if window
            else -1,
            expiry_value=self._expiry_value,
            tolerance=_TOLERANCE * min(limits.max_age, limits.settle_after or math.inf),
            now=now,
        )


def _new_plan(size: int) -> Plan:
    return Plan(np.empty(size, np.uint8), np.empty(size, np.int64), *np.empty((3, size)))
