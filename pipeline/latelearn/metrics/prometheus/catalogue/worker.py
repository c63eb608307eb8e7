"""The worker's own health."""

from operator import attrgetter

from latelearn.metrics.prometheus.catalogue.metric import Metric

METRICS = (
    Metric("consumer_lag", "Records not yet applied, by input.", attrgetter("lag"), "input"),
    Metric(
        "partitions_stalled",
        "Partitions whose records have not come in time, by input.",
        attrgetter("stalled"),
        "input",
    ),
    Metric("models", "How many models the stream has.", attrgetter("models")),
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
    Metric("model_version", "The version that predictions name.", attrgetter("version")),
    Metric(
        "model_changes_total",
        "Times that the model was rolled back, replaced or promoted, by kind.",
        lambda status: {"rollback": 0, "replace": 0, "promote": 0, **status.changes},
        "kind",
    ),
    Metric(
        "served_answers_total",
        "Rows that came with an answer from serve, by whether it was used.",
        lambda status: {
            k: status.counts.get(f"answers_{k}", 0)
            for k in ("used", "invalid", "other_stream", "other_values")
        },
        "outcome",
    ),
    Metric(
        "headers_dropped_total",
        "Rows whose headers could not be read, or were too large to be copied to their prediction.",
        lambda status: status.counts.get("headers_dropped", 0),
    ),
    Metric(
        "predictions_shortened_total",
        "Predictions that lost their reasons or least likely classes, to fit their topic.",
        lambda status: status.counts.get("predictions_shortened", 0),
    ),
    Metric(
        "tombstones_total",
        "Records with no value, which are passed over.",
        lambda status: status.counts.get("tombstones", 0),
    ),
)
