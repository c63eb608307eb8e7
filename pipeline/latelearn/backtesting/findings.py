"""What a backtest found: as JSON, and as the lines that a terminal, a notebook or a page shows."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from latelearn.backtesting.evaluate import Result
from latelearn.formats.labels import label_text
from latelearn.join.limits import FIRST_WAIT
from latelearn.metrics.scores.difference import CONFIDENCE, Difference
from latelearn.metrics.scores.summary import (
    CLASSIFICATION_SCORES,
    REGRESSION_SCORES,
    Summary,
    amount,
)
from latelearn.models.spec import READINGS
from latelearn.training.learner import Learner

if TYPE_CHECKING:
    from latelearn.metrics.scores.baseline import Comparison

_log = logging.getLogger(__name__)
_MOST_FEATURES = 20
_percent, _decimal = "{:.2%}".format, "{:.4f}".format


class Score(NamedTuple):
    title: str
    show: Callable[[float], str]
    guesses: tuple[tuple[str, str], ...] = ()  # the title and the score of each that needs no model

    def signed(self, value: float) -> str:
        return ("-" if value < 0 else "+") + self.show(abs(value))

    def interval(self, difference: Difference) -> str:
        if difference.low is None or difference.high is None:
            return "too few rows"
        return f"{self.signed(difference.low)} to {self.signed(difference.high)}"


def _error(title: str, name: str) -> Score:
    guesses = ("last value", f"last_value_{name}"), ("running mean", f"running_mean_{name}")
    return Score(title, amount, guesses)


SCORES = {
    "accuracy": Score(
        "accuracy",
        _percent,
        (("no-change", "no_change_accuracy"), ("majority", "majority_accuracy")),
    ),
    "balanced_accuracy": Score("balanced accuracy", _percent),
    "log_loss": Score("log loss", _decimal),
    "roc_auc": Score("ROC AUC", _decimal),
    "pr_auc": Score("PR AUC", _decimal, (("by chance", "positive_share"),)),
    "precision": Score("precision", _percent),
    "recall": Score("recall", _percent),
    "matched_recall": Score("recall with equal flags", _percent),
    "calibration": Score("calibration", "{:.2f}".format),
    "flagged_share": Score("rows flagged", _percent),
    "amount_caught": Score("amount caught", amount),
    "amount_missed": Score("amount missed", amount),
    "amount_wrongly_flagged": Score("amount wrongly flagged", amount),
    "mae": _error("MAE", "mae"),
    "rmse": _error("RMSE", "rmse"),
    "coverage": Score("coverage", _percent),
    "interval_width": Score("interval width", amount),
}
# Any other count in the report is of something dropped, held or corrected, and is printed.
_ORDINARY = ("rows", "labels", "classes", "features", "entity_bytes", "labels_imputed")
_TITLES = {
    "rows_repeated": "rows with a repeated id",
    "rows_without_label": "rows without a label",
    "rows_waiting": "rows still waiting at the end",
    "rows_expired_by_count": "rows dropped for room",
    "rows_unknown": "rows said to have no label",
    "rows_off_clock": "rows with a stray time",
    "labels_without_row": "labels without a row",
    "labels_before_row": "labels dated before their row",
    "labels_waiting": "labels still waiting at the end",
    "labels_orphaned": "labels that found no row waiting",
    "labels_early": "labels read before their row",
    "features_ignored": "values ignored",
    "features_released": "unused features let go",
    "rows_unfit": "rows that do not fit the model",
}


def error_of(learner: Learner) -> str:
    """The score that a regression is judged by."""
    return "mae" if learner.predictor.model.spec.objective == "median" else "rmse"


def _as_json(found: "Comparison") -> dict[str, Any]:
    """The baseline's own scores are at the top, as the model's are in the whole."""
    fields = msgspec.to_builtins(msgspec.structs.replace(found, later=None))
    later = {"later": _as_json(found.later)} if found.later else {}
    return dict(fields.pop("baseline") | fields | later)


def _compared(found: "Comparison", name: str) -> tuple[str, ...]:
    score, difference = SCORES[name], found.difference[name]
    both = score.show(found.model[name]), score.show(found.baseline[name])
    return score.title, *both, score.signed(difference.value), score.interval(difference)


def _precision_seen(live: Summary) -> str:
    """By a worker, which lacks the labels of the rows that it declined."""
    if live.precision is None or live.precision_low is None or live.precision_high is None:
        return "none: see --explore"
    return (
        f"{live.precision:.2%} (95% interval {live.precision_low:.2%} to {live.precision_high:.2%})"
    )


class Findings:
    """`baseline` is the name of that column."""

    def __init__(self, result: Result, learner: Learner, baseline: str = "") -> None:
        self.result, self.learner, self.baseline = result, learner, baseline
        self.readings = learner.predictor.readings()
        self.importance = learner.predictor.importance()

    def warn(self) -> None:
        """Of what only the end of the run can show."""
        predictor, counts = self.learner.predictor, self.result.counts
        predictor.decisions.warn_if_no_positive()
        predictor.decisions.warn_if_no_amount()
        if len(predictor.schema.classes) == 1 and self.learner.join.limits.label_on_expiry is None:
            _log.warning(
                "all labels are the same: if only positives have one, give --label-on-expiry"
            )
        for flag in READINGS:
            for name in getattr(predictor.model.spec, flag):
                if self.readings.get(name) == "never seen":
                    _log.warning("no row had the feature %r of --%s", name, flag)
        if count := counts.get("labels_without_row"):
            _log.warning("%s labels have an id that no row has, and are not used", f"{count:,}")
        if count := counts.get("labels_before_row"):
            _log.warning("%s labels are dated before their rows, and came at once", f"{count:,}")
        if self.result.baseline:
            self._warn_of_baseline()

    def as_json(self) -> dict[str, Any]:
        result, predictor = self.result, self.learner.predictor
        names = CLASSIFICATION_SCORES if predictor.has_classes else REGRESSION_SCORES
        overall, recent, live = (
            {name: getattr(scores, name) for name in ("scored", "unanswered", *names)}
            for scores in (result.scores, result.recent, result.report.overall)
        )
        internals = result.report.internals
        return {
            "model": result.report.model,
            "task": predictor.model.spec.task,
            **({"positive": result.report.positive} if predictor.has_classes else {}),
            **overall,
            "recent": recent,
            **({"live": live} if predictor.model.spec.declines else {}),
            **({"baseline": _as_json(result.baseline)} if result.baseline else {}),
            "hidden_units": internals.hidden_units,
            "parameters": internals.parameters,
            "seconds": result.seconds,
            **({"members": internals.members} if internals.members else {}),
            **self._counts(),
            "rows_in_open_window": result.rows_in_open_window,
            "leaks": list(result.leaks),
            "readings": self.readings,
            "importance": self.importance,
        }

    def as_tables(self) -> list[list[tuple[str, ...]]]:
        """For a terminal."""
        leak = {"possible leak": self.leak()} if self.result.leaks else {}
        fields = self.subject() | self.score_lines() | leak | self.facts()
        return list(filter(None, [list(fields.items()), self.comparison(), self._feature_table()]))

    def subject(self) -> dict[str, str]:
        result, report, scores = self.result, self.result.report, self.result.scores
        rows = f"{report.rows:,} predicted, {scores.scored:,} scored"
        if unscored := result.rows_in_open_window:
            rows += f", {unscored:,} not scored because their window (--max-age) is still open"
        fields = {"model": report.model, "rows": rows}
        if report.positive is not None:
            fields["positive class"] = label_text(report.positive)
            if scores.positive_share is not None:
                fields["positive class"] += (
                    f" ({scores.positives:,} rows, {scores.positive_share:.2%})"
                )
        return fields

    def facts(self) -> dict[str, str]:
        """About the run, with all that was dropped, held or corrected."""
        result, report, limits = self.result, self.result.report, self.learner.join.limits
        fields, counts = {}, self._counts()
        if report.wait_seconds > FIRST_WAIT and limits.max_age is None:
            fields["wait for labels"] = f"grew to {report.wait_seconds / 86400:,.0f} days"
        if report.corrects_delays:
            fields["uneven delays"] = "allowed for, by learning from the rows that still wait"
        fields["hidden units"] = str(report.internals.hidden_units)
        fields["learning"] = f"{result.seconds:.2f} s"
        if result.rows_in_open_window or counts["rows_waiting"] == counts.get("rows_without_label"):
            del counts["rows_waiting"]
        if limits.label_on_expiry is not None:
            counts["rows_labelled_on_expiry"] = counts.pop("rows_expired_by_age")
        counts["rows_before_the_first_label"] = result.scores.unanswered
        for name, count in counts.items():
            if count and name not in _ORDINARY and not isinstance(count, bool):
                fields[_TITLES.get(name, name.replace("_", " "))] = f"{count:,}"
        return fields

    def leak(self) -> str:
        names = ", ".join(map(repr, self.result.leaks[:_MOST_FEATURES]))
        return f"{names} alone all but gives the label: is it known in time?"

    def comparison(self) -> list[tuple[str, ...]]:
        """With the baseline, under a header."""
        if not (found := self.result.baseline) or not found.difference:
            return []
        header = f"on the same {found.scored:,} rows", "model", "baseline", "difference"
        table: list[tuple[str, ...]] = [(*header, f"{CONFIDENCE:.0%} interval")]
        table += [_compared(found, name) for name in found.difference]
        if (later := found.later) and later.judged_by:
            title, *cells = _compared(later, later.judged_by)
            table.append((f"{title}, later half", *cells))
        return table

    def ranked_features(self) -> list[str]:
        return sorted(self.readings, key=lambda name: -self.importance.get(name, 0))

    def _warn_of_baseline(self) -> None:
        found, name = self.result.baseline, self.baseline
        assert found
        if found.missing:
            message = "%s rows have no %r, and are left out of the comparison with it"
            _log.warning(message, f"{found.missing:,}", name)
        if found.unusable:
            message = "in %s rows %r is neither a number nor one of the labels, and is left out"
            _log.warning(message, f"{found.unusable:,}", name)
        if found.scored and not found.difference:
            _log.warning(
                "%r holds scores, but not for any class that is known: see --positive", name
            )
        if found.baseline.get("roc_auc", 1) < 0.45:
            _log.warning(
                "%r is lower for the positive class: is it for another (--positive)?", name
            )

    def score_lines(self) -> dict[str, str]:
        lines, overall = {}, self.result.scores
        for name, (title, show, guesses) in SCORES.items():
            if (score := getattr(overall, name, None)) is not None:
                beside = {other: getattr(overall, field) for other, field in guesses}
                beside["recent"] = getattr(self.result.recent, name)
                known = [f"{other} {show(v)}" for other, v in beside.items() if v is not None]
                lines[title] = show(score) + (f" ({', '.join(known)})" if known else "")
        if self.learner.predictor.model.spec.declines:
            lines["precision seen live"] = _precision_seen(self.result.report.overall)
        return lines

    def _feature_table(self) -> list[tuple[str, ...]]:
        """Those that matter most, and then the others that are not plain numbers."""
        ranked, readings = self.ranked_features(), self.readings
        others = [name for name in ranked[_MOST_FEATURES:] if readings[name] != "number"]
        shown = ranked[:_MOST_FEATURES] + others[:_MOST_FEATURES]
        table: list[tuple[str, ...]] = [("feature", "read as", "mean effect")] * bool(shown)
        table += [(name, readings[name], amount(self.importance.get(name, 0))) for name in shown]
        if rest := len(ranked) - len(shown):
            table.append((f"and {rest:,} more, which --json lists",))
        return table

    def _counts(self) -> dict[str, int]:
        fields = msgspec.structs.asdict(self.result.report)
        counts = {n: v for n, v in fields.items() if isinstance(v, int) and n != "positive"}
        return {**self.result.counts, **counts}
