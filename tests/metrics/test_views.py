"""The terminal view and the plot."""

import io

import numpy as np
import pytest
from rich.console import Console

from latelearn.backtesting.evaluate import Point
from latelearn.backtesting.report.plot import plot_trace
from latelearn.errors import SettingsError
from latelearn.metrics.scores.scores import Summary
from latelearn.metrics.terminal.chart import line_chart
from latelearn.metrics.terminal.live_view import MAX_POINTS, LiveView


def shown(updates, title="demo", total=1000, **settings):
    console = Console(file=io.StringIO(), _environ={"TERM": "xterm"}, **settings)
    with LiveView(title, total, console) as view:
        for update in updates:
            view.update(*update)
    return console.file.getvalue()


def test_a_rising_line_runs_from_corner_to_corner():
    x, bounds = np.array([0.0, 1.0]), {"x_range": (0, 1), "y_range": (0, 1)}
    chart = line_chart(x, [(x, "")], **bounds, tick="{:.0f}".format, width=11, height=2)
    assert chart.plain.splitlines() == ["    1 ┤  ⡠⠊", "    0 ┤⡠⠊  "]


def test_a_terminal_ends_on_the_latest_figures_and_their_curves():
    updates = [(rows, 0.8123, 0.9, 0.5, rows // 100, 50) for rows in range(1, 1001)]
    text = shown(updates, force_terminal=True, width=100)
    for part in ("1,000 of 1,000 rows", "accuracy 81.2%", "baseline 50.0%", "units 10", "⣀"):
        assert part in text


@pytest.mark.parametrize("total", [None, 0, 5])
@pytest.mark.parametrize("width", [8, 40, 300])
def test_any_terminal_copes_with_a_run_that_has_no_scores(total, width):
    updates = [
        (0, None, None, None, 0, 0),
        (10, None, None, None, 0, 10),
        (10, 1.0, 1.0, 1.0, 0, 0),
    ]
    for stop in range(4):
        assert "╰" in shown(updates[:stop], total=total, force_terminal=True, width=width)


def test_a_pipe_gets_a_few_plain_lines_and_the_last_state():
    lines = shown([(rows, 0.75, None, 0.5, 3, 0) for rows in range(1001)], width=20).splitlines()
    assert len(lines) <= 4
    assert lines[-1] == (
        "1,000 of 1,000 rows: accuracy 75.0%, recent n/a, no-change 50.0%, "
        "3 hidden units, 0 waiting"
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_title_stays_text(is_terminal):
    assert "[/red] ?[2J.csv" in shown([], "[/red] \x1b[2J.csv", force_terminal=is_terminal)


def test_a_long_run_keeps_few_points_spread_over_all_of_it():
    view = LiveView("", None, Console(file=io.StringIO()))
    for rows in range(200_000):
        view.update(rows, 0.5, 0.5, 0.5, 1, 0)
    kept = [point.rows for point in view._history]
    assert len(kept) <= MAX_POINTS
    assert np.diff([0, *kept, 200_000]).max() < 200_000 / 50


def test_the_plot_holds_the_final_scores_and_its_title_as_typed(result, tmp_path):
    plot_trace(result.trace, r"$\broken{$ prices", tmp_path / "run.svg")
    drawing = (tmp_path / "run.svg").read_text()
    for text in (
        f"overall {result.scores.accuracy:.1%}",
        "no-change",
        "Hidden units",
        r"$\broken{$",
    ):
        assert text in drawing


@pytest.mark.parametrize("scores", [None, Summary(), Summary(scored=1, accuracy=1.0)])
def test_a_run_with_little_or_nothing_scored_is_still_drawn(scores, tmp_path):
    plot_trace([Point(1, scores, 0)] if scores else [], "short", tmp_path / "run")
    assert (tmp_path / "run").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["run.docx", "missing/run.png"])
def test_a_plot_that_cannot_be_written_is_a_clear_error(result, tmp_path, name):
    with pytest.raises(SettingsError, match=f"cannot write the plot to .*{name}"):
        plot_trace(result.trace, "", tmp_path / name)
