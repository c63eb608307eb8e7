"""The sections about classes: where to set a threshold, and whether probabilities hold."""

from typing import NamedTuple

import numpy as np

from latelearn.backtesting.report.drawing import (
    BASELINE,
    DOTS,
    GUIDE,
    MODEL,
    SECOND,
    Section,
    label_shares,
    styled,
)
from latelearn.backtesting.report.sample import Sample
from latelearn.backtesting.report.verdict import KeyFigure
from latelearn.backtesting.report.wording import percent, short
from latelearn.formats.labels import label_text
from latelearn.jit.arrays import F64, Array, Bools
from latelearn.metrics.scores.baseline import RARE, Comparison

_SHARES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
_LINES, _MOST_CLASSES = 6, 20  # of a table
_LEAST_FLAGGED = 20  # rows, for their precision to be drawn
_POINTS = 300


class _Curve(NamedTuple):
    """For each different score, from the highest down: what flagging all up to it gives."""

    threshold: F64
    flagged: F64  # rows
    found: F64  # positives

    @property
    def precision(self) -> F64:
        return self.found / self.flagged

    @property
    def recall(self) -> F64:
        return np.asarray(self.found / (self.found[-1] or np.nan))

    def thinned(self) -> "_Curve":
        least = min(_LEAST_FLAGGED, self.flagged[-1])
        by_size = self.flagged.searchsorted(np.geomspace(least, self.flagged[-1], _POINTS))
        by_recall = self.found.searchsorted(np.linspace(0, self.found[-1], _POINTS))
        places = np.union1d(by_size, by_recall).clip(by_size[0], len(self.found) - 1)
        return _Curve(*(part[places] for part in self))

    def at(self, flagged: float) -> tuple[str, str]:
        """The precision and the recall. Rows with equal scores are flagged at random."""
        found = np.interp(flagged, np.append(0, self.flagged), np.append(0, self.found))
        return percent(found / flagged), percent(found / (self.found[-1] or np.nan))


def _curve(scores: F64, is_positive: Bools, weights: F64, rows: Bools) -> _Curve:
    values, which = np.unique(-scores[rows], return_inverse=True)
    flagged, found = (
        np.bincount(which, w[rows]).cumsum() for w in (weights, weights * is_positive)
    )
    return _Curve(-values, flagged, found)


def thresholds(sample: Sample, compared: Comparison | None) -> Section:
    assert sample.classes
    name = short(label_text(sample.classes[sample.positive]))
    section = Section(
        "Precision and recall by threshold",
        f"A row is flagged if its probability of “{name}” is above the threshold. Precision is the "
        "share of flags that are right, and recall the share of positives that are caught.",
    )
    is_positive, scores = sample.truths == sample.positive, compared.baseline if compared else {}
    rows = sample.baseline.is_usable if scores else np.ones(len(is_positive), np.bool_)
    rows = rows if rows.any() else ~rows
    own, other = _curve(sample.chances, is_positive, sample.weights, rows), None
    if "pr_auc" in scores and (rows & sample.baseline.is_usable).any():
        other = _curve(np.fmax(sample.baseline.numbers, -np.inf), is_positive, sample.weights, rows)
    drawn, share = own.thinned(), own.found[-1] / own.flagged[-1]
    with section.chart("At each threshold", "threshold") as axes:
        axes.plot(drawn.threshold, drawn.precision, **styled(MODEL, label="precision"))
        axes.plot(drawn.threshold, drawn.recall, label="recall", **SECOND)
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        if 0 < share < RARE / 4:
            axes.set(xscale="log", xlim=(share / 10, 1))
            axes.xaxis.set_major_formatter("{x:g}")
        label_shares(axes.yaxis)
    with section.chart("Precision against recall", "recall", "precision") as axes:
        axes.plot(drawn.recall, drawn.precision, **MODEL)
        if other:
            axes.plot(other.thinned().recall, other.thinned().precision, **BASELINE)
        elif "precision" in scores and "recall" in scores:
            axes.plot(scores["recall"], scores["precision"], "D", **styled(BASELINE, linestyle=""))
        axes.axhline(share, label="by chance", **GUIDE)
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        label_shares(axes.xaxis)
        label_shares(axes.yaxis)
    section.table = _operating_points(own, other, share)
    if share < RARE:
        flagged = _SHARES[int(np.searchsorted(_SHARES, share))]
        caught = [curve.at(flagged * own.flagged[-1])[1] for curve in (own, other) if curve]
        beside = f"baseline {caught[1]}" if other else "of the positives"
        section.figure = KeyFigure(f"the top {100 * flagged:g}% catch", caught[0], beside)
    return section


