"""The panel beside a refitted LightGBM and Vowpal Wabbit, on streams with ids, text and drift."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.business_peers import Outcome, best_lightgbm, best_wabbit, timed
from benchmarks.business_streams import (
    HELD_OUT,
    NUMBERS,
    NUMBERS_HELD_OUT,
    SETTLED,
    TUNED_ON,
    VARIED,
    BusinessStream,
    Recipe,
    read,
)
from benchmarks.ratios import print_table
from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Labels, Predictions, Rows, Scene
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec, Task
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner

TABLES = {
    "Business streams: log loss": TUNED_ON,
    "The same, with classes in long runs, at other starts and delays": VARIED,
    "The same, with each label held until its row is due": SETTLED,
    "The same, on streams that played no part in choosing the defaults": HELD_OUT,
    "Numbers: mean absolute error": NUMBERS,
    "The same, on a stream that played no part in choosing the defaults": NUMBERS_HELD_OUT,
}
_TEN_YEARS = 3.2e8  # seconds, so that no row expires


def main(data_dir: Path | None) -> None:
    for title, recipes in TABLES.items():
        if data_dir and all(recipe.path(data_dir).exists() for recipe in recipes.values()):
            header = ["", "panel", "LightGBM", "Vowpal Wabbit", "Untaught", "CPU seconds of each"]
            header.insert(2, "panel, told the classes or asked for the median")
            print_table(title, header, _lines(recipes, data_dir))
        else:
            print(f"\n{title}: left out. --data-dir lacks the files of docs/results/business.md.")


def panel(stream: BusinessStream, **settings: Any) -> Outcome:
    task: Task = "classification" if stream.classes else "regression"
    return timed(_answers, stream, _scene(stream), ModelSpec(name="panel", task=task, **settings))


def _loss_with_a_flag(stream: BusinessStream) -> float | None:
    if not stream.classes:
        return panel(stream, objective="median").loss
    return panel(stream, classes=tuple(range(stream.classes))).loss if stream.untaught() else None


def _figure(loss: float | None) -> str:
    return "" if loss is None else f"{loss:,.4g}" if loss < 1e3 else f"{loss:,.0f}"


def _lines(recipes: Mapping[str, Recipe], data_dir: Path) -> Iterator[list[str]]:
    panel(read(next(iter(recipes.values()))._replace(rows=1500), data_dir))  # loads the kernels
    total = np.zeros(3)
    for name, recipe in recipes.items():
        stream = read(recipe, data_dir)
        losses, cpu = zip(panel(stream), best_lightgbm(stream), best_wabbit(stream), strict=True)
        total += cpu
        yield [
            name,
            *map(_figure, (losses[0], _loss_with_a_flag(stream), *losses[1:])),
            f"{stream.untaught():.1%}" if stream.classes else "",
            _seconds(cpu),
        ]
    yield ["all", "", "", "", "", "", _seconds(total)]


def _seconds(figures: Iterable[float]) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def _scene(stream: BusinessStream) -> Scene:
    rows = [
        {str(name): value for name, value in row.items() if pd.notna(value)}
        for row in stream.features.to_dict("records")
    ]
    ids, order = np.arange(len(rows)).astype(str), np.argsort(stream.label_times, kind="stable")
    labels: list[Label] = stream.labels[order].astype(int if stream.classes else float).tolist()
    return Scene(
        Rows(ids.tolist(), stream.times, Features.from_dicts(rows), stream.due),
        Labels(ids[order].tolist(), stream.label_times[order], labels, np.ones(len(rows), bool)),
    )


def _answers(stream: BusinessStream, scene: Scene, spec: ModelSpec) -> F64:
    """What `latelearn evaluate` answers. A row with no answer gets what the peers start with."""
    parts: list[Predictions] = []
    learner = Learner(Predictor(spec), Limits(max_age=_TEN_YEARS))
    evaluate([scene], learner, on_predictions=parts.append)
    given = Predictions.concat(parts)
    if given.estimates is not None:
        return np.nan_to_num(given.estimates[:, 0])
    answers = np.zeros((len(given.ids), stream.classes))
    answers[:, np.array(given.classes, int)] = given.probabilities
    answers[given.known == 0] = 1 / stream.classes
    return answers
