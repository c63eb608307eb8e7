import numpy as np
import pytest

from latelearn.errors import SettingsError, StateError
from latelearn.formats.features import Features
from latelearn.models.aux_net.network import VALUE
from latelearn.predicting.predictor import Predictor
from tests.streams import learner_of, messy_stream, run, scene_of

BY_LAYER = ("biases", "links", "heads", "alpha", "updates")
CHAIN = 11
backends = pytest.mark.parametrize("backend", ["numba", "torch"])


def internals(learner):
    return learner.predictor.model.internals(learner.predictor.schema)


def numbers(matrix):
    return Features.from_matrix([f"x{i}" for i in range(matrix.shape[1])], matrix)


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "aux-net", "base_features": ("a", "colour")},
        {"name": "aux-net", "options": {"units": 8, "base_layers": 1, "end_layers": 2}},
        {"name": "odl"},
    ],
    ids=["with-base", "small-without-base", "odl"],
)
def test_the_backends_take_the_same_step_as_features_and_classes_come_and_go(spec):
    """The twin starts each row from the compiled model's state, so no rounding builds up."""
    compiled, twin = (learner_of(**spec, backend=backend) for backend in ("numba", "torch"))
    for row, label in zip(*messy_stream(90), strict=True):
        scene = scene_of([row], [label])
        np.testing.assert_allclose(run(twin, scene)[1], run(compiled, scene)[1], atol=2e-6)
        expected, state = compiled.predictor.model.state(), twin.predictor.model.state()
        for name, array in expected.items():
            np.testing.assert_allclose(state[name], array, rtol=1e-4, atol=2e-6, err_msg=name)
        twin.predictor.model.restore(expected, twin.predictor.schema)
    assert internals(twin) == internals(compiled)
    assert len(compiled.predictor.schema.classes) == 3


def test_the_backends_stay_together_when_each_runs_alone_with_late_labels():
    scene = scene_of(*messy_stream(120), delay=9)
    first, second = (
        run(learner_of("aux-net", base_features=("b",), backend=backend), scene)[1]
        for backend in ("numba", "torch")
    )
    np.testing.assert_allclose(first, second, atol=2e-3)


@backends
def test_an_absent_features_layer_is_untouched_and_the_others_learn(backend):
    rng = np.random.default_rng(0)
    matrix, labels = rng.normal(size=(40, 3)), [0, 1] * 20
    learner = learner_of("aux-net", base_features=("x0",), backend=backend)
    run(learner, scene_of(numbers(matrix), labels))
    before = learner.predictor.model.state()
    matrix[:, 1] = np.nan
    run(learner, scene_of(numbers(matrix), labels, first=40))
    after = learner.predictor.model.state()
    for name, absent in [*((name, CHAIN) for name in BY_LAYER), ("inputs", 1)]:
        np.testing.assert_array_equal(after[name][absent], before[name][absent])
        assert (after[name][absent + 1] != before[name][absent + 1]).any()
    assert internals(learner).active_features == 1


def test_a_new_feature_gets_a_layer_at_once_and_is_soon_used():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(400, 2))
    labels = (matrix[:, 1] > 0).tolist()
    learner = learner_of("aux-net", base_features=("x0",))
    run(learner, scene_of(numbers(matrix[:, :1]), labels))
    assert internals(learner).hidden_units == 50 * CHAIN
    run(learner, scene_of(numbers(matrix[:1]), [None], first=400))
    assert internals(learner).hidden_units == 50 * (CHAIN + 1)
    _, probabilities = run(learner, scene_of(numbers(matrix), labels, first=401))
    guesses = np.array(learner.predictor.schema.classes)[probabilities.argmax(axis=1)]
    assert (guesses == labels)[200:].mean() > 0.9


def test_the_categories_of_a_text_feature_follow_its_name():
    scene = scene_of(*messy_stream(200))
    for base, expected in ((), ["aux colour"]), (("colour",), []):
        learner = learner_of("aux-net", base_features=base)
        run(learner, scene)
        assert [name for name in internals(learner).layer_weights if "colour" in name] == expected


