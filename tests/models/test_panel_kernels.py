"""The panel's compiled arithmetic, against the same sums in numpy."""

import numba
import numpy as np
import pytest

from latelearn.jit import lanes
from latelearn.models.panel import mixture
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


@numba.njit
def _vote_then_reweigh(state, votes, out, context, label):
    classes = len(votes.votes)
    mixture.combine(state.weight, votes.votes, classes, out, context, 0)
    return mixture.reweigh(state, votes, classes, context, 0, label, -1, 0.5)


@pytest.mark.parametrize("classes", [2, 7])
def test_weights_follow_the_brier_loss_of_the_votes_in_the_context(classes):
    random, label = np.random.default_rng(0), 1
    in_use = np.ones(mixture.EXPERTS, np.float32)
    state, votes = mixture.new_mixture(in_use), mixture.new_votes(in_use, classes)
    # A favourite, and the rest spread evenly: what the context can hold exactly.
    lead = random.random(mixture.EXPERTS)
    cast = np.eye(classes)[random.integers(classes, size=mixture.EXPERTS)].T * lead
    votes.votes[:] = cast = cast + (1 - lead) / classes
    out, context = lanes.zeros(1, classes), lanes.zeros(1, mixture.EXPERTS)
    missed = _vote_then_reweigh(state, votes, out, context, label)
    errors = cast - np.eye(classes)[:, [label]]
    loss = 0.4 * (errors**2).sum(axis=0) + 0.6 * 2 * errors.mean(axis=1) @ errors
    weights = np.exp(-0.25 * loss)
    np.testing.assert_allclose(out[0], cast.mean(axis=1), rtol=1e-5)
    np.testing.assert_allclose(state.weight, weights / weights.sum(), rtol=1e-4)
    assert missed == (cast.mean(axis=1).argmax() != label)


def test_no_number_in_the_state_decays_into_a_denormal():
    # A stream that is learnt perfectly, and then stands still, lets every fading sum fall.
    rows = [{"x": float(i % 2), "still": float(i < 10)} for i in range(30_000)]
    learner = learner_of("panel")
    run(learner, scene_of(rows, [i % 2 for i in range(len(rows))]))
    for name, array in learner.predictor.model.state().items():
        if array.dtype.kind == "f":
            assert not ((array != 0) & (abs(array) < np.finfo(array.dtype).tiny)).any(), name
