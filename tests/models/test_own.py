import sys

import numpy as np
import pytest
import torch

from latelearn.errors import DataError, LatelearnError, SettingsError, StateError
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from tests.features.helpers import accuracy_of
from tests.features.test_learning import merchants
from tests.models import test_every_model as promises
from tests.streams import learner_of, messy_stream, run, scene_of

OWN = "tests.models.own_factories:"


def pickling(name, **spec):
    return Learner(Predictor(ModelSpec(name=name, **spec), allow_pickle=True), Limits())


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (promises.test_same_seed_gives_the_same_result_however_batches_are_cut, [1]),
        (promises.test_another_seed_gives_another_result, []),
        (promises.test_key_order_does_not_matter, []),
        (promises.test_it_learns_while_features_and_classes_come_and_go, [20]),
        (promises.test_constant_tiny_huge_and_absent_values_never_give_nan, []),
        (promises.test_a_restored_model_goes_on_exactly_as_the_original, []),
        (promises.test_predicting_changes_nothing, []),
        (promises.test_it_learns_rows_twice_in_any_order_and_rows_that_it_never_saw, []),
        (promises.test_indices_that_are_evicted_serve_other_features_through_a_restart, []),
    ],
)
def test_a_torch_module_with_dropout_keeps_the_promises_of_every_model(check, arguments):
    check({"name": f"{OWN}network", "options": {"learning_rate": 0.01}}, 120, *arguments)


def test_a_new_feature_and_class_enlarge_the_module_and_keep_what_it_has_learnt():
    learner = learner_of(f"{OWN}network", options={"width": "4", "learning_rate": "0.01"})
    run(learner, scene_of([{"a": i % 2} for i in range(60)], [i % 2 for i in range(60)]))
    before = learner.predictor.model.state()
    run(Learner(learner.predictor, Limits()), scene_of([{"a": 1, "b": 1}], [2]))
    after = learner.predictor.model.state()
    assert after["torch.module.0.weight"].shape == (4, 2)
    assert after["torch.module.3.weight"].shape == (3, 4)
    assert after["torch.adam.step.3.weight"] == 61
    for name in "torch.module.3.weight", "torch.adam.exp_avg_sq.3.weight":
        np.testing.assert_allclose(after[name][:2], before[name], atol=0.03)
    assert learner.report().internals.hidden_units == 4


def test_the_callers_torch_generator_is_left_alone():
    before = torch.get_rng_state()
    run(learner_of(f"{OWN}network"), scene_of(*messy_stream(10)))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("torch.nn:Linear", {}),
        (f"{OWN}lazy_network", {}),
        (f"{OWN}bayes", {}),
        ("river.tree:HoeffdingTreeClassifier", {"nominal_attributes": '["colour"]'}),
    ],
)
def test_it_learns_the_messy_stream(name, options):
    result, _ = run(learner_of(name, options=options), scene_of(*messy_stream(600), delay=5))
    assert result.scores.accuracy > result.scores.majority_accuracy + 0.15


def test_a_changed_factory_does_not_take_the_stored_weights():
    learner = learner_of(f"{OWN}network")
    run(learner, scene_of(*messy_stream(10)))
    header = learner.predictor.header()
    header.spec.options["width"] = 17
    with pytest.raises(StateError, match="different module"):
        Predictor.restored(header, learner.predictor.state())


