"""Every counter and gauge: its name, its meaning, and where a partition's status holds it.

The names are public. docs/monitoring.md lists them, and a test keeps the two in step.
"""

from latelearn.metrics.prometheus.catalogue import join, model, scores, signals, worker

CATALOGUE = (*scores.METRICS, *signals.METRICS, *join.METRICS, *model.METRICS, *worker.METRICS)
