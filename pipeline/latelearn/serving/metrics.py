"""The Prometheus metrics of `serve`. The names are public, and docs/serving.md lists them."""

import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

if TYPE_CHECKING:
    from latelearn.serving.answering import ServedModel

_SECONDS = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0, 10.0)


class ServeMetrics:
    def __init__(self, stream: str) -> None:
        self.registry, self._stream = CollectorRegistry(), stream
        self._model_names: dict[int, str] = {}
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(
                name, meaning, ["stream", *labels], "latelearn", "serve", "", self.registry
            )

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(
                name, meaning, ["stream", *labels], "latelearn", "serve", "", self.registry
            )

        requests = counter("requests", "Requests to /predict, by status.", "code")
        self.requests: Callable[[int], Counter] = cache(lambda code: requests.labels(stream, code))
        self.request_seconds = Histogram(
            "latelearn_serve_request_seconds",
            "Time from a request's headers to its answer.",
            ["stream"],
            registry=self.registry,
            buckets=_SECONDS,
        ).labels(stream)
        self.rows = counter("rows", "Rows answered.").labels(stream)
        self.unfit = counter("rows_unfit", "Rows that do not fit the model.").labels(stream)
        self.recorded = counter("recorded_rows", "Rows that Kafka has taken.").labels(stream)
        unrecorded = counter("unrecorded_rows", "Rows answered but lost, by reason.", "reason")
        self.queue_full = unrecorded.labels(stream, "queue_full")
        self.not_delivered = unrecorded.labels(stream, "not_delivered")
        dropped = counter("headers_dropped", "Rows recorded without their answer, as too large.")
        self.headers_dropped = dropped.labels(stream)
        self.queued = gauge("queued_rows", "Rows on their way to Kafka.").labels(stream)
        self.kafka_up = gauge("kafka_up", "1 while the models can be followed.").labels(stream)
        failures = counter("model_failures", "Checkpoints that could not be used.")
        self.model_failures = failures.labels(stream)
        followed = counter("followed_rows", "Others' rows that were counted for their entities.")
        self.followed = followed.labels(stream)
        failures = counter("follow_failures", "Times that others' rows could not be read.")
        self.follow_failures = failures.labels(stream)
        of_model = ("model", "partition")
        self._age = gauge("model_age_seconds", "Age of the checkpoint in use.", *of_model)
        self._version = gauge("model_version", "The version that answers name.", *of_model)
        for code in (200, 400, 500, 503):  # Prometheus cannot see a rise in a series that is new
            self.requests(code)

    def remove_model(self, number: int) -> None:
        if name := self._model_names.pop(number, None):
            for gauge in (self._age, self._version):
                gauge.remove(self._stream, name, number)

    def show_model(self, number: int, model: "ServedModel") -> None:
        if self._model_names.get(number) != model.name:
            self.remove_model(number)
        self._model_names[number] = model.name
        labels, written = (self._stream, model.name, number), model.time
        self._age.labels(*labels).set_function(lambda: max(0.0, time.time() - written))
        self._version.labels(*labels).set(model.version)
