"""Classes that are named in advance have a probability before their first label."""

import json
import subprocess
import sys

import numpy as np
import pytest

from latelearn import LatelearnError, Panel, PanelRegressor, SkipERNN, load
from latelearn.models.registry import MODELS
from tests.streams import learner_of, messy_stream, run, scene_of


@pytest.mark.parametrize("name", MODELS)
def test_every_model_leaves_a_share_for_a_class_that_is_yet_to_come(name):
    rows, labels = messy_stream(600)  # eels come in the second half
    learner = learner_of(name, classes=("eel", "dog", "cat"))
    result, probabilities = run(learner, scene_of(rows, labels, delay=5))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(probabilities[:6], 1 / 3)
    assert probabilities[205, 0] == pytest.approx(1 / 400, rel=0.3)
    assert result.scores.accuracy > 0.7


def test_where_classes_come_in_runs_the_next_is_likelier():
    labels = np.arange(600) // 100 % 2
    rows = [{"x": float(label)} for label in labels]
    probabilities = run(learner_of(classes=(0, 1, 2)), scene_of(rows, labels.tolist(), 50))[1]
    assert probabilities[-1, 2] > 0.01


def test_in_python_they_are_stored_and_cloned_and_others_may_still_come(tmp_path):
    model = SkipERNN(classes=["a", "b"])
    assert (model.predict_proba_one({}), model.predict_one({})) == ({"a": 0.5, "b": 0.5}, None)
    model.learn_one({"x": 1}, "c")
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict_proba_one({"x": 1}) == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.5})
    assert loaded.clone().classes == ["a", "b"]


def test_wrong_classes_are_refused():
    with pytest.raises(LatelearnError, match="names a class twice"):
        Panel(classes=[1, True])
    with pytest.raises(LatelearnError, match="classes"):
        PanelRegressor(classes=[1, 2])


def test_the_flag_reaches_the_prediction_records(tmp_path):
    (data := tmp_path / "data.csv").write_text("x,label\n1,1\n2,1\n")
    flags = "--classes", "0,1,other", "--predictions", tmp_path / "out"
    subprocess.run([sys.executable, "-m", "latelearn", "evaluate", data, *flags], check=True)
    last = json.loads((tmp_path / "out").read_text().splitlines()[-1])
    assert last["prediction"] == 1
    assert last["probabilities"] == pytest.approx({"0": 0.2, "1": 0.6, "other": 0.2})
