"""Inside the model."""

from collections.abc import Callable

from latelearn.metrics.prometheus.catalogue.metric import Metric, Reading, reported
from latelearn.metrics.prometheus.status import PartitionStatus


def _of_members(field: str) -> Callable[[PartitionStatus], Reading]:
    return lambda status: {
        name: getattr(member, field) for name, member in status.report.internals.members.items()
    }


METRICS = (
    reported("classes", "classes", "Classes learnt."),
    reported("features", "features", "Numeric features and categories in use."),
    reported("features_ignored_total", "features_ignored", "Values that gave the model nothing."),
    reported("features_released_total", "features_released", "Unused slots that were let go."),
    reported(
        "rows_unfit_total", "rows_unfit", "Rows with an unknown feature in place of a known one."
    ),
    reported(
        "histories_dropped_total",
        "histories_dropped",
        "Histories of ids, words and entities that made room for others.",
    ),
    reported("entities", "entities", "Cards, merchants and so on that have a history."),
    reported("entity_bytes", "entity_bytes", "Memory that their histories take."),
    reported("hidden_units", "internals.hidden_units", "Hidden units of the whole model."),
    reported("parameters", "internals.parameters", "Trained parameters."),
    reported("units_grown_total", "internals.units_grown", "Hidden units added."),
    reported("units_pruned_total", "internals.units_pruned", "Hidden units removed."),
    reported(
        "lent_labels_checked_total",
        "internals.lent_checked",
        "Lent labels whose true label has since come.",
    ),
    reported("lent_labels_right_total", "internals.lent_right", "Lent labels that proved right."),
    reported(
        "active_features", "internals.active_features", "Auxiliary features in the latest row."
    ),
    reported(
        "layer_weight", "internals.layer_weights", "Hedge weight of the heaviest layers.", "layer"
    ),
    Metric("member_accuracy", "Recent accuracy of a member.", _of_members("accuracy"), "member"),
    Metric("member_weight", "Weight of a member in the vote.", _of_members("weight"), "member"),
)
