"""A champion's and a challenger's scores, on the rows that both answered.

Rows are summed in slots by their order of arrival, since it is rows that came together whose
errors are alike. When the slots run out, neighbours are merged, so memory is fixed.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from latelearn.jit.arrays import F32, F64, I64, Bools, State, check_range, copied, fill
from latelearn.join.steps import RESCORE, SCORE, Steps
from latelearn.metrics.scores.difference import Difference, sequential_difference
from latelearn.metrics.scores.tally import Judged, Tally, Totals, log_losses

Side = Literal["champion", "challenger"]
_SLOTS, _STRETCHES = 256, 16
_COMPLETE = 0.98  # of a run of rows. With so many labelled, it matters little which came first.
_LEAST_LABELS, _LEAST_RARE = 300, 20  # for an interval; those of all classes but the commonest
MARGIN = 0.02  # of the champion's loss. Two seeds of one model can differ by that much for good.
_OF_CLASSES = ("log_loss", "accuracy")
_OF_THE_POSITIVE = ("roc_auc", "pr_auc", "precision", "recall", "flagged_share", "calibration")
_OF_NUMBERS = ("mae", "rmse")
_ROWS, _LENGTH, _TRACKED, _ALREADY_READ = range(4)  # a slot has _LENGTH rows


class Answers(NamedTuple):
    """One model's, by row of the table."""

    probabilities: F32
    answer: F64
    numbers: I64 | None  # its own for each of the champion's classes, if they may differ


class PairedReport(msgspec.Struct, frozen=True, kw_only=True):
    """Scores are by the fields of `Summary`."""

    judged_by: str
    scored: int
    rare: int  # of those, the labels of the rarer class; all, unless there are two classes
    unsettled: int  # labels that are left out until those of slower classes have had time to come
    already_read: int  # rows that are left out since the challenger's file had been trained on them
    champion: dict[str, float]
    challenger: dict[str, float]
    stretches: list[tuple[float, float, float]]  # the weight, and each model's sum of losses

    def difference(self) -> Difference | None:
        """The challenger's loss less the champion's, with an interval for any number of looks."""
        if not self.scored:
            return None
        sums = np.array(self.stretches)
        total, power = sums.sum(axis=0), 0.5 if self.judged_by == "rmse" else 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            parts = np.vstack((total, total - sums)).clip(0)
            value, *without_each = np.diff((parts[:, 1:] / parts[:, :1]) ** power).ravel().tolist()
        if self.scored < _LEAST_LABELS or self.rare < _LEAST_RARE or not sums[:, 0].all():
            return Difference(value)
        return sequential_difference(value, without_each, self.scored)

    def better(self) -> Side | None:
        """The one whose loss is surely lower, by more than the margin."""
        difference = self.difference()
        if difference is None or difference.low is None or difference.high is None:
            return None
        margin = MARGIN * self.champion[self.judged_by]
        if difference.high < -margin:
            return "challenger"
        return "champion" if difference.low > margin else None


