"""The worker's own health."""

from operator import attrgetter

from latelearn.monitoring.catalogue.metric import Metric

METRICS = (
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
