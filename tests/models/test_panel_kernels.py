"""The panel's compiled arithmetic, against the same sums in numpy."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from latelearn.formats.features import Features
from latelearn.jit import lanes
from latelearn.jit.compiled import kernel
from latelearn.join.steps import ARRIVE, LEARN, PREDICT, steps_of
from latelearn.models.panel.members import MEMBERS
from latelearn.models.panel.part import Member
from tests.streams import learner_of, run, scene_of


@numba.njit
def _each_operation(a, b, out):
    x, y = lanes.load(a, 0), lanes.load(b, (1, 2))
    lanes.store(out, 0, (x + y) * 2 - y / 4.0)
    lanes.store(out, 1, lanes.if_less(x, y, lanes.minimum(x, -1.0), lanes.maximum(y, 0.0)))
    lanes.store(out, 2, lanes.exp(x * x * -3.0))
    lanes.store(out, 3, lanes.floor(lanes.sqrt(x * x * 50.0)))
    return lanes.total(x), lanes.least(x), lanes.most(x)


def test_lanes_compute_what_numpy_does():
    random = np.random.default_rng(0)
    x, b = random.normal(size=16).astype("f4"), random.normal(size=(2, 20)).astype("f4")
    y, out = b[1, 2:18], lanes.zeros(4, 16)
    assert _each_operation(x, b, out) == pytest.approx((x.sum(), x.min(), x.max()), rel=1e-5)
    expected = [
        (x + y) * 2 - y / 4,
        np.where(x < y, np.minimum(x, -1), np.maximum(y, 0)),
        np.exp(-3 * x * x),
        np.floor(np.sqrt(50 * x * x)),
    ]
    np.testing.assert_allclose(out, expected, rtol=3e-5)


def test_an_enlarged_array_keeps_its_numbers_and_begins_on_a_cache_line():
    bigger = lanes.enlarged(np.ones((2, 16), np.float32), 3, fill=-1)
    assert bigger.ctypes.data % 64 == 0
    assert bigger[:, 0].tolist() == [1, 1, -1]


class Cast(NamedTuple):
    votes: np.ndarray  # [class, expert]


@kernel
def _cast(step, own, votes):
    for c in range(step.classes):
        lanes.store(votes.cast, c, lanes.load(own.votes, c))
    return False


@pytest.mark.parametrize("classes", [2, 7])
def test_weights_follow_the_brier_loss_of_the_votes_in_the_context(monkeypatch, classes):
    random, label = np.random.default_rng(0), 1
    # A favourite, and the rest spread evenly: what the context can hold exactly.
    lead = random.random(32)
    cast = np.eye(classes)[random.integers(classes, size=32)].T * lead + (1 - lead) / classes

    class Fixed(Member):
        experts = 16

        def calls(self):
            own = np.split(cast, 2, axis=1)[self.name == "high"]
            return {PREDICT: (_cast, Cast(np.array(own, np.float32, order="C")), self.votes)}

    for name in "low", "high":
        monkeypatch.setitem(MEMBERS, name, Fixed)
    predictor = learner_of("panel", options={"members": "low,high"}).predictor
    predictor.schema.classes += range(classes)
    table = predictor.table_of(predictor.features.encode(Features.from_dicts([{}] * 2), None))
    kinds = [LEARN] * classes + [ARRIVE, LEARN]
    steps = steps_of(kinds, [0] * classes + [1, 1], [*range(classes), -1, label])
    predictor.model.run(steps, table, predictor.schema)
    errors = cast - np.eye(classes)[:, [label]]
    loss = 0.4 * (errors**2).sum(axis=0) + 0.6 * 2 * errors.mean(axis=1) @ errors
    weights = np.exp(-0.25 * loss)
    np.testing.assert_allclose(table.probabilities[1], cast.mean(axis=1), rtol=1e-5)
    given = predictor.model.state()["mixture.weight"]
    np.testing.assert_allclose(given, weights / weights.sum(), rtol=1e-4 if classes > 2 else 3e-3)


def test_no_number_in_the_state_decays_into_a_denormal():
    # A stream that is learnt perfectly, and then stands still, lets every fading sum fall.
    rows = [{"x": float(i % 2), "still": float(i < 10)} for i in range(30_000)]
    learner = learner_of("panel")
    run(learner, scene_of(rows, [i % 2 for i in range(len(rows))]))
    for name, array in learner.predictor.model.state().items():
        if array.dtype.kind == "f":
            assert not ((array != 0) & (abs(array) < np.finfo(array.dtype).tiny)).any(), name
