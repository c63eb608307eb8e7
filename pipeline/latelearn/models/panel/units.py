"""The origin and unit in which the members see numeric labels, so that any scale suits them.

Both are medians of the first few labels, so one wild label among those does not set them.
"""

from statistics import median

import numpy as np

from latelearn.jit.arrays import F64, State
from latelearn.join.steps import LEARN, Steps

_FIRST_LABELS = 7
_FEWEST_APART = 3  # of those, that must differ from their median
_LARGEST = 1e15  # in units


class Units:
    def __init__(self) -> None:
        self._first: list[float] = []
        self.origin, self.unit = np.nan, np.nan

    def settle(self, steps: Steps) -> F64:
        """Read labels until the unit is known. Returns the median before each step so taken."""
        medians = []
        for kind, target in zip(steps.kind, steps.target, strict=True):
            if self.unit > 0:
                break
            medians.append(self.origin)
            if kind == LEARN:
                self._take(float(target))
        return np.array(medians)

    def standardised(self, labels: F64) -> F64:
        with np.errstate(over="ignore"):
            return ((labels - self.origin) / self.unit).clip(-_LARGEST, _LARGEST)

    def state(self) -> State:
        return {"first": np.array(self._first), "scale": np.array([self.origin, self.unit])}

    def restore(self, state: State) -> None:
        self._first, (self.origin, self.unit) = state["first"].tolist(), state["scale"].tolist()

    def _take(self, label: float) -> None:
        self._first.append(label)
        self.origin = median(self._first)
        if len(self._first) == _FIRST_LABELS:
            apart = [abs(each - self.origin) for each in self._first if each != self.origin]
            if len(apart) >= _FEWEST_APART:
                self.unit = median(apart)
            else:
                self._first.remove(self.origin)
