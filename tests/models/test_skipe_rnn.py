import numpy as np
import pytest

from latelearn.errors import SettingsError, StateError
from latelearn.formats.features import Features
from latelearn.join.merge import merge
from latelearn.join.steps import ARRIVE, LEARN, steps_of
from latelearn.models.skipe_rnn import state, weights
from latelearn.models.skipe_rnn.paper import penalty
from latelearn.predicting.predictor import Predictor
from tests.streams import learner_of, marching_classes, messy_stream, run, scene_of


def internals(learner):
    return learner.predictor.model.internals(learner.predictor.schema)


def numbers(matrix):
    return Features.from_matrix([f"x{i:02}" for i in range(matrix.shape[1])], matrix)


def hits(learner, probabilities, labels):
    return np.array(learner.predictor.schema.classes)[probabilities.argmax(axis=1)] == labels


def stormy_then_calm(size=3200):
    """An easy concept that flips for a while, with gaps: its errors rise and fall."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(size, 3))
    labels = (matrix[:, 0] > 0) ^ (np.arange(size) // 300 == 1)
    matrix[:, 1:][rng.random((size, 2)) < 0.2] = np.nan
    return numbers(matrix), labels.tolist()


def one_telling_trend(size, place):
    """Thirty features that wander. The label is whether one of them is above its recent level."""
    matrix = np.random.default_rng(0).normal(size=(size + 24, 30)).cumsum(axis=0)
    labels = matrix[24:, 0] > np.convolve(matrix[:-1, 0], np.ones(24) / 24, "valid")
    return matrix[24:, :: 1 if place == "first" else -1], labels


def taught(rows, script, **spec):
    """A predictor after steps of (kind, row, label, the label that it replaces)."""
    predictor = learner_of(**spec).predictor
    features = rows if isinstance(rows, Features) else Features.from_dicts(rows)
    kinds, places, labels, replaced = map(np.array, zip(*script, strict=True))
    predictor.schema.classes += range(labels.max() + 1)
    table = predictor.table_of(predictor.features.encode(features, None, grow=True))
    steps = steps_of(kinds, places, labels)._replace(replaces=replaced)
    predictor.model.run(steps, table, predictor.schema)
    return predictor


def in_lockstep(scene, every=1, **options):
    """Each backend takes `every` rows from the compiled model's state, so no rounding builds up."""
    compiled, twin = (learner_of(backend=b, options=options) for b in ("numba", "torch"))
    sent = 0
    for row in range(0, len(scene.rows), every):
        due = int(np.searchsorted(scene.labels.times, row + every - 1, "right"))
        batch = scene.rows.between(row, row + every), scene.labels.between(sent, due)
        order, sent = merge(batch[0].times, batch[1].times), due
        answers = [each.apply(*batch, order).predictions.probabilities for each in (twin, compiled)]
        np.testing.assert_allclose(*answers, atol=1e-5, err_msg=f"row {row}")
        expected, found = compiled.predictor.model.state(), twin.predictor.model.state()
        for name, array in expected.items():
            is_same = found[name].tobytes() == array.tobytes()
            if not is_same and not np.allclose(found[name], array, rtol=1e-4, atol=1e-5):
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
    inside = internals(in_lockstep(scene_of(*stormy_then_calm(), delay=3), every=10))
    assert inside.units_grown > 4
    assert inside.units_pruned > 0


def test_the_backends_take_the_same_step_when_labels_stop():
    matrix, labels = marching_classes(1300)
    learner = in_lockstep(scene_of(numbers(matrix), labels[:200].tolist()), every=10)
    assert learner.predictor.model.state()["tracking.mode"] == state.ANSWERING


def test_the_backends_take_the_same_step_as_trends_change_hands():
    matrix, labels = one_telling_trend(330, "last")
    learner = in_lockstep(scene_of(numbers(matrix), labels.tolist(), delay=20))
    assert learner.predictor.model.state()["trends.since"].any()


def test_the_backends_take_the_same_step_on_repeated_corrected_and_strange_labels():
    rng = np.random.default_rng(0)
    arrivals = [(ARRIVE, row, -1, np.nan) for row in range(30)]  # ten rows never arrive
    lessons = [(LEARN, row, row % 3, np.nan) for row in (38, *rng.integers(40, size=60))]
    corrections = [(LEARN, row, (row + 1) % 4, row % 3) for row in range(40)]
    script = arrivals[:10] + lessons[:20] + arrivals[10:] + lessons[20:] + corrections
    rows = [{f"x{i}": rng.normal() for i in range(3 if row < 30 else 40)} for row in range(40)]
    expected, found = (taught(rows, script, backend=b).model.state() for b in ("numba", "torch"))
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=1e-3, err_msg=name)
    assert (expected["indices"], expected["classes"], expected["labels"]) == (3, 4, 61)


