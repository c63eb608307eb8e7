"""A worker's Prometheus metrics.

The worker hands over a snapshot once a batch, and all else happens when Prometheus asks. One
thread writes, and it replaces whole dicts, so a scrape needs no lock.
"""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import accumulate
from operator import add, itemgetter
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from latelearn.jit.arrays import F64, I64
from latelearn.metrics.delays import DELAY_BUCKETS
from latelearn.metrics.prometheus.catalogue import CATALOGUE
from latelearn.metrics.prometheus.catalogue.metric import Metric
from latelearn.metrics.prometheus.status import PartitionStatus
from latelearn.metrics.terminal.text import printable

MAX_SERIES = 32  # of one metric and partition; those with the largest values are kept
LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0, 3600.0)
_LATENCY_BOUNDS = np.array(LATENCY_BUCKETS)
_LABELS = ("stream", "model", "partition")  # a model goes by the first partition that it reads
_LONGEST_NAME = 80  # characters
# Addresses, hexadecimal ids, and numbers as long as a telephone's or a card's.
_PERSONAL = re.compile(r"(?<!\S)\S+(@|://)\S+|[0-9a-fA-F:-]{16,}|\d[\d .()-]{5,}\d")


class _Owned(NamedTuple):
    labels: tuple[str, str, str]
    status: PartitionStatus
    since: float  # when this worker took the model


class _Latencies(NamedTuple):
    counts: I64  # in each bucket and beyond; not cumulative
    total: float


_NO_LATENCIES = _Latencies(np.zeros(len(LATENCY_BUCKETS) + 1, np.int64), 0.0)


class Metrics(Collector):
    def __init__(self, stream: str) -> None:
        self.unserved = self.standbys = self.restore_failures = 0
        self._stream = stream
        self._owned: dict[int, _Owned] = {}
        self._latencies: dict[int, _Latencies] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def update(self, partition: int, status: PartitionStatus) -> None:
        former = self._owned.get(partition)
        labels = (self._stream, status.report.model, str(partition))
        owned = _Owned(labels, status, former.since if former else time.time())
        self._owned = self._owned | {partition: owned}

    def remove(self, partition: int) -> None:
        """Drop the series of a model that has moved."""
        self._owned = {p: owned for p, owned in self._owned.items() if p != partition}
        self._latencies = {p: seen for p, seen in self._latencies.items() if p != partition}

    def observe_latency(self, partition: int, seconds: F64) -> None:
        """Count a batch's predictions. A producer's clock may run ahead, so below 0 counts as 0."""
        counts, total = self._latencies.get(partition, _NO_LATENCIES)
        added = np.bincount(_LATENCY_BOUNDS.searchsorted(seconds), minlength=len(counts))
        seen = _Latencies(counts + added, total + float(np.maximum(seconds, 0.0).sum()))
        self._latencies = self._latencies | {partition: seen}

    def collect(self) -> Iterator[Family]:
        owned, latencies = self._owned, self._latencies
        for metric in CATALOGUE:
            yield _family(metric, owned.values())
        age = GaugeMetricFamily(
            "latelearn_checkpoint_age_seconds",
            "Time since the latest checkpoint, or before the first, since taking the model.",
            labels=_LABELS,
        )
        delay = HistogramMetricFamily(
            "latelearn_label_delay_seconds",
            "Time from a row to its label, by the records' own times.",
            labels=_LABELS,
        )
        latency = HistogramMetricFamily(
            "latelearn_prediction_latency_seconds",
            "Time from a row's Kafka timestamp to its prediction being sent.",
            labels=_LABELS,
        )
        for partition, (labels, status, since) in owned.items():
            age.add_metric(labels, max(0.0, time.time() - (status.checkpoint_time or since)))
            report, (counts, total) = status.report, latencies.get(partition, _NO_LATENCIES)
            delays = _buckets(DELAY_BUCKETS, report.label_delays)
            delay.add_metric(labels, delays, report.label_delay_sum)
            latency.add_metric(labels, _buckets(LATENCY_BUCKETS, counts.tolist()), total)
        unserved = GaugeMetricFamily(
            "latelearn_partitions_unserved",
            "Models that this worker has been given but has not restored yet.",
            labels=("stream",),
        )
        unserved.add_metric((self._stream,), self.unserved)
        standbys = GaugeMetricFamily(
            "latelearn_standby_models",
            "Models of other workers that this one keeps an up-to-date copy of.",
            labels=("stream",),
        )
        standbys.add_metric((self._stream,), self.standbys)
        failures = CounterMetricFamily(
            "latelearn_restore_failures_total",
            "Attempts to take over a model that failed, and were made again.",
            labels=("stream",),
        )
        failures.add_metric((self._stream,), self.restore_failures)
        yield from (age, delay, latency, unserved, standbys, failures)


def _family(metric: Metric, partitions: Iterable[_Owned]) -> Family:
    kind = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
    merged = add if kind is CounterMetricFamily else max
    names = (*_LABELS, metric.label) if metric.label else _LABELS
    family = kind(f"latelearn_{metric.name}", metric.meaning, labels=names)
    for labels, status, _ in partitions:
        reading = metric.read(status)
        if isinstance(reading, Mapping):
            series: dict[str, float] = {}
            for name, value in nlargest(MAX_SERIES, reading.items(), key=itemgetter(1)):
                shown = _label_value(name)
                series[shown] = merged(series[shown], value) if shown in series else value
            for shown, value in series.items():
                family.add_metric((*labels, shown), value)
        elif reading is not None:
            family.add_metric(labels, reading)
    return family


def _label_value(name: str) -> str:
    """Classes and the names of features come from users' records, and this page has no login."""
    return printable(_PERSONAL.sub("*", name))[:_LONGEST_NAME]


def _buckets(bounds: Sequence[float], counts: Sequence[int]) -> list[tuple[str, float]]:
    return list(zip(map(floatToGoString, (*bounds, np.inf)), accumulate(counts), strict=True))
