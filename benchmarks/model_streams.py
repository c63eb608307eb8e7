"""The streams on which models are compared, as numbers that every peer can take."""

from collections.abc import Callable, Hashable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river import datasets
from river.datasets import synth

from latelearn.backtesting.evaluate import Result, evaluate
from latelearn.jit.arrays import F64
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario
from latelearn_producers.source import Source

ROWS = 10_000  # of each of River's streams, at most


class Stream(NamedTuple):
    names: list[str]
    matrix: F64
    labels: list[int]

    def dicts(self) -> list[dict[Hashable, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.matrix.tolist()]

    def evaluate(self, spec: ModelSpec, scenario: Scenario) -> Result:
        """What `latelearn evaluate` does, with the model's seed for the scenario too."""
        source = Source.from_matrix(*self)
        scenes = play(source, scenario, seed=spec.seed, base_features=spec.base_features)
        return evaluate(scenes, Learner(Predictor(spec), Limits()))


def from_benchmark(name: str, data_dir: Path | None) -> Stream:
    source = open_data(name, Reading(data_dir=data_dir))
    matrix, labels = source.to_matrix()
    return Stream(list(source.names), matrix, [int(label or 0) for label in labels])


def from_river(pairs: Iterable[tuple[dict[Any, Any], Any]]) -> Stream:
    rows, labels = zip(*islice(pairs, ROWS), strict=True)
    matrix = np.array([list(row.values()) for row in rows], np.float64)
    classes = np.unique(labels, return_inverse=True)[1]
    return Stream([f"x{i}" for i in range(matrix.shape[1])], matrix, classes.tolist())


def _in_turn(*concepts: Any) -> Iterable[Any]:
    """Equal stretches of each concept, with abrupt changes between them."""
    return chain.from_iterable(islice(concept, ROWS // len(concepts)) for concept in concepts)


# The panel's defaults were chosen with these in view.
TUNED_ON: dict[str, Callable[[], Any]] = {
    "ImageSegments": datasets.ImageSegments,
    "Bananas": datasets.Bananas,
    "Phishing": datasets.Phishing,
    "Agrawal, function 2": lambda: synth.Agrawal(2, seed=1, perturbation=0.05),
    "RandomTree, 5 classes": lambda: synth.RandomTree(1, 1, n_classes=5),
    "RandomRBF, 5 classes": lambda: synth.RandomRBF(1, 1, n_classes=5),
    "LED, 10% noise": lambda: synth.LED(1, noise_percentage=0.1, irrelevant_features=True),
    "STAGGER, 3 concepts": lambda: _in_turn(*(synth.STAGGER(f, seed=f) for f in range(3))),
    "Sine, 4 concepts": lambda: _in_turn(*(synth.Sine(f, seed=f) for f in range(4))),
    "Shuttle": datasets.Shuttle,
    "Waveform": lambda: synth.Waveform(seed=2),
    "RandomTree, 10 classes": lambda: synth.RandomTree(7, 7, n_classes=10, max_tree_depth=7),
    "RandomRBF, drifting": lambda: synth.RandomRBFDrift(3, 3, n_classes=4, change_speed=0.001),
}
# These were first run once the defaults were fixed.
HELD_OUT: dict[str, Callable[[], Any]] = {
    "Mixed, 2 concepts": lambda: _in_turn(*(synth.Mixed(f, seed=f) for f in range(2))),
    "Agrawal, 3 concepts": lambda: _in_turn(*(synth.Agrawal(f, seed=f) for f in (1, 4, 6))),
    "RandomTree, 3 concepts of 4 classes": lambda: _in_turn(
        *(synth.RandomTree(seed, seed, n_classes=4) for seed in (11, 12, 13))
    ),
    "RandomRBF, 8 classes, 30 features": lambda: synth.RandomRBF(9, 9, n_classes=8, n_features=30),
    "LED, drifting": lambda: _in_turn(
        *(synth.LEDDrift(n, 0.2, irrelevant_features=True, n_drift_features=n) for n in (1, 4, 7))
    ),
}
