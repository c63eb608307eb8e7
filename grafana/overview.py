"""The rows that hold for every model. Each is a list of lines, and each line a list of panels."""

from grafana.panels import curves, figure
from grafana.queries import (
    highest,
    level,
    mean,
    of_processes,
    quantile,
    rise,
    rise_from_nothing,
    speed,
    total,
)
from grafana.scores import FIGURES

_LABELS = total(speed("labels_total"))
_PREDICTIONS = total(speed("predictions_total"))

_HEALTH = [
    figure("Labels", "Labels learnt a second.", "cps", _LABELS, "red", 1e-6, "green"),
    figure(
        "Lag",
        "Records that the workers have yet to apply.",
        "short",
        total(level("consumer_lag", "input")),
        *("green", 10_000, "yellow", 100_000, "red"),
    ),
    figure(
        "Dead letters",
        "Bad records in the last 5 minutes.",
        "short",
        total(rise("dead_letters_total", "reason")),
        *("green", 1, "red"),
    ),
]

_DRIFT = [
    curves(
        "Input drift",
        "Above 1, a feature's presence, mean or spread has moved. This needs no labels.",
        "none",
        {"any": highest(level("input_drift"))}
        | {"{{feature}}": highest(level("feature_drift", "feature"), "feature")},
        alarm_at=1,
    ),
    curves(
        "Error drift",
        "Evidence that the error rate has risen. At 1 it raises an alarm and starts again.",
        "none",
        {"": highest(level("error_drift"))},
        alarm_at=1,
    ),
    curves(
        "Alarms in 5 minutes",
        "On a fast stream a score can rise and fall between scrapes. These counts miss none.",
        "short",
        {
            "errors rose": total(rise("error_alarms_total")),
            "suspect labels": total(rise("label_alarms_total")),
            "any feature moved": total(rise("input_alarms_total")),
            "{{feature}} moved": total(
                rise_from_nothing("feature_alarms_total", "feature"), "feature"
            ),
        },
    ),
]

_JOIN = [
    curves(
        "Rows and labels",
        "Rows answered and labels learnt, a second.",
        "cps",
        {
            "rows": _PREDICTIONS,
            "labels": _LABELS,
            "imputed labels": total(speed("labels_imputed_total")),
        },
    ),
    curves(
        "Label delay",
        "From a row to its label, by the records' own times. The buckets are wide.",
        "s",
        {
            "median": quantile(0.5, "label_delay_seconds"),
            "p99": quantile(0.99, "label_delay_seconds"),
        },
    ),
    curves(
        "Waiting",
        "Rows without a label yet, labels without a row yet, and labels held until their time.",
        "short",
        {
            "rows": total(level("rows_waiting")),
            "labels": total(level("labels_waiting")),
            "held labels": total(level("labels_held")),
        },
    ),
    curves(
        "Irregular rows and labels",
        "Many orphans mean that ids or keys differ between the topics, or rows expire too soon.",
        "cps",
        {
            "rows expired by {{limit}}": total(speed("rows_expired_total", "limit"), "limit"),
            "rows that do not fit the model": total(speed("rows_unfit_total")),
            "rows replaced": total(speed("rows_replaced_total")),
            "early labels": total(speed("labels_early_total")),
            "repeated labels": total(speed("labels_repeated_total")),
            "orphan labels": total(speed("labels_orphaned_total")),
        },
    ),
    curves(
        "Corrections and stray times in 5 minutes",
        "Labels after expiry mean that --max-age is too short. Stray times point to a wrong clock.",
        "short",
        {
            "corrections": total(rise("labels_corrected_total")),
            "unmatched corrections": total(rise("corrections_unmatched_total")),
            "labels after expiry": total(rise("labels_after_expiry_total")),
            "labels ahead of time": total(rise("labels_deferred_total")),
            "rows with a stray time": total(rise("rows_off_clock_total")),
        },
    ),
    curves(
        "Delay by class",
        "The time within which half, and nine in ten, of a class's labels come, as it was learnt.",
        "s",
        {
            "{{class}}, median": highest(level("class_delay_median_seconds", "class"), "class"),
            "{{class}}, p90": highest(level("class_delay_p90_seconds", "class"), "class"),
        },
    ),
]

_PACE = [
    curves(
        "Consumer lag",
        "Records not yet applied. If it keeps growing, raise --models, with a worker for each.",
        "short",
        {"{{input}}": total(level("consumer_lag", "input"), "input")},
    ),
    curves(
        "Standbys and stalls",
        "A standby takes a model over without restoring it. A stalled partition delivers nothing.",
        "short",
        {
            "standby copies": of_processes("standby_models"),
            "stalled partitions": of_processes("partitions_stalled"),
        },
        owner="{{stream}}",
    ),
    curves(
        "Prediction latency",
        "From a row's Kafka timestamp to its prediction being sent.",
        "s",
        {
            "median": quantile(0.5, "prediction_latency_seconds"),
            "p99": quantile(0.99, "prediction_latency_seconds"),
        },
    ),
    curves(
        "Dead letters in 5 minutes",
        "Bad records. Each is on the dead-letter topic, with its reason and source offset.",
        "short",
        {
            "all": total(rise("dead_letters_total", "reason")),
            "{{reason}}": total(rise("dead_letters_total", "reason"), "reason") + " > 0",
        },
    ),
]

_STATE = [
    curves(
        "Checkpoint age",
        "The oldest of the models'. It grows harmlessly while a stream is idle.",
        "s",
        {"": highest(level("checkpoint_age_seconds"))},
    ),
    curves(
        "Checkpoint size",
        "The largest of the models' latest checkpoints.",
        "bytes",
        {"": highest(level("checkpoint_bytes"))},
    ),
    curves(
        "Hidden units",
        "Of a model, on average.",
        "short",
        {"": mean(level("hidden_units"))},
    ),
    curves(
        "Parameters",
        "Of a model, on average.",
        "short",
        {"": mean(level("parameters"))},
    ),
]

GLANCE = {"At a glance": [FIGURES, _HEALTH]}
ROWS = {
    "Has the data changed?": [_DRIFT],
    "Are labels arriving?": [_JOIN[:3], _JOIN[3:]],
    "Does the worker keep up?": [_PACE, _STATE],
}
