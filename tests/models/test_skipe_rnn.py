import numpy as np
import pytest

from latelearn.core.errors import SettingsError, StateError
from latelearn.core.features import Features
from latelearn.models.skipe_rnn import state, weights
from latelearn.models.skipe_rnn.paper import penalty
from latelearn.models.skipe_rnn.tracking.seeding import start_tracker
from latelearn.predictor import Predictor
from tests.streams import learner_of, marching_classes, messy_stream, run, scene_of


def internals(learner):
    return learner.predictor.model.internals(learner.predictor.schema)


def numbers(matrix):
    return Features.from_matrix([f"x{i}" for i in range(matrix.shape[1])], matrix)


def hits(learner, probabilities, labels):
    return np.array(learner.predictor.schema.classes)[probabilities.argmax(axis=1)] == labels


def stormy_then_calm(size=3200):
    """An easy concept that flips for a while, with gaps: its errors rise and fall."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(size, 3))
    labels = (matrix[:, 0] > 0) ^ (np.arange(size) // 300 == 1)
    matrix[:, 1:][rng.random((size, 2)) < 0.2] = np.nan
    return numbers(matrix), labels.tolist()


def in_lockstep(scene, **options):
    """Each backend takes each row from the compiled model's state, so no rounding builds up."""
    compiled, twin = (learner_of(backend=b, options=options) for b in ("numba", "torch"))
    sent = 0
    for row in range(len(scene.rows)):
        due = int(np.searchsorted(scene.labels.times, row, "right"))
        batch = scene.rows.between(row, row + 1), scene.labels.between(sent, due)
        order, sent = np.arange(1 + due - sent) > 0, due
        answers = [each.apply(*batch, order).predictions.probabilities for each in (twin, compiled)]
        np.testing.assert_allclose(*answers, atol=1e-5, err_msg=f"row {row}")
        expected, found = compiled.predictor.model.state(), twin.predictor.model.state()
        for name, array in expected.items():
            if not np.allclose(found[name], array, rtol=1e-4, atol=1e-5):
                pytest.fail(f"{name} differs after row {row}")
        twin.predictor.model.restore(expected, twin.predictor.schema)
    return compiled


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lent_labels": "always", "late_labels": False, "penalty": 0.5, "eta": 0.5},
        {"mapping": False, "skip": False, "trends": False, "averaging": False, "units": 3},
    ],
    ids=["defaults", "as printed", "bare"],
)
def test_the_backends_take_the_same_step_as_features_and_classes_come_and_go(options):
    learner = in_lockstep(scene_of(*messy_stream(400), delay=70), **options)
    assert len(learner.predictor.schema.classes) == 3


def test_the_backends_take_the_same_step_through_growth_and_pruning():
    inside = internals(in_lockstep(scene_of(*stormy_then_calm(), delay=3)))
    assert inside.units_grown > 4
    assert inside.units_pruned > 0


def test_the_backends_take_the_same_step_when_labels_stop():
    matrix, labels = marching_classes(1300)
    learner = in_lockstep(scene_of(numbers(matrix), labels[:200].tolist()))
    assert learner.predictor.model.state()["tracking.mode"] == state.ANSWERING


@pytest.mark.parametrize(("tracking", "least", "most"), [(True, 0.97, 1), (False, 0, 0.6)])
def test_tracking_follows_the_classes_when_labels_never_come(tracking, least, most):
    matrix, labels = marching_classes()
    learner = learner_of(options={"tracking": tracking})
    _, probabilities = run(learner, scene_of(numbers(matrix), labels[:200].tolist()))
    assert least < hits(learner, probabilities, labels)[-2000:].mean() <= most


def test_labels_that_return_overrule_what_was_tracked_without_them():
    matrix, labels = marching_classes()
    labels[5000:] = 1 - labels[5000:]
    given = [None if 200 <= row < 6000 else label for row, label in enumerate(labels.tolist())]
    learner = learner_of()
    right = hits(learner, run(learner, scene_of(numbers(matrix), given))[1], labels)
    assert right[4000:5000].mean() > 0.97
    assert right[5000:6000].mean() < 0.03  # nothing in the rows could tell it
    assert right[7500:].mean() > 0.95


