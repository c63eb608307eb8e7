"""Rows and labels."""

from latelearn.monitoring.catalogue.metric import Metric, Reading, reported
from latelearn.monitoring.status import PartitionStatus


def _expired(status: PartitionStatus) -> Reading:
    return {"age": status.report.rows_expired_by_age, "count": status.report.rows_expired_by_count}


METRICS = (
    reported("predictions_total", "rows", "Rows answered."),
    reported("labels_total", "labels", "Labels learnt."),
    reported("rows_waiting", "rows_waiting", "Rows that wait for their label."),
    Metric("rows_expired_total", "Rows that stopped waiting, by limit.", _expired, "limit"),
    reported("rows_replaced_total", "rows_replaced", "Rows replaced by a later one with their id."),
    reported("labels_waiting", "labels_waiting", "Labels that wait for their row."),
    reported("labels_early_total", "labels_early", "Labels that came before their row."),
    reported("labels_repeated_total", "labels_repeated", "Further labels for a labelled row."),
    reported(
        "labels_orphaned_total", "labels_orphaned", "Labels whose row had expired or never came."
    ),
)
