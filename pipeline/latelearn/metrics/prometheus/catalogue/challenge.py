"""The champion beside its challenger. With no challenger, only the failures have a series."""

from collections.abc import Callable

import msgspec

from latelearn.metrics.prometheus.catalogue.metric import Metric, Reading, reported
from latelearn.metrics.prometheus.status import PartitionStatus
from latelearn.metrics.scores.paired import PairedReport

_VERDICTS = {"challenger": 1, None: 0, "champion": -1}


def _metric(
    name: str, meaning: str, read: Callable[[PairedReport], Reading], label: str | None = None
) -> Metric:
    def of_status(status: PartitionStatus) -> Reading:
        comparison = status.report.challenge.comparison
        return read(comparison.scores) if comparison else None

    return Metric(name, meaning, of_status, label)


def _score(name: str, meaning: str) -> Metric:
    def by_role(scores: PairedReport) -> Reading:
        key = scores.judged_by if name == "loss" else name
        roles = {"champion": scores.champion, "challenger": scores.challenger}
        return {role: own[key] for role, own in roles.items() if key in own}

    return _metric(f"compared_{name}", f"{meaning}, on the compared rows.", by_role, "role")


def _difference(scores: PairedReport) -> Reading:
    bounds = msgspec.to_builtins(scores.difference()) or {}
    return {name: value for name, value in bounds.items() if value is not None}


METRICS = (
    _metric("compared_labels", "Labels that both models are compared on.", lambda s: s.scored),
    _score("loss", "Log loss, or in regression the RMSE or for a median the MAE"),
    _score("accuracy", "Share of predictions that were right"),
    _score("roc_auc", "Area under the ROC curve"),
    _score("pr_auc", "Average precision"),
    _score("precision", "Share of the flagged rows that were positive"),
    _score("recall", "Share of the positive rows that were flagged"),
    _metric(
        "compared_difference",
        "The challenger's loss less the champion's, and the ends of its 95% interval.",
        _difference,
        "bound",
    ),
    _metric(
        "challenge_verdict",
        "1 if the challenger is better, -1 if the champion is, and 0 while that is not known.",
        lambda scores: _VERDICTS[scores.better()],
    ),
    reported(
        "challenger_failures_total",
        "challenge.failures",
        "Challengers that were dropped because they failed.",
    ),
)
