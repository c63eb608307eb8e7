"""Loads or compiles the kernels before real rows wait on them."""

from functools import partial

import numpy as np

from latelearn.entities.settings import features_of
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.jit.parallel import compile_for, is_compiled
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner

_ROWS = 4


def warm_up(spec: ModelSpec, *, with_checkpoints: bool = True) -> None:
    """Run a throw-away model on a few rows. A user's own model is not fed made-up rows."""
    if ":" in spec.name:
        rest = partial(_learn, ModelSpec(), 0, with_checkpoints)
        if not is_compiled(rest):
            compile_for([rest])
    elif not is_compiled(partial(_learn, spec, _ROWS, with_checkpoints)):
        # With no rows the model is not reached, so it and the rest are compiled side by side.
        rest, whole = (partial(_learn, spec, n, with_checkpoints) for n in (0, _ROWS))
        compile_for([rest, partial(_rehearse, spec), partial(_ask, spec), whole])


def _rehearse(spec: ModelSpec) -> None:
    Predictor(spec).model.rehearse()


def _ask(spec: ModelSpec) -> None:
    Predictor(spec).predict(Features.from_dicts([{}]))


def _learn(spec: ModelSpec, size: int, with_checkpoints: bool) -> None:
    learner, times = Learner(Predictor(spec), Limits()), np.arange(float(size))
    texts = dict.fromkeys(("y", *features_of(spec.entity)), "a text of several words")
    ids = list(map(str, range(size)))
    rows = Rows(ids, times, Features.from_dicts([{"x": 0, **texts}, {"x": 1}] * (size // 2)))
    labels = Labels(ids, times, [0, 1] * (size // 2), np.ones(size, np.bool_))
    learner.apply(rows, labels, merge(times, times))
    learner.report()
    Features.from_matrix(["x"], np.zeros((1, 1)))
    if with_checkpoints:
        learner.count_by_generation(1, 0)
        Learner.restored(learner.header(), learner.state(), {1: [*learner.save_changes(1, 1)]})
    if size:
        learner.predictor.model.rehearse()
