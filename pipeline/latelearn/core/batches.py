"""Rows and labels in batches, as both files and topics deliver them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from latelearn.core.arrays import F32, F64, I32, Bools
from latelearn.core.features import Features
from latelearn.core.labels import Label


@dataclass(frozen=True, slots=True)
class Rows:
    ids: list[str]
    times: F64
    features: Features

    def __len__(self) -> int:
        return len(self.ids)

    def between(self, first: int, stop: int) -> Self:
        part = slice(first, stop)
        return type(self)(self.ids[part], self.times[part], self.features.between(first, stop))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.times for part in parts]),
            Features.concat([part.features for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class Labels:
    ids: list[str]
    times: F64
    values: list[Label]
    scored: Bools  # False: learn it, but leave it out of the scores

    def __len__(self) -> int:
        return len(self.ids)

    def between(self, first: int, stop: int) -> Self:
        part = slice(first, stop)
        return type(self)(self.ids[part], self.times[part], self.values[part], self.scored[part])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.times for part in parts]),
            list(chain.from_iterable(part.values for part in parts)),
            np.concatenate([part.scored for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class Predictions:
    """One for each row of a batch, in order."""

    ids: list[str]
    classes: list[Label]
    probabilities: F32  # [row, class]
    known: I32  # how many of the classes had been learnt when the row came
    best: I32  # the class predicted, or -1 while none is known

    def labels(self) -> list[Label | None]:
        choices = np.array([*self.classes, None], object)
        return list(choices[self.best].tolist())


@dataclass(frozen=True, slots=True)
class Scene:
    """A stretch of a replayed stream: some rows, and the labels that fall due before the next row.

    Row times rise strictly and label times never fall, within a scene and from one to the next.
    """

    rows: Rows
    labels: Labels
    # For each row, the label that the data has for it but that will never be delivered, else None.
    withheld: list[Label | None] | None = None


NO_ROWS = Rows([], np.zeros(0), Features.from_matrix([], np.zeros((0, 0))))
NO_LABELS = Labels([], np.zeros(0), [], np.zeros(0, np.bool_))
