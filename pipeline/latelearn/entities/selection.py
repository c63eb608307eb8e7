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
    ranked: Sequence[str]  # those, the most like an amount first, once that can be told
    amounts: Sequence[str]
    classes: Sequence[str] | None  # as they first came; None in regression
    has_even_delays: bool  # no class is known sooner, so the latest labels are a fair sample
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
    "mean": _Rule(OF_ROWS, 0.3, 2),
    "distinct": _Rule(OF_ROWS, 0.3, 1),
    "label count": _Rule(OF_LABELS, 0.3, 1),
    "rate": _Rule(OF_LABELS, 0.1, 3),
    "typical label": _Rule(OF_LABELS, 0.1, 3),
}
_OVER_ALL: tuple[Statistic, ...] = ("ratio", "rate", "mean label", "typical label")
_WINDOWLESS: tuple[Statistic, ...] = ("age", "gap", "pace", "distance")
_OF_LATEST_LABELS: tuple[Statistic, ...] = ("last labels", "streak")
_IN_NAMED_WINDOWS: tuple[Statistic, ...] = (
    *("count", "sum", "mean", "ratio", "distinct"),
    *("label count", "rate", "mean label", "typical label"),
)
_WITHOUT_WINDOWS: tuple[Statistic, ...] = ("count", "gap", "pace", "distance")
_MOST_DISTANCES, _MOST_OTHERS = 16, 2  # for all entities; whose distinct values one has by default


def extend(selection: Selection, evidence: Evidence) -> None:
    for entity in selection.entities:
        for value in _wanted(selection, entity, evidence):
            if value not in selection.values:
                selection.values.append(value)


def amount_scores(sample: F32) -> F64:
    """By number: how like an amount it is. One has many values, is positive, and varies much."""
    ordered = np.sort(sample.astype(np.float64), axis=0)
    count = np.maximum(1, np.count_nonzero(~np.isnan(ordered), axis=0))
    distinct = 1 + np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0)
    deviations = np.nansum(abs(ordered - np.nansum(ordered, axis=0) / count), axis=0)
    variation = np.minimum(1, deviations / (np.nansum(abs(ordered), axis=0) + 1e-300))
    positive = np.count_nonzero(ordered >= 0, axis=0) / count
    scores: F64 = (distinct > 2) * np.log(distinct) * variation * positive**4
    return scores


def _wanted(selection: Selection, entity: str, evidence: Evidence) -> Iterator[Value]:
    def values(statistic: Statistic, window: str = ALL) -> Iterator[Value]:
        for subject in _subjects(Value(entity, statistic, window), selection, evidence):
            yield Value(entity, statistic, window, subject)

    if selection.windows == (NONE,):
        for statistic in _WITHOUT_WINDOWS:
            yield from values(statistic)
        return
    latest = _OF_LATEST_LABELS if evidence.has_even_delays else ()
    for statistic in (*_WINDOWLESS, *_OVER_ALL, *latest):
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
            return _with_distance(selection, evidence, len(singles)) if entity in singles else []
        case "distinct":
            place = singles.index(entity) if entity in singles else None
            others = [] if place is None else singles[place + 1 :] + singles[:place]
            return others if selection.named_windows else others[:_MOST_OTHERS]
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


def _with_distance(selection: Selection, evidence: Evidence, entities: int) -> Sequence[str]:
    most = max(2, _MOST_DISTANCES // entities)
    if selection.windows == (NONE,) or len(evidence.numbers) <= most:
        return evidence.numbers
    chosen = [value.subject for value in selection.values if value.statistic == "distance"]
    return list(dict.fromkeys([*chosen, *evidence.ranked]))[:most]


def _rated(selection: Selection, classes: Sequence[str]) -> list[str]:
    """Of two classes one is enough: the positive one, if that can be told from its name."""
    rated = [value.subject for value in selection.values if value.statistic == "rate"]
    if classes and not rated:
        is_binary = classes[0] in ("0", "1")
        rated = [selection.positive or ("1" if is_binary else classes[0])]
    return list(dict.fromkeys([*rated[:1], *(classes if len(classes) > 2 else ())]))
