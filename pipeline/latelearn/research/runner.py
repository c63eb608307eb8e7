"""Spreads the experiments' jobs over the cores, and writes what they find."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec
import rich.box
import rich.table
from rich.text import Text

from latelearn.errors import LatelearnError, SettingsError
from latelearn.research.experiment import (
    Cell,
    Experiment,
    Findings,
    Job,
    ResultTable,
    Setup,
    Spread,
)
from latelearn.research.plots import draw

_MOST_PROCESSES = 8  # each holds a data set in memory


def choose(experiments: Sequence[Experiment], name: str | None) -> list[Experiment]:
    """All of them, the one with this name, or those of the paper with this name."""
    wanted = f"{name}-".lower().replace("_", "-") if name else ""
    if chosen := [e for e in experiments if f"{e.name}-".startswith(wanted)]:
        return chosen
    names = ", ".join(e.name for e in experiments)
    raise SettingsError(f"there is no experiment {name!r}; choose a paper's name or one of {names}")


def run(
    experiments: Sequence[Experiment],
    setup: Setup,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[tuple[Experiment, Findings | LatelearnError]]:
    """Each experiment in turn, with its findings, or with the reason why it could not run."""
    plans = [experiment.jobs(setup) for experiment in experiments]
    jobs = dict.fromkeys(job for plan in plans for group in plan.values() for job in group)
    finished: list[object] = []

    def count(future: Future[Any]) -> None:
        finished.append(future)
        on_progress(len(finished), len(jobs))

    with _processes(len(jobs)) as pool:
        futures: dict[Job, Future[Any]] = {}
        for job in jobs:
            futures[job] = pool.submit(job.function, *job.arguments)
            futures[job].add_done_callback(count)
        for experiment, plan in zip(experiments, plans, strict=True):
            try:
                results = {key: [futures[job].result() for job in plan[key]] for key in plan}
            except LatelearnError as error:
                yield experiment, error
            except BrokenProcessPool:
                raise LatelearnError("a process was killed, perhaps for want of memory") from None
            else:
                yield experiment, experiment.conclude(results)


@contextmanager
def _processes(jobs: int) -> Iterator[ProcessPoolExecutor]:
    """A pool whose processes end with this block, or with this process, even in mid-job."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = max(1, min(cores or 1, jobs, _MOST_PROCESSES))
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _follow, (lifeline,)) as pool, held:
        yield pool


def _follow(lifeline: Connection) -> None:
    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_cut, daemon=True).start()


def record(findings: Findings) -> dict[str, Any]:
    """The tables as plain values, with each row keyed by its headings."""
    tables = [
        {
            "title": table.title,
            "rows": [dict(zip(table.columns, row, strict=True)) for row in table.rows],
            "note": table.note,
        }
        for table in findings.tables
    ]
    return {"tables": msgspec.to_builtins(tables, enc_hook=_number)}


def write(name: str, findings: Findings, setup: Setup, folder: Path) -> None:
    """`name`.json holds the tables and every curve, and `name`.md the tables. A plot is a PNG."""
    whole = {"name": name, "seeds": len(setup.seeds), **record(findings), "plots": findings.plots}
    (folder / f"{name}.json").write_bytes(msgspec.json.encode(whole, enc_hook=_number))
    text = "\n".join(map(_markdown, findings.tables))
    (folder / f"{name}.md").write_text(text, encoding="utf-8")
    for stem, charts in findings.plots.items():
        draw(charts, folder / f"{stem}.png")


def for_terminal(table: ResultTable) -> rich.table.Table:
    shown = rich.table.Table(
        title=Text(table.title, "bold"),
        caption=Text(table.note, "dim") if table.note else None,
        title_justify="left",
        caption_justify="left",
        box=rich.box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for heading, style in table.columns.items():
        shown.add_column(Text(heading), justify="right" if style else "left", overflow="fold")
    for row in _texts(table):
        shown.add_row(*map(Text, row))
    return shown


def _markdown(table: ResultTable) -> str:
    rule = ["--:" if style else "---" for style in table.columns.values()]
    lines = [f"| {' | '.join(row)} |\n" for row in (list(table.columns), rule, *_texts(table))]
    return f"### {table.title}\n\n{''.join(lines)}" + (f"\n{table.note}\n" if table.note else "")


def _texts(table: ResultTable) -> list[list[str]]:
    return [list(map(_text, row, table.columns.values())) for row in table.rows]


def _text(cell: Cell, style: str) -> str:
    if isinstance(cell, Spread):
        return f"{cell.mean:{style}} ± {cell.deviation:{style.lstrip('+')}}"
    if cell is None:
        return "–"
    return cell if isinstance(cell, str) else format(cell, style)


def _number(value: Any) -> Any:
    """numpy's scalars and arrays as Python's."""
    return value.tolist()
