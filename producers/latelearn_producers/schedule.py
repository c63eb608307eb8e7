"""When each row and each label of a stream happens."""

import math
from typing import NamedTuple, Self

import numpy as np

from latelearn.formats.batches import Labels
from latelearn.jit.arrays import F64, I64, Array
from latelearn_producers.clock import BEFORE_ALL, LATEST, TICKS_PER_SECOND, spaced, to_ticks
from latelearn_producers.settings import Scenario, parse_delay
from latelearn_producers.source import Block

_LAST_TICK = LATEST * TICKS_PER_SECOND  # a loop over years of data gets here, and then crawls


class _Owed(NamedTuple):
    """Labels on their way."""

    due: F64  # a position for a delay in rows, else ticks
    ids: Array
    values: Array

    def at(self, which: slice | Array) -> Self:
        return type(self)(*(part[which] for part in self))


class Schedule:
    """Takes the blocks of a stream in turn. A label follows every row up to when it is due."""

    def __init__(self, scenario: Scenario, *, own_delays: bool) -> None:
        self._scenario = scenario
        self._delay = parse_delay(scenario.delay)
        self._in_rows = self._delay.unit == "rows" and not own_delays
        self._position = 0
        self._last_tick = BEFORE_ALL
        self._owed: list[_Owed] = []  # a run for each block, sorted by when they are due

    def advance(self, block: Block, ids: list[str], following: Block | None) -> tuple[F64, Labels]:
        """The times of the block's rows, and the labels that come before the following block."""
        first, stop = self._position, self._position + len(block)
        moments = self._moments(block, first)
        ticks = spaced(np.minimum(moments, _LAST_TICK), np.ones(len(block)), self._last_tick)
        self._position, self._last_tick = stop, int(ticks[-1])

        marks = np.arange(first, stop, dtype=np.float64) if self._in_rows else moments
        owed = _Owed(
            marks + self._waits(block), np.array(ids, object), np.array(block.labels, object)
        )
        labelled = np.array([label is not None for label in block.labels])
        is_initial = np.arange(first, stop) < self._scenario.initial_labels
        initial = owed.at(labelled & is_initial)
        later = np.flatnonzero(labelled & ~is_initial & np.isfinite(owed.due))
        self._owed.append(owed.at(later[np.argsort(owed.due[later], kind="stable")]))

        horizon = math.inf
        if following is not None:
            horizon = stop if self._in_rows else self._moments(following, stop)[0]
        due = self._collect(horizon)
        label_ticks = np.concatenate((ticks[labelled & is_initial], self._ticks(due, marks, ticks)))
        return ticks / TICKS_PER_SECOND, Labels(
            initial.ids.tolist() + due.ids.tolist(),
            label_ticks / TICKS_PER_SECOND,
            initial.values.tolist() + due.values.tolist(),
            np.arange(len(label_ticks)) >= len(initial.ids),
        )

    def _moments(self, block: Block, first: int) -> F64:
        """The rows' ticks before ties between them are broken."""
        if block.times is not None:
            return to_ticks(block.times)
        return to_ticks((first + np.arange(len(block))) / (self._scenario.rate or TICKS_PER_SECOND))

    def _waits(self, block: Block) -> F64:
        amount, unit = self._delay
        if block.waits is not None and unit != "never":
            return to_ticks(np.maximum(block.waits, 0))
        waits = np.full(len(block), amount, np.float64)
        return waits if self._in_rows else to_ticks(waits)

    def _collect(self, horizon: float) -> _Owed:
        cuts = [(run, int(np.searchsorted(run.due, horizon))) for run in self._owed]
        self._owed = [run.at(slice(cut, None)) for run, cut in cuts if cut < len(run.due)]
        parts = [run.at(slice(cut)) for run, cut in cuts]
        due = _Owed(*map(np.concatenate, zip(*parts, strict=True)))
        return due.at(np.argsort(due.due, kind="stable"))

    def _ticks(self, labels: _Owed, marks: F64, row_ticks: I64) -> I64:
        after_row: I64 = row_ticks[np.searchsorted(marks, labels.due, side="right") - 1]
        if self._in_rows:
            return after_row
        return np.maximum(after_row, np.minimum(labels.due, _LAST_TICK - 1).astype(np.int64))
