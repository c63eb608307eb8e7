"""What a worker tells its metrics about one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from latelearn.metrics.report import Report


@dataclass(frozen=True, kw_only=True, slots=True)
class PartitionStatus:
    """Another thread reads it, so the mappings must not change afterwards."""

    report: Report
    # Every reason, those at 0 too: Prometheus cannot see a rise in a series that was not there.
    dead_letters: Mapping[str, int]
    lag: Mapping[str, int]  # records not yet applied, under "features" and "labels"
    checkpoint_time: float | None  # Unix; None before the first checkpoint
    checkpoint_bytes: int
    checkpoint_fallbacks: int
    stalled: Mapping[str, int] = field(default_factory=dict)  # partitions, likewise by input
    models: int = 1  # of the stream
    version: int = 1
    version_before_label_alarm: int | None = None
    changes: Mapping[str, int] = field(default_factory=dict)  # of the model, by kind
    counts: Mapping[str, int] = field(default_factory=dict)  # since this worker took the model
