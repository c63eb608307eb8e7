"""Every counter and gauge: its name, its meaning, and where a partition's status holds it.

The names are public. docs/monitoring.md lists them, and a test keeps the two in step.
"""

from latelearn.metrics.prometheus.catalogue import challenge, join, model, scores, signals, worker

_PARTS = scores, challenge, signals, join, model, worker
CATALOGUE = tuple(metric for part in _PARTS for metric in part.METRICS)
