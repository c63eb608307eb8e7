"""A file's column of labels, and which of its texts mean that a row has none."""

import math
from collections.abc import Sequence
from typing import Any

from latelearn.formats.labels import Label
from latelearn.formats.values.rules import LARGEST_INTEGER, label_in, label_of, plain, tidy
from latelearn.formats.values.spellings import MISSING, Mark, number_in, shown
from latelearn_producers.files.file import File
from latelearn_producers.files.warnings import ValueWarnings

_CLASS_OR_MISSING = ("-", "na")  # the other marks of a missing value name no class


class LabelColumn:
    """For one pass over a file.

    With `from_text`, a label is text that may spell a number. With `has_nulls`, the format has
    its own way to say that a label is missing, so by default no text means that.
    """

    def __init__(
        self,
        file: File,
        warnings: ValueWarnings,
        *,
        from_text: bool,
        has_nulls: bool,
    ) -> None:
        self._file, self._warnings = file, warnings
        self._from_text, self._has_nulls, self._decimal = from_text, has_nulls, file.decimal
        chosen = file.reading.missing_label
        self._chosen = None if chosen is None else set(map(tidy, chosen.split(",")))
        self._classes: set[Label] = set()  # the first few
        self._is_missing: dict[str, bool] = {}

    def read(self, cells: Sequence[Any] | None, lines: Sequence[int]) -> list[Label | None]:
        """`cells` is None if the file has no such column."""
        if cells is None:
            value = self._file.reading.label_value if self._file.holds == "labels" else None
            return [value and self._file.each(self._meaning, [label_in(value)], lines)[0]] * len(
                lines
            )
        if not self._from_text:
            labels = self._file.each(self._meaning, cells, lines)
        else:
            meaning = self._file.each_distinct(self._meaning, cells, lines)
            labels = list(map(meaning.__getitem__, cells))
        distinct = dict.fromkeys(labels)
        texts = [label for label in distinct if isinstance(label, str)]
        if len(self._classes) < len(MISSING):
            self._classes.update(c for c in distinct if c is not None and not _is_mark(c))
        if not texts:
            return labels
        line_of = dict(zip(reversed(labels), reversed(lines), strict=True))
        missing = {text for text in texts if self._check(text, line_of[text])}
        return [None if label in missing else label for label in labels] if missing else labels

    def _meaning(self, cell: Any) -> Label | None:
        """A mark of a missing value is still text here."""
        value = plain(cell)
        if isinstance(value, str):
            text = tidy(value)
            if text in (self._chosen or ()) or not (text or self._has_nulls):
                return None
            if self._file.regression:
                return None if _is_mark(text) else self._target(text)
            decimal: Mark = "comma" if self._decimal == "comma" else "point"
            value = label_in(text, decimal) if self._from_text else value
        elif (
            value is not None
            and self._chosen
            and str(label_of(value, regression=None)) in self._chosen
        ):
            return None
        elif self._file.regression:
            return self._target(value)
        elif isinstance(value, float | int) and LARGEST_INTEGER < abs(value) < math.inf:
            value = str(int(value))
        label = label_of(value, regression=None)
        return str(label) if isinstance(label, float) else label

    def _target(self, value: Any) -> Label | None:
        return label_of(value, regression=True, decimal=self._decimal)

    def _check(self, text: str, line: int) -> bool:
        """Warns of what is doubtful about a text, and says whether it means no label."""
        if self._chosen is None and _is_mark(text):
            if text not in self._is_missing:
                self._is_missing[text] = not (self._has_nulls or self._fits_the_classes(text))
            message = (
                f"the label {shown(text)} is read as no label: if it is a class, "
                "give --missing-label ''"
                if self._is_missing[text]
                else f"the label {shown(text)} is read as a class: if it means no label, "
                f"give --missing-label={text}"
            )
            self._file.warn(("missing", text), message, line)
            return self._is_missing[text]
        self._warnings.check_spelling("label", text, line)
        if (number := number_in(text)) is not None and not number.is_integer():
            message = (
                f"the label {shown(text)} is read as a class: "
                "check --label, or give --task regression"
            )
            self._file.warn("fraction", message, line)
        return False

    def _fits_the_classes(self, mark: str) -> bool:
        """As `-` does beside `+`, and `NA` beside `EU`, but neither beside `yes` and `no`."""
        texts = [label for label in self._classes if isinstance(label, str)]
        if mark.lower() not in _CLASS_OR_MISSING or not 0 < len(texts) == len(self._classes):
            return False
        if len(texts) == 1 or (mark == "-" and "+" in texts):
            return True
        is_answer = {text.lower() for text in texts} <= {"y", "n", "yes", "no", "t", "f"}
        are_codes = all(map(str.isupper, texts)) and len(mark) in map(len, texts)
        return mark.isupper() and are_codes and not is_answer


def _is_mark(label: Label) -> bool:
    return isinstance(label, str) and label.lower() in MISSING
