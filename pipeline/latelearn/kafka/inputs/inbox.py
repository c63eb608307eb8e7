"""Decides which of the rows and labels that have been fetched can be applied now.

A partition that is known to have more records is waited for. Beyond that, rows cannot wait and
labels can. So a row goes as soon as it is fetched, while a label is held until no partition can
still have an earlier row. A live run can make a label later than its time, but never earlier,
unless a partition of rows is out of reach for longer than `LABEL_STALL_SECONDS`.
"""

import math
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from latelearn.formats.events import Decoded
from latelearn.jit.arrays import I64, U8, Bools
from latelearn.join.merge import LABEL, interleave
from latelearn.kafka.inputs.buffer import STALL_SECONDS, Batch, Sorted, TopicBuffer
from latelearn.kafka.inputs.warnings import RefusalWarning
from latelearn.kafka.transport import Fetched, Partition, Request

SILENCE_SECONDS = 1.0
_REPLAY_SECONDS = 5.0  # by which the rows' times may gain on the wall clock, in a live stream
_LONGEST_STEP = 1.0  # seconds between polls; a longer pause was ours, not a partition's

_Rows = TypeVar("_Rows", bound=Batch)
_Labels = TypeVar("_Labels", bound=Batch)


class Taken(NamedTuple, Generic[_Rows, _Labels]):
    rows: Decoded[_Rows]
    labels: Decoded[_Labels]
    order: U8
    is_idle: bool  # no row is on its way


