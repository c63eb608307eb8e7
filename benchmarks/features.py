"""What every model makes of ids, words and entities, and what accidents in the values cost it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.ratios import print_table
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.jit.arrays import F64, Bools
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.registry import MODELS
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner

ROWS, DELAY, ACCIDENT = 30_000, 500, 5000
_SCORED = slice(ROWS // 10, None)
_LATE = np.arange(ROWS) >= ACCIDENT
_Rows = list[dict[str, Any]]
_CHANGES: dict[str, Callable[[F64], F64]] = {
    "999999 in the first row": lambda x: np.where(np.arange(ROWS) == 0, 999_999, x),
    "999999 later": lambda x: np.where(np.arange(ROWS) == ACCIDENT, 999_999, x),
    "999999 in 1 row of 200": lambda x: np.where(np.arange(ROWS) % 200 == 7, 999_999, x),
    "log-normal, σ = 2": lambda x: np.exp(2 * x),
    "heavy tails on both sides": lambda x: np.sinh(2 * x),
    "times 1,000": lambda x: np.where(_LATE, 1000 * x, x),
    "from cents to euros": lambda x: np.where(_LATE, 0.01, 1) * (5000 + 1000 * x),
    "from Celsius to Fahrenheit": lambda x: np.where(_LATE, 68 + 5.4 * x, 20 + 3 * x),
}


def _chances(model: str, rows: _Rows, truth: Bools, **spec: Any) -> F64:
    """Each row's probability of True, when it came."""
    ids, times = list(map(str, range(ROWS))), np.arange(float(ROWS))
    labels = Labels(ids, times + DELAY, truth.tolist(), np.ones(ROWS, np.bool_))
    learner = Learner(Predictor(ModelSpec(name=model, **spec)), Limits())
    batch = Rows(ids, times, Features.from_dicts(rows))
    predictions = learner.apply(batch, labels, merge(times, labels.times)).predictions
    return predictions.probabilities[:, predictions.classes.index(True)].astype(np.float64)


def _accuracies(rows: _Rows, truth: Bools) -> F64:
    return np.array(
        [100 * ((_chances(m, rows, truth) > 0.5) == truth)[_SCORED].mean() for m in MODELS]
    )


def _areas(rows: _Rows, truth: Bools, **spec: Any) -> list[float]:
    ranks = (_chances(m, rows, truth, **spec)[_SCORED].argsort().argsort() for m in MODELS)
    truth_scored = truth[_SCORED]
    positives, negatives = truth_scored.sum(), (~truth_scored).sum()
    return [(rank[truth_scored].mean() - (positives - 1) / 2) / negatives for rank in ranks]


def _line(name: str, figures: Sequence[float] | F64, form: str) -> list[str]:
    return [name, *(format(figure, form) for figure in figures)]


def _learning(rng: np.random.Generator) -> list[list[str]]:
    merchant, is_bad = rng.integers(1000, size=ROWS), rng.random(1000) < 0.5
    merchants = [{"merchant": f"m{each}"} for each in merchant]
    words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(2000)]
    chosen = rng.integers(len(words), size=(ROWS, 12))
    texts = [{"note": " ".join(words[i] for i in row)} for row in chosen]
    machine, fails = rng.integers(500, size=ROWS), rng.random(ROWS) < 0.05
    heat = rng.normal(70, 10, 500)[machine] + rng.normal(size=ROWS) + 4 * fails
    machines = [
        {"machine": f"m{m}", "heat": h} for m, h in zip(machine, heat.tolist(), strict=True)
    ]
    return [
        _line("1,000 merchants, accuracy", _accuracies(merchants, is_bad[merchant]), ".1f"),
        _line(
            "100 words of 2,000, accuracy", _accuracies(texts, (chosen < 100).any(axis=1)), ".1f"
        ),
        _line("500 machines, ROC AUC", _areas(machines, fails), ".3f"),
        _line("the same with --entity", _areas(machines, fails, entity=("machine",)), ".3f"),
    ]


def _accidents(rng: np.random.Generator) -> list[list[str]]:
    a, b, c = rng.normal(size=(3, ROWS))
    truth = a + b + c / 2 > 0

    def rows_with(first: F64) -> _Rows:
        return [dict(zip("abc", row, strict=True)) for row in np.stack((first, b, c), 1).tolist()]

    plain, renamed, junk = (rows_with(a) for _ in range(3))
    for row in renamed[ACCIDENT:] + junk[ACCIDENT:]:
        row["new"] = row.pop("a")
    for i in range(ACCIDENT - 500, ACCIDENT):
        junk[i] |= {f"junk {i} {n}": 1.0 for n in range(10)}
    usual = _accuracies(plain, truth)
    changes = {name: _accuracies(rows_with(f(a)), truth) - usual for name, f in _CHANGES.items()}
    changes["5,000 junk names"] = _accuracies(junk, truth) - _accuracies(renamed, truth)
    return [_line("none", usual, ".1f"), *(_line(*pair, "+.1f") for pair in changes.items())]


def main(_: Path | None) -> None:
    rng = np.random.default_rng(0)
    print_table("Ids, words and entities", ["stream", *MODELS], _learning(rng))
    print_table("Accuracy, and its change by accidents", ["accident", *MODELS], _accidents(rng))
