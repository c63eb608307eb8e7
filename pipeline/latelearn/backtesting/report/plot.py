"""The picture that `evaluate --plot` draws."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from latelearn.backtesting.evaluate import Point
from latelearn.backtesting.report.drawing import as_dates, label_dates
from latelearn.errors import SettingsError
from latelearn.jit.arrays import Array
from latelearn.metrics.scores.summary import amount

_percent, _share, _decimal = "{:.1%}".format, "{:.2%}".format, "{:.3f}".format
_OVERALL: dict[str, Any] = {"color": "#0b5394", "linewidth": 2.2, "zorder": 3}
_BASELINES: tuple[dict[str, Any], ...] = (
    {"color": "#e08214", "linestyle": "--"},
    {"color": "#666666", "linestyle": ":"},
)
_START = 20  # the first twentieth of the run swings widely, and does not set the axis


class _Chart(NamedTuple):
    title: str
    score: str
    show: Callable[[float], str]
    baselines: tuple[tuple[str, str], ...] = ()
    ideal: float | None = None


def _errors(title: str, score: str) -> _Chart:
    baselines = ("last value", f"last_value_{score}"), ("mean", f"running_mean_{score}")
    return _Chart(title, score, amount, baselines)


_TRIVIAL_GUESSES = ("no-change", "no_change_accuracy"), ("majority", "majority_accuracy")
_CHARTS = (
    _Chart("Accuracy", "accuracy", _percent, _TRIVIAL_GUESSES),
    _Chart("Log loss", "log_loss", _decimal),
    _Chart("ROC AUC", "roc_auc", _decimal),
    _Chart("PR AUC", "pr_auc", _decimal, (("by chance", "positive_share"),)),
    _Chart("Precision", "precision", _percent),
    _Chart("Recall", "recall", _percent),
    _Chart("Calibration (predicted ÷ actual)", "calibration", "{:.2f}".format, ideal=1),
    _Chart("Rows flagged", "flagged_share", _share, (("positives", "positive_share"),)),
    _errors("MAE", "mae"),
    _errors("RMSE", "rmse"),
    _Chart("Coverage of the 90% interval", "coverage", _percent, ideal=0.9),
    _Chart("Interval width", "interval_width", amount),
)


def plot_trace(trace: list[Point], title: str, path: Path, *, by_date: bool = False) -> None:
    """Draw each score that the run has, and hidden units. The suffix gives the format."""
    charts = [c for c in _CHARTS if trace and getattr(trace[-1].scores, c.score) is not None]
    columns = 3 if len(charts) > 5 else 2
    lines = len(charts) // columns + 1
    figure = Figure(figsize=(4.6 * columns, 2.7 * lines + 0.3), layout="constrained")
    places = [figure.add_subplot(lines, columns, n + 1) for n in range(len(charts) + 1)]
    x = np.array([point.time if by_date else point.rows for point in trace])
    x = as_dates(x) if by_date else x
    for chart, axes in zip(charts, places, strict=False):
        _draw_score(axes, chart, trace, x)
    _draw_units(places[-1], trace, x)
    if not charts:
        figure.text(0.75, 0.5, "No label was scored", ha="center")
    for axes in places:
        if by_date:
            label_dates(axes)
        else:
            axes.set(xlim=(0, x.max(initial=1)))
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Date" if by_date else "Rows", fontsize=11)
    printable = "".join(c if c.isprintable() else "?" for c in title)
    figure.suptitle(printable, parse_math=False, fontweight="bold")
    try:
        figure.savefig(path, dpi=100, format=path.suffix.removeprefix(".") or "png")
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot write the plot to {path}: {error}") from None


def _draw_score(axes: Axes, chart: _Chart, trace: list[Point], x: Array) -> None:
    curves = []
    named = (("overall", chart.score), *chart.baselines)
    for (name, score), style in zip(named, (_OVERALL, *_BASELINES), strict=False):
        curve = np.array([getattr(point.scores, score) for point in trace], float)
        if not np.isnan(curve[-1]):
            marker = "o" if np.isfinite(curve).sum() == 1 else None
            axes.plot(x, curve, label=f"{name} {chart.show(curve[-1])}", marker=marker, **style)
            curves.append(curve)
    curves.append(np.array([getattr(point.recent, chart.score) for point in trace], float))
    axes.plot(x, curves[-1], label="recent", color="#6fa8dc", linewidth=1, zorder=1)
    settled = np.array(curves)[:, np.isnan(curves[0]).sum() + len(trace) // _START :]
    if chart.ideal:
        axes.axhline(chart.ideal, **_BASELINES[1])
        settled = np.append(settled, chart.ideal)
    if settled.size and (spread := np.nanmax(settled) - np.nanmin(settled)):
        axes.set_ylim(np.nanmin(settled) - spread / 20, np.nanmax(settled) + spread / 20)
    is_share = chart.show in (_percent, _share)
    plain = FuncFormatter(lambda value, _: amount(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0) if is_share else plain)
    axes.set_title(chart.title, loc="left", pad=30, fontsize=11)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    axes.legend(ncols=2, frameon=False, fontsize=8.5, labelspacing=0.1, **place)


def _draw_units(axes: Axes, trace: list[Point], x: Array) -> None:
    units = [point.hidden_units for point in trace]
    axes.step(x, units, where="post", color="#7b3294")
    axes.set_title("Hidden units", loc="left", pad=30, fontsize=11)
    axes.set_ylim(0, 1.15 * max([1, *units]))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
