"""Turns a model's output back into probabilities, where every row was first taught as a negative.

Such a model sees each positive row twice, so what it learns is p / (1 + p), and its odds are the
probability p. A model that changes to this way of teaching, or from it, takes some lessons to
follow, and so the correction fades in and out over as many.
"""

import numpy as np

from latelearn.jit.arrays import F32, F64, I64, State, enlarged
from latelearn.jit.compiled import kernel
from latelearn.join.steps import ASSUMED, LEARN, OBSERVE, PREDICT, Steps

_FADE = 2000  # negative lessons
_MOST = 0.999  # that the positives get together
# A class that has just appeared starts level with the others. Until it has had this many lessons,
# its mean probability over the latest rows is held to a multiple of its share of them.
_FEW, _LATEST_ROWS, _MULTIPLE = 100, 32, 2.0
_STRENGTH, _NEGATIVE, _MEAN = range(3)


class LatePositives:
    def __init__(self) -> None:
        self._correction = np.array([0.0, -1.0, 0.0])
        self._lessons: I64 = np.zeros(0, np.int64)  # by class

    @property
    def is_in_use(self) -> bool:
        return bool(self._correction[_STRENGTH] > 0)

    def share_outside(self, negative: int) -> float:
        """Of the rows that were taught, the share that had any other class."""
        negatives = self._lessons[negative : negative + 1].sum()
        positives = self._lessons.sum() - negatives
        return float(positives / max(1, negatives + positives * (not self.is_in_use)))

    def run(self, steps: Steps, probabilities: F32, classes: int, *, adjust: bool) -> None:
        self._lessons = enlarged(self._lessons, classes)
        _follow(self._correction, self._lessons, steps, probabilities, adjust)

    def state(self) -> State:
        return {"correction": self._correction.copy(), "lessons": self._lessons.copy()}

    def restore(self, state: State, classes: int) -> None:
        self._correction[:], self._lessons = state["correction"], state["lessons"].astype(np.int64)
        if not self._correction[_NEGATIVE] < classes >= len(self._lessons):
            raise ValueError("they were made for other classes")


@kernel
def _follow(correction: F64, lessons: I64, steps: Steps, probabilities: F32, adjust: bool) -> None:
    for step in range(len(steps.kind)):
        kind, label, negative = steps.kind[step], steps.label[step], int(correction[_NEGATIVE])
        if kind & LEARN:
            lessons[label] += 1
            if kind & ASSUMED or (label == negative and np.isnan(steps.replaces[step])):
                gap = (kind & ASSUMED != 0) - correction[_STRENGTH]
                strength = correction[_STRENGTH] + gap / min(lessons[label], _FADE)
                correction[_STRENGTH], correction[_NEGATIVE] = strength * (strength > 1e-6), label
        elif kind & PREDICT and adjust and correction[_STRENGTH]:
            row = probabilities[steps.row[step]]
            learnt, positives = 0.0, 0
            for c in range(len(lessons)):
                learnt += row[c] * (c != negative)
                positives += lessons[c] * (c != negative)
            scale = 1 / max(1 - correction[_STRENGTH] * learnt, learnt / _MOST)
            if positives < _FEW:
                mean = correction[_MEAN] + (learnt * scale - correction[_MEAN]) / _LATEST_ROWS
                correction[_MEAN] = mean if kind & OBSERVE else correction[_MEAN]
                scale /= max(1.0, mean * lessons[negative] / (_MULTIPLE * (positives + 2)))
            for c in range(len(lessons)):
                row[c] *= scale
            row[negative] = 1 - learnt * scale
