"""Loads or compiles the kernels before real rows wait on them."""

import numpy as np

from latelearn.entities.settings import features_of
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner


def warm_up(spec: ModelSpec) -> None:
    """Run a throw-away model on a few rows. A user's own model is not fed made-up rows."""
    Features.from_matrix(["x"], np.zeros((1, 1)))
    if ":" in spec.name:
        return
    learner, ids, times = Learner(Predictor(spec), Limits()), list("abcd"), np.arange(4.0)
    texts = dict.fromkeys(("y", *features_of(spec.entity)), "a text of several words")
    rows = Rows(ids, times, Features.from_dicts([{"x": 0, **texts}, {"x": 1}] * 2))
    labels = Labels(ids, times, [0, 1, 0, 1], np.ones(4, np.bool_))
    learner.apply(rows, labels, merge(times, times))
    learner.report()
    learner.count_by_generation(1, 0)
    Learner.restored(learner.header(), learner.state(), {1: learner.save_changes(1, 1)})
