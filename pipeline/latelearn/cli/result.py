"""The result of `evaluate` and `demo`, as text or as JSON."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from latelearn.backtesting.evaluate import Result
from latelearn.cli.output import print_fields, print_json, print_rows
from latelearn.formats.labels import label_text
from latelearn.join.limits import FIRST_WAIT
from latelearn.metrics.report import Report
from latelearn.metrics.scores.summary import (
    CLASSIFICATION_SCORES,
    REGRESSION_SCORES,
    Summary,
    amount,
)
from latelearn.models.spec import READINGS
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)
_MOST_FEATURES = 20
_percent, _decimal = "{:.2%}".format, "{:.4f}".format
# Each line's title, its score, and the scores in brackets after it.
_LINES: dict[str, tuple[str, Callable[[float], str], dict[str, str]]] = {
    "accuracy": (
        "accuracy",
        _percent,
        {"no-change": "no_change_accuracy", "majority": "majority_accuracy"},
    ),
    "balanced accuracy": ("balanced_accuracy", _percent, {}),
    "log loss": ("log_loss", _decimal, {}),
    "ROC AUC": ("roc_auc", _decimal, {}),
    "PR AUC": ("pr_auc", _decimal, {"by chance": "positive_share"}),
    "precision": ("precision", _percent, {}),
    "recall": ("recall", _percent, {}),
    "calibration": ("calibration", "{:.2f}".format, {}),
    "rows flagged": ("flagged_share", _percent, {}),
    "MAE": ("mae", amount, {"last value": "last_value_mae", "running mean": "running_mean_mae"}),
    "RMSE": (
        "rmse",
        amount,
        {"last value": "last_value_rmse", "running mean": "running_mean_rmse"},
    ),
    "coverage": ("coverage", _percent, {}),
    "interval width": ("interval_width", amount, {}),
}
# Any other count in the report is of something dropped, held or corrected, and is printed.
_ORDINARY = ("rows", "labels", "classes", "features")
_TITLES = {
    "rows_repeated": "rows seen before",
    "rows_waiting": "rows still without a label",
    "rows_expired_by_count": "rows dropped for room",
    "rows_off_clock": "rows with a stray time",
    "labels_waiting": "labels still without a row",
    "labels_orphaned": "labels without a row",
    "labels_early": "labels before their row",
    "features_ignored": "values ignored",
    "features_released": "unused features let go",
    "rows_unfit": "rows that do not fit the model",
}


def print_result(result: Result, learner: Learner, *, as_json: bool) -> None:
    readings, importance = learner.predictor.readings(), learner.predictor.importance()
    _warn(learner, readings)
    report, counts = result.report, _counts(result.report)
    is_on_expiry = learner.join.limits.label_on_expiry is not None
    unscored = result.rows_in_open_window
    if as_json:
        more = {"rows_in_open_window": unscored, "leaks": result.leaks}
        more |= {"readings": readings, "importance": importance}
        print_json(_as_json(result, learner) | counts | more)
        return
    rows = f"{report.rows:,} predicted, {result.scores.scored:,} scored"
    if unscored:
        rows += f", {unscored:,} not scored because their window (--max-age) is still open"
        del counts["rows_waiting"]
    if is_on_expiry:
        counts["rows_labelled_on_expiry"] = counts.pop("rows_expired_by_age")
    counts["rows_before_the_first_label"] = result.scores.unanswered
    fields: dict[str, Any] = {"model": report.model, "rows": rows}
    if report.positive is not None:
        fields["positive class"] = _positive(label_text(report.positive), result.scores)
    fields |= _score_lines(result.scores, result.recent)
    if result.leaks:
        names = ", ".join(map(repr, result.leaks[:_MOST_FEATURES]))
        fields["possible leak"] = f"{names} alone all but gives the label: is it known in time?"
    if report.wait_seconds > FIRST_WAIT and learner.join.limits.max_age is None:
        fields["wait for labels"] = f"grew to {report.wait_seconds / 86400:,.0f} days"
    fields |= {"hidden units": report.internals.hidden_units, "learning": f"{result.seconds:.2f} s"}
    for name, count in counts.items():
        if count and name not in _ORDINARY:
            fields[_TITLES.get(name, name.replace("_", " "))] = f"{count:,}"
    print_fields(fields)
    _print_features(readings, importance)


def _warn(learner: Learner, readings: Mapping[str, str]) -> None:
    predictor = learner.predictor
    predictor.decisions.warn_if_no_positive()
    if len(predictor.schema.classes) == 1 and learner.join.limits.label_on_expiry is None:
        _log.warning("all labels are the same: if only positives have one, give --label-on-expiry")
    for flag in READINGS:
        for name in getattr(predictor.model.spec, flag):
            if readings.get(name) == "never seen":
                _log.warning("no row had the feature %r of --%s", name, flag)


def _print_features(readings: Mapping[str, str], importance: Mapping[str, float]) -> None:
    """Those that matter most, and then the others that are not plain numbers."""
    ranked = sorted(readings, key=lambda name: -importance.get(name, 0))
    others = [name for name in ranked[_MOST_FEATURES:] if readings[name] != "number"]
    shown = ranked[:_MOST_FEATURES] + others[:_MOST_FEATURES]
    if not shown:
        return
    width = max(len("read as"), *(len(readings[name]) for name in shown)) + 2
    table = [("feature", f"{'read as':<{width}}mean effect")]
    table += [
        (name, f"{readings[name]:<{width}}{amount(importance.get(name, 0))}") for name in shown
    ]
    print()
    print_rows(table)
    if rest := len(ranked) - len(shown):
        print(f"and {rest:,} more, which --json lists")


def _counts(report: Report) -> dict[str, int]:
    fields = msgspec.structs.asdict(report)
    return {n: v for n, v in fields.items() if isinstance(v, int) and n != "positive"}


def _as_json(result: Result, learner: Learner) -> dict[str, Any]:
    predictor, internals = learner.predictor, result.report.internals
    names = CLASSIFICATION_SCORES if predictor.has_classes else REGRESSION_SCORES
    overall, recent = (
        {name: getattr(scores, name) for name in ("scored", "unanswered", *names)}
        for scores in (result.scores, result.recent)
    )
    return {
        "model": result.report.model,
        "task": predictor.model.spec.task,
        **({"positive": result.report.positive} if predictor.has_classes else {}),
        **overall,
        "recent": recent,
        "hidden_units": internals.hidden_units,
        "parameters": internals.parameters,
        "seconds": result.seconds,
        **({"members": internals.members} if internals.members else {}),
    }


def _positive(text: str, scores: Summary) -> str:
    if scores.positive_share is None:
        return text
    return f"{text} ({scores.positives:,} rows, {scores.positive_share:.2%})"


def _score_lines(overall: Summary, recent: Summary) -> Mapping[str, str]:
    lines = {}
    for title, (name, show, others) in _LINES.items():
        if (score := getattr(overall, name)) is not None:
            beside = {other: getattr(overall, field) for other, field in others.items()}
            beside["recent"] = getattr(recent, name)
            known = [f"{other} {show(v)}" for other, v in beside.items() if v is not None]
            lines[title] = show(score) + (f" ({', '.join(known)})" if known else "")
    return lines
