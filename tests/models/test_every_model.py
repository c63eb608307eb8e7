"""The promises that every model keeps, run as model × check."""

import numpy as np
import pytest

from latelearn.core.features import Features
from latelearn.models.registry import MODELS
from latelearn.predictor import Predictor
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of

SPECS = {
    f"{name}-{backend}": {"name": name, "backend": backend}
    for name, backends in MODELS.items()
    for backend in backends
} | {
    "aux-net-with-base": {"name": "aux-net", "base_features": ("a", "colour")},
    "panel-balanced": {"name": "panel", "balanced": True},
}


@pytest.fixture(params=SPECS)
def spec(request):
    return SPECS[request.param]


@pytest.fixture
def size(spec):
    return 120 if spec.get("backend") == "torch" else 1500


def learnt(spec, scene, **how):
    learner = learner_of(**spec)
    result, probabilities = run(learner, scene, **how)
    return result, probabilities, learner.state()


@pytest.mark.parametrize("batch", [None, 1, 37])
def test_same_seed_gives_the_same_result_however_batches_are_cut(spec, size, batch):
    scene = scene_of(*messy_stream(size), delay=7)
    _, expected, expected_state = learnt(spec, scene)
    _, probabilities, state = learnt(spec, scene, batch=batch)
    np.testing.assert_array_equal(probabilities, expected)
    assert_same_state(state, expected_state)


def test_another_seed_gives_another_result(spec, size):
    scene = scene_of(*messy_stream(size // 2))
    assert not np.array_equal(learnt(spec, scene)[1], learnt(spec | {"seed": 1}, scene)[1])


def test_key_order_does_not_matter(spec, size):
    rows, labels = messy_stream(size // 2)
    turned = [dict(reversed(row.items())) if i % 2 else row for i, row in enumerate(rows)]
    np.testing.assert_array_equal(
        learnt(spec, scene_of(turned, labels))[1], learnt(spec, scene_of(rows, labels))[1]
    )


@pytest.mark.parametrize("chunk", [None, 20])
def test_it_learns_while_features_and_classes_come_and_go(spec, size, chunk):
    scene = scene_of(*messy_stream(max(size, 300)), delay=5)
    result, probabilities, _ = learnt(spec, scene, chunk=chunk)
    assert result.scores.accuracy > result.scores.majority_accuracy + 0.15
    np.testing.assert_allclose(probabilities[40:].sum(axis=1), 1, atol=1e-4)
    assert not probabilities[:6].any()
    assert probabilities.shape[1] == 3


def test_constant_tiny_huge_and_absent_values_never_give_nan(spec, size):
    rng = np.random.default_rng(0)
    extremes = [0.0, 5e-324, -1e-300, 1e-30, 1.0, 1e30, -1.7e308, 1.7e308, None]
    rows = [
        {"constant": 3.0, "tiny": 1e-200 * rng.normal(), "wild": extremes[rng.integers(9)]}
        if i % 10
        else {}
        for i in range(size)
    ]
    _, probabilities, _ = learnt(spec, scene_of(rows, rng.integers(2, size=size).tolist()))
    np.testing.assert_allclose(probabilities[1:].sum(axis=1), 1, atol=1e-4)
    assert (probabilities >= 0).all()


@pytest.mark.parametrize("delay", [0, 20])
def test_random_labels_score_at_chance(spec, size, delay):
    rows, _ = messy_stream(2 * size)
    labels = np.random.default_rng(1).integers(2, size=len(rows)).tolist()
    accuracy = learnt(spec, scene_of(rows, labels, delay))[0].scores.accuracy
    assert accuracy < 0.5 + 2 / np.sqrt(len(rows))  # four deviations


def test_a_restored_model_goes_on_exactly_as_the_original(spec, size):
    first, second = (scene_of(*messy_stream(size // 2, seed), delay=3) for seed in (0, 1))
    original = learner_of(**spec)
    run(original, first)
    predictors = [
        original.predictor,
        Predictor.restored(original.predictor.header(), original.predictor.state()),
    ]
    learners = [type(original)(predictor, original.join.limits) for predictor in predictors]
    np.testing.assert_array_equal(*(run(learner, second)[1] for learner in learners))
    assert_same_state(*(learner.state() for learner in learners))


def test_predicting_changes_nothing(spec, size):
    rows, labels = messy_stream(size // 2)
    learner = learner_of(**spec)
    run(learner, scene_of(rows, [*labels[:-1], None]))
    model, before = learner.predictor.model, learner.predictor.model.state()
    learner.predictor.predict(Features.from_dicts(rows[-5:]))
    assert_same_state(model.state(), before)