def test_labels_in_bursts_seldom_start_the_tracker_but_a_stop_after_them_does(monkeypatch):
    tries = []

    def start(learnt):
        tries.append(learnt.counts[state.ROWS])
        start_tracker(learnt)

    monkeypatch.setattr("latelearn.models.skipe_rnn.model.start_tracker", start)
    matrix = np.random.default_rng(0).normal(size=(9000, 8))
    scene = scene_of(numbers(matrix), (matrix.sum(axis=1) > 1.5)[:7000].tolist())
    scene.labels.times[:] = scene.labels.times // 50 * 50 + 49
    run(learner_of(), scene)
    assert tries == [70, 8000]


def test_classes_that_are_no_clusters_are_left_to_the_network_when_labels_stop():
    matrix = np.random.default_rng(0).normal(size=(6000, 8))
    labels = matrix.sum(axis=1) > 1.5
    learner = learner_of()
    _, probabilities = run(learner, scene_of(numbers(matrix), labels[:1000].tolist()))
    assert hits(learner, probabilities, labels)[-2000:].mean() > 0.93


def test_the_network_grows_with_the_classes_unless_its_size_is_fixed():
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=4000)
    matrix = 2 * rng.normal(size=(12, 100))[labels] + rng.normal(size=(4000, 100))
    free, fixed = learner_of(), learner_of(options={"units": 2})
    results = [run(each, scene_of(numbers(matrix), labels.tolist()))[0] for each in (free, fixed)]
    assert internals(free).hidden_units >= 12
    assert (internals(fixed).hidden_units, internals(fixed).units_pruned) == (2, 0)
    assert results[0].report.recent.accuracy > 0.98


def test_the_penalty_acts_on_contradicted_labels_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 2
    apart, noise = labels[:, None] + rng.normal(0, 0.01, (900, 2)), rng.normal(size=(900, 2))

    def change(matrix):
        learners = [learner_of(options={"penalty": size}) for size in (0, 1)]
        for learner in learners:
            run(learner, scene_of(numbers(matrix), labels.tolist(), delay=100))
        first, second = (each.predictor.model.state()["network.output_bias"] for each in learners)
        return np.abs(first - second).max()

    assert change(apart) == 0
    assert change(noise) > 1e-4


def test_the_skip_connection_carries_the_latest_label():
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.integers(2, size=2000), 3).tolist()
    scene = scene_of(numbers(rng.normal(size=(6000, 3))), labels)
    on, off = (run(learner_of(options={"skip": s}), scene)[0].scores for s in (True, False))
    assert on.accuracy > on.no_change_accuracy - 0.05
    assert on.accuracy > off.accuracy + 0.05


@pytest.mark.parametrize(
    ("updates", "age", "taken_at"),
    [(100, 90, None), (300, 5, None), (300, 160, 1), (2000, 1900, 12)],
)
def test_the_penalty_pulls_towards_the_nearest_snapshot_that_is_kept(updates, age, taken_at):
    copy = weights.FIRST_SNAPSHOT + taken_at % weights.SNAPSHOTS if taken_at else weights.LIVE
    assert penalty.snapshot_near.py_func(updates, age) == copy


@pytest.mark.parametrize("options", [{"units": 129}, {"eta": 0}, {"lent_labels": "never"}])
def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        learner_of(options=options)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("trends.level", lambda a: a[:-1]),
        ("slots", lambda a: a + 9),
        ("network.units", lambda a: -a),
    ],
)
def test_stored_arrays_that_do_not_fit_are_refused(name, spoil):
    learner = learner_of()
    run(learner, scene_of(*messy_stream(50)))
    stored = learner.predictor.model.state()
    with pytest.raises(StateError, match="do not fit"):
        Predictor.restored(learner.predictor.header(), stored | {name: spoil(stored[name])})
