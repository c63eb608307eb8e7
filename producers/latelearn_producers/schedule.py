"""When each row and each label of a stream happens."""

import math
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from latelearn.formats.batches import Labels
from latelearn.jit.arrays import F64, I64, Array, Bools
from latelearn_producers.clock import BEFORE_ALL, LATEST, TICKS_PER_SECOND, spaced, to_ticks
from latelearn_producers.settings import Scenario, parse_delay
from latelearn_producers.source import Block

_LAST_TICK = LATEST * TICKS_PER_SECOND  # a loop over years of data gets here, and then crawls


class _Owed(NamedTuple):
    """Labels on their way."""

    due: F64  # a position for a delay in rows, else ticks
    ids: Array
    values: Array
    unknown: Array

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

    def advance(
        self, block: Block, ids: list[str], following: Block | None
    ) -> tuple[F64, F64, Labels]:
        """The rows' times and `Scene.dates`, and the labels before the following block."""
        first, stop = self._position, self._position + len(block)
        moments = self._moments(block, first)
        ticks = spaced(np.minimum(moments, _LAST_TICK), np.ones(len(block)), self._last_tick)
        self._position, self._last_tick = stop, int(ticks[-1])

        marks = np.arange(first, stop, dtype=np.float64) if self._in_rows else moments
        owed = _Owed(
            marks + self._waits(block.waits, len(block)),
            np.array(ids, object),
            np.array(block.labels, object),
            np.zeros(len(block), np.bool_),
        )
        labelled = np.array([label is not None for label in block.labels])
        is_initial = np.arange(first, stop) < self._scenario.initial_labels
        initial = owed.at(labelled & is_initial)
        dates = self._dates(block, moments, labelled, is_initial)
        later = self._later(block, owed, marks, labelled, ~is_initial)
        later = later.at(np.isfinite(later.due))
        self._owed.append(later.at(np.argsort(later.due, kind="stable")))

        horizon = math.inf
        if following is not None:
            horizon = stop if self._in_rows else self._moments(following, stop)[0]
        due = self._collect(horizon)
        label_ticks = np.concatenate((ticks[labelled & is_initial], self._ticks(due, marks, ticks)))
        return (
            ticks / TICKS_PER_SECOND,
            dates,
            Labels(
                initial.ids.tolist() + due.ids.tolist(),
                label_ticks / TICKS_PER_SECOND,
                initial.values.tolist() + due.values.tolist(),
                np.arange(len(label_ticks)) >= len(initial.ids),
                unknown=np.append(initial.unknown, due.unknown) if due.unknown.any() else None,
            ),
        )

    def _moments(self, block: Block, first: int) -> F64:
        """The rows' ticks before ties between them are broken."""
        if block.times is not None:
            return to_ticks(block.times)
        return to_ticks((first + np.arange(len(block))) / (self._scenario.rate or TICKS_PER_SECOND))

    def _waits(self, own: F64 | None, size: int) -> F64:
        amount, unit = self._delay
        if own is not None and unit != "never":
            return to_ticks(np.maximum(own, 0))
        waits = np.full(size, amount, np.float64)
        return waits if self._in_rows else to_ticks(waits)

    def _dates(self, block: Block, moments: F64, labelled: Bools, is_initial: Bools) -> F64:
        """A label that is some rows late has no time until those rows have come."""
        amount, unit = self._delay
        waits = np.full(len(block), amount if unit == "seconds" or not amount else np.nan)
        if block.waits is not None and unit != "never":
            waits = block.waits
        times = moments / TICKS_PER_SECOND
        label_times = np.where(labelled, times + np.where(is_initial, 0, waits), np.nan)
        return np.column_stack((times, label_times))

    def _later(self, block: Block, final: _Owed, marks: F64, labelled: Bools, rows: Bools) -> _Owed:
        """The labels that come for these rows, in the rows' order."""
        own = {row: each for row, each in enumerate(block.arrivals or ()) if each is not None}
        if not own:
            return final.at(rows & labelled)
        usual = np.setdiff1d(np.flatnonzero(labelled), list(own))
        others = np.repeat(list(own), list(map(len, own.values())))
        arrivals = list(chain.from_iterable(own.values()))
        times = None if block.waits is None else np.array([each.wait for each in arrivals])
        waits = self._waits(times, len(others))
        is_unknown = np.array([each.is_unknown for each in arrivals], np.bool_)
        waits[is_unknown & (times is None or np.isnan(waits))] = 0  # that is known at once
        places = np.append(usual, others)
        every = _Owed(
            np.append(final.due[usual], marks[others] + waits),
            final.ids[places],
            np.append(final.values[usual], np.array([each.label for each in arrivals], object)),
            np.append(final.unknown[usual], is_unknown),
        )
        order = np.argsort(places, kind="stable")
        return every.at(order[rows[places[order]]])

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
