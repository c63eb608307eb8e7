"""The champion beside its challenger. The row is empty while there is none."""

from grafana_foundation_sdk.builders import timeseries

from grafana.panels import curves
from grafana.queries import level, mean, total


def _both(title: str, description: str, unit: str, *scores: str) -> timeseries.Panel:
    queries = {
        f"{{{{role}}}} {score.replace('_', ' ')}": mean(level(f"compared_{score}", "role"), "role")
        for score in scores
    }
    return curves(title, f"{description} Both models, on the same rows.", unit, queries)


_VERDICT = [
    _both("Compared loss", "Log loss, or the error of a number. Lower is better.", "short", "loss"),
    curves(
        "Challenger's loss less the champion's",
        "The 95% interval holds however often you look. Below 0, the challenger is better. "
        "With several models, `latelearn model compare` has a narrower one.",
        "short",
        {"{{bound}}": mean(level("compared_difference", "bound"), "bound")},
    ),
    curves(
        "Labels compared",
        "Final labels of the rows that both models have answered.",
        "short",
        {"": total(level("compared_labels"))},
    ),
]

_SCORES = [
    _both("Compared ranking", "Higher is better.", "none", "roc_auc", "pr_auc"),
    _both(
        "Compared decisions",
        "Each has its own threshold.",
        "percentunit",
        *("accuracy", "precision", "recall"),
    ),
]

ROWS = {"Is the challenger better?": [_VERDICT, _SCORES]}
