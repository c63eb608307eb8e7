"""Compiles the kernels of every built-in model. The image's build runs it."""

import logging

import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import compile_merge, merge
from latelearn.models.registry import MODELS
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up

ROWS = 10_000


def run_long(spec: ModelSpec) -> None:
    """Reach what a worker needs only after a while: refits, a full join, evicted features."""
    learner = Learner(Predictor(spec), Limits(max_waiting=100))
    ids, times = list(map(str, range(ROWS))), np.arange(float(ROWS))
    features = Features.from_dicts([{"x": i % 7, "y": f"y{i % 99}"} for i in range(ROWS)])
    labels = Labels(ids, times + 200, [i % 7 % 2 for i in range(ROWS)], np.ones(ROWS, np.bool_))
    learner.apply(Rows(ids, times, features), labels, merge(times, labels.times))
    learner.predictor.reasons(features.between(0, 1), times[:1], 1)
    learner.predictor.model.forget(np.ones(1, np.int32))


logging.disable()  # the warnings are about these made-up rows
compile_merge()
specs = [ModelSpec(name=name, base_features=("x",), entity=("y",)) for name in MODELS]
for spec in (*specs, ModelSpec(balanced=True), ModelSpec(name="panel", task="regression")):
    warm_up(spec)
    run_long(spec)
