"""Probabilities and log loss when labels come for positives alone, or sooner for one class."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.ratios import print_table
from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Labels, Predictions, Rows, Scene
from latelearn.jit.arrays import F64
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import save_model
from latelearn.training.learner import Learner
from latelearn_producers.data import open_data
from latelearn_producers.payments import payments
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario

DAY = 86_400.0
SEEDS, MODELS = range(8), ("panel", "skipe-rnn")
COLD_DAYS, WARM_DAYS = (0, 15, 30, 60, 125), (60, 65, 75, 90, 125)
ON_EXPIRY = {"label_on_expiry": 0, "max_age": 30 * DAY}
_LEAST_PROBABILITY = 1e-6


def main(data_dir: Path | None) -> None:
    for model in MODELS:
        only_positives(model, SEEDS)
    if data_dir and (data_dir / "real").is_dir():
        one_class_sooner(data_dir / "real")


def only_positives(model: str, seeds: Sequence[int]) -> None:
    runs = [_payment_runs(model, seed) for seed in seeds]
    day, truth, prompt = (np.concatenate([run[i] for run in runs]) for i in range(3))
    answers = {name: np.concatenate([run[3][name] for run in runs]) for name in runs[0][3]}
    for title, days, is_warm in (("from nothing", COLD_DAYS, 0), ("from day 60", WARM_DAYS, 1)):
        periods = [(first <= day) & (day < stop) for first, stop in pairwise(days)]
        cases = {name: p for name, p in answers.items() if np.isnan(p[0]) == is_warm}
        print_table(
            f"{model} {title}: predicted ÷ actual, and log loss over that with every label at once",
            ["Days", *(f"{first} to {stop}" for first, stop in pairwise(days))],
            [
                [name, *(_cell(p[rows], prompt[rows], truth[rows]) for rows in periods)]
                for name, p in ({"every label at once": prompt} | cases).items()
            ],
        )


def _payment_runs(model: str, seed: int) -> tuple[F64, F64, F64, dict[str, F64]]:
    """Each row's day, its true label, its probability with every label at once, and otherwise."""
    late, full = (_whole(payments(seed, every_label=flag), Scenario()) for flag in (False, True))
    times, spec = late.rows.times, {"name": model}
    start = times[0] // DAY * DAY
    turn = start + WARM_DAYS[0] * DAY
    answers = {
        f"`--max-age {name}`": _answers(late, GivenSettings(spec=spec, limits=limits).new_learner())
        for name, limits in (("30d", ON_EXPIRY), ("1h", ON_EXPIRY | {"max_age": 3600.0}))
    }
    with TemporaryDirectory() as folder:
        for name, history, limits in (
            ("history with the same flags", late, ON_EXPIRY),
            ("history with every label and no delays", full, {}),
        ):
            learner = GivenSettings(spec=spec, limits=limits).new_learner()
            before = _answers(_between(history, start, turn), learner)
            save_model(learner, path := Path(folder, "model"))
            learner = GivenSettings(load=path, limits=ON_EXPIRY).new_learner()
            after = _answers(_between(late, turn, np.inf), learner)
            answers[name] = np.concatenate((before * np.nan, after))
    prompt = _answers(full, GivenSettings(spec=spec).new_learner())
    return (times - start) / DAY, _truth(full), prompt, answers


def one_class_sooner(folder: Path) -> None:
    def read(name: str, limit: int | None = None) -> Scene:
        columns = Reading(time="time", label_time="label_time")
        return _whole(open_data(folder / f"{name}.csv.gz", columns), Scenario(limit=limit))

    hotel, commits = read("hotel_cancel", 50_000), read("jit_broadleaf")
    waits = ("lead_time", "stays_in_weekend_nights", "stays_in_week_nights")
    days = np.array([1 + sum(map(row.get, waits)) for row in hotel.rows.features.to_dicts()])
    until_departure = replace(hotel, rows=replace(hotel.rows, due=hotel.rows.times + days * DAY))
    lines = []
    for stream, setting, scene, limits in (
        ("hotel_cancel", "none", hotel, {}),
        ("hotel_cancel", "due at departure", until_departure, {}),
        ("jit_broadleaf", "none", commits, {}),
        ("jit_broadleaf", "`--settle-after 90d`", commits, {"settle_after": 90 * DAY}),
    ):
        given = GivenSettings(spec={"name": "panel"}, limits=limits | {"max_age": 5000 * DAY})
        scored = slice(len(scene.rows) // 10, None)
        p, truth = _answers(scene, given.new_learner())[scored], _truth(scene)[scored]
        figures = f"{_log_loss(p, truth):.3f}", f"{p.mean():.1%}", f"{truth.mean():.1%}"
        lines.append([stream, setting, *figures])
    header = ["Stream", "Setting", "Log loss", "Predicted", "Actual"]
    print_table("One class comes sooner: the panel, without the first tenth", header, lines)


def _whole(source: Any, scenario: Scenario) -> Scene:
    scenes = list(play(source, scenario))
    return Scene(Rows.concat([s.rows for s in scenes]), Labels.concat([s.labels for s in scenes]))


def _between(scene: Scene, first: float, stop: float) -> Scene:
    rows, labels = (side.times.searchsorted([first, stop]) for side in (scene.rows, scene.labels))
    return Scene(scene.rows.between(*rows), scene.labels.between(*labels))


def _answers(scene: Scene, learner: Learner) -> F64:
    """The probability of class 1 for each row."""
    parts: list[Predictions] = []
    evaluate([scene], learner, on_predictions=parts.append)
    return Predictions.concat(parts).probabilities[:, parts[-1].classes.index(1)].astype(float)


def _truth(scene: Scene) -> F64:
    label_of = dict(zip(scene.labels.ids, scene.labels.values, strict=True))
    return np.array([label_of[id_] for id_ in scene.rows.ids], float)


def _log_loss(p: F64, truth: F64) -> float:
    return float(-np.log(np.where(truth, p, 1 - p).clip(_LEAST_PROBABILITY)).mean())


def _cell(p: F64, prompt: F64, truth: F64) -> str:
    return f"{p.mean() / truth.mean():.2f}, {_log_loss(p, truth) / _log_loss(prompt, truth):.3f}"
