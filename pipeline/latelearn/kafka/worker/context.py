"""What all of a worker's tasks share."""

from dataclasses import dataclass

from latelearn.formats.registry import Registry
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Transport
from latelearn.metrics.prometheus.metrics import Metrics
from latelearn.storage.given import GivenSettings


@dataclass(frozen=True)
class Context:
    transport: Transport
    topics: Topics
    given: GivenSettings
    settings: WorkerSettings
    metrics: Metrics
    registry: Registry | None = None
