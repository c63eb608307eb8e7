"""The rows that a Python model has counted as it predicted them, and whose labels are to come."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from latelearn.features.table import Encoded
from latelearn.formats.batches import Predictions
from latelearn.jit.arrays import F64
from latelearn.join.steps import PREDICT, steps_of
from latelearn.predicting.predictor import Predictor


class PredictedRows:
    """Rows have no ids in Python, so a label finds its row's number by a hash of the features."""

    def __init__(self) -> None:
        self._hashes: dict[int, int] = {}  # by number, the oldest first
        self._numbers: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._hashes)

    def __contains__(self, own: int) -> bool:
        return own in self._numbers

    def add(self, numbers: Iterable[int], hashes: Iterable[int]) -> None:
        for number, own in zip(numbers, hashes, strict=True):
            self._hashes[number] = own
            self._numbers.setdefault(own, []).append(number)

    def take(self, own: int) -> int:
        """Of equal rows, the one that has waited longest."""
        numbers = self._numbers[own]
        del self._hashes[number := numbers.pop(0)]
        if not numbers:
            del self._numbers[own]
        return number

    def take_oldest(self, count: int) -> list[int]:
        oldest = list(islice(self._hashes.items(), count))
        for _, own in oldest:
            self.take(own)
        return [number for number, _ in oldest]


def decided(predictor: Predictor, answered: Predictions, amounts: F64) -> Predictions:
    """The same probabilities, with the classes that the present threshold gives them."""
    size, width = answered.probabilities.shape
    start, none = np.zeros(size + 1, np.int64), np.zeros(0)
    empty = Encoded(start, none.astype(np.int32), none, start, none.astype(np.uint64))
    table = predictor.table_of(empty)
    table.probabilities[:, :width] = answered.probabilities
    steps = steps_of([PREDICT] * size, np.arange(size), [-1] * size)
    predictor.decisions.run(steps, table, predictor.model_schema, amounts=amounts)
    return predictor.predictions(table, slice(0, size), answered.ids, answered.known)
