"""One run of Aux-Net or ODL, and the figures that it gives."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Scene
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64
from latelearn.join.limits import Limits
from latelearn.models.aux_net.model import AuxNet
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.research.experiment import Cell, Job, Setup, Spread
from latelearn.training.learner import Learner
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario
from latelearn_producers.source import Source, numbered

TRACE_EVERY = 10  # rows
SIZE_COLUMNS = {"units": "d", "parameters": ",d", "seconds": ".2f"}
NEW_TASK_ROWS = 20_000
_MNIST_SIDE = 28


class Trial(NamedTuple):
    data: str
    model: str = "aux-net"
    base: int = 0  # how many of the leading features are base
    scenario: Scenario = Scenario()
    width: int | None = None  # how many of the leading features the model is shown
    side: int | None = None  # of MNIST's fives and sixes, in pixels
    worn: bool = False  # play the data twice, and then a new task
    rule: tuple[tuple[str, float], ...] = ()  # changes to the model's `Rule`
    traced: bool = False


class Outcome(NamedTuple):
    accuracy: float  # per cent
    recent_accuracy: float  # over the last 1000 labels
    loss: float  # the paper's: the α-weighted sum of the classifiers' cross-entropies
    hidden_units: int
    parameters: int
    seconds: float
    firing: float  # per cent of the chain's units, on the last row
    trace: F64  # [point, (rows, accuracy, loss)], each since the start


def plan(trials: Mapping[Any, Trial]) -> Callable[[Setup], dict[Any, list[Job]]]:
    """An experiment's jobs: each of these trials, once a seed."""
    return lambda setup: {
        key: [Job(run_trial, (trial, seed, setup.data_dir)) for seed in setup.seeds]
        for key, trial in trials.items()
    }


def accuracy(outcomes: Sequence[Outcome]) -> Spread:
    return Spread.of(outcome.accuracy for outcome in outcomes)


def loss(outcomes: Sequence[Outcome]) -> Spread:
    return Spread.of(outcome.loss for outcome in outcomes)


def size(outcomes: Sequence[Outcome]) -> list[Cell]:
    seconds = float(np.median([outcome.seconds for outcome in outcomes]))
    return [outcomes[0].hidden_units, outcomes[0].parameters, seconds]


def run_trial(trial: Trial, seed: int, data_dir: Path | None) -> Outcome:
    _load_kernels()
    matrix, labels = _data(trial.data, trial.side, data_dir)
    matrix = matrix[:, : trial.width]
    if trial.worn:
        matrix, labels = worn(matrix, labels, seed)
    source = Source.from_matrix(numbered(matrix.shape[1]), matrix, labels)
    spec = ModelSpec(name=trial.model, seed=seed, base_features=source.names[: trial.base])
    scenes = list(play(source, trial.scenario, seed=seed, base_features=spec.base_features))
    learner, model = _learner(spec, trial)
    result = evaluate(scenes, learner)
    return Outcome(
        accuracy=100 * (result.scores.accuracy or 0),
        recent_accuracy=100 * (result.report.recent.accuracy or 0),
        loss=float(model.network.loss[0]) / result.report.labels,
        hidden_units=result.report.internals.hidden_units,
        parameters=result.report.internals.parameters,
        seconds=result.seconds,
        firing=100 * model.firing_share(),
        trace=_trace(scenes, spec, trial) if trial.traced else np.zeros((0, 3)),
    )


def _trace(scenes: list[Scene], spec: ModelSpec, trial: Trial) -> F64:
    """A second run, because small batches would add to the time of the first."""
    learner, model = _learner(spec, trial)
    losses: list[float] = []
    points = evaluate(
        scenes,
        learner,
        trace_every=TRACE_EVERY,
        on_predictions=lambda _: losses.append(model.network.loss[0] / learner.scores.learnt),
    ).trace
    return np.column_stack(([(p.rows, 100 * (p.scores.accuracy or 0)) for p in points], losses))


def _learner(spec: ModelSpec, trial: Trial) -> tuple[Learner, AuxNet]:
    predictor = Predictor(spec)
    model = predictor.model
    assert isinstance(model, AuxNet)
    model.rule = model.rule._replace(**dict(trial.rule))  # type: ignore[arg-type]
    return Learner(predictor, Limits()), model


@cache
def _load_kernels() -> None:
    source = Source.from_matrix(numbered(2), np.eye(2), [0, 1])
    evaluate(play(source, Scenario()), Learner(Predictor(ModelSpec(name="aux-net")), Limits()))


@cache
def _data(name: str, side: int | None, data_dir: Path | None) -> tuple[F64, list[Label | None]]:
    source = open_data(name, Reading(data_dir=data_dir))
    if side is None:
        return source.to_matrix()
    blocks = [
        block.take(np.flatnonzero([label in (5, 6) for label in block.labels]))
        for block in source.blocks()
    ]
    images, labels = Source(source.names, blocks.__iter__).to_matrix()
    return shrunk(images, side), labels


def worn(matrix: F64, labels: list[Label | None], seed: int) -> tuple[F64, list[Label | None]]:
    """The data twice, then noise of its scale, labelled by whether two features agree in sign."""
    noise = np.random.default_rng(seed).normal(size=(NEW_TASK_ROWS, matrix.shape[1]))
    new_rows = matrix.mean(axis=0) + noise * matrix.std(axis=0)
    new_labels = (noise[:, 1] * noise[:, -2] > 0).astype(int).tolist()
    return np.concatenate((matrix, matrix, new_rows)), labels * 2 + new_labels


def shrunk(images: F64, side: int) -> F64:
    """MNIST's flat images at `side` × `side` pixels, each the mean of the area that it covers."""
    cover = np.repeat(np.eye(_MNIST_SIDE), side, axis=0).reshape(side, _MNIST_SIDE, -1).mean(axis=1)
    small: F64 = cover @ images.reshape(-1, _MNIST_SIDE, _MNIST_SIDE) @ cover.T
    return small.reshape(len(images), -1)
