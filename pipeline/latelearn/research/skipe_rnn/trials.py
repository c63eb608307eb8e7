"""One run of SkipE-RNN, and the figures that it gives."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latelearn.backtesting.evaluate import Point, evaluate
from latelearn.errors import DataError
from latelearn.jit.arrays import F64, I64, Array
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.research.experiment import Job, Setup, Spread
from latelearn.training.learner import Learner
from latelearn_producers.data import open_data, permuted
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario
from latelearn_producers.source import Matrix, Source, numbered

CHUNK = 1000
INITIAL_LABELS = 300  # under 2% of the shortest stream
FEWEST_LABELS, MOST_LABELS = 100, 0.02  # the range of first labels: a count, and a share of rows
STEPS = 40  # in the plot of a stream that has no chunks
TITLES = {
    "electricity": "Electricity",
    "hyperplane": "Hyperplane",
    "sea": "SEA",
    "permuted-mnist": "P-MNIST",
    "1cht": "1CHT",
    "2cht": "2CHT",
    "gears-2c-2d": "GEARS_2C_2D",
    "mg-2c-2d": "MG_2C_2D",
    "ug-2c-5d": "UG_2C_5D",
    "noaa": "NOAA",
    "1csurr": "1CSurr",
    "4cre-v2": "4CRE-V2",
}

Changes = tuple[tuple[str, str | float], ...]  # to the model's options


class Trial(NamedTuple):
    data: str
    delay: str
    chunk: int | None = None
    options: Changes = ()
    position: float | None = None  # in the range of first labels, from 0 to 1, on a log scale


class Score(NamedTuple):
    """Accuracy in per cent: over the whole stream, and over each step of it."""

    accuracy: float
    steps: F64


class Outcome(NamedTuple):
    model: Score
    no_change: Score
    majority: Score
    rows: I64  # at the end of each step
    units: I64  # likewise
    parameters: int
    seconds: float
    first_labels: int


def jobs_of(trial: Trial, setup: Setup) -> list[Job]:
    return [Job(run_trial, (trial, seed, setup.data_dir)) for seed in setup.seeds]


def accuracy(outcomes: Iterable[Outcome]) -> Spread:
    return Spread.of(outcome.model.accuracy for outcome in outcomes)


def mean_steps(scores: Iterable[Score]) -> F64:
    steps: F64 = np.mean([score.steps for score in scores], axis=0)
    return steps


def size(outcomes: Sequence[Outcome]) -> list[float]:
    """The final units and parameters, and the time, each as a mean over the seeds."""
    figures = [(o.units[-1], o.parameters, o.seconds) for o in outcomes]
    return list(np.mean(figures, axis=0).tolist())


def run_trial(trial: Trial, seed: int, data_dir: Path | None) -> Outcome:
    _load_kernels()
    source = _source(trial.data, seed, data_dir)
    first_labels = _first_labels(trial, source.size or 0)
    scenario = Scenario(delay=trial.delay, initial_labels=first_labels)
    result = evaluate(
        play(source, scenario, seed=seed),
        _learner(ModelSpec(seed=seed, options=dict(trial.options))),
        chunk=trial.chunk,
        trace_every=step_length(source.size or 0),
    )
    points = [point for point in result.trace if point.scores.scored]
    if not points:
        raise DataError(f"{trial.data} is too short for this experiment")
    return Outcome(
        _score(points, "accuracy"),
        _score(points, "no_change_accuracy"),
        _score(points, "majority_accuracy"),
        np.array([point.rows for point in points]),
        np.array([point.hidden_units for point in points]),
        result.report.internals.parameters,
        result.seconds,
        first_labels,
    )


def _first_labels(trial: Trial, rows: int) -> int:
    if trial.position is None:
        return INITIAL_LABELS * (trial.delay == "never")
    count: float = FEWEST_LABELS * max(1, MOST_LABELS * rows / FEWEST_LABELS) ** trial.position
    return round(count)


def step_length(rows: int) -> int:
    return -(-rows // STEPS)


def arrays(name: str, seed: int, data_dir: Path | None) -> tuple[Array, I64]:
    """The stream for a baseline: numbers by [row, feature], and classes from 0."""
    whole = _source(name, seed, data_dir).whole()
    if not isinstance(whole.table, Matrix):
        raise DataError(f"the features of {name} must be numbers")
    return whole.table.values, np.unique(np.array(whole.labels), return_inverse=True)[1]


def _score(points: list[Point], field: str) -> Score:
    scored = np.array([point.scores.scored for point in points])
    so_far = np.array([getattr(point.scores, field) for point in points])
    right = np.diff(np.round(so_far * scored), prepend=0)
    return Score(100 * float(so_far[-1]), 100 * right / np.diff(scored, prepend=0))


def _learner(spec: ModelSpec) -> Learner:
    return Learner(Predictor(spec), Limits())


def _source(name: str, seed: int, data_dir: Path | None) -> Source:
    if name == "permuted-mnist":  # so that MNIST is read once for all seeds
        return permuted(_read("mnist", data_dir), seed)
    return _read(name, data_dir)


@cache
def _read(name: str, data_dir: Path | None) -> Source:
    return open_data(name, Reading(data_dir=data_dir)).in_memory()


@cache
def _load_kernels() -> None:
    source = Source.from_matrix(numbered(2), np.eye(2), [0, 1])
    evaluate(play(source, Scenario()), _learner(ModelSpec()))
