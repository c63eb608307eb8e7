"""Labels as the numbers that the join carries, and those as what a model learns."""

import logging
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from latelearn.formats.hashes import class_text
from latelearn.formats.hashes import code_of as code_of
from latelearn.formats.labels import Label, label_text
from latelearn.jit.arrays import F64, I64, Bools
from latelearn.jit.compiled import kernel
from latelearn.join.steps import NO_LABEL
from latelearn.models.spec import Task

_log = logging.getLogger(__name__)
_MOST_UNTAUGHT = 4096  # distinct labels that are remembered before any row has been taught them
_MANY_NUMBERS = 100  # classes that are all numbers
# PostgreSQL writes t and f. They may also be letters among others, so only a word joins them.
_OTHER_SPELLINGS = {
    "t": ("true", "True", "TRUE"),
    "f": ("false", "False", "FALSE"),
    "true": ("true", "True", "TRUE", "t"),
    "false": ("false", "False", "FALSE", "f"),
}


class Numbers:
    """Regression: a label stands for itself."""

    similar_classes = 0

    def values(self, labels: Sequence[Label | None]) -> F64:
        return np.fmax(np.array(labels, np.float64), NO_LABEL)

    def admit(self, values: F64) -> int:
        return len(values)

    def targets(self, values: F64, is_taught: Bools) -> F64:
        return values

    def seen(self) -> list[Label]:
        return []


class Classes:
    """Classification. A class exists once a row has been taught it, with the type first seen.

    `classes` is the schema's own list, and is appended to.
    """

    def __init__(self, classes: list[Label], limit: int, seen: Iterable[Label] = ()) -> None:
        self._classes, self._limit = classes, limit
        self._seen = {code_of(label): label for label in seen}
        self._numbers: dict[float, int] = {}
        self._spellings: dict[object, Label] = {}
        self._has_said: set[str] = set()
        self._known = 0
        self.similar_classes = 0  # that look like another spelling of an earlier one
        self._catch_up()

    def values(self, labels: Sequence[Label | None]) -> F64:
        if self._known < len(self._classes):
            self._catch_up()
        excess = len(self._seen) - _MOST_UNTAUGHT - self._limit
        for code in list(islice(self._seen, max(0, excess))):
            del self._seen[code]
        if len(set(map(type, labels))) > 1:  # as keys of a dict, True would hide among the 1s
            for _, label in dict.fromkeys(zip(map(type, labels), labels, strict=True)):
                self._code(label)
        codes = {label: self._code(label) for label in dict.fromkeys(labels)}
        return np.fromiter(map(codes.__getitem__, labels), np.float64, len(labels))

    def admit(self, values: F64) -> int:
        """How many of the first labels can be judged now. Those that are refused become NaN.

        Whether there is room for a later one depends on which of these find a row.
        """
        room = self._limit - len(self._classes)
        if len(self._seen) <= room:
            return len(values)
        unknown = np.flatnonzero(np.isnan(self._look_up(values)) & (values != NO_LABEL))
        if room <= 0:
            values[unknown] = np.nan
            return len(values)
        first = np.sort(np.unique(values[unknown], return_index=True)[1])
        return int(unknown[first[room]]) if len(first) > room else len(values)

    def targets(self, values: F64, is_taught: Bools) -> F64:
        """The class of each step's value, or NaN where it has none by then."""
        found = self._look_up(values)
        if not len(new := np.flatnonzero(np.isnan(found) & is_taught)):
            return found
        for step in new[np.sort(np.unique(values[new], return_index=True)[1])].tolist():
            if len(self._classes) < self._limit and values[step] in self._seen:
                found[step:][values[step:] == values[step]] = len(self._classes)
                self._classes.append(self._seen[values[step]])
                self._add(is_news=True)
        self._sort()
        return found

    def seen(self) -> list[Label]:
        """The labels that a waiting value may stand for."""
        return list(self._seen.values())

    def _code(self, label: Label | None) -> float:
        if label is None:
            return NO_LABEL
        code = code_of(label)
        if self._met(code) is None:
            code = self._code_of_other_spelling(label_text(label)) or code
        met = self._met(code)
        first = self._seen[code] = label if met is None else met
        if label_text(first) != label_text(label):
            self._say("same", f"the labels {first!r} and {label!r} are taken as one class")
        return code

    def _met(self, code: float) -> Label | None:
        number = self._numbers.get(code)
        return self._seen.get(code, None if number is None else self._classes[number])

    def _code_of_other_spelling(self, text: str) -> float | None:
        """Of a boolean, if one has been met."""
        for other in _OTHER_SPELLINGS.get(text.lower() if len(text) > 1 else text, ()):
            if (met := self._met(code_of(other))) is not None and label_text(met) == other:
                return code_of(other)
        return None

    def _catch_up(self) -> None:
        """With classes that were made elsewhere."""
        while self._known < len(self._classes):
            self._add(is_news=False)
        self._sort()

    def _add(self, *, is_news: bool) -> None:
        number, label, self._known = self._known, self._classes[self._known], self._known + 1
        self._numbers.setdefault(code_of(label), number)
        other = self._spellings.setdefault(_plain(label), label)
        self.similar_classes += other is not label
        if is_news and other is not label:
            self._say(
                "similar",
                f"the labels {other!r} and {label!r} look like spellings of one another, "
                "but are two classes",
            )
        if is_news and number == _MANY_NUMBERS and {*map(type, self._spellings)} == {float}:
            self._say(
                "numbers",
                f"over {_MANY_NUMBERS} different numbers have each become a class: "
                "to predict a number, use --task regression --model panel",
            )

    def _sort(self) -> None:
        pairs = np.array([*sorted(self._numbers.items()), (np.inf, np.nan)])
        self._sorted_codes, self._sorted_numbers = pairs.T.copy()

    def _look_up(self, values: F64) -> F64:
        found = np.empty(len(values))
        _look_up(self._sorted_codes, self._sorted_numbers, values, found)
        return found

    def _say(self, topic: str, message: str) -> None:
        if topic not in self._has_said:
            self._has_said.add(topic)
            _log.warning("%s", message)


def renumber(targets: F64, renumbered: I64) -> None:
    """In place: class c becomes `renumbered[c]`. What is no class stays."""
    is_class = targets >= 0
    targets[is_class] = renumbered[targets[is_class].astype(np.intp)]


def targets_of(
    task: Task, classes: list[Label], limit: int, seen: Iterable[Label] = ()
) -> Classes | Numbers:
    return Classes(classes, limit, seen) if task == "classification" else Numbers()


@kernel
def _look_up(codes: F64, numbers: F64, values: F64, found: F64) -> None:
    """`codes` is sorted, and ends in infinity."""
    for i in range(len(values)):
        low, high = 0, len(codes) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if codes[middle] < values[i] else (low, middle)
        found[i] = numbers[low] if codes[low] == values[i] else np.nan


def _plain(label: Label) -> float | str:
    text = unicodedata.normalize("NFKC", label_text(label)).casefold().strip().rstrip(".")
    try:
        return float(class_text(text))
    except ValueError:
        return text
