"""The scores of the predictions."""

from collections.abc import Callable
from operator import attrgetter

from latelearn.formats.labels import label_text
from latelearn.metrics.prometheus.catalogue.metric import Metric, Reading, reported
from latelearn.metrics.prometheus.status import PartitionStatus


def _score(name: str, meaning: str) -> tuple[Metric, Metric]:
    return (
        reported(name, f"overall.{name}", f"{meaning}, since the model began."),
        reported(f"recent_{name}", f"recent.{name}", f"{meaning}, of late."),
    )


def _positive_class(status: PartitionStatus) -> Reading:
    return None if (label := status.report.positive) is None else {label_text(label): 1}


def _beside_baseline(span: str, side: str) -> Callable[[PartitionStatus], Reading]:
    scores = attrgetter(f"{span}.{side}")
    return lambda status: scores(status.report.baseline) if status.report.baseline else None


def _baseline_rows(status: PartitionStatus) -> Reading:
    if not (found := status.report.baseline):
        return None
    return {"compared": found.scored, "missing": found.missing, "unusable": found.unusable}


def _baseline_score(name: str, side: str, meaning: str) -> tuple[Metric, Metric]:
    overall, recent = _beside_baseline("overall", side), _beside_baseline("recent", side)
    return (
        Metric(name, f"{meaning}, since the first.", overall, "score"),
        Metric(f"recent_{name}", f"{meaning}, of late.", recent, "score"),
    )


METRICS = (
    reported("scored_total", "overall.scored", "Labels that a prediction was scored against."),
    reported("scored_share", "scored_share", "Share of the answered rows that the scores cover."),
    *_score("accuracy", "Share of predictions that were right"),
    *_score("balanced_accuracy", "Mean of each class's recall"),
    *_score("kappa", "Cohen's kappa"),
    *_score("log_loss", "Mean log loss"),
    *_score("no_change_accuracy", "Accuracy of repeating the latest label"),
    *_score("majority_accuracy", "Accuracy of answering the commonest label"),
    Metric("positive_class", "1, with the positive class as its label.", _positive_class, "class"),
    *_score("positives", "Scored rows of the positive class"),
    *_score("positive_share", "Share of the scored rows that were positive"),
    *_score("roc_auc", "Area under the ROC curve"),
    *_score("pr_auc", "Average precision"),
    *_score("precision", "Share of the flagged rows that were positive"),
    *_score("precision_low", "Lower end of the precision's 95% interval"),
    *_score("precision_high", "Upper end of the precision's 95% interval"),
    *_score("recall", "Share of the positive rows that were flagged"),
    *_score("calibration", "Mean probability of the positive class over its actual share"),
    *_score("flagged_share", "Share of the rows that were answered as positive"),
    *_score("amount_caught", "Amount of the positive rows that were flagged"),
    *_score("amount_missed", "Amount of the positive rows that were not flagged"),
    *_score("amount_wrongly_flagged", "Amount of the negative rows that were flagged"),
    *_baseline_score("baseline_score", "baseline", "The system in use, on the rows it answered"),
    *_baseline_score("score_beside_baseline", "model", "The model, on those same rows"),
    Metric("baseline_rows", "Scored rows, by their baseline's value.", _baseline_rows, "value"),
    *_score("mae", "Mean absolute error"),
    *_score("rmse", "Root mean squared error"),
    *_score("sum_ratio", "Sum of the estimates over that of the labels"),
    *_score("coverage", "Share of the labels that lay in their 90% interval"),
    *_score("interval_width", "Mean width of the interval"),
    *_score("last_value_mae", "MAE of repeating the latest label"),
    *_score("last_value_rmse", "RMSE of repeating the latest label"),
    *_score("running_mean_mae", "MAE of answering the mean label"),
    *_score("running_mean_rmse", "RMSE of answering the mean label"),
)
