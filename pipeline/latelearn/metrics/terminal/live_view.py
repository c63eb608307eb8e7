"""A run's progress, main score and size, live in the terminal."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from latelearn.jit.arrays import F64
from latelearn.metrics.scores.summary import Summary, amount
from latelearn.metrics.terminal.chart import line_chart

MAX_POINTS = 512  # of the curves; every other one goes when there are more
_PLAIN_EVERY = 2.0  # seconds between lines at first, when the output is not a terminal
_WIDEST = 110
_OVERALL, _RECENT, _BASELINE, _UNITS = "bold green", "cyan", "yellow", "magenta"


class Measure(NamedTuple):
    """The score that is drawn, and the trivial guess that it is set against."""

    name: str
    score: str  # a field of `Summary`
    baseline_name: str
    baseline: Callable[[Summary], float | None]
    is_share: bool = True

    def read(
        self, overall: Summary, recent: Summary
    ) -> tuple[float | None, float | None, float | None]:
        return getattr(overall, self.score), getattr(recent, self.score), self.baseline(overall)

    def show(self, value: float | None) -> str:
        return "n/a" if value is None else f"{value:.1%}" if self.is_share else amount(value)


ACCURACY = Measure("accuracy", "accuracy", "no-change", lambda scores: scores.no_change_accuracy)
ROC_AUC = Measure("ROC AUC", "roc_auc", "chance", lambda _: 0.5)
MAE = Measure("MAE", "mae", "last value", lambda scores: scores.last_value_mae, is_share=False)


class _Reading(NamedTuple):
    rows: int
    overall: float | None
    recent: float | None
    baseline: float | None
    hidden_units: int
    waiting: int


class LiveView:
    """A context manager. `total` is the number of rows to come, if it is known."""

    def __init__(
        self, title: str, total: int | None, console: Console, measure: Measure = ACCURACY
    ) -> None:
        self._measure = measure
        self._title = "".join(c if c.isprintable() else "?" for c in title)
        self._total, self._console = total, console
        self._latest = _Reading(0, None, None, None, 0, 0)
        self._history: list[_Reading] = []
        self._spacing = 1  # rows between points of the history
        self._printed: _Reading | None = None
        self._began = self._next_line = time.monotonic()
        self._live = Live(self, console=console, refresh_per_second=4)
        self._is_live = console.is_terminal and not console.is_dumb_terminal

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start(refresh=True)
        else:
            self._console.out(self._title, highlight=False)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._live.stop()
        else:
            self._print_line()

    def update(
        self,
        rows: int,
        overall: float | None,
        recent: float | None,
        baseline: float | None,
        hidden_units: int,
        waiting: int,
    ) -> None:
        self._latest = _Reading(rows, overall, recent, baseline, hidden_units, waiting)
        if rows >= (self._history[-1].rows if self._history else 0) + self._spacing:
            self._history.append(self._latest)
        if len(self._history) > MAX_POINTS:
            self._history, self._spacing = self._history[::2], 2 * rows // MAX_POINTS
        if not self._is_live and (now := time.monotonic()) >= self._next_line:
            self._next_line = now + min(60.0, max(_PLAIN_EVERY, (now - self._began) / 10))
            self._print_line()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        latest, width = self._latest, min(options.max_width, _WIDEST)
        progress = Table.grid(padding=(0, 2), expand=True)
        progress.add_column(ratio=1)
        progress.add_row(
            ProgressBar(self._total, latest.rows, complete_style="green"),
            Text(f"{self._rows(latest)}, {latest.waiting:,} waiting for a label"),
        )
        measure = self._measure
        legend = Text.assemble(
            (f"━ {measure.name} {measure.show(latest.overall)}", _OVERALL),
            (f"   ━ recent {measure.show(latest.recent)}", _RECENT),
            (f"   ━ {measure.baseline_name} baseline {measure.show(latest.baseline)}", _BASELINE),
        )
        units = Text(f"━ hidden units {latest.hidden_units:,}", _UNITS)
        scores, sizes = self._charts(latest, width - 4, 11 if options.size.height >= 24 else 5)
        body = Group(progress, "", legend, scores, "", units, sizes)
        yield Panel(body, title=Text(self._title, "bold not dim"), width=width, border_style="dim")

    def _charts(self, latest: _Reading, width: int, height: int) -> tuple[Text, Text]:
        rows, overall, recent, baseline, units, _ = np.array([*self._history, latest], float).T
        x_range = (0, max(1, self._total or 0, latest.rows))
        settled = np.array([overall, recent, baseline])[:, len(rows) // 20 :]
        known, is_share = settled[~np.isnan(settled)], self._measure.is_share
        scores = line_chart(
            rows,
            [(baseline, _BASELINE), (recent, _RECENT), (overall, _OVERALL)],
            x_range=x_range,
            y_range=_tenths_around(known) if is_share else (0, known.max(initial=0) or 1),
            tick="{:.0%}".format if is_share else _short,
            width=width,
            height=height,
        )
        sizes = line_chart(
            rows,
            [(units, _UNITS)],
            x_range=x_range,
            y_range=(0, max(1, units.max())),
            tick="{:.0f}".format,
            width=width,
            height=4,
        )
        return scores, sizes

    def _rows(self, reading: _Reading) -> str:
        return f"{reading.rows:,}" + (f" of {self._total:,} rows" if self._total else " rows")

    def _print_line(self) -> None:
        latest, measure = self._latest, self._measure
        if latest.rows and latest != self._printed:
            self._printed = latest
            self._console.out(
                f"{self._rows(latest)}: {measure.name} {measure.show(latest.overall)}, "
                f"recent {measure.show(latest.recent)}, "
                f"{measure.baseline_name} {measure.show(latest.baseline)}, "
                f"{latest.hidden_units:,} hidden units, {latest.waiting:,} waiting",
                highlight=False,
            )


def _short(value: float) -> str:
    """Within the five places that an axis has."""
    return min(f"{value:.0f}" if value >= 100 else f"{value:.2g}", f"{value:.0e}", key=len)


def _tenths_around(known: F64) -> tuple[float, float]:
    if not len(known):
        return 0.0, 1.0
    low = min(9, math.floor(10 * known.min()))
    return low / 10, max(low + 1, math.ceil(10 * known.max())) / 10
