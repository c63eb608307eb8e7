"""The rows of scores. Those of the task that a stream does not have stay empty."""

from grafana_foundation_sdk.builders import timeseries

from grafana.panels import curves, figure
from grafana.queries import level, mean, pooled, speed, total


def _recent(score: str) -> str:
    return mean(level(f"recent_{score}"))


def _score(
    title: str, score: str, unit: str, description: str, beside: dict[str, str] | None = None
) -> timeseries.Panel:
    """`beside` has other scores by their legend."""
    others = {legend: _recent(other) for legend, other in (beside or {}).items()}
    queries = {"recent": _recent(score), "overall": pooled(score)} | others
    return curves(title, description, unit, queries)


_ACCURACY, _ESTIMATE = _recent("accuracy"), mean(level("estimated_accuracy"))
_NO_CHANGE, _MAJORITY = _recent("no_change_accuracy"), _recent("majority_accuracy")

FIGURES = [
    figure("Recent accuracy", "Over each model's latest 1,000 labels.", "percentunit", _ACCURACY),
    figure(
        "Lead over baselines",
        "Recent accuracy less that of the better baseline, no-change or majority.",
        "percentunit",
        f"{_ACCURACY} - ({_NO_CHANGE} > {_MAJORITY} or {_MAJORITY})",
        *("red", -0.02, "yellow", 0, "green"),
    ),
    figure(
        "Estimated accuracy",
        "Of the latest 1,000 predictions, whether or not their labels have come.",
        "percentunit",
        _ESTIMATE,
    ),
    figure(
        "Recent ROC AUC",
        "How well positives are ranked: 0.5 is chance.",
        "none",
        _recent("roc_auc"),
        *("red", 0.55, "green"),
    ),
    figure("Flagged", "Of the latest 10,000 rows.", "percentunit", _recent("flagged_share")),
    figure("Recent MAE", "In regression, over the latest 1,000 labels.", "short", _recent("mae")),
]

_CLASSES = [
    curves(
        "Recent accuracy and baselines",
        "Over the latest 1,000 labels. The estimate does not wait for labels, so it leads.",
        "percentunit",
        {
            "recent": _ACCURACY,
            "estimated": _ESTIMATE,
            "no-change": _NO_CHANGE,
            "majority": _MAJORITY,
        },
    ),
    curves(
        "Overall accuracy and baselines",
        "Since the model began. Several models count by their labels.",
        "percentunit",
        {
            "overall": pooled("accuracy"),
            "no-change": pooled("no_change_accuracy"),
            "majority": pooled("majority_accuracy"),
        },
    ),
    _score("Balanced accuracy", "balanced_accuracy", "percentunit", "Mean of each class's recall."),
    _score("Kappa", "kappa", "none", "Agreement beyond chance: 0 is guessing, 1 is perfect."),
    _score("Log loss", "log_loss", "none", "Lower is better. It punishes confident mistakes."),
]

_POSITIVES = [
    _score("ROC AUC", "roc_auc", "none", "The chance that a positive is ranked above a negative."),
    _score(
        "PR AUC",
        "pr_auc",
        "none",
        "Average precision. Guessing gets the share of positives.",
        {"by chance": "positive_share"},
    ),
    _score(
        "Calibration", "calibration", "none", "Predicted positives over actual ones: 1 is right."
    ),
    _score(
        "Precision",
        "precision",
        "percentunit",
        "Of the flagged rows, those that were positive, with the recent 95% interval.",
        {"at least": "precision_low", "at most": "precision_high"},
    ),
    _score("Recall", "recall", "percentunit", "Of the positive rows, those that were flagged."),
    _score(
        "Rows flagged",
        "flagged_share",
        "percentunit",
        "Rows answered with the positive class. This needs no labels.",
        {"positives": "positive_share"},
    ),
]

_ACTING = [
    curves(
        "Beside the system in use",
        "Recent scores of the model and of --baseline-field, on the same rows.",
        "none",
        {
            "{{score}}": mean(level("recent_score_beside_baseline", "score"), "score"),
            "{{score}}, baseline": mean(level("recent_baseline_score", "score"), "score"),
        },
    ),
    curves(
        "Amounts",
        "With --amount: the sums over the rows scored since the model began.",
        "short",
        {
            "caught": total(level("amount_caught")),
            "missed": total(level("amount_missed")),
            "wrongly flagged": total(level("amount_wrongly_flagged")),
        },
    ),
    curves(
        "Rows turned away",
        "Rows a second that were declined, let through to explore, or said to have no label.",
        "short",
        {kind: total(speed(f"rows_{kind}_total")) for kind in ("declined", "explored", "unknown")},
    ),
]

_NUMBERS = [
    *(
        _score(
            score.upper(),
            score,
            "short",
            f"{meaning}, beside repeating the latest label and answering the mean.",
            {"last value": f"last_value_{score}", "running mean": f"running_mean_{score}"},
        )
        for score, meaning in (("mae", "Mean absolute error"), ("rmse", "Root mean squared error"))
    ),
    _score("Sum ratio", "sum_ratio", "short", "Estimates over labels, summed: 1 is right."),
    _score("Coverage", "coverage", "percentunit", "Labels inside their interval: 90% is right."),
    _score("Interval width", "interval_width", "short", "The mean, in the label's own unit."),
]

ROWS = {
    "Is the model right?": [_CLASSES[:2], _CLASSES[2:]],
    "Does it find the positives?": [_POSITIVES[:3], _POSITIVES[3:]],
    "What comes of acting on it?": [_ACTING],
    "Are its numbers right?": [_NUMBERS],
}