def _operating_points(own: _Curve, other: _Curve | None, share: float) -> list[tuple[str, ...]]:
    first = np.clip(np.searchsorted(_SHARES, share) - _LINES // 2, 0, len(_SHARES) - _LINES)
    header = "rows flagged", "threshold", "precision", "recall"
    table = [(*header, *(("baseline's precision", "baseline's recall") if other else ()))]
    for flagged in _SHARES[first:][:_LINES]:
        if (rows := flagged * own.flagged[-1]) >= 1:
            threshold = f"{own.threshold[own.flagged.searchsorted(rows)]:.3g}"
            beside = other.at(rows) if other else ()
            table.append((f"{100 * flagged:g}%", threshold, *own.at(rows), *beside))
    return table


def by_class(sample: Sample, compared: Comparison | None) -> Section:
    """In place of `thresholds`, where no one class is the positive one."""
    assert sample.classes
    section = Section(
        "Precision and recall by threshold and by class",
        "With a threshold, the model answers only where its likeliest class is that probable. "
        "The table is for answering every row.",
    )
    truths, answers = sample.truths, sample.answers[:, 0]
    every = np.ones(len(truths), np.bool_)
    curve = _curve(sample.chances, truths == answers, sample.weights, every).thinned()
    with section.chart("At each threshold", "threshold") as axes:
        axes.plot(curve.threshold, curve.precision, **styled(MODEL, label="answers that are right"))
        axes.plot(
            curve.threshold, curve.flagged / curve.flagged[-1], label="rows answered", **SECOND
        )
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        label_shares(axes.yaxis)

    def scores(guesses: F64, number: int, weights: F64) -> tuple[str, str]:
        right = weights[(truths == number) & (guesses == number)].sum()
        wholes = weights[guesses == number].sum(), weights[truths == number].sum()
        precision, recall = (percent(right / (whole or np.nan)) for whole in wholes)
        return precision, recall

    counts = np.bincount(truths.astype(np.intp), sample.weights)
    has_other = bool(compared and compared.difference)
    table = [("class", "rows", "precision", "recall", *["baseline's recall"] * has_other)]
    for number in np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, (counts > 0).sum())]:
        name, own = (
            short(label_text(sample.classes[number])),
            scores(answers, number, sample.weights),
        )
        other = scores(sample.baseline.classes, number, sample.weights * sample.baseline.is_usable)
        table.append((name, f"{counts[number]:,.0f}", *own, *other[1:] * has_other))
    section.table = table
    return section


def calibration(sample: Sample, compared: Comparison | None) -> Section:
    has_positive = sample.positive >= 0
    happened = sample.truths == (sample.positive if has_positive else sample.answers[:, 0])
    what = "were positive" if has_positive else "were right"
    section = Section(
        "Calibration",
        f"Rows are grouped by their probability. On the dotted line, as many {what} as it said.",
    )
    share = np.average(happened, weights=sample.weights)
    is_rare = has_positive and 0 < share < RARE / 4
    # Each group of a rare class expects about as many positives.
    count = int(np.clip(min(happened.sum(), (~happened).sum()) // 25, 3, 10))

    def points(chances: F64, rows: Bools) -> tuple[Array, F64, F64]:
        chances = np.where(rows, chances, 0)
        mass = sample.weights * rows * (chances + 1e-12 if is_rare else 1)
        shares = np.linspace(0, 1, count + 1)[1:-1]
        edges = np.quantile(chances, shares, weights=mass, method="inverted_cdf")
        groups = np.searchsorted(edges, chances)
        sizes = np.bincount(groups, sample.weights * rows)
        predicted, actual = (sample.means(each, groups, rows) for each in (chances, happened))
        return sizes[sizes > 0], predicted[sizes > 0], actual[sizes > 0]

    sizes, predicted, actual = points(sample.chances, np.ones(len(happened), np.bool_))
    with section.chart(
        "Predicted against actual", "mean probability", f"share that {what}"
    ) as axes:
        axes.plot(predicted, actual, **MODEL, **DOTS)
        rows = ~np.isnan(sample.baseline.numbers)
        if compared and "calibration" in compared.baseline and rows.any():
            axes.plot(*points(sample.baseline.numbers, rows)[1:], **BASELINE, **DOTS)
        least = min(share, max(predicted[0], share / 100)) / 2 if is_rare else 0
        axes.plot([least, 1], [least, 1], label="ideal", **GUIDE)
        if is_rare:
            axes.set(xscale="log", yscale="log")
        axes.set(xlim=(least, 1), ylim=(least, 1))
        label_shares(axes.xaxis)
        label_shares(axes.yaxis)
    lines = zip(
        map("{:,.0f}".format, sizes), map(percent, predicted), map(percent, actual), strict=True
    )
    section.table = [("rows", "mean probability", what), *lines]
    return section
