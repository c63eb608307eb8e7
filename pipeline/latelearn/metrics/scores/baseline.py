"""The scores of the system in use, beside the model's on the rows that both answered."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from latelearn.formats.batches import Baseline
from latelearn.formats.labels import Label
from latelearn.formats.values.rules import feature_of
from latelearn.jit.arrays import F64, I64, Bools, enlarged
from latelearn.metrics.scores.difference import Difference, difference_of
from latelearn.metrics.scores.tally import Judged, Tally, Totals, log_losses

RARE = 0.2  # below this share of positives, accuracy and ROC AUC say little
LOWER_IS_BETTER = ("log_loss", "mae", "rmse")
_STRETCHES = 64  # at most, and over half as many once there are as many rows
_LEAST_POSITIVES = 10  # for an interval

Kind = Literal["probability", "score", "class", "estimate"]


class Comparison(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Scores are by the fields of `Summary`.

    `matched_recall` is the recall from flagging as many rows as a baseline of classes does.
    """

    kind: Kind  # of the baseline's values. A score ranks rows, but is not from 0 to 1.
    scored: int
    missing: int = 0  # rows with no value
    unusable: int = 0  # rows whose value is a text that names no class
    baseline: dict[str, float]
    model: dict[str, float]
    difference: dict[str, Difference]
    judged_by: str | None  # the score that suits the data best
    better: Literal["model", "baseline"] | None  # by that score, if its interval leaves out 0
    later: "Comparison | None" = None  # on the later half of the rows, when the model knew more


class Answered(NamedTuple):
    """Rows that have a label and that the model answered. Classes are given by their numbers."""

    truths: F64
    answers: F64
    chances: F64  # the model's probability of the positive class
    baselines: Sequence[Baseline]
    weights: F64 | None = None


class Read(NamedTuple):
    """A baseline's values, each as a number and as a class."""

    numbers: F64  # NaN for a text
    classes: F64  # NaN where it names none

    @property
    def is_usable(self) -> Bools:
        return np.asarray(~(np.isnan(self.numbers) & np.isnan(self.classes)))

    def judged(self, truths: F64, positive: int) -> Judged:
        """A value that is no class flags its row if it is above a half."""
        is_positive, is_class = truths == positive, ~np.isnan(self.classes)
        is_flagged = np.where(is_class, self.classes == positive, self.numbers > 0.5)
        is_right = np.where(is_class, self.classes == truths, is_flagged == is_positive)
        scores = np.where(np.isnan(self.numbers), is_flagged, self.numbers)
        losses = log_losses(np.where(is_positive, scores, 1 - scores))
        return Judged.of_classes(is_positive, is_right, is_flagged, scores, losses)


def read_baselines(baselines: Sequence[Baseline], classes: Sequence[Label]) -> Read:
    number_of = {feature_of("class", label): number for number, label in enumerate(classes)}
    number_of.pop(None, None)
    numbers = [value if isinstance(value, float) else None for value in baselines]
    return Read(np.array(numbers, np.float64), np.array([*map(number_of.get, baselines)], float))


def judged_both(rows: Answered, read: Read, positive: int | None) -> tuple[Judged, Judged]:
    """The model and the baseline. `positive` is None in regression."""
    truths, answers, chances = rows[:3]
    if positive is None:
        return Judged.of_numbers(answers - truths), Judged.of_numbers(read.numbers - truths)
    is_positive = truths == positive
    losses = log_losses(np.where(is_positive, chances, 1 - chances))
    own = Judged.of_classes(is_positive, answers == truths, answers == positive, chances, losses)
    return own, read.judged(truths, positive)


