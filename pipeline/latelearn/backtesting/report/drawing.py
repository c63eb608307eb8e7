"""The parts of a page, and charts in one style."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from latelearn.backtesting.report.verdict import KeyFigure
from latelearn.jit.arrays import F64, Array
from latelearn.metrics.scores.summary import amount

MODEL: dict[str, Any] = {"color": "#1f5fbf", "label": "model", "linewidth": 2.2, "zorder": 3}
BASELINE: dict[str, Any] = {"color": "#e07b17", "label": "baseline", "linestyle": (0, (4, 1.5))}
SECOND: dict[str, Any] = {"color": "#1a9376", "linewidth": 2.2}
GUIDE: dict[str, Any] = {"color": "#7c8694", "linestyle": ":", "linewidth": 1.4}
DOTS: dict[str, Any] = {"marker": "o", "markersize": 3.5}
_LEGEND_WIDTH = 68  # characters
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, in the reader's own fonts
    "svg.hashsalt": "latelearn",
    "text.parse_math": False,
    "font.size": 9.5,
    "text.color": "#39424e",
    "axes.labelcolor": "#5a6472",
    "axes.edgecolor": "#b9c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": "#5a6472",
    "ytick.color": "#5a6472",
    "lines.linewidth": 1.8,
}


@dataclass
class Chart:
    title: str
    svg: str


@dataclass
class Section:
    title: str
    text: str
    charts: list[Chart] = field(default_factory=list)
    table: Sequence[Sequence[str]] = ()  # under a header
    bars: Sequence[float] = ()  # from 0 to 1, for each row of the table
    figure: KeyFigure | None = None  # for the top of the page

    @contextmanager
    def chart(self, title: str, x: str = "", y: str = "") -> Iterator[Axes]:
        """Adds what is drawn on the axes, whatever style the caller's notebook has set."""
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of glyphs that only the reader needs
            figure = Figure(figsize=(5.2, 3.1), layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            for axis in axes.xaxis, axes.yaxis:
                axis.set_major_formatter(FuncFormatter(lambda value, _: amount(value)))
            yield axes
            if labels := axes.get_legend_handles_labels()[1]:
                place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
                axes.legend(
                    ncols=max(1, _LEGEND_WIDTH // (7 + max(map(len, labels)))),
                    frameon=False,
                    borderpad=0,
                    **place,
                )
            unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text := io.StringIO(), format="svg", metadata=unsigned)
        self.charts.append(Chart(title, text.getvalue()[text.getvalue().index("<svg") :]))


def styled(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | changes


def label_shares(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))
    axis.set_minor_formatter(NullFormatter())


def as_dates(seconds: F64) -> Array:
    return (seconds * 1e3).astype("datetime64[ms]")


def label_dates(axes: Axes) -> None:
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
