"""Charts as PNG files."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from latelearn.research.experiment import Chart

_INCHES = 5.0, 3.3  # of one chart


def draw(charts: Sequence[Chart], path: Path) -> None:
    """One picture, with the charts two abreast."""
    across, down = min(2, len(charts)), -(-len(charts) // 2)
    figure = Figure(figsize=(_INCHES[0] * across, _INCHES[1] * down), layout="constrained")
    for number, chart in enumerate(charts, 1):
        axes = figure.add_subplot(down, across, number)
        for curve in chart.curves:
            axes.plot(curve.x, curve.y, "--" if curve.dashed else "-", label=curve.label, lw=1.4)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.set_title(chart.title, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(axis="x", nbins=6)
        axes.grid(alpha=0.25)
        if len(chart.curves) > 1:
            axes.legend(fontsize="small", frameon=False)
    figure.savefig(path, dpi=90)
