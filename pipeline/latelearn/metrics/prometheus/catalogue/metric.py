"""How a counter or gauge is declared."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import NamedTuple

from latelearn.metrics.prometheus.status import PartitionStatus

# None leaves the series out. A mapping gives one series for each value of the metric's own label.
Reading = float | Mapping[str, float] | None


class Metric(NamedTuple):
    name: str  # a counter's ends in _total
    meaning: str
    read: Callable[[PartitionStatus], Reading]
    label: str | None = None


def reported(name: str, path: str, meaning: str, label: str | None = None) -> Metric:
    return Metric(name, meaning, attrgetter(f"report.{path}"), label)
