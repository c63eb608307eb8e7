"""Planted causes are found."""

import numpy as np
import pytest

from latelearn.formats.features import Features
from latelearn.join.merge import merge
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.reasons import MAX_TRIED
from tests.streams import learner_of, scene_of

QUIET = {"amount": 0.0, "merchant": "m150", "note": "thanks for the order 5", "noise": 2.5}
CAUSES = {"amount": 3.0, "merchant": "m7", "note": "thanks for the urgent order 5"}


def taught(rows, labels, name, **spec):
    learner, scene = learner_of(name, **spec), scene_of(rows, labels)
    learner.apply(scene.rows, scene.labels, merge(scene.rows.times, scene.labels.times))
    return learner.predictor


@pytest.fixture(scope="module", params=["skipe-rnn", "aux-net", "panel"])
def fraud_model(request):
    """A high amount, one of twenty merchants, or one word makes a row positive."""
    rng, rows, labels = np.random.default_rng(0), [], []
    for _ in range(5000):
        amount, merchant, is_urgent = rng.normal(), rng.integers(200), rng.random() < 0.08
        note = f"thanks for the {'urgent ' * is_urgent}order {rng.integers(300)}"
        row = {"amount": amount, "merchant": f"m{merchant}", "note": note}
        rows.append(row | {"noise": rng.normal()})
        labels.append(bool(amount > 1.3 or merchant < 20 or is_urgent))
    return taught(rows, labels, request.param)


def test_each_rows_own_cause_comes_first_by_its_name_and_value(fraud_model):
    features = Features.from_dicts([QUIET | {name: value} for name, value in CAUSES.items()])
    assert fraud_model.predict(features).labels() == [True] * 3
    reasons = fraud_model.reasons(features, None, 2)
    assert {first.feature: first.value for first, *_ in reasons} == CAUSES
    assert all(len(row) <= 2 and row[0].effect > 0.1 for row in reasons)


@pytest.mark.parametrize("merchant", ["m7", "m150"])
def test_an_effect_is_the_change_in_the_answer_without_the_feature(fraud_model, merchant):
    """It is towards the positive class, whichever is predicted."""
    row = QUIET | {"merchant": merchant}
    [reasons] = fraud_model.reasons(Features.from_dicts([row]), None, 9)
    rows = [row, *(row | {reason.feature: None} for reason in reasons)]
    predictions = fraud_model.predict(Features.from_dicts(rows))
    whole, *without = predictions.probabilities[:, predictions.classes.index(True)]
    assert [r.effect for r in reasons] == pytest.approx(whole - np.array(without), abs=1e-6)


def test_noise_matters_least_overall_and_the_sample_survives_a_restart(fraud_model):
    importance = fraud_model.importance()
    assert min(importance[name] for name in CAUSES) > 2 * importance["noise"]
    assert Predictor.restored(fraud_model.header(), fraud_model.state()).importance() == importance


def test_a_cause_is_found_in_a_row_too_wide_to_try_each_feature():
    matrix = np.random.default_rng(0).normal(size=(3000, 2 * MAX_TRIED))
    names = [f"x{i}" for i in range(matrix.shape[1])]
    model = taught(Features.from_matrix(names, matrix), (matrix[:, 77] > 0).tolist(), "odl")
    row = 0.3 * matrix[:1]
    row[0, 77] = 2
    [reasons] = model.reasons(Features.from_matrix(names, row), None, 1000)
    assert (reasons[0].feature, len(reasons) <= MAX_TRIED) == ("x77", True)


def test_in_regression_effects_are_in_the_labels_unit_and_have_signs():
    matrix = np.random.default_rng(0).normal(size=(2000, 3))
    features = Features.from_matrix(["up", "down", "noise"], matrix)
    model = taught(features, (matrix @ [100, -40, 0]).tolist(), "panel", task="regression")
    [reasons] = model.reasons(
        Features.from_dicts([{"up": 1.5, "down": 1.5, "noise": 1.5}]), None, 2
    )
    assert [reason.feature for reason in reasons] == ["up", "down"]
    assert [reason.effect for reason in reasons] == pytest.approx([150, -60], rel=0.4)


def test_a_model_that_has_learnt_nothing_gives_no_reasons():
    model = learner_of().predictor
    assert model.reasons(Features.from_dicts([{"a": 1}, {}]), None, 3) == [[], []]
    assert model.importance() == {}
