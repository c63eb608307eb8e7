"""Joins rows to their labels by id. To it a row is a payload, and a label is a number."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.jit.arrays import F64, I64, U8, U64, Bools, State, copied, fill, prefixed
from latelearn.jit.pages import lengthened
from latelearn.join import state as at
from latelearn.join.clock import LATEST_ROW, TIME, furthest, new_clock
from latelearn.join.finished_ids import FinishedIds
from latelearn.join.limits import FIRST_WAIT, Limits
from latelearn.join.queues import heap, timeline
from latelearn.join.queues.changes import Changes, section_of
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.queue import NEXT_SERIAL, keys_of
from latelearn.join.queues.store import Store
from latelearn.join.rules import events, unknown
from latelearn.join.rules.recount import recount
from latelearn.join.rules.sampling import draws_of
from latelearn.join.state import COUNTERS, Events, JoinState, Plan, Rules, new_plan
from latelearn.join.steps import NO_LABEL, PREDICT
from latelearn.join.wait import new_wait, seconds_of

# Unless a window for corrections is asked for, wider rows are not kept once they have finished.
# Each would have to be written to a checkpoint.
WIDEST_KEPT = 256  # values
_TOLERANCE = 0.01  # of the shortest wait
_ROUNDED = 0.999  # of the wait, so that rounding cannot hide a row that expires
_MOST_STEPS = 6  # that one row or label can give


class Batch(NamedTuple):
    rows: Rows  # for their ids and times
    sizes: F64  # how many values each row counts for
    labels: Labels  # for their ids, times and flags
    values: F64  # what stands for each label; NaN for one that was refused
    order: U8


class Joined(NamedTuple):
    """The caller must write the batch's rows into the payload: the new ones, then the repeats."""

    plan: Plan
    new: slice  # where the new rows belong
    places: I64  # where each of the batch's rows does. The next batch overwrites the repeats.


