"""What can be told while labels are late."""

from operator import attrgetter

from latelearn.metrics.prometheus.catalogue.metric import Metric, reported

METRICS = (
    reported(
        "estimated_accuracy",
        "signals.estimated_accuracy",
        "Expected accuracy of the latest predictions, from calibrated confidence.",
    ),
    reported(
        "input_drift",
        "signals.input_drift",
        "Largest drift score of any feature; above 1 it has moved.",
    ),
    reported("drifted_features", "signals.drifted_features", "Features whose score is above 1."),
    reported(
        "feature_drift",
        "signals.feature_drift",
        "Drift score of each of the latest features to have moved.",
        "feature",
    ),
    reported(
        "feature_alarms_total",
        "signals.feature_alarms",
        "Times that each of the latest features to have moved has done so.",
        "feature",
    ),
    reported("input_alarms_total", "signals.input_alarms", "Times that any feature has moved."),
    reported(
        "error_drift",
        "signals.error_drift",
        "Evidence that the error rate has risen; an alarm is raised at 1.",
    ),
    reported("error_alarms_total", "signals.error_alarms", "Alarms on a rise in the error rate."),
    reported(
        "label_alarms_total",
        "signals.label_alarms",
        "Alarms on a batch of labels that contradict the model.",
    ),
    Metric(
        "version_before_label_alarm",
        "The last version from before the latest such batch, or 0. Gone once the model is changed.",
        attrgetter("version_before_label_alarm"),
    ),
)
