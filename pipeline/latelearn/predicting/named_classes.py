"""Gives each class that was named in advance a probability, until a label has had it.

After n labels, each gets about 1 / 2n, as the Krichevsky–Trofimov estimator says. But where classes
come in runs, a run's labels say little more than one would, and when a new class begins, all the
rows that wait are of it. So there a run counts as one label, as far as rows wait.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, State, by_name, copied, fill
from latelearn.jit.compiled import inlined, kernel
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps

_LABELS, _CHANGES, _LATEST, _WAITING = range(4)


class _Tally(NamedTuple):
    counts: F64  # by named class. Those come first in the schema.
    totals: F64


class NamedClasses:
    def __init__(self, count: int) -> None:
        self._tally = _Tally(np.zeros(count), np.zeros(4))

    def run(self, steps: Steps, probabilities: F32) -> None:
        if len(self._tally.counts):
            _follow(self._tally, steps, probabilities)

    def state(self) -> State:
        return copied(self._arrays())

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)

    def _arrays(self) -> State:
        return by_name(self._tally) if len(self._tally.counts) else {}


@kernel
def _follow(tally: _Tally, steps: Steps, probabilities: F32) -> None:
    counts, totals = tally
    for step in range(len(steps.kind)):
        kind, label = steps.kind[step], steps.label[step]
        if kind & PREDICT:
            _share_out(tally, probabilities[steps.row[step]])
        if kind & OBSERVE:
            totals[_WAITING] += 1
        if kind & LEARN and label >= 0:
            totals[_CHANGES] += totals[_LABELS] > 0 and label != totals[_LATEST]
            totals[_LABELS] += 1
            totals[_LATEST] = label
            totals[_WAITING] = max(0.0, totals[_WAITING] - 1)
            if label < len(counts):
                counts[label] += 1


@inlined
def _share_out(tally: _Tally, probabilities: F32) -> None:
    (counts, totals), unseen, squares, others = tally, 0, 0.0, 0.0
    for c in range(len(counts)):
        unseen += counts[c] == 0
        squares += counts[c] ** 2
    if not unseen:
        return
    for c in range(len(probabilities)):
        others += probabilities[c] * (c >= len(counts) or counts[c] > 0)
    labels = totals[_LABELS]
    by_chance = labels - squares / max(1.0, labels)  # changes of class, were there no runs
    run = max(1.0, min(by_chance / max(1.0, totals[_CHANGES]), 1 + totals[_WAITING]))
    each = 1 / (2 * labels / run + len(counts)) if others > 0 else 1 / unseen
    for c in range(len(probabilities)):
        if c < len(counts) and counts[c] == 0:
            probabilities[c] = each
        elif others > 0:
            probabilities[c] *= (1 - unseen * each) / others
