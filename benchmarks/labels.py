"""Models whose labels come late and unevenly, beside the same model with every label at once."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import label_streams
from benchmarks.label_streams import DAY
from benchmarks.ratios import print_table
from latelearn.formats.batches import Labels, Rows, Scene
from latelearn.jit.arrays import F64
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import save_model
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up
from latelearn_producers.data import open_data
from latelearn_producers.payments import payments
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario

SEEDS, MODELS = range(3), ("panel", "skipe-rnn", "aux-net")
COLD_DAYS, WARM_DAYS = (0, 15, 30, 60, 125), (60, 65, 75, 90, 125)
ON_EXPIRY = {"label_on_expiry": 0, "max_age": 30 * DAY}
_LEAST_PROBABILITY = 1e-6


_HEADER = ["Log loss", "At once", "Predicted ÷ actual", "CPU ÷ at once"]


def main(data_dir: Path | None) -> None:
    for model in MODELS:
        warm_up(ModelSpec(name=model))
    made_up()
    if data_dir and (data_dir / "real").is_dir():
        business(data_dir / "real")
    only_positives("panel", SEEDS)


def made_up() -> None:
    lines = []
    for name in "even", "appointments", "bookings", "returns", "chargebacks", "weekly", "stalled":
        data = label_streams.stream(getattr(label_streams, name), size=60_000, bias=-2.5)
        limits = ON_EXPIRY if np.isinf(data.delays).any() else {}
        scene, truth = Scene(*data.events()[:2]), data.labels.astype(float)
        p, figures = _beside_at_once(scene, truth, {"name": "panel"}, limits)
        days = [data.ratio(p, day, day + 1) for day in range(21, 60)]
        lines.append([name, *figures, f"{min(days):.2f} to {max(days):.2f}"])
    print_table("Made-up streams: the panel", ["Stream", *_HEADER, "By day, from day 21"], lines)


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
    answers = {"late": _answers(late, GivenSettings(spec=spec, limits=ON_EXPIRY).new_learner())}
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


def business(folder: Path) -> None:
    def read(name: str) -> Scene:
        columns = Reading(time="time", label_time="label_time")
        return _whole(open_data(folder / f"{name}.csv.gz", columns), Scenario(limit=50_000))

    def line(name: str, scene: Scene, how: str, spec: Any, limits: Any = None) -> list[str]:
        spec = {"name": "panel"} | spec
        return [name, how, *_beside_at_once(scene, _truth(scene), spec, limits or {})[1]]

    lines = []
    for name in "retail_returns", "traffic_fines":
        scene = read(name)
        lines += [line(name, scene, model, {"name": model}) for model in MODELS]
    hotel, commits = read("hotel_cancel"), read("jit_broadleaf")
    waits = ("lead_time", "stays_in_weekend_nights", "stays_in_week_nights")
    days = np.array([1 + sum(map(row.get, waits)) for row in hotel.rows.features.to_dicts()])
    until_departure = replace(hotel, rows=replace(hotel.rows, due=hotel.rows.times + days * DAY))
    lines += [
        line("hotel_cancel", hotel, "panel", {}),
        line("hotel_cancel", until_departure, "panel, due at departure", {}),
        line("jit_broadleaf", commits, "panel", {}),
        line(
            "jit_broadleaf", commits, "panel, `--settle-after 90d`", {}, {"settle_after": 90 * DAY}
        ),
        line("incident_hours", read("incident_hours"), "panel (RMSE)", {"task": "regression"}),
    ]
    print_table("Business streams", ["Stream", "Model", *_HEADER], lines)


def _beside_at_once(scene: Scene, truth: F64, spec: Any, limits: Any) -> tuple[F64, list[str]]:
    """The answers, and the figures of `_HEADER` without the first tenth of the rows."""
    rows, is_regression = replace(scene.rows, due=None), spec.get("task") == "regression"
    values = (truth if is_regression else truth.astype(int)).tolist()
    at_once = Scene(rows, Labels(rows.ids, rows.times, values, np.ones(len(rows), np.bool_)))
    runs, seconds, scored = [], [], slice(len(truth) // 10, None)
    for events, own in (at_once, {}), (scene, limits):
        learner, began = GivenSettings(spec=spec, limits=own).new_learner(), time.process_time()
        runs.append(_answers(events, learner))
        seconds.append(time.process_time() - began)
    loss = _root_mean_square if is_regression else _log_loss
    losses = [f"{loss(p[scored], truth[scored]):.4g}" for p in reversed(runs)]
    ratios = runs[1][scored].sum() / truth[scored].sum(), seconds[1] / seconds[0]
    return runs[1], [*losses, *(f"{ratio:.2f}" for ratio in ratios)]


def _whole(source: Any, scenario: Scenario) -> Scene:
    scenes = list(play(source, scenario))
    return Scene(Rows.concat([s.rows for s in scenes]), Labels.concat([s.labels for s in scenes]))


def _between(scene: Scene, first: float, stop: float) -> Scene:
    rows, labels = (side.times.searchsorted([first, stop]) for side in (scene.rows, scene.labels))
    return Scene(scene.rows.between(*rows), scene.labels.between(*labels))


def _answers(scene: Scene, learner: Learner) -> F64:
    """For each row, its estimate or its probability of class 1. Both are 0 while it has none."""
    order = merge(scene.rows.times, scene.labels.times)
    answers = learner.apply(scene.rows, scene.labels, order).predictions
    if answers.estimates is not None:
        return np.nan_to_num(answers.estimates[:, 0])
    return answers.probabilities[:, answers.classes.index(1)].astype(float)


def _truth(scene: Scene) -> F64:
    label_of = dict(zip(scene.labels.ids, scene.labels.values, strict=True))
    return np.array([label_of[id_] for id_ in scene.rows.ids], float)


def _log_loss(p: F64, truth: F64) -> float:
    return float(-np.log(np.where(truth, p, 1 - p).clip(_LEAST_PROBABILITY)).mean())


def _root_mean_square(estimates: F64, truth: F64) -> float:
    return float(np.sqrt(((estimates - truth) ** 2).mean()))


def _cell(p: F64, prompt: F64, truth: F64) -> str:
    return f"{p.mean() / truth.mean():.2f}, {_log_loss(p, truth) / _log_loss(prompt, truth):.3f}"