def test_odl_has_no_auxiliary_layers_and_takes_an_absent_feature_for_its_mean():
    learner = learner_of("odl")
    rows = [{"a": i % 3, "b": i % 2} for i in range(60)]
    run(learner, scene_of(rows, [i % 2 for i in range(60)]))
    scene = scene_of([{"a": 2}, {"a": 2, "b": 0.5}, {"a": 2, "b": 1}], [None] * 3, first=60)
    absent, mean, other = run(learner, scene, chunk=3)[1]
    np.testing.assert_allclose(absent, mean, atol=1e-6)
    assert other[1] > mean[1] + 0.1
    assert len(internals(learner).layer_weights) == CHAIN


def test_the_size_is_that_of_the_papers_architecture():
    learner = learner_of("aux-net", base_features=[f"x{i}" for i in range(12)])
    run(learner, scene_of(numbers(np.eye(24)), [0, 1] * 12))
    base, auxiliary, first_end = 13 * 50 + 5 * 51 * 50, 12 * 2 * 50, (13 * 50 + 1) * 50
    heads = 23 * 2 * 51
    assert internals(learner).parameters == base + auxiliary + first_end + 4 * 51 * 50 + heads
    assert internals(learner).hidden_units == 23 * 50


def test_the_hedge_favours_a_telling_feature_and_keeps_a_floor_under_noise():
    matrix = np.random.default_rng(0).normal(size=(3000, 2))
    learner = learner_of("aux-net")
    run(learner, scene_of(numbers(matrix), (matrix[:, 0] > 0).tolist()))
    weights = internals(learner).layer_weights
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["aux x0"] > 1 / len(weights)
    assert weights["aux x1"] == pytest.approx(0.2 / len(weights), rel=0.02)


@pytest.mark.parametrize("base", [(), ("x0", "x1", "x2")])
def test_it_learns_what_no_single_feature_tells(base):
    matrix = np.random.default_rng(0).normal(size=(6000, 3))
    scene = scene_of(numbers(matrix), (matrix.prod(axis=1) > 0).tolist())
    result, _ = run(learner_of("aux-net", base_features=base), scene)
    assert result.report.recent.accuracy > 0.88


def test_a_long_noisy_run_leaves_no_denormals_and_a_network_that_still_learns():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30_000, 2))
    learner = learner_of("odl")
    run(learner, scene_of(numbers(matrix), np.repeat(rng.integers(2, size=1500), 20).tolist()))
    network = learner.predictor.model.network
    for array in network.inputs, network.biases, network.links, network.heads:
        assert np.abs(array[array != 0]).min() >= np.finfo(np.float32).tiny
        assert np.abs(array[..., VALUE, :]).max() < 20
    assert learner.predictor.model._scratch.firing_count.min() > 0
    labels = (matrix.prod(1) > 0)[:4000].tolist()
    result, _ = run(learner, scene_of(numbers(matrix[:4000]), labels, first=30_000))
    assert result.report.recent.accuracy > 0.9


def test_it_learns_thirty_classes():
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=3000)
    matrix = 3 * rng.normal(size=(30, 6))[labels] + rng.normal(size=(3000, 6))
    result, _ = run(learner_of("aux-net"), scene_of(numbers(matrix), labels.tolist()))
    assert result.report.recent.accuracy > 0.9


@pytest.mark.parametrize(
    "options", [{"units": 0}, {"learning_rate": "nan"}, {"discount": 1.5}, {"depth": 3}]
)
def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        learner_of("aux-net", options=options)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("links", lambda a: a[:-1]), ("layer_of", lambda a: a + 99), ("classes", lambda a: a + 1)],
)
def test_stored_arrays_that_do_not_fit_are_refused(name, spoil):
    learner = learner_of("aux-net")
    run(learner, scene_of(*messy_stream(50)))
    state, key = learner.predictor.state(), f"model.{name}"
    with pytest.raises(StateError, match="do not fit"):
        Predictor.restored(learner.predictor.header(), state | {key: spoil(state[key])})