class Join:
    def __init__(self, limits: Limits, payload: Payload) -> None:
        self.limits = limits
        self.expiry_value = math.nan  # what stands for `limits.label_on_expiry`
        self.rows, self.ids = Store(payload), FinishedIds()
        self.early, self.scheduled = Store(), Store()
        self.finished, self.expired = Store(), Store()
        self.stores = {
            "rows": self.rows,
            "early": self.early,
            "scheduled": self.scheduled,
            "finished": self.finished,
            "expired": self.expired,
            "ids": self.ids.store,
        }
        self.delays = new_wait()
        self.loaded_until = np.full(2, -np.inf)
        self.totals = np.zeros(at.TOTALS, np.int64)
        self._is_waiting, self._clock = np.zeros(0, np.bool_), new_clock()
        self._by_draw, self._sample_share = heap.new_heap(), np.ones(1)

    @property
    def payload(self) -> Payload:
        return self.rows.payload

    @property
    def waiting(self) -> I64:
        """Where the rows that wait for a label are. `rows_waiting` counts them faster."""
        return np.flatnonzero(self._is_waiting[: self.rows.size])

    @property
    def rows_waiting(self) -> int:
        return int(self.totals[at.WAITING])

    @property
    def has_deferred(self) -> bool:
        """Whether any label came ahead of its time, and waits for it."""
        return bool(self.totals[at.DEFERRED_NOW])

    @property
    def time(self) -> float | None:
        return float(self._clock[TIME]) if math.isfinite(self._clock[TIME]) else None

    @property
    def wait(self) -> float:
        """How long a row now waits for its label, from when it is due."""
        return float(self.limits.max_age or seconds_of(self.delays))

    @property
    def read_until(self) -> tuple[float, float] | None:
        """The times up to which rows, and labels, have been read."""
        rows, labels = np.maximum(self._clock[[LATEST_ROW, TIME]], self.loaded_until).tolist()
        return (rows, labels) if math.isfinite(rows) else None

    def apply(
        self, batch: Batch, values_per_row: int, *, now: float = math.inf, is_idle: bool = False
    ) -> Joined:
        """`values_per_row` count against the limit for each row, beside its size."""
        rows, labels, rules = batch.rows, batch.labels, self._rules(values_per_row, now)
        arriving = len(labels) + int(self.totals[at.DEFERRED_NOW])
        self._reserve_rows(len(rows))
        if excess := self._excess(batch, rules):
            self._order_by_draw()
        leaving = len(rows) + arriving + excess + self._falling_due(batch)
        finishing = len(rows) + min(leaving, self.rows_waiting) + arriving
        self.early.reserve(arriving)
        self.scheduled.reserve(3 * (len(rows) + arriving) + int(self.totals[at.HELD_NOW]))
        self.finished.reserve(finishing)
        unknown_now = int(self.totals[at.UNKNOWN_NOW])
        self.expired.reserve(finishing if rules.wait_grows else arriving + unknown_now)
        state = self._state(2 * finishing + len(self.finished) + len(self.expired))
        kept, first = len(self.rows) - self.rows_waiting, self.rows.size
        plan = new_plan(_MOST_STEPS * finishing + kept)
        size = events.join(state, rules, self._events(batch), is_idle, plan)
        plan, new = plan.take(slice(size)), slice(first, self.rows.size)
        if not self.totals[at.REPEATS_NOW]:
            return Joined(plan, new, np.arange(new.start, new.stop))
        plan.row[plan.row < 0] = new.stop - 1 - plan.row[plan.row < 0]
        return Joined(plan, new, plan.row[plan.kind & PREDICT > 0])

    def decline(self, rows: I64, explored: int) -> I64:
        """These have been turned away, and so many others let through.

        Returns those that had no label, and still waited.
        """
        self.totals[[at.DECLINED, at.EXPLORED]] += len(rows), explored
        queues, rows = (self.rows.queue, self.scheduled.queue), rows.copy()
        return rows[: unknown.decline(*queues, self._is_waiting, self.totals, rows)]

    def have_deferred(self, keys: U64) -> Bools:
        """For which of these ids a label has come ahead of its time."""
        if not self.has_deferred:
            return np.zeros(len(keys), np.bool_)
        scheduled = self.scheduled.queue.key[self.scheduled.live()]
        return np.isin(keys ^ np.uint64(at.DEFERRED_LABEL), scheduled)

    def due_times(self, rows: Rows) -> F64:
        """From when each row's label may be learnt."""
        due = rows.times + self.limits.settle_after
        return due if rows.due is None else np.fmax(due, rows.due)

    def counters(self) -> dict[str, int]:
        waiting = self.rows_waiting - int(self.totals[at.UNKNOWN_NOW])
        now = {"rows_waiting": waiting, "labels_waiting": len(self.early)}
        now["labels_held"] = int(self.totals[at.HELD_NOW] + self.totals[at.DEFERRED_NOW])
        return dict(zip(COUNTERS, self.totals.tolist(), strict=False)) | now

    def state(self) -> State:
        """All but the stores' entries, which are saved as changes."""
        return copied(self._arrays())

    def export(self) -> State:
        """All the entries as one piece, which leaves the record of what has been saved alone."""
        entries: State = {}
        for name, store in self.stores.items():
            entries |= prefixed(name, store.export(store.live()))
        return entries

    def restore(self, state: State, changes: Changes) -> None:
        """Into a new join. It empties `changes`."""
        for name, own in self._by_store(changes).items():
            self.stores[name].restore(own, int(state[f"next_serial.{name}"][0]))
        fill(self._arrays(), state)
        self.recount()

    def follow(self, state: State, changes: Changes, oldest: int, payload: Payload | None) -> None:
        """Catch up with the join that this is a copy of, as `Store.follow` does."""
        for name, own in self._by_store(changes).items():
            serial = int(state[f"next_serial.{name}"][0])
            self.stores[name].follow(own, serial, oldest, payload if name == "rows" else None)
        fill(self._arrays(), state)
        self.recount()

    def recount(self) -> None:
        """After the stores have been written to from outside."""
        self._fit_to_rows()
        self.ids.note_changed()
        queues = self.rows.queue, self.scheduled.queue, self.finished.queue, self.expired.queue
        recount(*queues, self._is_waiting, self.totals)

    def _arrays(self) -> State:
        """Views of what is stored, by name."""
        arrays = {
            "clock": self._clock,
            "delays": self.delays,
            "loaded_until": self.loaded_until,
            "sample_share": self._sample_share,
        }
        for i, name in enumerate(COUNTERS):
            arrays[f"counters.{name}"] = self.totals[i : i + 1]
        for name, store in self.stores.items():
            arrays[f"next_serial.{name}"] = store.queue.marks[NEXT_SERIAL:]
        return arrays

    def _by_store(self, changes: Changes) -> dict[str, Changes]:
        parts = {name: section_of(name, changes) for name in self.stores}
        changes.clear()
        return parts

    def _events(self, batch: Batch) -> Events:
        rows, labels = batch.rows, batch.labels
        flags = labels.scored.astype(np.int32) * at.SCORED
        flags[batch.values == NO_LABEL] |= at.CORRECTS
        if labels.corrects is not None:
            flags[labels.corrects] |= at.CORRECTS
        if labels.unknown is not None:
            flags[labels.unknown] = at.UNKNOWN
        return Events(
            order=batch.order,
            row_key=keys_of(rows.ids),
            row_time=rows.times,
            row_due=self.due_times(rows),
            row_size=batch.sizes,
            label_key=keys_of(labels.ids),
            label_time=labels.times,
            label_value=batch.values,
            label_flags=flags,
        )

    def _falling_due(self, batch: Batch) -> int:
        """The most rows that can expire, or whose labels can settle, during the batch."""
        time = furthest(self._clock, batch.rows.times, batch.labels.times)
        expiring = timeline.count_up_to(self.rows.queue.by_time, time - _ROUNDED * self.wait)
        return expiring + timeline.count_up_to(self.scheduled.queue.by_time, time)

    def _reserve_rows(self, count: int) -> None:
        if self.rows.size + count > len(self._is_waiting):
            waits = self._is_waiting[: self.rows.size][self.rows.queue.alive[: self.rows.size]]
            self.rows.reserve(count)
            self._fit_to_rows()
            self._is_waiting[: len(waits)] = waits

    def _excess(self, batch: Batch, rules: Rules) -> int:
        """The most rows that may have to make room for the batch's."""
        rows = self.rows_waiting + len(batch.rows)
        values = self.totals[at.WAITING_VALUES] + batch.sizes.sum() + rows * rules.values_per_row
        return rows if values > rules.max_values else max(0, rows - rules.max_waiting)

    def _order_by_draw(self) -> None:
        if not len(self._by_draw.rank):
            self._by_draw = heap.new_heap(len(self._is_waiting))
            draws = draws_of(self.rows.queue.key[: self.rows.size])
            heap.refill(self._by_draw, -draws, self._is_waiting)

    def _fit_to_rows(self) -> None:
        self._is_waiting = lengthened(self._is_waiting, len(self.rows.queue.alive))
        self._by_draw = heap.new_heap()

    def _state(self, new_ids: int) -> JoinState:
        return JoinState(
            rows=self.rows.queue,
            early=self.early.queue,
            scheduled=self.scheduled.queue,
            finished=self.finished.queue,
            expired=self.expired.queue,
            ids=self.ids.reserve(new_ids),
            is_waiting=self._is_waiting,
            by_draw=self._by_draw,
            sample_share=self._sample_share,
            clock=self._clock,
            delays=self.delays,
            wait=np.array([self.wait]),
            loaded_until=self.loaded_until,
            totals=self.totals,
        )

    def _rules(self, values_per_row: int, now: float) -> Rules:
        limits, window, waits = self.limits, self.limits.correction_window, 0.0
        if limits.label_on_expiry is not None:  # a positive may yet come for a row that has expired
            window, waits = window or FIRST_WAIT, 1.0 if limits.max_age else 3.0
        widest = limits.max_waiting_values if window else -1
        shortest_wait = min(limits.max_age or FIRST_WAIT, limits.settle_after or math.inf)
        return Rules(
            wait_grows=limits.max_age is None,
            max_waiting=limits.max_waiting,
            max_values=limits.max_waiting_values,
            values_per_row=values_per_row,
            kept_rows=max(limits.kept_rows, limits.max_waiting if window else 0),
            kept_for=float(window or math.inf),
            kept_for_waits=waits,
            widest_kept=WIDEST_KEPT if window is None else widest,
            max_ids=limits.max_finished_ids,
            expiry_value=self.expiry_value,
            tolerance=_TOLERANCE * shortest_wait,
            now=now,
        )
