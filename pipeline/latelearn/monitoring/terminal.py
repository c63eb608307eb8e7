"""A run's progress, accuracy and size, live in the terminal."""

import math
import time
from typing import NamedTuple, Self

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from latelearn.core.arrays import F64
from latelearn.monitoring.chart import line_chart

MAX_POINTS = 512  # of the curves; every other one goes when there are more
_PLAIN_EVERY = 2.0  # seconds between lines at first, when the output is not a terminal
_WIDEST = 110
_OVERALL, _RECENT, _BASELINE, _UNITS = "bold green", "cyan", "yellow", "magenta"


class _Reading(NamedTuple):
    rows: int
    accuracy: float | None
    recent: float | None
    no_change: float | None
    hidden_units: int
    waiting: int


class LiveView:
    """A context manager. `total` is the number of rows to come, if it is known."""

    def __init__(self, title: str, total: int | None, console: Console) -> None:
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
        accuracy: float | None,
        recent: float | None,
        no_change: float | None,
        hidden_units: int,
        waiting: int,
    ) -> None:
        self._latest = _Reading(rows, accuracy, recent, no_change, hidden_units, waiting)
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
        legend = Text.assemble(
            (f"━ accuracy {_percent(latest.accuracy)}", _OVERALL),
            (f"   ━ recent {_percent(latest.recent)}", _RECENT),
            (f"   ━ no-change baseline {_percent(latest.no_change)}", _BASELINE),
        )
        units = Text(f"━ hidden units {latest.hidden_units:,}", _UNITS)
        scores, sizes = self._charts(latest, width - 4, 11 if options.size.height >= 24 else 5)
        body = Group(progress, "", legend, scores, "", units, sizes)
        yield Panel(body, title=Text(self._title, "bold not dim"), width=width, border_style="dim")

    def _charts(self, latest: _Reading, width: int, height: int) -> tuple[Text, Text]:
        rows, accuracy, recent, no_change, units, _ = np.array([*self._history, latest], float).T
        x_range = (0, max(1, self._total or 0, latest.rows))
        scores = line_chart(
            rows,
            [(no_change, _BASELINE), (recent, _RECENT), (accuracy, _OVERALL)],
            x_range=x_range,
            y_range=_tenths_around(np.array([accuracy, recent, no_change])[:, len(rows) // 20 :]),
            tick="{:.0%}".format,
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
        latest = self._latest
        if latest.rows and latest != self._printed:
            self._printed = latest
            self._console.out(
                f"{self._rows(latest)}: accuracy {_percent(latest.accuracy)}, "
                f"recent {_percent(latest.recent)}, no-change {_percent(latest.no_change)}, "
                f"{latest.hidden_units:,} hidden units, {latest.waiting:,} waiting",
                highlight=False,
            )


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _tenths_around(shares: F64) -> tuple[float, float]:
    known = shares[~np.isnan(shares)]
    if not len(known):
        return 0.0, 1.0
    low = min(9, math.floor(10 * known.min()))
    return low / 10, max(low + 1, math.ceil(10 * known.max())) / 10
