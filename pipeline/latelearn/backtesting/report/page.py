"""Puts the page together. The template escapes all text, and matplotlib that in the charts."""

from typing import TYPE_CHECKING, Any

import jinja2

from latelearn.backtesting.findings import Findings
from latelearn.backtesting.recording import Recording
from latelearn.backtesting.report.verdict import (
    figures,
    is_about_one_class,
    main_scores,
    verdict_of,
)
from latelearn.backtesting.report.wording import day
from latelearn.metrics.terminal.text import printable

if TYPE_CHECKING:
    from latelearn.backtesting.report.drawing import Section
    from latelearn.backtesting.report.sample import Sample

_CHARTED = ("pr_auc", "roc_auc", "matched_recall", "accuracy", "log_loss", "mae", "rmse")


def summary_html(title: str, findings: Findings, warnings: list[str]) -> str:
    """The verdict and the figures, for a notebook."""
    return _template("summary.html").render(_summary(title, findings, warnings))


def report_page(
    title: str, findings: Findings, warnings: list[str], recording: Recording, unit: float | None
) -> str:
    """`unit` is that of the rows' times, or None if they are dates."""
    from latelearn.backtesting.report.features import MOST_SEARCHED, importance
    from latelearn.backtesting.report.sample import sample_of

    positive = findings.result.report.positive if is_about_one_class(findings) else None
    names = findings.ranked_features()[:MOST_SEARCHED]
    sample = sample_of(recording, recording.scores.number_of(positive), names)
    sections = _sections(findings, sample, unit) if sample else [importance(findings)]
    facts, period = findings.subject() | findings.facts(), ""
    if sample and unit is None:
        period = f"{day(sample.times.min())} to {day(sample.times.max())}"
    if sample and not sample.is_whole:
        facts["charts and their tables"] = f"from a weighted sample of {len(sample.weights):,} rows"
    return _template("report.html").render(
        _summary(title, findings, warnings),
        figures=[*(section.figure for section in sections if section.figure), *figures(findings)],
        period=period,
        sections=sections,
        scores=findings.score_lines(),
        facts=facts,
    )


def _summary(title: str, findings: Findings, warnings: list[str]) -> dict[str, Any]:
    leak = [f"possible leak: {findings.leak()}"] if findings.result.leaks else []
    return {
        "title": printable(title),
        "verdict": verdict_of(findings),
        "figures": figures(findings),
        "comparison": findings.comparison(),
        "warnings": list(map(printable, leak + warnings)),
        "facts": findings.subject() | findings.facts(),
    }


def _sections(findings: Findings, sample: "Sample", unit: float | None) -> list["Section"]:
    from latelearn.backtesting.report import classes, features, numbers, timing

    compared = findings.result.baseline
    wanted = dict.fromkeys((compared and compared.judged_by, *main_scores(findings)))
    charted = [name for name in wanted if name in _CHARTED][:3]
    sections = [timing.scores_by_date(sample, charted, compared, unit)]
    if sample.classes is None:
        sections.append(numbers.errors(sample, compared))
    else:
        deciding = classes.thresholds if sample.positive >= 0 else classes.by_class
        sections += [deciding(sample, compared), classes.calibration(sample, compared)]
    last = features.importance(findings), features.segments(sample, compared)
    return [*sections, timing.label_delays(sample, unit), *last]


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(name)
