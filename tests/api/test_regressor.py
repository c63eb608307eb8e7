import doctest
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from river import base, checks, datasets, evaluate, metrics

from latelearn import LatelearnError, Panel, PanelRegressor, load
from latelearn.api import regressors
from latelearn.backtesting import evaluate as offline
from tests.metrics.scores.trips import trips
from tests.streams import learner_of, scene_of

ROWS, LABELS = trips(600)


@pytest.mark.parametrize("kind", [PanelRegressor, Panel])
def test_it_passes_rivers_checks(kind, monkeypatch):
    """On the first rows of River's data. They import scikit-learn, for other kinds of model."""
    monkeypatch.setitem(sys.modules, "sklearn", SimpleNamespace(datasets=None))
    every = checks._yield_datasets
    monkeypatch.setattr(
        checks,
        "_yield_datasets",
        lambda model, scale=1: [list(next(every(model)))[: 40 * scale]],
    )
    checks.check_estimator(kind())


def test_the_docstrings_example_holds():
    assert doctest.testmod(regressors) == (0, 3)


def test_it_beats_the_running_mean_in_rivers_evaluator():
    rows = list(datasets.TrumpApproval().take(400))
    score = evaluate.progressive_val_score(rows, PanelRegressor(), metrics.MAE())
    assert score.get() < 0.6 * np.std([y for _, y in rows])


def test_with_late_labels_it_predicts_as_evaluate_does():
    parts = []
    learner = learner_of("panel", task="regression")
    offline.evaluate([scene_of(ROWS, LABELS, 20)], learner, on_predictions=parts.append)
    expected = np.concatenate([part.estimates for part in parts])
    played = PanelRegressor().predict_then_learn(ROWS, LABELS, delay=20)
    np.testing.assert_array_equal(played, expected[:, 0])
    model, answers = PanelRegressor(learn_during_predict=True), []
    for i, row in enumerate(ROWS[:100]):
        answers.append(
            [*(model.predict_interval_one(row) or (np.nan,) * 2), model.predict_one(row)]
        )
        if i >= 20:
            model.learn_one(ROWS[i - 20], LABELS[i - 20])
    assert np.array(answers)[20, 2] == 0
    np.testing.assert_allclose(answers[21:], expected[21:100, [1, 2, 0]])


def test_a_saved_one_comes_back_as_a_regressor_with_its_intervals(tmp_path):
    model = PanelRegressor(category="zone")
    model.learn_many(ROWS, LABELS)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert (type(again), again.category) == (PanelRegressor, ["zone"])
    assert isinstance(again, base.Regressor)
    low, high = again.predict_interval_one(ROWS[0])
    assert low < again.predict_one(ROWS[0]) == model.predict_many(ROWS[:1])[0] < high
    assert [low, high] == model.predict_interval_many(ROWS[:1])[0].tolist()


@pytest.mark.parametrize("label", ["soon", float("inf"), None])
def test_a_label_that_is_no_finite_number_is_refused(label):
    with pytest.raises(LatelearnError, match="label"):
        PanelRegressor().learn_one({"km": 1}, label)