class PairedScores:
    """Classes go by the champion's numbers. `positive` is the positive one, if it is known."""

    def __init__(self, positive: int) -> None:
        self._marks = np.array([0, 1, positive if positive >= 0 else 1, 0], np.int64)
        self._labels, self._times = np.zeros(_SLOTS, np.int64), np.full(_SLOTS, -np.inf)
        self._tracked = np.zeros(_SLOTS, np.int64)  # labels of that class, whatever their weight
        self._tally = Tally(2)  # for the ranks, by model
        self._sums = np.zeros((2, _SLOTS, self._tally.sums.shape[1]))

    def rows_before_merge(self) -> int:
        """`run` must be called then, or rounding would depend on where batches are cut."""
        return int(_SLOTS * self._marks[_LENGTH] - self._marks[_ROWS])

    def add_rows(self, times: F64, already_read: int) -> I64:
        """Rows that came at these times. Returns their numbers, which count from 1."""
        places = self._marks[_ROWS] + np.arange(len(times))
        self._marks[[_ROWS, _ALREADY_READ]] += len(times), already_read
        while self.rows_before_merge() < 0:
            self._merge()
        np.maximum.at(self._times, places // self._marks[_LENGTH], times)
        return np.asarray(places + 1)

    def run(self, steps: Steps, numbers: I64, champion: Answers, challenger: Answers) -> None:
        """`numbers` is by row of the table, and 0 for one that is not compared."""
        steps = steps.take(np.flatnonzero(steps.kind & SCORE))
        answers = champion.answer[steps.row, 0], challenger.answer[steps.row, 0]
        is_paired = (numbers[steps.row] > 0) & ~np.isnan(answers).any(axis=0)
        # Each step takes a former label back, and then adds its own. Either may be none.
        labels = np.c_[np.where(steps.kind & RESCORE, steps.replaces, np.nan), steps.target]
        step, is_added = np.nonzero(~np.isnan(labels) & is_paired[:, None])
        rows, signs = steps.row[step], 2 * is_added - 1
        slots, weights = (numbers[rows] - 1) // self._marks[_LENGTH], signs * steps.weight[step]
        np.add.at(self._labels, slots, signs)
        np.add.at(self._tracked, slots, signs * (labels[step, is_added] == self._marks[_TRACKED]))
        for side, own in enumerate((champion, challenger) if len(rows) else ()):
            judged = self._judged(own, rows, labels[step, is_added])
            np.add.at(self._sums[side], slots, (judged.terms * weights).T)
            np.add.at(self._tally.ranks[side], (judged.is_positive, judged.bins), weights)
        if not self.rows_before_merge():
            self._merge()

    def report(
        self, *, judged_by: str, classes: int, positive: int, settled_before: float
    ) -> PairedReport:
        """The labels of rows that came after `settled_before` may be those of the quick classes."""
        rows, length, tracked, already_read = self._marks.tolist()
        sizes = (rows - length * np.arange(_SLOTS)).clip(0, length)
        is_settled = self._times <= settled_before
        lacking = np.cumsum((_COMPLETE * sizes - self._labels) * ~is_settled)
        is_settled[: np.flatnonzero(lacking <= 0).max(initial=-1) + 1] = True
        counts = is_settled & (self._labels > 0)
        scored, totals = int(self._labels[counts].sum()), [self._totals(s, counts) for s in (0, 1)]
        names: tuple[str, ...] = _OF_CLASSES if judged_by == "log_loss" else _OF_NUMBERS
        if classes == 2 and positive == 1 - tracked:
            totals, tracked = [each.mirrored() for each in totals], positive
        names += _OF_THE_POSITIVE if positive == tracked else ()
        champion, challenger = (
            {name: scores[name] for name in names if scored and math.isfinite(scores[name])}
            for scores in map(Totals.scores, totals)
        )
        of_one_class = int(self._tracked[counts].sum())
        return PairedReport(
            judged_by=judged_by,
            scored=scored,
            rare=min(of_one_class, scored - of_one_class) if classes in (1, 2) else scored,
            unsettled=int(self._labels.sum()) - scored,
            already_read=already_read,
            champion=champion,
            challenger=challenger,
            stretches=self._stretches(counts, is_squared=judged_by == "rmse"),
        )

    def state(self) -> State:
        """Most of the ranks' bins are empty, so only the others are stored."""
        places = np.flatnonzero(self._tally.ranks).astype(np.int32)
        ranks: State = {"rank_places": places, "rank_weights": self._tally.ranks.take(places)}
        return copied(self._arrays()) | ranks

    def restore(self, state: State) -> None:
        fill(self._arrays(), state)
        check_range("marks", self._marks[_LENGTH], 2**50, 1)
        self._tally.ranks.put(state["rank_places"], state["rank_weights"])

    def _arrays(self) -> State:
        own: State = {"marks": self._marks, "labels": self._labels, "times": self._times}
        return own | {"tracked": self._tracked, "sums": self._sums}

    def _judged(self, model: Answers, rows: I64, labels: F64) -> Judged:
        answers = model.answer[rows, 0]
        if model.answer.shape[1] > 1:
            return Judged.of_numbers(answers - labels)
        truths, tracked = labels.astype(np.int64), int(self._marks[_TRACKED])
        if (numbers := model.numbers) is not None:  # a second class may yet have to come
            truths = numbers[truths]
            tracked = int(numbers[tracked] if tracked < len(numbers) else numbers[0] == 0)
        chances = np.nan_to_num(model.probabilities[rows, [truths, np.full(len(rows), tracked)]])
        right, score = chances.astype(np.float64)
        flags = truths == tracked, answers == truths, answers == tracked
        return Judged.of_classes(*flags, score, log_losses(right))

    def _merge(self) -> None:
        half = _SLOTS // 2
        for array in self._labels, self._tracked, *self._sums:
            array[:half], array[half:] = array[::2] + array[1::2], 0
        self._times[:half], self._times[half:] = self._times.reshape(-1, 2).max(axis=1), -np.inf
        self._marks[_LENGTH] *= 2

    def _totals(self, side: int, slots: Bools) -> Totals:
        """The ranks are of all labels, so each class's are scaled to its share in these slots."""
        totals = Totals(self._sums[side, slots].sum(axis=0), self._tally.ranks[side])
        wanted = np.array([totals.rows - totals.positives, totals.positives])
        scales = wanted / totals.ranks.sum(axis=1).clip(1e-300)
        return totals._replace(ranks=totals.ranks * scales[:, None])

    def _stretches(self, slots: Bools, *, is_squared: bool) -> list[tuple[float, float, float]]:
        """Runs of those slots, each with about as many labels."""
        labels, sums = self._labels[slots], np.zeros((_STRETCHES, *self._sums.shape[::2]))
        stretches = (labels.cumsum() - labels) * _STRETCHES // max(1, labels.sum())
        np.add.at(sums, stretches, self._sums[:, slots].swapaxes(0, 1))
        champion, challenger = (Judged(sums[:, side].T, stretches) for side in (0, 1))
        losses = [each.squares if is_squared else each.losses for each in (champion, challenger)]
        return list(map(tuple, np.transpose([champion.weights, *losses]).tolist()))


def pooled(reports: Sequence[PairedReport]) -> PairedReport:
    """Of a stream's several models. Each score is their mean, by the weight of their labels."""
    scored = [report for report in reports if report.scored]
    weights = [sum(weight for weight, _, _ in report.stretches) for report in scored]

    def means(scores: list[dict[str, float]]) -> dict[str, float]:
        names = [name for each in scores[:1] for name in each if all(name in s for s in scores)]
        powers = {name: 2 if name == "rmse" else 1 for name in names}
        return {
            name: float(np.average([s[name] ** power for s in scores], 0, weights) ** (1 / power))
            for name, power in powers.items()
        }

    counts = ("scored", "rare", "unsettled", "already_read")
    return PairedReport(
        judged_by=reports[0].judged_by,
        champion=means([report.champion for report in scored]),
        challenger=means([report.challenger for report in scored]),
        stretches=list(map(tuple, np.sum([r.stretches for r in reports], axis=0).tolist())),
        **{name: sum(getattr(report, name) for report in reports) for name in counts},
    )