class Values:
    """What a baseline's values look like, and so which scores they can be given."""

    def __init__(self) -> None:
        self.counts = np.zeros(4, np.int64)  # all; that name a class; not whole; beyond 0 to 1

    def add(self, read: Read) -> None:
        numbers, is_named = read.numbers, read.classes >= 0
        kinds = is_named, numbers[~is_named] % 1 > 0, abs(numbers - 0.5) > 0.5
        self.counts += [np.count_nonzero(kind) for kind in (read.is_usable, *kinds)]

    def kind(self, classes: Sequence[Label] | None) -> Kind:
        """The baseline may name some classes that no row had had by then."""
        if classes is None:
            return "estimate"
        values, named, fractions, outside = self.counts.tolist()
        if named >= values * (0.99 if len(classes) <= 2 else 0.5) and not fractions:
            return "class"
        return "score" if outside else "probability"

    def scores(
        self, model: Totals, baseline: Totals, classes: Sequence[Label] | None, has_positive: bool
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Of the model and of the baseline. One that is not defined is NaN."""
        ours, theirs = model.scores(), baseline.scores()
        ours["matched_recall"] = model.recall_at(baseline.flagged)
        theirs["matched_recall"] = theirs["recall"]
        names = _names(self.kind(classes), has_positive, len(classes or ()) <= 2)
        return {name: ours[name] for name in names}, {name: theirs[name] for name in names}


def _names(kind: Kind, has_positive: bool, is_binary: bool) -> tuple[str, ...]:
    match kind:
        case "estimate":
            return "mae", "rmse"
        case "class" if has_positive:
            return "accuracy", "precision", "recall", "flagged_share", "matched_recall"
        case "class":
            return ("accuracy",)
        case "probability" if has_positive and is_binary:
            return "pr_auc", "roc_auc", "log_loss", "calibration", "accuracy"
    return ("pr_auc", "roc_auc") if has_positive else ()


def finite(scores: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if math.isfinite(value)}


class BaselineScores:
    """Its memory is fixed. `classes` is None in regression, and may grow from call to call."""

    def __init__(self, classes: list[Label] | None, positive: int = -1) -> None:
        self._classes, self._positive = classes, positive
        self._model, self._baseline = Tally(_STRETCHES), Tally(_STRETCHES)
        self._scored = self._missing = self._unusable = 0
        self._stretch = 1  # rows
        self._values = Values()
        self._counts = np.zeros((_STRETCHES, 2), np.int64)  # of rows, and of positives

    def add(self, rows: Answered) -> None:
        read = read_baselines(rows.baselines, self._classes or ())
        used, missing = read.is_usable, sum(value is None for value in rows.baselines)
        self._missing += missing
        self._unusable += len(used) - int(used.sum()) - missing
        weights = np.ones(len(used)) if rows.weights is None else rows.weights
        rows = Answered(rows.truths[used], rows.answers[used], rows.chances[used], ())
        self._values.add(read := Read(read.numbers[used], read.classes[used]))
        both = judged_both(rows, read, None if self._classes is None else self._positive)
        stretches = self._next_stretches(len(rows.truths))
        for tally, judged in zip((self._model, self._baseline), both, strict=True):
            tally.add(stretches, judged, weights[used])
        for which, own in enumerate((stretches, stretches[rows.truths == self._positive])):
            self._counts[:, which] += np.bincount(own, minlength=_STRETCHES)

    def comparison(self, error: str = "rmse") -> Comparison:
        """`error` is what a regression is judged by."""
        stretches = np.arange(math.ceil(self._scored / self._stretch))
        whole = self._comparison(stretches, error)
        later = self._comparison(stretches[len(stretches) // 2 :], whole.judged_by or error)
        counts = {"missing": self._missing, "unusable": self._unusable}
        return msgspec.structs.replace(whole, later=later, **counts)

    def _comparison(self, stretches: I64, preferred: str) -> Comparison:
        totals = self._model.totals(stretches), self._baseline.totals(stretches)
        model, baseline = self._scores(*totals)
        left_out = self._model.without_each(stretches), self._baseline.without_each(stretches)
        others = list(map(self._scores, *left_out))
        scored, positives = self._counts[stretches].sum(axis=0).tolist()
        is_thin = self._positive >= 0 and positives < _LEAST_POSITIVES
        difference = {
            name: difference_of(
                model[name] - baseline[name],
                [] if is_thin and name != "accuracy" else [a[name] - b[name] for a, b in others],
            )
            for name in model
            if math.isfinite(model[name] - baseline[name])
        }
        is_rare = totals[0].positives < RARE * totals[0].rows and len(self._classes or ()) <= 2
        wanted = ("pr_auc", "matched_recall") if is_rare else ("roc_auc", "accuracy")
        judged_by = next(
            (name for name in (preferred, *wanted, *difference) if name in difference), None
        )
        return Comparison(
            kind=self._values.kind(self._classes),
            scored=scored,
            baseline=finite(baseline),
            model=finite(model),
            difference=difference,
            judged_by=judged_by,
            better=better_by(judged_by, difference[judged_by]) if judged_by else None,
        )

    def _next_stretches(self, rows: int) -> I64:
        first, self._scored = self._scored, self._scored + rows
        while self._scored > _STRETCHES * self._stretch:
            self._stretch *= 2
            self._model.halve()
            self._baseline.halve()
            self._counts = enlarged(self._counts[::2] + self._counts[1::2], _STRETCHES)
        return np.arange(first, self._scored) // self._stretch

    def _scores(self, model: Totals, baseline: Totals) -> tuple[dict[str, float], dict[str, float]]:
        return self._values.scores(model, baseline, self._classes, self._positive >= 0)


def better_by(name: str, difference: Difference) -> Literal["model", "baseline"] | None:
    """None if the interval has 0 in it, or if neither more nor less of that score is better."""
    low, high = difference.low, difference.high
    if low is None or high is None or low <= 0 <= high or name in ("calibration", "flagged_share"):
        return None
    return "model" if (low > 0) != (name in LOWER_IS_BETTER) else "baseline"