def test_river_gets_the_original_names_text_and_labels_and_the_seed():
    rows = [{"town": "Oslo", "age": 41.5}, {"age": None, "town": "Lima"}, {}]
    learner = learner_of(f"{OWN}Recorder", seed=7)
    _, probabilities = run(learner, scene_of(rows, ["no", 3, "no"]))
    recorder = learner.predictor.model._estimator
    assert recorder.learnt == [(rows[0], "no"), ({"town": "Lima"}, 3), ({}, "no")]
    assert recorder.seed == 7
    assert probabilities.tolist() == [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize("classes", [("up", "down"), (True, False), (0, 1), (2, 1)])
def test_a_binary_river_model_takes_any_two_labels_and_refuses_a_third(classes):
    rows, learner = [{"x": i % 2} for i in range(200)], learner_of(f"{OWN}logistic")
    assert run(learner, scene_of(rows, list(classes) * 100))[0].scores.accuracy > 0.95
    with pytest.raises(DataError, match="'third' is a third"):
        run(learner, scene_of(rows[:1], ["third"]))


def test_a_pickled_river_model_goes_on_as_the_original():
    original = pickling(f"{OWN}bayes")
    run(original, scene_of(*messy_stream(100)))
    stored = original.predictor.header(), original.predictor.state()
    copy = Learner(Predictor.restored(*stored, allow_pickle=True), Limits())
    original, scene = Learner(original.predictor, Limits()), scene_of(*messy_stream(100, seed=1))
    np.testing.assert_allclose(run(copy, scene)[1], run(original, scene)[1], atol=1e-6)


def test_a_river_model_is_neither_stored_nor_read_without_consent():
    with pytest.raises(StateError, match="--allow-pickle"):
        learner_of(f"{OWN}bayes").state()
    predictor = pickling(f"{OWN}bayes").predictor
    with pytest.raises(StateError, match="--allow-pickle"):
        Predictor.restored(predictor.header(), predictor.state())


def test_what_cannot_be_pickled_says_so():
    with pytest.raises(StateError, match="cannot be pickled"):
        pickling(f"{OWN}with_a_lambda").state()


def test_a_factory_in_the_working_directory_is_found(tmp_path, monkeypatch):
    (tmp_path / "my_own_model.py").write_text("from river.naive_bayes import GaussianNB as make")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    assert learner_of("my_own_model:make").report().model == "my_own_model:make"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("no_such_package:make", {}, "No module named"),
        (f"{OWN}missing", {}, "no attribute"),
        (":", {}, "cannot load"),
        ("math:pi", {}, "not a callable"),
        (f"{OWN}not_a_model", {}, "returned a dict"),
        (f"{OWN}fixed_network", {}, r"takes \(features, classes\)"),
        (f"{OWN}network", {"depth": 2}, "options depth"),
        (f"{OWN}network", {"learning_rate": "fast"}, "learning_rate"),
        (f"{OWN}five_outputs", {}, r"shape \[1, 2\], not \[1, 5\]"),
    ],
)
def test_a_wrong_factory_gets_a_message_that_names_the_cause(name, options, message):
    with pytest.raises(SettingsError, match=message):
        run(learner_of(name, options=options), scene_of(*messy_stream(5)))


@pytest.mark.parametrize(
    ("name", "message"),
    [("failing", r"KeyError at .*own_factories.py:\d+"), ("logistic", "TypeError")],
)
def test_a_failure_in_the_users_code_names_the_model_and_the_line(name, message):
    with pytest.raises(LatelearnError, match=f"{name} raised .*{message}"):
        run(learner_of(OWN + name), scene_of([{"town": "Oslo"}] * 2, [0, 1]))


@pytest.mark.parametrize("factory", ["network", "bayes"])
def test_a_users_model_learns_from_ids(factory):
    (rows, labels), learner = merchants(1200, count=150), pickling(f"{OWN}{factory}")
    assert accuracy_of(learner, run(learner, scene_of(rows, labels))[1], labels, 900) > 0.95


@pytest.mark.parametrize("factory", ["network", "linear"])
def test_a_users_regressor_takes_any_scale_a_wild_label_and_a_restart(factory):
    x = np.random.default_rng(0).normal(size=700)
    rows, targets = [{"x": each} for each in x], 1e6 + 1e4 * x
    learner = pickling(f"{OWN}{factory}", task="regression")
    scene = scene_of(rows, [*targets[:200].tolist(), 1e30, *targets[201:].tolist()])
    learner.apply(scene.rows, scene.labels, merge(scene.rows.times, scene.labels.times))
    stored = learner.predictor.header(), learner.predictor.state()
    estimates, again = (
        each.predict(Features.from_dicts(rows[:50])).estimates[:, 0]
        for each in (learner.predictor, Predictor.restored(*stored, allow_pickle=True))
    )
    np.testing.assert_array_equal(estimates, again)
    assert np.abs(estimates - targets[:50]).mean() < 2000


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": f"{OWN}linear"}, "is a regressor: give --task regression"),
        ({"name": f"{OWN}logistic", "task": "regression"}, "is a classifier"),
        *(
            ({"name": name, "task": "regression"}, f"{name} is a classifier")
            for name in ("skipe-rnn", "aux-net", "odl")
        ),
        ({"task": "regression", "balanced": True}, "--balanced is for classification"),
    ],
)
def test_a_model_for_the_other_task_says_so(spec, message):
    with pytest.raises(SettingsError, match=message):
        Predictor(ModelSpec(**spec))


def test_regression_means_the_panel_unless_a_model_is_named():
    assert (ModelSpec().name, ModelSpec(task="regression").name) == ("skipe-rnn", "panel")
