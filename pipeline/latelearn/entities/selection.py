"""Which values a model gets. Each costs time and memory, so by default it gets few.

A default window is chosen once enough rows have found more in it than in the one before. That is
how one list of windows suits a stream of seconds and one of years. Values are only ever added.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from latelearn.entities.settings import ALL, NONE, ROWS, parts_of
from latelearn.entities.state import OF_LABELS, OF_ROWS
from latelearn.entities.values import Statistic, Value
from latelearn.jit.arrays import F32, F64


class Selection(msgspec.Struct):
    """One model's settings, and the values that it has been given so far."""

    entities: tuple[str, ...]
    windows: tuple[str, ...]
    positive: str | None = None  # the class that --positive names
    values: list[Value] = []

    @property
    def named_windows(self) -> tuple[str, ...]:
        return () if self.windows in ((NONE,), (ROWS,)) else self.windows


class Evidence(NamedTuple):
    """What the store has seen."""

    numbers: Sequence[str]
    amounts: Sequence[str]
    classes: Sequence[str] | None  # as they first came; None in regression
    windows: Sequence[str]  # the default ones
    filled: dict[str, F64]  # by entity: `Stream.filled`, as shares of the rows


class _Rule(NamedTuple):
    """A statistic gets the shortest default windows that this share of the rows has filled."""

    filled_with: int
    share: float
    windows: int


_RULES: dict[Statistic, _Rule] = {
    "count": _Rule(OF_ROWS, 0.002, 4),
    "sum": _Rule(OF_ROWS, 0.3, 1),
    "distinct": _Rule(OF_ROWS, 0.3, 1),
    "label count": _Rule(OF_LABELS, 0.3, 1),
    "rate": _Rule(OF_LABELS, 0.1, 4),
    "typical label": _Rule(OF_LABELS, 0.1, 4),
}
_OVER_ALL: tuple[Statistic, ...] = ("ratio", "rate", "mean label", "typical label")
_WINDOWLESS: tuple[Statistic, ...] = ("age", "gap", "pace", "distance", "last labels", "streak")
_IN_NAMED_WINDOWS: tuple[Statistic, ...] = (
    *("count", "sum", "mean", "ratio", "distinct"),
    *("label count", "rate", "mean label", "typical label"),
)
_WITHOUT_WINDOWS: tuple[Statistic, ...] = ("count", "gap", "pace", "distance")


def extend(selection: Selection, evidence: Evidence) -> None:
    for entity in selection.entities:
        for value in _wanted(selection, entity, evidence):
            if value not in selection.values:
                selection.values.append(value)


def amount_scores(sample: F32) -> F64:
    """By number: how like an amount it is. One has many values, is positive, and varies much."""
    scores = np.zeros(sample.shape[1])
    for number, column in enumerate(sample.T.astype(np.float64)):
        values = column[~np.isnan(column)]
        if (distinct := len(np.unique(values))) > 2:
            variation = min(1.0, values.std() / np.abs(values).mean())
            scores[number] = np.log(distinct) * variation * np.mean(values >= 0) ** 4
    return scores


def _wanted(selection: Selection, entity: str, evidence: Evidence) -> Iterator[Value]:
    def values(statistic: Statistic, window: str = ALL) -> Iterator[Value]:
        for subject in _subjects(Value(entity, statistic, window), selection, evidence):
            yield Value(entity, statistic, window, subject)

    if selection.windows == (NONE,):
        for statistic in _WITHOUT_WINDOWS:
            yield from values(statistic)
        return
    for statistic in (*_WINDOWLESS, *_OVER_ALL):
        yield from values(statistic)
    for window in selection.named_windows:
        for statistic in _IN_NAMED_WINDOWS:
            yield from values(statistic, window)
    for statistic, rule in {} if selection.named_windows else _RULES.items():
        chosen = {v.window: None for v in selection.values if v[:2] == (entity, statistic)}
        chosen.pop(ALL, None)
        shares = evidence.filled[entity][rule.filled_with]
        chosen |= {
            evidence.windows[i]: None for i in np.flatnonzero(shares[:-1] >= rule.share).tolist()
        }
        for window in list(chosen)[: rule.windows]:
            yield from values(statistic, window)


def _subjects(value: Value, selection: Selection, evidence: Evidence) -> Sequence[str]:
    """[""] for a statistic that has none, and [] for one that does not apply."""
    singles = [each for each in selection.entities if len(parts_of(each)) == 1]
    entity, classes = value.entity, evidence.classes
    match value.statistic:
        case "sum" | "mean" | "ratio":
            return evidence.amounts
        case "distance":
            return evidence.numbers if entity in singles else []
        case "distinct":
            return [other for other in singles if other != entity] if entity in singles else []
        case "rate":
            is_for_all = value.window == ALL or selection.named_windows
            return _rated(selection, classes or [])[: None if is_for_all else 1]
        case "last labels":
            return [""] if classes is None else _rated(selection, classes)
        case "streak":
            return [] if classes is None else [""]
        case "mean label" | "typical label":
            return [""] if classes is None else []
    return [""]


def _rated(selection: Selection, classes: Sequence[str]) -> list[str]:
    """Of two classes one is enough: the positive one, if that can be told from its name."""
    rated = [value.subject for value in selection.values if value.statistic == "rate"]
    if classes and not rated:
        is_binary = classes[0] in ("0", "1")
        rated = [selection.positive or ("1" if is_binary else classes[0])]
    return list(dict.fromkeys([*rated[:1], *(classes if len(classes) > 2 else ())]))