class Inbox(Generic[_Rows, _Labels]):
    """`max_idle` is how long the others wait for a partition that has nothing more."""

    def __init__(
        self, rows: TopicBuffer[_Rows], labels: TopicBuffer[_Labels], max_idle: float = 0.0
    ) -> None:
        self.rows, self.labels, self._max_idle = rows, labels, max_idle
        self.buffers: tuple[TopicBuffer[Any], ...] = rows, labels
        self._refusals = {buffer.topic: RefusalWarning(buffer.topic) for buffer in self.buffers}
        self._waiting_since: float | None = None
        self._head_start = -math.inf  # of the last row's time over the wall clock

    @property
    def is_empty(self) -> bool:
        return not (len(self.rows) or len(self.labels))

    def offsets(self) -> dict[Partition, int]:
        """Of the first record of each partition that has not been taken."""
        return {(b.topic, n): s.applied for b in self.buffers for n, s in b.partitions.items()}

    def request(self, timeout: float = 0.0) -> Request:
        rows = self.rows
        idle = [] if self.is_empty else [n for n, s in rows.partitions.items() if not s.held]
        return Request(
            positions={
                (b.topic, n): s.position for b in self.buffers for n, s in b.partitions.items()
            },
            wanted={(b.topic, n): count for b in self.buffers for n, count in b.wanted()},
            to_confirm={(rows.topic, number) for number in idle},
            timeout=timeout,
        )

    def add(self, fetched: Mapping[Partition, Fetched], now: float) -> None:
        for buffer in self.buffers:
            topic, own = buffer.topic, buffer.partitions
            if answers := {n: one for (t, n), one in fetched.items() if t == topic and n in own}:
                new = buffer.add(answers, now)
                self._refusals[topic].note(len(new.records), new.rejected, now)

    def unread(self, fetched: Mapping[Partition, Fetched]) -> dict[Partition, int]:
        """Where the records begin that `add` could not decode."""
        positions = self.request().positions
        return {
            p: one.start
            for p, one in fetched.items()
            if one.records and positions.get(p) == one.start
        }

    def take(self, now: float) -> Taken[_Rows, _Labels]:
        """All that can apply now, and the order in which to apply it."""
        if self._waiting_since is not None:
            for buffer in self.buffers:
                buffer.note_wait(min(max(0.0, now - self._waiting_since), _LONGEST_STEP))
        rows, labels = self.rows.sort(self._max_idle), self.labels.sort(self._max_idle)
        order = interleave(
            rows.merged.times, rows.merged.turns, labels.merged.times, labels.merged.turns
        )
        is_label = order & LABEL > 0
        row_at, label_at = np.flatnonzero(~is_label), np.flatnonzero(is_label)
        row_count, label_count = self._counts(rows, labels, row_at, label_at, now)
        if row_count:
            self._head_start = rows.merged.watermarks[row_count - 1] - now
        order = np.delete(order, np.concatenate((row_at[row_count:], label_at[label_count:])))
        taken = self.rows.take(rows, row_count), self.labels.take(labels, label_count)
        self._waiting_since = None if self.is_empty else now
        return Taken(*taken, order, not len(self.rows) and self._silent_until() > -math.inf)

    def _counts(
        self, rows: Sorted, labels: Sorted, row_at: I64, label_at: I64, now: float
    ) -> tuple[int, int]:
        """How many rows and labels go, given where each is in the merged order."""
        last_row = row_at[-1] if len(row_at) else -1
        may_go = (label_at < last_row) & ~self._may_pass_a_row(labels, label_at, rows, row_at)
        if len(row_at) == len(self.rows):
            # Rows that were sent just before a label may be on their way for a while yet.
            may_go |= labels.known_at + SILENCE_SECONDS <= self._silent_until()
        label_count, row_count = _leading(may_go), len(row_at)
        is_held = label_count < len(label_at)
        if labels.merged.is_open and not is_held:
            row_count = int(row_at.searchsorted(label_at[-1])) if label_count else 0
        if row_count and rows.merged.turns.max() - now > self._head_start + _REPLAY_SECONDS:
            # History is being replayed, so even a moment's head start would put rows far out of
            # order. They wait, as labels do, to hear that the idle partitions have nothing.
            waits = self._may_pass_a_row(rows, row_at, rows, row_at)
            waits &= now - rows.known_at < STALL_SECONDS
            if is_held and now - labels.known_at[label_count] < STALL_SECONDS:
                waits |= row_at > label_at[label_count]
            row_count = min(row_count, _leading(~waits))
        if row_count < len(row_at):
            label_count = min(label_count, int(label_at.searchsorted(row_at[row_count])))
        return row_count, label_count

    def _may_pass_a_row(self, events: Sorted, at: I64, rows: Sorted, row_at: I64) -> Bools:
        """For each event, whether some partition may yet deliver a row that came before it."""
        may_pass, states = np.zeros(len(at), np.bool_), self.rows.partitions.values()
        if len(states) < 2 or not len(at) or not len(row_at):
            return may_pass
        last_at, latest = np.full(len(states), -1), events.known_at.max()
        last_at[rows.partitions] = row_at
        counts = np.bincount(rows.partitions, minlength=len(states)).tolist()
        unsure = [
            (last, state.watermark, confirmed_at)
            for state, count, last in zip(states, counts, last_at.tolist(), strict=True)
            if count == state.held
            and not state.is_given_up
            and (confirmed_at := state.confirmed_at * state.is_at_end) < latest
        ]
        if not unsure:
            return may_pass
        after, watermark, confirmed = np.array(unsure).T[:, :, None]
        is_beyond = (
            (at > after) & (events.merged.turns >= watermark) & (events.known_at > confirmed)
        )
        return np.asarray(is_beyond.any(axis=0))

    def _silent_until(self) -> float:
        """When all leaders last confirmed that there are no more rows, if none has come lately."""
        states = [state for state in self.rows.partitions.values() if not state.is_given_up]
        until = min((state.confirmed_at * state.is_at_end for state in states), default=math.inf)
        return until if until - self.rows.arrived_at >= SILENCE_SECONDS else -math.inf


def _leading(flags: Bools) -> int:
    """How many are true before the first that is not."""
    return len(flags) if flags.all() else int(flags.argmin())
