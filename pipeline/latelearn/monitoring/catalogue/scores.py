"""The scores of the predictions."""

from latelearn.monitoring.catalogue.metric import Metric, reported


def _score(name: str, meaning: str) -> tuple[Metric, Metric]:
    return (
        reported(name, f"overall.{name}", f"{meaning}, since the model began."),
        reported(f"recent_{name}", f"recent.{name}", f"{meaning}, over the latest labels."),
    )


METRICS = (
    reported("scored_total", "overall.scored", "Labels that a prediction was scored against."),
    *_score("accuracy", "Share of predictions that were right"),
    *_score("balanced_accuracy", "Mean of each class's recall"),
    *_score("kappa", "Cohen's kappa"),
    *_score("log_loss", "Mean log loss"),
    *_score("no_change_accuracy", "Accuracy of repeating the latest label"),
    *_score("majority_accuracy", "Accuracy of answering the commonest label"),
)
