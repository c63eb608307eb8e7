"""Which class is the positive one, and the scale on which its probabilities are counted."""

import math

from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.jit.compiled import inlined

_PER_UNIT, _FURTHEST = 64, 16  # of log odds; beyond that a float32 cannot tell a probability from 1
BINS = 2 * _FURTHEST * _PER_UNIT
_PAIRS: list[tuple[Label, Label]] = [(0, 1), ("0", "1"), ("false", "true"), ("no", "yes")]
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}


class NamedClass:
    """The class that --positive names, or by default 1 or true."""

    def __init__(self, positive: Label | None) -> None:
        self.is_chosen = positive is not None
        self._code = code_of(1 if positive is None else positive)
        self._number, self._searched = -1, 0

    def among(self, classes: list[Label]) -> int:
        """Its number, or -1. The list may only grow from call to call."""
        while self._number < 0 and self._searched < len(classes):
            if code_of(classes[self._searched]) == self._code:
                self._number = self._searched
            self._searched += 1
        return self._number


def other_class(label: Label, positive: Label | None) -> Label | None:
    """What a stream's second class must be called, if the name of its first tells."""
    if positive is not None and code_of(positive) != code_of(label):
        return positive
    if isinstance(label, bool):
        return not label
    return _OPPOSITES.get(label)


@inlined
def place_of(probability: float) -> float:
    """From 0 to `BINS`, evenly in the log odds, so that 0.001 and 0.002 lie well apart."""
    if not 0 < probability < 1:
        return float(BINS) if probability >= 1 else 0.0
    log_odds = math.log(probability / (1.0 - probability))
    return min(max((log_odds + _FURTHEST) * _PER_UNIT, 0.0), float(BINS))


@inlined
def bin_at(place: float) -> int:
    return min(int(place), BINS - 1)
