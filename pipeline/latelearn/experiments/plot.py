"""The picture that `evaluate --plot` draws."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from latelearn.core.arrays import F64
from latelearn.core.errors import SettingsError
from latelearn.experiments.evaluate import Point

_STRETCHES = 50  # the recent accuracy is over about one of this many equal parts of the run
_LEAST_RECENT = 100  # labels


def plot_trace(trace: list[Point], title: str, path: Path) -> None:
    """Draw accuracy beside its baselines, and hidden units. The suffix gives the format."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    scores, sizes = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    rows = [point.rows for point in trace]
    _draw_scores(scores, rows, trace)
    printable = "".join(c if c.isprintable() else "?" for c in title)
    figure.suptitle(printable, parse_math=False, fontweight="bold")
    units = [point.hidden_units for point in trace]
    sizes.step(rows, units, where="post", color="#7b3294")
    sizes.set(xlabel="Rows", ylabel="Hidden units", xlim=(0, max([1, *rows])))
    sizes.set_ylim(0, 1.15 * max([1, *units]))
    sizes.xaxis.set_major_formatter("{x:,.0f}")
    sizes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    for axes in (scores, sizes):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path, dpi=110, format=path.suffix.removeprefix(".") or "png")
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot write the plot to {path}: {error}") from None


def _draw_scores(axes: Axes, rows: list[int], trace: list[Point]) -> None:
    fields = ("scored", "accuracy", "no_change_accuracy", "majority_accuracy")
    scored, accuracy, no_change, majority = (
        np.array([getattr(point.scores, field) for point in trace], float) for field in fields
    )
    axes.set_ylabel("Accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    if not scored.any():
        axes.text(0.5, 0.5, "No label was scored", ha="center", transform=axes.transAxes)
        return
    marker = "o" if np.count_nonzero(scored) == 1 else None
    for name, curve, style in (
        ("overall", accuracy, {"color": "#0b5394", "linewidth": 2.2, "zorder": 3}),
        ("no-change", no_change, {"color": "#e08214", "linestyle": "--"}),
        ("majority", majority, {"color": "#666666", "linestyle": ":"}),
    ):
        if not np.isnan(curve[-1]):
            axes.plot(rows, curve, label=f"{name} {curve[-1]:.1%}", marker=marker, **style)
    recent = _recent(scored, accuracy)
    axes.plot(rows, recent, label="recent", color="#6fa8dc", linewidth=1, zorder=1)
    axes.legend(ncols=4, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.0))


def _recent(scored: F64, accuracy: F64) -> F64:
    """The accuracy over the labels of the last stretch before each point."""
    window = max(_LEAST_RECENT, scored[-1] // _STRETCHES)
    scored, right = np.append(0, scored), np.append(0, scored * np.nan_to_num(accuracy))
    first = (np.searchsorted(scored, scored - window, side="right") - 1).clip(0)
    with np.errstate(invalid="ignore"):
        recent: F64 = (right - right[first]) / (scored - scored[first])
    return recent[1:]
