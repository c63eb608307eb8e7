"""Every counter and gauge: its name, its meaning, and where a partition's status holds it.

The names are public. docs/monitoring.md lists them, and a test keeps the two in step.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import NamedTuple

from latelearn.monitoring.status import PartitionStatus

# None leaves the series out. A mapping gives one series for each value of the metric's own label.
Reading = float | Mapping[str, float] | None


class Metric(NamedTuple):
    name: str  # a counter's ends in _total
    meaning: str
    read: Callable[[PartitionStatus], Reading]
    label: str | None = None


def _reported(name: str, path: str, meaning: str, label: str | None = None) -> Metric:
    return Metric(name, meaning, attrgetter(f"report.{path}"), label)


def _score(name: str, meaning: str) -> tuple[Metric, Metric]:
    return (
        _reported(name, f"overall.{name}", f"{meaning}, since the model began."),
        _reported(f"recent_{name}", f"recent.{name}", f"{meaning}, over the latest labels."),
    )


def _of_members(field: str) -> Callable[[PartitionStatus], Reading]:
    return lambda status: {
        name: getattr(member, field) for name, member in status.report.internals.members.items()
    }


def _expired(status: PartitionStatus) -> Reading:
    return {"age": status.report.rows_expired_by_age, "count": status.report.rows_expired_by_count}


_SCORES = (
    _reported("scored_total", "overall.scored", "Labels that a prediction was scored against."),
    *_score("accuracy", "Share of predictions that were right"),
    *_score("balanced_accuracy", "Mean of each class's recall"),
    *_score("kappa", "Cohen's kappa"),
    *_score("log_loss", "Mean log loss"),
    *_score("no_change_accuracy", "Accuracy of repeating the latest label"),
    *_score("majority_accuracy", "Accuracy of answering the commonest label"),
)

_SIGNALS = (
    _reported(
        "estimated_accuracy",
        "signals.estimated_accuracy",
        "Expected accuracy of the latest predictions, from calibrated confidence.",
    ),
    _reported(
        "input_drift",
        "signals.input_drift",
        "Largest drift score of any feature; above 1 it has moved.",
    ),
    _reported("drifted_features", "signals.drifted_features", "Features whose score is above 1."),
    _reported(
        "feature_drift",
        "signals.feature_drift",
        "Drift score of each of the latest features to have moved.",
        "feature",
    ),
    _reported(
        "feature_alarms_total",
        "signals.feature_alarms",
        "Times that each of the latest features to have moved has done so.",
        "feature",
    ),
    _reported("input_alarms_total", "signals.input_alarms", "Times that any feature has moved."),
    _reported(
        "error_drift",
        "signals.error_drift",
        "Evidence that the error rate has risen; an alarm is raised at 1.",
    ),
    _reported("error_alarms_total", "signals.error_alarms", "Alarms on a rise in the error rate."),
)

_JOIN = (
    _reported("predictions_total", "rows", "Rows answered."),
    _reported("labels_total", "labels", "Labels learnt."),
    _reported("rows_waiting", "rows_waiting", "Rows that wait for their label."),
    Metric("rows_expired_total", "Rows that stopped waiting, by limit.", _expired, "limit"),
    _reported(
        "rows_replaced_total", "rows_replaced", "Rows replaced by a later one with their id."
    ),
    _reported("labels_waiting", "labels_waiting", "Labels that wait for their row."),
    _reported("labels_early_total", "labels_early", "Labels that came before their row."),
    _reported("labels_repeated_total", "labels_repeated", "Further labels for a labelled row."),
    _reported(
        "labels_orphaned_total", "labels_orphaned", "Labels whose row had expired or never came."
    ),
)

_MODEL = (
    _reported("classes", "classes", "Classes learnt."),
    _reported("features", "features", "Numeric features and categories in use."),
    _reported(
        "features_ignored_total", "features_ignored", "Values of names past the model's limit."
    ),
    _reported("hidden_units", "internals.hidden_units", "Hidden units of the whole model."),
    _reported("parameters", "internals.parameters", "Trained parameters."),
    _reported("units_grown_total", "internals.units_grown", "Hidden units added."),
    _reported("units_pruned_total", "internals.units_pruned", "Hidden units removed."),
    _reported(
        "lent_labels_checked_total",
        "internals.lent_checked",
        "Lent labels whose true label has since come.",
    ),
    _reported("lent_labels_right_total", "internals.lent_right", "Lent labels that proved right."),
    _reported(
        "active_features", "internals.active_features", "Auxiliary features in the latest row."
    ),
    _reported(
        "layer_weight", "internals.layer_weights", "Hedge weight of the heaviest layers.", "layer"
    ),
    Metric("member_accuracy", "Recent accuracy of a member.", _of_members("accuracy"), "member"),
    Metric("member_weight", "Weight of a member in the vote.", _of_members("weight"), "member"),
)

_WORKER = (
    Metric("consumer_lag", "Records not yet applied, by input.", attrgetter("lag"), "input"),
    Metric(
        "dead_letters_total",
        "Bad records sent to the dead-letter topic, by reason.",
        attrgetter("dead_letters"),
        "reason",
    ),
    Metric("checkpoint_bytes", "Size of the latest checkpoint.", attrgetter("checkpoint_bytes")),
    Metric(
        "checkpoint_fallbacks_total",
        "Restores that passed over a damaged checkpoint.",
        attrgetter("checkpoint_fallbacks"),
    ),
)

CATALOGUE = (*_SCORES, *_SIGNALS, *_JOIN, *_MODEL, *_WORKER)
