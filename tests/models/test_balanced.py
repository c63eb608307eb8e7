"""The correction for rare classes."""

import numpy as np
import pytest

from latelearn.formats.features import Features
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec
from tests.streams import learner_of, messy_stream, run, scene_of


@pytest.mark.parametrize("name", ["panel", "skipe-rnn", "aux-net"])
def test_probabilities_are_divided_by_the_shares_of_the_labels_that_had_come(name):
    (rows, labels), delay = messy_stream(400), 9
    scene, learner = scene_of(rows, labels, delay), learner_of(name)
    _, plain = run(learner, scene)
    _, balanced = run(learner_of(name, balanced=True), scene, batch=50)
    counts = np.equal.outer(labels, learner.predictor.schema.classes).cumsum(axis=0)
    expected = plain[delay + 1 :] / np.maximum(counts[: -delay - 1], 1)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(balanced[delay + 1 :], expected, rtol=1e-5, atol=1e-12)
    assert not balanced[: delay + 1].any()


def test_a_class_of_two_in_a_hundred_is_found():
    random = np.random.default_rng(0)
    rare = random.random(10_000) < 0.02
    matrix = random.normal(size=(len(rare), 2)) + np.outer(rare, [2, 0])  # 84% at best
    scene = scene_of(Features.from_matrix(["a", "b"], matrix), rare.tolist(), delay=20)
    plain, balanced = (run(learner_of("panel", balanced=on), scene)[0] for on in (False, True))
    assert plain.scores.balanced_accuracy < 0.65
    assert balanced.scores.balanced_accuracy > 0.8


def test_it_passes_on_the_spec_and_limits_of_its_model():
    options = {"members": ["skipe-rnn"]}
    plain, balanced = (
        build(ModelSpec(name="panel", balanced=on, options=options)) for on in (False, True)
    )
    assert (balanced.max_features, balanced.context_width) == (
        plain.max_features,
        plain.context_width,
    )
    assert balanced.spec == ModelSpec(name="panel", balanced=True, options=options)
