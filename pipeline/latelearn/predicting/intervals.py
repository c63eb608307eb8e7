"""A 90% interval around any regressor's estimate, by adaptive conformal prediction.

Its ends are quantiles of the latest errors, taken among rows with a like estimate, since large
values are mostly harder to hit. Quantiles need no unit, and one wild label hardly moves them.

Late labels make those errors old news. So the quantiles' level follows the misses of the intervals
that were really given (Gibbs and Candès, 2021), the more slowly the more rows are still waiting.

Until a label has been below 0, no estimate is.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import ANY_COUNT, F64, I64, State, check_range, copied, fill
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.join.steps import AFTER_IMPUTED, IMPUTED, LEARN, OBSERVE, PREDICT, Steps

MISS_RATE = 0.1
_LOWEST_LEVEL, _HIGHEST_LEVEL = 0.005, 0.4
_QUICKEST, _SLOWEST = 200, 5000  # labels over which the level moves by the excess of misses
_KEPT = 256  # values in a window
_ENOUGH = 20  # errors in a window; until then a more general one stands in
_GROUPS = 8
_LABELS, _ESTIMATES, _ERRORS, _FIRST_GROUP = range(4)  # the windows
_LEVEL, _WAITING, _HAS_NEGATIVE = range(3)


class _Windows(NamedTuple):
    seen: I64
    latest: F64  # [window, place]: a ring
    ordered: F64  # the same values, rising
    control: F64


class Intervals:
    def __init__(self) -> None:
        latest = np.zeros((_FIRST_GROUP + _GROUPS, _KEPT))
        seen, control = np.zeros(len(latest), np.int64), np.array([MISS_RATE, 0, 0])
        self._windows = _Windows(seen, latest, latest.copy(), control)

    def run(self, steps: Steps, answers: F64) -> None:
        _follow(self._windows, steps, answers)

    def state(self) -> State:
        return copied(self._arrays())

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)
        seen, latest, ordered, control = self._windows
        check_range("seen", seen, ANY_COUNT)
        check_range("windows", np.isnan(latest).sum(), 1)
        check_range("control", control[_LEVEL], 0.5)
        check_range("control", control[_WAITING], ANY_COUNT)
        ordered[:] = np.sort(np.where(np.arange(_KEPT) < seen[:, None], latest, np.inf))

    def _arrays(self) -> State:
        own = self._windows
        return {"seen": own.seen, "windows": own.latest, "control": own.control}


@kernel
def _follow(windows: _Windows, steps: Steps, answers: F64) -> None:
    for step in range(len(steps.kind)):
        kind, answer = steps.kind[step], answers[steps.row[step]]
        if kind & PREDICT and answer[0] < 0 and not windows.control[_HAS_NEGATIVE]:
            answer[0] = 0.0
        if kind & LEARN and steps.target[step] < 0 and not kind & IMPUTED:
            windows.control[_HAS_NEGATIVE] = 1
        if kind & PREDICT and abs(answer[0]) < math.inf and windows.seen[_LABELS]:
            answer[1], answer[2] = _interval(windows, answer[0])
        if kind & OBSERVE:
            windows.control[_WAITING] += 1
        is_first = math.isnan(steps.replaces[step]) or kind & AFTER_IMPUTED != 0
        if kind & LEARN and is_first and not kind & IMPUTED:
            _learn(windows, answer, steps.target[step], steps.weight[step])


@inner
def _interval(windows: _Windows, estimate: float) -> tuple[float, float]:
    window, origin = _group_of(windows, estimate), estimate
    if windows.seen[window] < _ENOUGH:
        window = _ERRORS
    if windows.seen[window] < _ENOUGH:
        window, origin = _LABELS, 0.0
    size = min(windows.seen[window], _KEPT)
    outside = max(0, int((size + 1) * windows.control[_LEVEL] / 2 - 0.5))  # at each end
    low = min(estimate, origin + windows.ordered[window, outside])
    high = max(estimate, origin + windows.ordered[window, size - 1 - outside])
    if low < 0 <= min(estimate, windows.ordered[_LABELS, 0]):  # counts, prices and durations
        low = 0.0
    return low, high


@inner
def _learn(windows: _Windows, answer: F64, label: float, weight: float) -> None:
    estimate, control = answer[0], windows.control
    control[_WAITING] = max(0.0, control[_WAITING] - 1)
    _add(windows, whole(_LABELS), label)
    if abs(label - estimate) < math.inf:  # with sums reordered, isfinite would be true of NaN
        _add(windows, _group_of(windows, estimate), label - estimate)
        _add(windows, whole(_ERRORS), label - estimate)
        _add(windows, whole(_ESTIMATES), estimate)
    if not math.isnan(answer[1]):
        excess = weight * ((not answer[1] <= label <= answer[2]) - MISS_RATE)
        level = control[_LEVEL] - excess / min(_QUICKEST + 2 * control[_WAITING], _SLOWEST)
        control[_LEVEL] = min(max(level, _LOWEST_LEVEL), _HIGHEST_LEVEL)


@inlined
def _group_of(windows: _Windows, estimate: float) -> int:
    size, window = min(windows.seen[_ESTIMATES], _KEPT), whole(_FIRST_GROUP)
    for edge in range(1, _GROUPS if size else 0):
        window += estimate > windows.ordered[_ESTIMATES, size * edge // _GROUPS]
    return window


@inner
def _add(windows: _Windows, window: int, value: float) -> None:
    """The new value takes the oldest one's place, and moves from there to its own."""
    seen, ordered = windows.seen[window], windows.ordered[window]
    at, last = seen, min(seen, _KEPT - 1)
    if seen >= _KEPT:
        at, oldest = 0, windows.latest[window, seen % _KEPT]
        for place in range(_KEPT):
            at += ordered[place] < oldest
    while at > 0 and ordered[at - 1] > value:
        ordered[at] = ordered[at - 1]
        at -= 1
    while at < last and ordered[at + 1] < value:
        ordered[at] = ordered[at + 1]
        at += 1
    ordered[at] = windows.latest[window, seen % _KEPT] = value
    windows.seen[window] += 1