def test_a_correction_takes_back_what_the_wrong_label_taught():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4000, 2))
    labels, is_wrong = (matrix[:, 0] > 0).astype(int), rng.random(4000) < 0.4
    script = []
    for row, (label, wrong) in enumerate(zip(labels, is_wrong, strict=True)):
        script += [(ARRIVE, row, -1, np.nan), (LEARN, row, label ^ wrong, np.nan)]
        script += [(LEARN, row, label, 1 - label)] * int(wrong)
    predictor = taught(numbers(matrix), script)
    probabilities = predictor.predict(numbers(matrix)).probabilities
    assert probabilities[np.arange(4000), labels].mean() > 0.9  # as further labels, 0.71 at most
    assert (
        np.roll(predictor.model.state()["mapping.labels"], -4000) == labels[-512:]
    ).mean() > 0.98


@pytest.mark.parametrize("value", [1.0, True, 250.0])
def test_it_learns_from_a_feature_that_is_constant_or_absent(value):
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.7).tolist()
    rows = [{"noise": rng.normal()} | ({"flag": value} if label else {}) for label in labels]
    rows[1000] |= {"flag": 2.0}
    assert run(learner_of(), scene_of(rows, labels, delay=10))[0].scores.accuracy > 0.98


def test_a_telling_trend_is_found_whatever_its_feature_is_called():
    def accuracy(place):
        matrix, labels = one_telling_trend(8000, place)
        learner = learner_of()
        probabilities = run(learner, scene_of(numbers(matrix), labels.tolist(), delay=50))[1]
        return hits(learner, probabilities, labels)[3000:].mean()

    assert min(accuracy("first"), accuracy("last")) > 0.8


@pytest.mark.parametrize("gone", [[1], list(range(2, 60))], ids=["one", "most"])
def test_forgotten_indices_count_for_nothing_and_the_model_can_still_be_stored(gone):
    matrix = np.random.default_rng(0).normal(size=(900, 60)).cumsum(axis=0)
    learner = learner_of()
    run(learner, scene_of(numbers(matrix), (np.diff(matrix[:, 1], prepend=0) > 0).tolist()))
    predictor = learner.predictor
    predictor.model.forget(np.array(gone, np.int32))
    changed = matrix.copy()
    changed[:, gone] *= -1
    restored = Predictor.restored(predictor.header(), predictor.state())
    np.testing.assert_array_equal(
        predictor.predict(numbers(matrix)).probabilities,
        restored.predict(numbers(changed)).probabilities,
    )
    assert predictor.model.state()["indices"] == (60 if gone == [1] else 2)


@pytest.mark.parametrize("labelled", [60_000, 30_000], ids=["labels go on", "labels stop"])
def test_probabilities_are_sane_when_one_row_in_two_hundred_is_positive(labelled):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60_000, 6))
    truth = 1 / (1 + np.exp(6.4 - 1.2 * matrix[:, 0] - matrix[:, 1]))
    labels = (rng.random(60_000) < truth)[:labelled].tolist()
    _, probabilities = run(learner_of(), scene_of(numbers(matrix), labels, delay=500))
    found, truth = probabilities[30_000:, 1], truth[30_000:]
    assert 0.7 < found.mean() / truth.mean() < 1.4
    assert np.corrcoef(np.log(found), np.log(truth))[0, 1] > 0.7


def test_the_first_positive_after_a_thousand_negatives_does_not_get_even_odds():
    matrix = np.random.default_rng(0).normal(size=(1500, 3))
    _, probabilities = run(learner_of(), scene_of(numbers(matrix), [0] * 1000 + [1]))
    assert 0 < probabilities[1001:, 1].mean() < 0.02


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
        ("indices", lambda a: a + 9),
        ("network.units", lambda a: -a),
    ],
)
def test_stored_arrays_that_do_not_fit_are_refused(name, spoil):
    learner = learner_of()
    run(learner, scene_of(*messy_stream(50)))
    stored, name = learner.predictor.state(), f"model.{name}"
    with pytest.raises(StateError, match="do not fit"):
        Predictor.restored(learner.predictor.header(), stored | {name: spoil(stored[name])})
