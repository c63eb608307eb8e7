"""What the indices in a store's cells stand for, and the models' values in those terms."""

from collections.abc import Sequence

import msgspec
import numpy as np

from latelearn.entities import cells
from latelearn.entities.selection import Selection
from latelearn.entities.settings import IN_ROWS, IN_TIME, features_of, length_of, parts_of
from latelearn.entities.state import Program
from latelearn.entities.values import STATISTICS, Value
from latelearn.formats.hashes import code_of
from latelearn.jit.arrays import F64

_OF_AMOUNTS, _OF_CLASSES = ("sum", "mean", "ratio"), ("rate", "last labels")


class Names(msgspec.Struct, kw_only=True):
    """The lists only grow, so that an index keeps its meaning. Classes are known by their codes."""

    in_rows: bool  # the clock counts rows
    has_classes: bool
    entities: list[str] = []
    numbers: list[str] = []
    amounts: list[str] = []

    def __post_init__(self) -> None:
        is_small = len(self.entities) <= cells.KINDS and len(self.numbers) <= cells.NUMBERS
        if not (is_small and len(set(self.amounts) & set(self.numbers)) == len(self.amounts)):
            raise ValueError("the entity store has too many names")
        del self.amounts[cells.AMOUNTS :]

    @property
    def default_windows(self) -> tuple[str, ...]:
        return IN_ROWS if self.in_rows else IN_TIME

    def admit(self, value: Value, codes: F64) -> None:
        """Begin to count what the value is about, if there is room."""
        statistic, subject = value.statistic, value.subject
        if statistic in _OF_CLASSES and subject:
            self.admit_class(code_of(subject), codes)
        elif statistic in ("distance", *_OF_AMOUNTS):
            self.admit_numbers([subject], [subject] if statistic in _OF_AMOUNTS else [])

    def admit_numbers(self, numbers: list[str], amounts: list[str]) -> None:
        self.numbers = list(dict.fromkeys(self.numbers + numbers))[: cells.NUMBERS]
        amounts = [name for name in amounts if name in self.numbers]
        self.amounts = list(dict.fromkeys(self.amounts + amounts))[: cells.AMOUNTS]

    @staticmethod
    def admit_class(code: float, codes: F64) -> None:
        if code not in codes:
            codes[np.flatnonzero(np.isnan(codes))[:1]] = code

    def index_of_subject(self, value: Value, codes: F64) -> int:
        """-1 if it is not counted."""
        if value.statistic in _OF_CLASSES and self.has_classes:
            return int(np.flatnonzero(codes == code_of(value.subject)).max(initial=-1))
        known = {"distance": self.numbers, "distinct": self.entities}.get(value.statistic)
        if value.statistic in _OF_AMOUNTS:
            known = self.amounts
        if known is None:
            return 0
        return known.index(value.subject) if value.subject in known else -1


def program_for(names: Names, selections: Sequence[Selection], codes: F64) -> Program:
    """The first selection decides what is counted."""
    values = [value for selection in selections for value in selection.values]
    counted = [value for selection in selections[:1] for value in selection.values]
    defaults = list(map(length_of, names.default_windows))
    named = [window for selection in selections[:1] for window in selection.named_windows]
    windows = np.unique([*defaults, *map(length_of, named + [v.window for v in counted])])
    lines = sorted(
        (
            names.entities.index(value.entity),
            STATISTICS.index(value.statistic),
            windows.searchsorted(length_of(value.window)),
            subject,
            column,
        )
        for column, value in enumerate(values)
        if (subject := names.index_of_subject(value, codes)) >= 0
    )
    table = np.array(lines, np.int64).reshape(-1, 5)
    features, distinct_for = features_of(names.entities), np.zeros(cells.KINDS)
    for kind, entity in enumerate(names.entities):
        if len(parts_of(entity)) == 1:  # until a window has been chosen, any may be
            asked = (length_of(v.window) for v in counted if v[:2] == (entity, "distinct"))
            distinct_for[kind] = max(asked, default=np.inf)
    amounts = np.full(cells.AMOUNTS, -1)
    amounts[: len(names.amounts)] = list(map(names.numbers.index, names.amounts))
    # A pair's key must not depend on what other entities there are, so its parts have an order.
    parts = np.full((len(names.entities), max(map(len, map(parts_of, names.entities)))), -1)
    for kind, entity in enumerate(names.entities):
        parts[kind, : len(parts_of(entity))] = list(map(features.index, parts_of(entity)))
    return Program(
        windows=windows,
        defaults=windows.searchsorted(defaults),
        parts=parts,
        distinct_for=distinct_for,
        amounts=amounts,
        values=table[:, 1:].copy(),
        first_value=table[:, 0].searchsorted(np.arange(len(names.entities) + 1)),
        in_rows=names.in_rows,
        has_classes=names.has_classes,
    )
