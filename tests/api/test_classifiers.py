import copy
import doctest
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from river import datasets, evaluate, metrics, preprocessing

import latelearn
from latelearn import ODL, AuxNet, LatelearnError, Panel, SkipERNN, load
from latelearn.api import classifiers, estimator, session
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import model_of, write_model
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of

every_kind = pytest.mark.parametrize("kind", [SkipERNN, AuxNet, ODL, Panel])
ROWS, LABELS = messy_stream(300)


def trained(kind, **arguments):
    model = kind(**arguments)
    model.learn_many(ROWS, LABELS)
    return model


def state_of(model):
    return model._session.predictor.model.state()


def evaluated(kind, delay):
    learner = learner_of(kind._name)
    _, probabilities = run(learner, scene_of(ROWS, LABELS, delay))
    classes = learner.predictor.schema.classes
    return [classes[p.argmax()] if p.any() else None for p in probabilities], learner


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("module", [classifiers, estimator])
def test_the_docstrings_examples_hold(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed


def test_the_examples_of_the_docs_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks), names)
    assert names["network"](3, 2)[-1].out_features == 2
    assert (tmp_path / "rain.model").exists()


@every_kind
def test_row_by_row_it_predicts_as_evaluate_does(kind):
    model, predictions = kind(), []
    for row, label in zip(ROWS, LABELS, strict=True):
        predictions.append(model.predict_one(row))
        model.learn_one(row, label)
    expected, learner = evaluated(kind, 0)
    assert predictions == expected
    assert_same_state(state_of(model), learner.predictor.model.state())


@every_kind
def test_with_late_labels_both_ways_predict_as_evaluate_does(kind):
    expected, _ = evaluated(kind, 20)
    assert kind().predict_then_learn(ROWS, LABELS, delay=20).tolist() == expected
    steps = evaluate.iter_progressive_val_score(
        zip(ROWS, LABELS, strict=True),
        kind(learn_during_predict=True),
        metrics.Accuracy(),
        delay=21,  # River reveals a label before the prediction that is due at the same moment
        yield_predictions=True,
    )
    assert [step["Prediction"] for step in steps] == expected


def test_rows_whose_labels_never_come_are_forgotten(monkeypatch):
    monkeypatch.setattr(session, "MAX_WAITING", 5)
    model = SkipERNN(learn_during_predict=True)
    for i in range(50):
        model.predict_one({"x": i % 3})
    assert model._session._learner.join.rows_waiting <= 5


@every_kind
def test_predicting_changes_nothing_even_with_new_features(kind):
    model = trained(kind)
    before, odd = state_of(model), ROWS[0] | {"unheard of": 1e300, "colour": "mauve"}
    single = model.predict_proba_one(odd)
    np.testing.assert_allclose(model.predict_proba_many([odd])[0], list(single.values()), atol=1e-6)
    assert list(single) == model.classes
    assert_same_state(state_of(model), before)


@every_kind
@pytest.mark.parametrize("metric", [metrics.Accuracy, metrics.ROCAUC])
def test_it_learns_at_the_end_of_a_river_pipeline(kind, metric):
    pipeline = (preprocessing.StandardScaler() | kind()).clone()
    score = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metric(), delay=10)
    assert score.get() > 0.8


@every_kind
def test_copies_and_saved_files_go_on_exactly_as_the_original(kind, tmp_path):
    model = trained(kind, seed=3, balanced=True)
    model.save(tmp_path / "model")
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), load(tmp_path / "model")]
    expected = model.predict_then_learn(*messy_stream(100, seed=1), delay=3)
    for other in copies:
        assert (type(other), other.seed, other.balanced) == (kind, 3, True)
        assert (other.predict_then_learn(*messy_stream(100, seed=1), delay=3) == expected).all()
        assert_same_state(state_of(other), state_of(model))


def test_every_way_of_predicting_follows_the_threshold_which_may_change(tmp_path):
    model = trained(SkipERNN, positive="eel", threshold=0.05)
    for threshold in 0.05, 0.9:
        is_above = model.predict_proba_many(ROWS)[:, 2] > threshold
        assert 0 < is_above.sum() < len(ROWS)
        assert ((model.predict_many(ROWS) == "eel") == is_above).all()
        assert [model.predict_one(row) == "eel" for row in ROWS] == is_above.tolist()
        model.threshold = 0.9
    model.alert_rate = 0.1
    flagged = model.predict_then_learn(ROWS * 20, LABELS * 20) == "eel"
    assert flagged.mean() == pytest.approx(0.1, abs=0.02)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert (again.positive, again.threshold, again.clone().alert_rate) == ("eel", None, 0.1)
    assert (again.predict_many(ROWS) == model.predict_many(ROWS)).all()
    with pytest.raises(LatelearnError, match="below 1"):
        model.threshold = 2
    assert model.alert_rate == 0.1


def test_true_and_1_are_one_class():
    model = SkipERNN()
    model.learn_many([{"x": 0}, {"x": 1}] * 100, [0, 1] * 99 + [0, True])
    assert model.classes == [0, 1]
    assert model.predict_proba_one({"x": 1})[1] > 0.9


