"""The sections about time: the scores by date, and how late the labels came."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from latelearn.backtesting.findings import SCORES
from latelearn.backtesting.report.drawing import (
    BASELINE,
    DOTS,
    GUIDE,
    MODEL,
    SECOND,
    Section,
    as_dates,
    label_dates,
    label_shares,
)
from latelearn.backtesting.report.sample import Sample
from latelearn.backtesting.report.wording import DURATIONS, duration, number, short
from latelearn.formats.labels import label_text
from latelearn.jit.arrays import F64, Bools
from latelearn.metrics.scores.baseline import LOWER_IS_BETTER, Comparison
from latelearn.metrics.scores.tally import Tally

_MOST_PERIODS, _ROWS_A_PERIOD, _LEAST_POSITIVES = 26, 40, 3  # the rows are of the rarer kind
_MOST_CLASSES = 8
_SHARES, _MEDIAN, _MOST = np.arange(100) / 100, 50, 95  # of labels, and two places among them
_A_ROW = 1e-6  # seconds, where rows have no times of their own
_TICKS = [0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600]
_TICKS += [DURATIONS["d"] * days for days in (1, 3, 7, 30, 90, 365, 3 * 365, 3650)]


class _Periods:
    """Equal stretches of time, each with enough rows to score."""

    def __init__(self, sample: Sample, unit: float | None) -> None:
        self._sample, self._unit, times = sample, unit, sample.times
        is_positive = sample.truths == sample.positive
        rarer = min(is_positive.sum(), (~is_positive).sum()) if sample.positive >= 0 else len(times)
        count = int(np.clip(rarer // _ROWS_A_PERIOD, 2, _MOST_PERIODS))
        edges = np.linspace(times.min(), times.max(), count + 1)[1:-1]
        self.groups = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
        middles = sample.means(times, self.groups)
        self.x = as_dates(middles) if unit is None else middles / unit
        self.title = {None: "", _A_ROW: "row"}.get(unit, "time")

    def scores(self, tally: Tally, name: str, flagged: Tally | None = None) -> F64:
        """`matched_recall` is from flagging as many rows as in `flagged`."""
        found = []
        for group in range(len(self.x)):
            totals = tally.totals(np.array([group]))
            value = totals.scores()[name.removeprefix("matched_")]
            if name == "matched_recall" and flagged:
                value = totals.recall_at(flagged.totals(np.array([group])).flagged)
            is_thin = name.endswith(("auc", "recall")) and totals.positives < _LEAST_POSITIVES
            found.append(np.nan if is_thin else value)
        return np.array(found)

    def label(self, axes: Axes) -> None:
        if self._unit is None:
            label_dates(axes)


def scores_by_date(
    sample: Sample, names: Sequence[str], compared: Comparison | None, unit: float | None
) -> Section:
    text = "Each point is one stretch of the run. Unless it was loaded, the model began knowing "
    text += "nothing, so the later points say most about how it would do now."
    section, periods = (
        Section("Scores by date" if unit is None else "Scores over the run", text),
        _Periods(sample, unit),
    )
    shared = list(compared.difference) if compared else []
    rows: Bools | bool = sample.baseline.is_usable if shared else True
    own = sample.tally(sample.judged, periods.groups, rows)
    other = sample.tally(sample.baseline_judged, periods.groups, rows) if shared else None
    for name in names:
        title, direction = SCORES[name].title, "lower" if name in LOWER_IS_BETTER else "higher"
        with section.chart(
            f"{title[0].upper()}{title[1:]} ({direction} is better)", periods.title
        ) as axes:
            axes.plot(periods.x, periods.scores(own, name, other), **MODEL, **DOTS)
            if other and name in shared:
                axes.plot(periods.x, periods.scores(other, name), **BASELINE, **DOTS)
            if name == "pr_auc":
                axes.plot(
                    periods.x, periods.scores(own, "positive_share"), label="by chance", **GUIDE
                )
            if name in ("accuracy", "matched_recall"):
                label_shares(axes.yaxis)
            axes.set_ylim(bottom=None if name in ("accuracy", "roc_auc") else 0)
            periods.label(axes)
    if sample.classes is None or sample.positive >= 0:
        _draw_levels(section, sample, periods)
    if sample.classes is None:
        _draw_coverage(section, sample, periods)
    return section


def _draw_levels(section: Section, sample: Sample, periods: _Periods) -> None:
    actual, predicted, title = sample.truths, sample.answers[:, 0], "Mean label and mean estimate"
    if sample.classes is not None:
        actual, predicted = (sample.truths == sample.positive) * 1.0, sample.chances
        title = "Share of positives, and their mean probability"
    with section.chart(title, periods.title) as axes:
        axes.plot(periods.x, sample.means(predicted, periods.groups), **MODEL, **DOTS)
        axes.plot(periods.x, sample.means(actual, periods.groups), label="actual", **SECOND)
        if sample.classes is not None:
            label_shares(axes.yaxis)
            axes.set_ylim(bottom=0)
        periods.label(axes)


def _draw_coverage(section: Section, sample: Sample, periods: _Periods) -> None:
    _, low, high = sample.answers.T
    is_covered = (low <= sample.truths) & (sample.truths <= high)
    with section.chart("Labels within the 90% interval", periods.title) as axes:
        shares = sample.means(is_covered, periods.groups, ~np.isnan(low))
        axes.plot(periods.x, shares, **MODEL, **DOTS)
        axes.axhline(0.9, label="ideal", **GUIDE)
        label_shares(axes.yaxis)
        periods.label(axes)


def label_delays(sample: Sample, unit: float | None) -> Section:
    title = "Label delays by " + ("class" if sample.classes is not None else "size of label")
    groups = _delay_groups(sample)
    if not groups or not np.nanmax(sample.delays) > 0:
        text = "Every label came at once, or never. If real labels come later, these scores are "
        return Section(title, text + "too good: give --label-time or --delay.")
    in_rows = unit == _A_ROW
    text = "The model learnt each label only when it came. Where one kind comes sooner, a model "
    section = Section(title, text + "that learns naively expects too much of it.")
    spans = np.array([sample.quantiles(sample.delays, _SHARES, rows) for rows in groups.values()])
    spans = (spans / _A_ROW).round() if in_rows else spans
    show = (lambda rows: f"{number(rows)} rows") if in_rows else duration
    if np.ptp(spans[:, _MEDIAN // 5 : _MOST]) <= 0.001 * spans.max():
        return Section(
            title, f"Labels of every kind came {show(spans[0, _MEDIAN])} after their rows."
        )
    section.table = [
        ("label", "labels", "median", "95% within"),
        *(
            (name, f"{sample.weights[rows].sum():,.0f}", show(own[_MEDIAN]), show(own[_MOST]))
            for (name, rows), own in zip(groups.items(), spans, strict=True)
        ),
    ]
    with section.chart("Labels that had come after each delay") as axes:
        _draw_delays(axes, list(groups), spans, in_rows=in_rows)
    return section


def _delay_groups(sample: Sample) -> dict[str, Bools]:
    came, truths = ~np.isnan(sample.delays), sample.truths
    if sample.classes is None:
        quarters = sample.groups_by(truths, [0.25, 0.5, 0.75])
        masks = [quarters == quarter for quarter in range(quarters.max() + 1)]
        groups = {f"{number(truths[m].min())} to {number(truths[m].max())}": m for m in masks}
    else:
        counts = np.bincount(truths.astype(np.intp), sample.weights)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES].tolist()
        groups = {short(label_text(sample.classes[c])): truths == c for c in commonest}
    return {name: rows & came for name, rows in groups.items() if (rows & came).any()}


def _draw_delays(axes: Axes, names: list[str], spans: F64, *, in_rows: bool) -> None:
    """On a log scale if they lie far apart. `spans` has the delay for each of `_SHARES`."""
    longest, quickest = spans.max(), spans[:, _MEDIAN].min()
    if not in_rows and 0 < 20 * quickest < longest:
        least = max(spans.min(), quickest / 100) / 1.5
        axes.set(xscale="log", xlim=(least, longest * 1.5))
        ticks = [tick for tick in _TICKS if least <= tick <= longest * 1.5]
        axes.set_xticks(ticks := ticks[:: 1 + len(ticks) // 8], map(duration, ticks))
        axes.minorticks_off()
    else:
        unit = next((u for u in ("d", "h", "min") if longest >= 2 * DURATIONS[u]), "s")
        words = {"d": "days", "h": "hours", "min": "minutes", "s": "seconds"}
        spans = spans if in_rows else spans / DURATIONS[unit]
        axes.set(xlabel="rows" if in_rows else words[unit], xlim=(0, 1.05 * spans.max() or 1))
    for name, delays in zip(names, spans, strict=True):
        axes.step(delays, _SHARES, label=f"“{name}”")  # a legend hides what begins with _
    axes.set_ylim(0, 1)
    label_shares(axes.yaxis)
