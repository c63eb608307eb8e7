"""How often `model compare` is wrong, how soon it is right, and what a challenger costs.

The verdict is asked for after every 100 labels, and the first one that it gives counts.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.ratios import print_table, spread
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.jit.arrays import F64
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.join.steps import SCORE, steps_of
from latelearn.metrics.scores.paired import Answers, PairedReport, PairedScores
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.challenger import Origin
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.settings import Scenario

_RUNS, _FEW_RUNS, _LOOK, _DELAY = 200, 50, 100, 200
_LABELS, _TRAINING, _TRAINED_LABELS = 10_000, 3000, 5000
# The mean logit, the rows for which a model's error lasts, and the share of negatives that is kept.
KNOWN = {
    "Even classes": (0.0, 1, 1.0),
    "Errors that last 100 rows": (0.0, 100, 1.0),
    "2% positives": (-5.2, 1, 1.0),
    "2% positives, 1 negative in 10 kept and weighted": (-5.2, 1, 0.1),
}
Verdict = tuple[str | None, int]  # and after how many labels


def first_verdict(looks: Iterator[PairedReport]) -> Verdict:
    return next(((better, r.scored) for r in looks if (better := r.better())), (None, 0))


def known_models(
    seed: int, gain: float, level: float, lasting: int, kept: float, labels: int = _LABELS
) -> Iterator[PairedReport]:
    """Each answers the true logit plus its own noise. The challenger's loss is `gain` less."""
    random, size = np.random.default_rng(seed), int(labels / kept)
    logits = random.normal(level, 1.8, size)
    noises = random.normal(size=(2, size // lasting + 1)).repeat(lasting, axis=1)[:, :size]
    truths = random.random(size) < expit(logits)
    chances = expit(logits + noises * [[1.2], [_noise_for(gain, level, 1.2)]])
    rows = np.flatnonzero(truths | (random.random(size) < kept))[:labels]
    steps = steps_of(np.full(len(rows), SCORE), np.arange(len(rows)), truths[rows])
    steps = steps._replace(weight=np.where(truths[rows], 1, 1 / kept))
    champion, challenger = (
        Answers(np.c_[1 - own, own].astype(np.float32), own.round()[:, None], None)
        for own in chances[:, rows]
    )
    scores, numbers = PairedScores(1), np.zeros(len(rows), np.int64)
    for first in range(0, len(rows), _LOOK):
        look = slice(first, first + _LOOK)
        numbers[look] = scores.add_rows(rows[look].astype(float), 0)
        scores.run(steps.take(look), numbers, champion, challenger)
        yield scores.report(judged_by="log_loss", classes=2, positive=1, settled_before=np.inf)


def _noise_for(gain: float, level: float, champions: float) -> float:
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    logits = (level + 1.8 * points)[:, None]

    def loss(noise: float) -> float:
        answers = logits + noise * points
        return float(weights @ (np.logaddexp(0, answers) - expit(logits) * answers) @ weights)

    return float(brentq(lambda noise: loss(noise) - (1 - gain) * loss(champions), 0, 2 * champions))


def _batches(x: F64, y: Any, size: int) -> Iterator[tuple[Rows, Labels, Any]]:
    names = [f"x{i}" for i in range(x.shape[1])]
    for first in range(0, len(y), size):
        new = np.arange(first, first + size)
        due = new[new >= _DELAY] - _DELAY
        rows = Rows(list(map(str, new)), 1.0 * new, Features.from_matrix(names, x[new]))
        told = due + _DELAY + 0.5, y[due].tolist(), np.ones(len(due), np.bool_)
        yield rows, Labels(list(map(str, due)), *told), merge(rows.times, told[0])


def _two_seeds(seed: int, name: str) -> Iterator[PairedReport]:
    """Both have learnt the same first rows."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(_TRAINING + _TRAINED_LABELS, 8))
    y = 1 * (x @ random.normal(size=8) / 1.5 + random.logistic(size=len(x)) > 0)
    learner, other = (
        Learner(Predictor(ModelSpec(name=name, seed=2 * seed + i)), Limits()) for i in range(2)
    )
    (training,) = _batches(x[:_TRAINING], y[:_TRAINING], _TRAINING)
    learner.apply(*training)
    other.apply(*training)
    learner.challenge(other.predictor, Origin("1", "other"))
    for batch in list(_batches(x, y, _LOOK))[_TRAINING // _LOOK :]:
        learner.apply(*batch)
        assert learner.challenger
        yield learner.challenger.comparison().scores


def _named(verdicts: list[Verdict], *sides: str) -> str:
    labels = [labels for side, labels in verdicts if side in sides]
    return f"{len(labels)} of {len(verdicts)}" + (
        f", after {median(labels):,.0f}" if labels else ""
    )


def _verdicts() -> None:
    rows = []
    for title, case in KNOWN.items():
        equal, better = (
            [first_verdict(known_models(seed, gain, *case, labels)) for seed in range(runs)]
            for gain, labels, runs in ((0, _LABELS, _RUNS), (0.1, 5 * _LABELS, _FEW_RUNS))
        )
        named = _named(equal, "champion", "challenger")
        rows.append([title, named, _named(better, "challenger"), _named(better, "champion")])
    header = ["Rows", "Equal: a winner named", "10% less loss: found", "The worse one named"]
    print_table("Models of known loss, and the median labels", header, rows)


def _seeds() -> None:
    def row(name: str, runs: int) -> list[str]:
        verdicts = [first_verdict(_two_seeds(seed, name)) for seed in range(runs)]
        return [name, _named(verdicts, "champion", "challenger")]

    rows = [row("skipe-rnn", _RUNS), row("panel", _FEW_RUNS)]
    print_table("Two seeds of one model", ["Model", "A winner named"], rows)


def _seconds(scenes: list[Any], limits: Limits, *specs: ModelSpec) -> float:
    """With a report after each batch, as in a worker."""
    learner = Learner(Predictor(specs[0]), limits)
    for spec in specs[1:]:
        learner.challenge(Predictor(spec), Origin("1", "other"))
    began = time.process_time()
    for scene in scenes:
        learner.apply(scene.rows, scene.labels, merge(scene.rows.times, scene.labels.times))
        learner.report()
    assert bool(learner.challenger) == (len(specs) > 1)
    return time.process_time() - began


def _cost() -> None:
    skipe, panel = ModelSpec(), ModelSpec(name="panel")
    cards, shops = (ModelSpec(name="panel", entity=(name,)) for name in ("card", "merchant"))
    plain = "synthetic-hyperplane", Scenario(delay="1000", limit=30_000), Limits()
    payments = "synthetic-payments", Scenario(limit=30_000), Limits(label_on_expiry=0)
    cases = {
        "SkipE-RNN, SkipE-RNN": (plain, skipe, skipe),
        "SkipE-RNN, the panel": (plain, skipe, panel),
        "Two panels with the same entity": (payments, cards, cards),
        "Two panels with different entities": (payments, cards, shops),
    }
    rows = []
    for title, ((data, scenario, limits), champion, challenger) in cases.items():
        scenes, ratios = list(play(open_data(data), scenario)), []
        warm_up(champion)
        warm_up(challenger)
        for _ in range(3):
            both = _seconds(scenes, limits, champion, challenger)
            added = both - _seconds(scenes, limits, champion)
            ratios.append(added / _seconds(scenes, limits, challenger))
        rows.append([title, data, spread(ratios, 2)])
    header = ["Champion, challenger", "Stream", "CPU added ÷ the challenger's alone"]
    print_table("What a challenger costs", header, rows)


def main(_: Path | None) -> None:
    _verdicts()
    _seeds()
    _cost()
