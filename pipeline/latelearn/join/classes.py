"""Labels as small integers. Labels with the same text are one class, of the type first seen."""

from collections.abc import Sequence

import numpy as np

from latelearn.core.arrays import I32
from latelearn.core.labels import Label, label_text


class LabelCodes:
    def __init__(self, labels: Sequence[Label], limit: int) -> None:
        self.labels = list(labels)
        self._limit = limit
        self._codes = {label_text(label): code for code, label in enumerate(labels)}

    def encode(self, labels: Sequence[Label]) -> I32:
        """A code for each label, or -1 for a new one past the limit."""
        if len(set(map(type, labels))) > 1:  # as dict keys, True and 1 would be one
            return np.array([self._code(label) for label in labels], np.int32)
        codes = {label: self._code(label) for label in dict.fromkeys(labels)}
        return np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))

    def _code(self, label: Label) -> int:
        text = label_text(label)
        if text not in self._codes and len(self.labels) < self._limit:
            self._codes[text] = len(self.labels)
            self.labels.append(label)
        return self._codes.get(text, -1)
