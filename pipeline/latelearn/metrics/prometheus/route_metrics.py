"""The Prometheus metrics of `latelearn route`."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector


class RouteMetrics(Collector):
    """One thread writes, and it replaces whole mappings, so a scrape needs no lock."""

    def __init__(self, stream: str) -> None:
        self.copied = dict.fromkeys(("rows", "labels", "dead_letters", "headers_dropped"), 0)
        self.lag: Mapping[str, int] = {}
        self.restarts = self.tombstones = 0
        self._stream = stream
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def count(self, more: Mapping[str, int]) -> None:
        self.copied = {kind: count + more.get(kind, 0) for kind, count in self.copied.items()}

    def collect(self) -> Iterator[Family]:
        copied = CounterMetricFamily(
            "latelearn_route_records_total", "Records read, by kind.", labels=("stream", "kind")
        )
        for kind, count in {**self.copied, "tombstones": self.tombstones}.items():
            copied.add_metric((self._stream, kind), count)
        lag = GaugeMetricFamily(
            "latelearn_route_lag", "Records not yet copied, by input.", labels=("stream", "input")
        )
        for name, count in self.lag.items():
            lag.add_metric((self._stream, name), count)
        restarts = CounterMetricFamily(
            "latelearn_route_restarts_total",
            "Failures after which copying began again from what was committed.",
            labels=("stream",),
        )
        restarts.add_metric((self._stream,), self.restarts)
        yield from (copied, lag, restarts)
