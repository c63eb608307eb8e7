"""What an experiment is: jobs to run, and the tables and plots that their results make."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec


class Setup(NamedTuple):
    seeds: range
    data_dir: Path | None


class Job(NamedTuple):
    """A call to make in another process. Equal jobs run once, whichever experiments list them."""

    function: Callable[..., Any]  # at the top level of a module, so that it pickles
    arguments: tuple[Hashable, ...]


class Spread(msgspec.Struct, frozen=True):
    """A figure over seeds."""

    mean: float
    deviation: float
    values: list[float]

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        values = [float(value) for value in values]
        deviation = statistics.stdev(values) if len(values) > 1 else 0.0
        return cls(statistics.fmean(values), deviation, values)


Cell = str | int | float | Spread | None


class ResultTable(msgspec.Struct, frozen=True):
    title: str
    columns: Mapping[str, str]  # each heading, and the format of its numbers, such as ".2f"
    rows: Sequence[Sequence[Cell]]
    note: str = ""


class Curve(msgspec.Struct, frozen=True):
    label: str
    x: Sequence[float]
    y: Sequence[float]
    dashed: bool = False  # for baselines and published figures


class Chart(msgspec.Struct, frozen=True):
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]


class Findings(msgspec.Struct, frozen=True):
    tables: Sequence[ResultTable]
    plots: Mapping[str, Sequence[Chart]] = {}  # by the stem of the file that shows them


@dataclass(frozen=True)
class Experiment:
    """`jobs` groups its jobs under keys of its own choosing, usually one job a seed under each.

    `conclude` gets their results under the same keys, in the same order.
    """

    name: str  # starts with its paper's name: "aux-net-sudden"
    jobs: Callable[[Setup], Mapping[Any, Sequence[Job]]]
    conclude: Callable[[Mapping[Any, Sequence[Any]]], Findings]
