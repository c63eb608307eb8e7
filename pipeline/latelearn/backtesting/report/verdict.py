"""The answer in one sentence, and the few figures that stand beside it."""

from typing import Literal, NamedTuple

from latelearn.backtesting.findings import SCORES, Findings, error_of
from latelearn.backtesting.report.wording import percent, short
from latelearn.formats.labels import label_text
from latelearn.metrics.scores.baseline import LOWER_IS_BETTER, RARE, Comparison
from latelearn.metrics.scores.difference import CONFIDENCE

_CLEARLY = 0.05  # of a guess's error, that the model must remove


class KeyFigure(NamedTuple):
    title: str
    value: str
    beside: str


class Verdict(NamedTuple):
    tone: Literal["good", "unclear", "bad"]
    claim: str
    grounds: str = ""  # the rest of the sentence


def is_about_one_class(findings: Findings) -> bool:
    """Among many classes, 1 is the positive one only by default, and is no more important."""
    predictor, compared = findings.learner.predictor, findings.result.baseline
    is_meant = predictor.model.spec.positive is not None or len(predictor.schema.classes) <= 2
    is_meant |= compared is not None and "roc_auc" in compared.baseline
    return findings.result.scores.pr_auc is not None and is_meant


def main_scores(findings: Findings) -> tuple[str, ...]:
    """The first is the one to judge by."""
    if not findings.learner.predictor.has_classes:
        error = error_of(findings.learner)
        return error, *({"mae", "rmse"} - {error}), "coverage", "interval_width"
    if not is_about_one_class(findings):
        return "accuracy", "balanced_accuracy", "log_loss"
    if (findings.result.scores.positive_share or 0) < RARE:
        return "pr_auc", "roc_auc", "log_loss", "calibration"
    return "roc_auc", "accuracy", "log_loss", "calibration"


def figures(findings: Findings) -> list[KeyFigure]:
    """Where the baseline has such a score, both are from the rows that both answered."""
    compared, found = findings.result.baseline, []
    judged_by = [compared.judged_by] if compared and compared.judged_by else []
    for name in list(dict.fromkeys((*judged_by, *main_scores(findings))))[:4]:
        title, show, _ = SCORES[name]
        if compared and name in compared.difference:
            beside = f"baseline {show(compared.baseline[name])}"
            found.append(KeyFigure(title, show(compared.model[name]), beside))
        elif (value := getattr(findings.result.scores, name)) is not None:
            guess, ideal = _best_guess(findings, name), {"calibration": "1.00", "coverage": "90%"}
            beside = f"{guess[0]} {show(guess[1])}" if guess else ""
            found.append(
                KeyFigure(title, show(value), f"ideal {ideal[name]}" if name in ideal else beside)
            )
    return found


def verdict_of(findings: Findings) -> Verdict:
    compared = findings.result.baseline
    if compared and compared.judged_by:
        verdict = _against_baseline(compared, compared.judged_by, findings.baseline)
    else:
        verdict = _against_guessing(findings)
    if leaks := findings.result.leaks:
        doubt = f"; but do not rely on that yet, as “{short(leaks[0])}” may give the label away"
        return Verdict("unclear", verdict.claim, verdict.grounds + doubt)
    return verdict


def _against_baseline(compared: Comparison, name: str, column: str) -> Verdict:
    score, difference, baseline = SCORES[name], compared.difference[name], f"“{short(column)}”"
    grounds = (
        f": {score.title} {score.show(compared.model[name])} against "
        f"{score.show(compared.baseline[name])} on the same {compared.scored:,} rows"
    )
    if difference.low is None:
        claim = f"There is too little data to rank the model and {baseline}"
        return Verdict("unclear", claim, grounds)
    grounds += f" ({CONFIDENCE:.0%} interval of the difference: {score.interval(difference)})"
    if (later := compared.later) and later.difference and later.better != compared.better:
        ahead = {"model": "the model is", "baseline": "the baseline is", None: "neither is clearly"}
        grounds += f", but in the later half {ahead[later.better]} ahead"
    if compared.better == "model":
        return Verdict("good", f"The model is better than the baseline {baseline}", grounds)
    if compared.better == "baseline":
        return Verdict("bad", f"The model is worse than the baseline {baseline}", grounds)
    claim = f"Neither the model nor the baseline {baseline} is clearly better"
    return Verdict("unclear", claim, grounds)


def _against_guessing(findings: Findings) -> Verdict:
    scores, name = findings.result.scores, main_scores(findings)[0]
    value, guess = getattr(scores, name), _best_guess(findings, name)
    if value is None or guess is None or scores.scored == scores.unanswered:
        return Verdict(
            "unclear", "There is no verdict", ": too few rows were both answered and scored"
        )
    title, show, _ = SCORES[name]
    rows = f"{scores.scored:,} rows"
    grounds = f": {title} {show(value)} against {show(guess[1])} ({guess[0]}) on {rows}"
    if name == "pr_auc":
        positive = short(label_text(findings.result.report.positive or 0))
        grounds += f", of which {percent(guess[1])} are “{positive}”"
        is_better = value > 1.5 * guess[1] and (scores.roc_auc or 0) > (1 + _CLEARLY) / 2
    else:
        own, other = (x if name in LOWER_IS_BETTER else 1 - x for x in (value, guess[1]))
        is_better = own < (1 - _CLEARLY) * other
    if is_better:
        return Verdict("good", "The model is better than guessing", grounds)
    return Verdict("bad", "The model is not clearly better than guessing", grounds)


def _best_guess(findings: Findings, name: str) -> tuple[str, float] | None:
    """The title and the score of the best answer that needs no model."""
    scores = findings.result.scores
    guesses = [(title, getattr(scores, field)) for title, field in SCORES[name].guesses]
    known = [guess for guess in guesses if guess[1] is not None]
    known += [("by chance", 0.5)] * (name == "roc_auc")
    best = min if name in LOWER_IS_BETTER else max
    return best(known, key=lambda guess: guess[1], default=None)
