"""The section about a regression's errors."""

import numpy as np

from latelearn.backtesting.report.drawing import BASELINE, DOTS, GUIDE, MODEL, Section, styled
from latelearn.backtesting.report.sample import Sample
from latelearn.backtesting.report.wording import number
from latelearn.metrics.scores.baseline import Comparison

_BINS = 40


def errors(sample: Sample, compared: Comparison | None) -> Section:
    section = Section(
        "Errors and calibration",
        "On the left, rows are grouped by their estimate: on the dotted line it is right on "
        "average. On the right, an error above 0 is an estimate that was too high.",
    )
    truths, estimates = sample.truths, sample.answers[:, 0]
    count = int(np.clip(len(truths) // 50, 2, 20))
    groups = sample.groups_by(estimates, np.linspace(0, 1, count + 1)[1:-1])
    middles = sample.means(estimates, groups)
    bands = [sample.quantiles(truths, [0.1, 0.9], groups == g) for g in range(len(middles))]
    with section.chart("Estimate against label", "mean estimate", "label") as axes:
        axes.plot(middles, sample.means(truths, groups), **styled(MODEL, label="mean"), **DOTS)
        band = {"color": MODEL["color"], "alpha": 0.15, "linewidth": 0}
        axes.fill_between(middles, *np.array(bands).T, label="80% of labels", **band)
        axes.plot(middles, middles, label="ideal", **GUIDE)

    has_other = bool(compared and compared.difference and sample.baseline.is_usable.any())
    rows = sample.baseline.is_usable if has_other else np.ones(len(truths), np.bool_)
    each = [estimates - truths, *[sample.baseline.numbers - truths] * has_other]
    ends = np.array([sample.quantiles(own, [0.01, 0.99], rows) for own in each])
    with section.chart("Errors", "estimate less label", "rows") as axes:
        edges = np.linspace(ends.min(), max(ends.max(), ends.min() + 1e-9), _BINS + 1)
        for own, style in zip(each, (MODEL, BASELINE), strict=False):
            counts, _ = np.histogram(own[rows], edges, weights=sample.weights[rows])
            axes.stairs(counts, edges, **styled(style, linewidth=1.8))
        axes.axvline(0, **GUIDE)
    shares = [0.5, 0.8, 0.95]
    section.table = [
        ("", "mean error", *(f"{share:.0%} of errors within" for share in shares)),
        *(
            (
                name,
                number(float(np.average(own[rows], weights=sample.weights[rows]))),
                *(f"±{number(size)}" for size in sample.quantiles(abs(own), shares, rows)),
            )
            for name, own in zip(("model", "baseline"), each, strict=False)
        ),
    ]
    return section
