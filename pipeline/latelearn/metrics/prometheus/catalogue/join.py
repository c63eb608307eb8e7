"""Rows and labels."""

from latelearn.formats.labels import label_text
from latelearn.metrics.prometheus.catalogue.metric import Metric, Reading, reported
from latelearn.metrics.prometheus.status import PartitionStatus


def _expired(status: PartitionStatus) -> Reading:
    return {"age": status.report.rows_expired_by_age, "count": status.report.rows_expired_by_count}


METRICS = (
    reported("predictions_total", "rows", "Rows answered, repeats included."),
    reported("rows_repeated_total", "rows_repeated", "Rows seen before, and only answered."),
    reported("ids_forgotten_total", "ids_forgotten", "Finished ids forgotten for want of room."),
    reported("wait_seconds", "wait_seconds", "How long a row now waits for its label."),
    reported("labels_total", "labels", "Rows whose label came and was learnt."),
    reported("rows_waiting", "rows_waiting", "Rows that wait for their label."),
    Metric("rows_expired_total", "Rows that stopped waiting, by limit.", _expired, "limit"),
    reported(
        "rows_replaced_total", "rows_replaced", "Rows from a model file whose id a new row took."
    ),
    reported("rows_declined_total", "rows_declined", "Flagged rows that were turned away."),
    reported("rows_explored_total", "rows_explored", "Flagged rows that were let through."),
    reported("rows_unknown_total", "rows_unknown", "Rows said never to get a label."),
    reported("labels_waiting", "labels_waiting", "Labels that wait for their row."),
    reported("labels_early_total", "labels_early", "Labels that came before their row."),
    reported("labels_repeated_total", "labels_repeated", "Further labels for a labelled row."),
    reported(
        "labels_orphaned_total", "labels_orphaned", "Labels whose row had expired or never came."
    ),
    reported("labels_held", "labels_held", "Labels that wait for their time or their row's."),
    reported("labels_deferred_total", "labels_deferred", "Labels that came ahead of their time."),
    reported("labels_corrected_total", "labels_corrected", "Labels replaced by a correction."),
    reported("labels_withdrawn_total", "labels_withdrawn", "Labels that were taken back."),
    reported(
        "corrections_unmatched_total",
        "corrections_unmatched",
        "Corrections that found no label to replace.",
    ),
    reported(
        "labels_after_expiry_total",
        "labels_after_expiry",
        "Labels learnt after their row had expired.",
    ),
    reported(
        "labels_unusable_total",
        "labels_unusable",
        "Labels that had waited, and then found no room among the classes.",
    ),
    reported(
        "label_delay_ratio",
        "label_delay_ratio",
        "Median delay of the slowest class over the quickest's.",
    ),
    Metric(
        "class_delay_median_seconds",
        "Time within which half of a class's labels come, allowing for the rows that still wait.",
        lambda status: {label_text(d.label): d.median for d in status.report.class_delays},
        "class",
    ),
    Metric(
        "class_delay_p90_seconds",
        "Time within which nine in ten of a class's labels come.",
        lambda status: {label_text(d.label): d.ninth_decile for d in status.report.class_delays},
        "class",
    ),
    reported(
        "delay_correction_active",
        "corrects_delays",
        "1 while the labels' delay depends on their class or value, and is corrected for.",
    ),
    reported(
        "labels_imputed_total",
        "labels_imputed",
        "Waiting rows that were trained with a likely label ahead of the real one.",
    ),
    reported(
        "rows_off_clock_total", "rows_off_clock", "Rows whose time was far from their neighbours'."
    ),
    reported(
        "similar_classes",
        "similar_classes",
        "Classes that look like another spelling of an earlier one.",
    ),
)
