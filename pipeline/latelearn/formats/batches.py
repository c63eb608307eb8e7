"""Rows and labels in batches, as both files and topics deliver them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np

from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F32, F64, I32, U8, Array, Bools, enlarged

# What the system in use said of a row, as `feature_of` reads it: a score, a class or an estimate.
Baseline = float | str | None


@dataclass(frozen=True, slots=True)
class Rows:
    ids: list[str]
    times: F64
    features: Features
    due: F64 | None = None  # before which a row's label is not taught; NaN where it has none
    baseline: list[Baseline] | None = None
    weights: F64 | None = None  # how much each counts, in learning and in scores; by default 1

    def __len__(self) -> int:
        return len(self.ids)

    def between(self, first: int, stop: int) -> Self:
        part = slice(first, stop)
        features, due = self.features.between(first, stop), _part(self.due, part)
        baseline, weights = self.baseline and self.baseline[part], _part(self.weights, part)
        return type(self)(self.ids[part], self.times[part], features, due, baseline, weights)

    def without(self, places: Sequence[int]) -> Self:
        """The places must rise."""
        return self.concat(list(map(self.between, *_runs_between(places, len(self)))))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.times for part in parts]),
            Features.concat([part.features for part in parts]),
            _joined([part.due for part in parts], map(len, parts), np.nan),
            _chained([part.baseline for part in parts], map(len, parts)),
            _joined([part.weights for part in parts], map(len, parts), 1.0),
        )


@dataclass(frozen=True, slots=True)
class Labels:
    ids: list[str]
    times: F64
    values: Sequence[Label | None]  # None withdraws the row's label
    scored: Bools  # False: learn it, but leave it out of the scores
    corrects: Bools | None = None  # True: it replaces its row's label, even a later one
    unknown: Bools | None = None  # True: its value is None, and its row will never have a label

    def __len__(self) -> int:
        return len(self.ids)

    def between(self, first: int, stop: int) -> Self:
        part = slice(first, stop)
        flags = self.scored[part], _part(self.corrects, part), _part(self.unknown, part)
        return type(self)(self.ids[part], self.times[part], self.values[part], *flags)

    def without(self, places: Sequence[int]) -> Self:
        """The places must rise."""
        return self.concat(list(map(self.between, *_runs_between(places, len(self)))))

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
            _joined([part.corrects for part in parts], map(len, parts), False),
            _joined([part.unknown for part in parts], map(len, parts), False),
        )


@dataclass(frozen=True, slots=True)
class Predictions:
    """One for each row of a batch, in order."""

    ids: list[str]
    classes: list[Label]
    probabilities: F32  # [row, class]
    known: I32  # how many of the classes had been learnt when the row came
    best: I32  # the class predicted, or -1 while none is known
    estimates: F64 | None = None  # in regression: [row, (value, low, high)]; NaN while unknown
    # With --declines, a flagged row is one or the other: turned away, or let through.
    declined: Bools | None = None
    explored: Bools | None = None

    def labels(self) -> list[Label | None]:
        if self.estimates is not None:
            return [None if math.isnan(value) else value for value in self.estimates[:, 0].tolist()]
        return list(map([*self.classes, None].__getitem__, self.best.tolist()))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Of one model, whose classes may grow from part to part."""
        if len(parts) == 1:
            return parts[0]
        classes, sizes = parts[-1].classes, [len(part.ids) for part in parts]
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            classes,
            np.concatenate([enlarged(part.probabilities, 0, len(classes)) for part in parts]),
            np.concatenate([part.known for part in parts]),
            np.concatenate([part.best for part in parts]),
            _joined([part.estimates for part in parts], sizes, np.nan),
            _joined([part.declined for part in parts], sizes, False),
            _joined([part.explored for part in parts], sizes, False),
        )


class Answer(msgspec.Struct, frozen=True):
    """What a prediction record says."""

    prediction: Label | None
    probabilities: dict[str, float] = {}  # by the text of each class
    interval: tuple[float, float] | None = None
    explored: bool = False


@dataclass(frozen=True, slots=True)
class Scene:
    """A stretch of a replayed stream: some rows, and the labels that fall due before the next row.

    Unless it has an `order`, row times rise strictly and label times never fall, within a scene
    and from one to the next.
    """

    rows: Rows
    labels: Labels
    truths: list[Label | None] | None = None  # each row's final label, whenever it comes
    is_scored: Bools | None = None  # by row: not if its label only starts the model off
    dates: F64 | None = None  # [row, (its time in the data, its final label's or NaN)]
    order: U8 | None = None  # of the rows and labels, where their times do not settle it
    is_withheld: bool = False  # the labels of the scored rows never come

    def between(self, rows: slice, labels: slice) -> Self:
        return type(self)(
            self.rows.between(rows.start, rows.stop),
            self.labels.between(labels.start, labels.stop),
            self.truths and self.truths[rows],
            _part(self.is_scored, rows),
            _part(self.dates, rows),
            _part(self.order, slice(rows.start + labels.start, rows.stop + labels.stop)),
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        sizes = [len(part.rows) for part in parts]
        return cls(
            Rows.concat([part.rows for part in parts]),
            Labels.concat([part.labels for part in parts]),
            _chained([part.truths for part in parts], sizes),
            _joined([part.is_scored for part in parts], sizes, True),
            _joined([part.dates for part in parts], sizes, np.nan),
            _joined([part.order for part in parts], sizes, 0),
        )


def _runs_between(places: Sequence[int], size: int) -> tuple[list[int], list[int]]:
    """Where each begins, and where it stops."""
    return [0, *(place + 1 for place in places)], [*places, size]


def _part(optional: Array | None, part: slice) -> Array | None:
    return None if optional is None else optional[part]


def _joined(optionals: list[Array | None], sizes: Iterable[int], fill: float) -> Array | None:
    if all(array is None for array in optionals):
        return None
    pairs = zip(optionals, sizes, strict=True)
    return np.concatenate([np.full(size, fill) if each is None else each for each, size in pairs])


def _chained(optionals: list[list[Any] | None], sizes: Iterable[int]) -> list[Any] | None:
    if all(items is None for items in optionals):
        return None
    pairs = zip(optionals, sizes, strict=True)
    return list(chain.from_iterable(items or [None] * size for items, size in pairs))


NO_ROWS = Rows(
    [], np.zeros(0), Features([], np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0))
)
NO_LABELS = Labels([], np.zeros(0), [], np.zeros(0, np.bool_))