def test_an_old_model_that_has_both_true_and_1_counts_them_together():
    model = SkipERNN()
    model.learn_many([{"x": 0}] * 2000, np.random.default_rng(0).choice(3, 2000, p=[0.4, 0.3, 0.3]))
    classes = model._session.predictor.schema.classes
    classes[classes.index(2)] = True
    probabilities = model.predict_proba_one({"x": 0})
    assert probabilities == pytest.approx({0: 0.4, 1: 0.6}, abs=0.09)
    assert sum(probabilities.values()) == pytest.approx(1)
    assert model.predict_one({"x": 0}) == model.predict_many([{"x": 0}])[0] == 1


def test_a_clone_keeps_the_settings_and_forgets_the_data():
    clone = trained(AuxNet, base_features=["a"], units=7).clone({"seed": 2})
    assert (clone.base_features, clone.options, clone.seed) == (["a"], {"units": 7}, 2)
    assert clone.predict_proba_one(ROWS[0]) == {}


def test_a_file_of_the_users_own_model_loads_only_when_they_name_it(tmp_path):
    name = "river.tree:HoeffdingTreeClassifier"
    write_model(model_of(Predictor(ModelSpec(name=name), allow_pickle=True)), tmp_path / "model")
    for consent in {"own_model": name}, {"allow_pickle": True}:
        with pytest.raises(LatelearnError, match="trust"):
            load(tmp_path / "model", **consent)
    model = load(tmp_path / "model", own_model=name, allow_pickle=True)
    model.learn_one({"x": 1}, "yes")
    assert copy.deepcopy(model).predict_one({"x": 1}) == "yes"
    assert model.clone().predict_one({"x": 1}) is None


def test_arrays_lists_and_nested_dicts_are_the_same_rows():
    matrix = np.random.default_rng(0).normal(size=(50, 2))
    matrix[::3, 0], labels = np.nan, (matrix[:, 1] > 0).astype(float)
    nested = [{"v": {"b": b, "a": a}} for a, b in matrix]
    states = []
    for rows in matrix, np.asfortranarray(matrix), matrix.tolist(), nested:
        model = ODL()
        model.learn_many(rows, labels, names=["v.a", "v.b"])
        states.append(state_of(model))
        assert_same_state(states[-1], states[0])
    assert set(map(type, model.classes)) == {int}


def test_unlabelled_and_empty_batches_teach_no_class():
    model = Panel()
    model.learn_many([], [])
    model.learn_many(np.ones((2, 1)), [None, np.nan])
    assert model.predict_many(np.ones((2, 1))).tolist() == [None, None]
    assert model.predict_proba_many(np.ones((0, 1))).shape == (0, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"new": 1, "a": float("inf")}, "fox"), "'a' is infinite"),
        (lambda m: m.learn_one({"a": object()}, "fox"), "'a'"),
        (lambda m: m.learn_one({"new": 1}, 0.5), "not 0.5"),
        (lambda m: m.learn_one({"new": 1}, None), "needs a label"),
        (lambda m: m.learn_one({"new": 1}, "x" * 257), "256 characters"),
        (lambda m: m.predict_one([1, 2]), "must be a dict"),
        (lambda m: m.learn_many(np.array([[0, 1], [1, -np.inf]]), [1, 2]), "'x2' is infinite"),
        (lambda m: m.learn_many(np.ones(3), [1, 2, 3]), "2-D"),
        (lambda m: m.learn_many([[1, 2], [3]], [1, 2]), "2-D"),
        (lambda m: m.learn_many(np.ones((3, 1)), [1, 2]), "3 rows"),
        (lambda m: m.learn_many(np.ones((1, 2)), [1], names=["a", "a"]), "different names"),
        (lambda m: m.learn_many(np.ones((1000, 1)), range(1000)), "at most 1000 classes"),
        (lambda m: m.predict_then_learn(np.ones((1, 1)), [1], delay=-1), "delay"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_trace(call, message):
    model, untouched = trained(ODL), trained(ODL)
    with pytest.raises(LatelearnError, match=message):
        call(model)
    for each in model, untouched:
        each.learn_one({"a": 1}, "gnu")
    assert model.classes == untouched.classes
    assert_same_state(state_of(model), state_of(untouched))


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": "one"},
        {"base_features": "age"},
        {"backend": "jax"},
        {"colour": 1},
        {"threshold": 7},
    ],
)
def test_a_wrong_argument_is_refused_by_name(arguments):
    with pytest.raises(LatelearnError, match=next(iter(arguments))):
        AuxNet(**arguments)


def test_importing_the_package_imports_no_numba():
    assert python("import sys, latelearn; print('numba' in sys.modules)").stdout == "False\n"
    assert set(latelearn.__all__) <= set(dir(latelearn))
    assert not hasattr(latelearn, "Missing")


def test_it_works_without_river():
    code = (
        "import sys; sys.modules['river'] = None; from latelearn import ODL; model = ODL();"
        "model.learn_one({'x': 1}, 'yes'); print(model.predict_one({'x': 1}))"
    )
    assert python(code).stdout == "yes\n"
