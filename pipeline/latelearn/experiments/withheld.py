"""Scores against labels that the model never sees, for `--delay never`."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from latelearn.core.labels import Label, label_text
from latelearn.scoring.scores import Summary, summarise


class WithheldScores:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[Label | None, Label | None]] = Counter()
        self._delivered: Counter[Label] = Counter()
        self._latest: Label | None = None

    def add(self, truths: Iterable[Label | None], guesses: Iterable[Label | None]) -> None:
        """A truth of None is not scored."""
        self._pairs.update(zip(truths, guesses, strict=True))

    def note_delivered(self, labels: list[Label]) -> None:
        """The baselines predict the last and the commonest of the labels that did arrive."""
        if labels:
            self._delivered.update(labels)
            self._latest = labels[-1]

    def summary(self) -> Summary:
        true: Counter[str | None] = Counter()
        guessed, right = true.copy(), true.copy()
        for (truth, guess), count in self._pairs.items():
            if truth is not None:
                true[_text(truth)] += count
                guessed[_text(guess)] += count
                right[_text(truth)] += count * (_text(truth) == _text(guess))
        counts = np.array([[counter[text] for text in true] for counter in (true, guessed, right)])
        commonest = max(self._delivered, key=self._delivered.__getitem__, default=None)
        summary = summarise(
            counts[0], counts[1], counts[2], 0.0, true[_text(self._latest)], true[_text(commonest)]
        )
        return msgspec.structs.replace(summary, log_loss=None)


def _text(label: Label | None) -> str | None:
    return None if label is None else label_text(label)
