"""The scored rows behind the charts: all of them, or a weighted sample of a long run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from latelearn.backtesting.recording import Recorded, Recording
from latelearn.backtesting.tables import by_name
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I32, I64, Array, Bools
from latelearn.metrics.scores.baseline import Read, read_baselines
from latelearn.metrics.scores.tally import Judged, Tally, log_losses

_MOST_ROWS = 400_000
_MOST_TEXTS = 20_000  # of a feature, that are told apart


class Cells(NamedTuple):
    """One feature, by row. Of a list, it has the last text."""

    numbers: F64  # NaN where it is no number or date
    codes: I32  # into `texts`; -1 where it is absent or no text, and -2 beyond those
    texts: list[str]
    is_date: bool


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Classes are given by their numbers."""

    classes: list[Label] | None
    positive: int  # -1 if the report is about no one class
    is_whole: bool  # it has every scored row
    weights: F64
    times: F64
    delays: F64  # NaN where no label came
    truths: F64
    answers: F64  # [row, the class, or the estimate with its interval]
    chances: F64  # of the positive class, or else of the one that was predicted
    losses: F64  # the log loss
    baseline: Read
    features: dict[str, Cells]

    @cached_property
    def judged(self) -> Judged:
        answers, positive = self.answers[:, 0], self.positive
        if self.classes is None:
            return Judged.of_numbers(answers - self.truths)
        is_right = answers == self.truths
        is_positive = self.truths == positive if positive >= 0 else is_right
        return Judged.of_classes(
            is_positive, is_right, answers == positive, self.chances, self.losses
        )

    @cached_property
    def baseline_judged(self) -> Judged:
        """It means nothing for a row whose value is not usable."""
        read = self.baseline._replace(
            numbers=np.where(self.baseline.is_usable, self.baseline.numbers, 0)
        )
        if self.classes is None:
            return Judged.of_numbers(read.numbers - self.truths)
        return read.judged(self.truths, self.positive)

    def tally(self, judged: Judged, groups: I64 | None = None, rows: Bools | bool = True) -> Tally:
        groups = np.zeros(len(self.weights), np.int64) if groups is None else groups
        tally = Tally(int(groups.max()) + 1)
        tally.add(groups, judged, self.weights * rows)
        return tally

    def means(self, values: Array, groups: I64, rows: Bools | bool = True) -> F64:
        """By group; NaN for one with no rows."""
        weights = self.weights * rows
        totals = np.bincount(groups, weights)
        sums = np.bincount(groups, weights * np.where(rows, values, 0))
        return np.asarray(sums / np.where(totals, totals, np.nan))

    def quantiles(self, values: F64, shares: Any, rows: Bools | slice = slice(None)) -> F64:
        found = np.quantile(values[rows], shares, weights=self.weights[rows], method="inverted_cdf")
        return np.asarray(found)

    def groups_by(self, values: F64, shares: Any) -> I64:
        """Cut at these quantiles, and numbered from 0 with none empty."""
        places = np.searchsorted(self.quantiles(values, shares), values)
        return np.unique(places, return_inverse=True)[1]


def sample_of(recording: Recording, positive: int, names: Sequence[str]) -> Sample | None:
    """Rare classes are kept whole. None if no row was both answered and scored."""
    classes, random = recording.scores.classes, np.random.default_rng(0)
    rates = _rates(np.array([recording.labels[n] for n in range(len(classes or "x"))]))
    columns: defaultdict[str, list[Array]] = defaultdict(list)
    features = {name: _Feature() for name in names}
    for part in recording:
        rows = np.flatnonzero(part.is_judged)
        own = rates[(part.answers.target[rows] * (classes is not None)).astype(np.intp)]
        is_kept = (random.random(len(rows)) < own) & (part.answers.weight[rows] > 0)
        rows = rows[is_kept]
        for name, column in _columns(part, rows, classes, positive).items():
            columns[name].append(column)
        columns["weights"].append(part.answers.weight[rows] / own[is_kept])
        present = dict(by_name(kept := part.features.take(rows)))
        for name, feature in features.items():
            feature.add(kept, present.get(name))
    joined = {name: np.concatenate(parts) for name, parts in columns.items()}
    if not len(joined["weights"]):
        return None
    return Sample(
        classes=classes,
        positive=positive,
        is_whole=bool(rates.min() == 1),
        baseline=Read(joined.pop("numbers"), joined.pop("classes")),
        features={name: feature.cells() for name, feature in features.items()},
        **joined,
    )


def _rates(counts: I64) -> F64:
    """The share of each class to keep. None has more rows kept than it takes to fill the sample."""
    most = max(1, int(counts.max()))
    while np.minimum(counts, most).sum() > _MOST_ROWS:
        most = most * 9 // 10
    return np.asarray(np.minimum(1, most / counts.clip(1)))


def _columns(
    part: Recorded, rows: I64, classes: list[Label] | None, positive: int
) -> dict[str, Array]:
    truths, answers = part.answers.target[rows], part.answers.answer[rows]
    chances = losses = np.zeros(len(rows))
    if classes is not None:
        probabilities = np.pad(part.answers.probabilities[rows], ((0, 0), (0, 1)))

        def chance_of(numbers: Any) -> F64:
            known = np.minimum(numbers, probabilities.shape[1] - 1).astype(np.intp)
            return np.asarray(probabilities[np.arange(len(rows)), known], np.float64)

        chances = chance_of(positive if positive >= 0 else answers[:, 0])
        losses = log_losses(chance_of(truths))
    delays = np.where(part.is_on_expiry, np.nan, part.label_times - part.times)
    return {
        "times": part.times[rows],
        "delays": delays[rows].clip(0),
        "truths": truths,
        "answers": answers,
        "chances": chances,
        "losses": losses,
        **read_baselines([part.baseline[row] for row in rows.tolist()], classes or ())._asdict(),
    }


class _Feature:
    def __init__(self) -> None:
        self._numbers: list[F64] = []
        self._codes: list[I32] = []
        self._texts: dict[str, int] = {}
        self._is_date = False

    def add(self, features: Features, present: tuple[I64, I64] | None) -> None:
        self._numbers.append(numbers := np.full(len(features), np.nan))
        self._codes.append(codes := np.full(len(features), -1, np.int32))
        if present:
            rows, entries = present
            used, which = np.unique(features.column[entries], return_inverse=True)
            columns = [features.columns[place] for place in used.tolist()]
            self._is_date |= any(column.is_date for column in columns)
            codes[rows] = own = np.array([self._code(c.category) for c in columns])[which]
            numbers[rows] = np.where(own == -1, features.value[entries], np.nan)

    def cells(self) -> Cells:
        numbers, codes = np.concatenate(self._numbers), np.concatenate(self._codes)
        return Cells(numbers, codes, list(self._texts), self._is_date)

    def _code(self, text: str | None) -> int:
        if text is None:
            return -1
        if len(self._texts) < _MOST_TEXTS:
            return self._texts.setdefault(text, len(self._texts))
        return self._texts.get(text, -2)
