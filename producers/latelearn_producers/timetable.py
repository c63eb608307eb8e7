"""When a replay sends each record, and what `time` it writes in it."""

import time
from typing import NamedTuple

import numpy as np

from latelearn.formats.batches import Scene
from latelearn.jit.arrays import F64, Bools
from latelearn_producers.clock import BEFORE_ALL, TICKS_PER_SECOND, spaced, to_ticks


class Departures(NamedTuple):
    """For each row and label of a scene, in merged order."""

    is_label: Bools
    due: F64  # on the monotonic clock
    times: F64


class Timetable:
    """Times keep the scenes' order, and none is later than the moment at which it is due.

    So whatever is written to the stream afterwards, by anyone, comes after. Times start from the
    present unless `keeps_times`. The data's own times (`is_dated`) do not set the pace.
    """

    def __init__(self, rate: float | None, *, is_dated: bool, keeps_times: bool) -> None:
        self._rate = rate
        self._is_dated = is_dated
        self._keeps_times = keeps_times
        self._began, self._began_date = time.monotonic(), time.time()
        self._first_time: float | None = None
        self._rows = 0
        self._last_tick = BEFORE_ALL

    def add(self, scene: Scene) -> Departures:
        given = np.concatenate((scene.rows.times, scene.labels.times))
        order = np.argsort(given, kind="stable")  # rows first on a tie
        given, is_label = given[order], order >= len(scene.rows)
        if not len(given):
            return Departures(is_label, given, given)
        if self._first_time is None:
            self._first_time = given[0]
        elapsed = given - self._first_time

        wait = np.zeros(len(given))
        if self._rate:
            wait = (self._rows + np.cumsum(~is_label) - 1) / self._rate
            wait = wait if self._is_dated else np.maximum(wait, elapsed)
        self._rows += len(scene.rows)

        wanted = given if self._keeps_times else self._began_date + elapsed
        latest = np.maximum(time.time(), self._began_date + wait)
        ticks = spaced(to_ticks(np.minimum(wanted, latest)), ~is_label, self._last_tick)
        self._last_tick = int(ticks[-1])
        return Departures(is_label, self._began + wait, ticks / TICKS_PER_SECOND)
