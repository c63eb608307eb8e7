"""SkipE-RNN when labels stop."""

import numpy as np
import pytest

from latelearn.models.skipe_rnn import state
from latelearn.models.skipe_rnn.additions.tracker_seeding import start_tracker
from latelearn.predicting.predictor import Predictor
from tests.models.test_skipe_rnn import hits, numbers
from tests.streams import assert_same_state, learner_of, marching_classes, run, scene_of

SIZE = 30_000


def ring(t):
    """Four classes that circle, and close in until they overlap."""
    places = (2.6 + 1.3 * np.cos(4 * np.pi * t)) * np.exp(
        2j * np.pi * (t + np.arange(4)[:, None] / 4)
    )
    return places, [0, 1, 2, 3], [1, 1, 1, 1]


def surrounded(t):
    """A tight class that goes round inside a broad one."""
    return [0 * t, 5 * np.exp(2j * np.pi * t)], [0, 1], [3.5, 0.7]


def splitting(t):
    """One class parts in two, to let the other through."""
    gap, height = 8 * np.minimum(t, 1 - t), 6j - 12j * t
    return [height - gap, height + gap, 0 * t, 0 * t], [0, 0, 1, 1], [1, 1, 1, 1]


def column(t):
    """Five classes in close file, each soon where the next was."""
    return 1j * (3.5 * np.arange(5)[:, None] + 50 * t), [0, 1, 2, 3, 4], [1, 1, 1, 1, 1]


@pytest.mark.parametrize("first_labels", [100, 250, 600])
@pytest.mark.parametrize("stream", [ring, surrounded, splitting, column])
def test_it_stays_near_the_best_possible_however_many_labels_come_first(stream, first_labels):
    rng, rows = np.random.default_rng(first_labels), np.arange(SIZE)
    places, classes, widths = map(np.array, stream(rows / SIZE))
    own = rng.integers(len(classes), size=SIZE)
    points = places[own, rows] + widths[own] * (rng.normal(size=(SIZE, 2)) @ [1, 1j])
    misfit = (abs(points - places).T / widths) ** 2 + 4 * np.log(widths)
    best = np.mean(classes[misfit.argmin(axis=1)] == classes[own])
    matrix, learner = np.column_stack((points.real, 1000 * points.imag)), learner_of()
    scene = scene_of(numbers(matrix), classes[own][:first_labels].tolist())
    assert hits(learner, run(learner, scene)[1], classes[own]).mean() > best - 0.025


@pytest.mark.parametrize("seed", range(6))
def test_shapes_that_turn_on_the_spot_are_noticed(seed):
    rng, size = np.random.default_rng(seed), 8000
    labels, spoke = rng.integers(2, size=size), rng.integers(5, size=size)
    angle = 2 * np.pi * (spoke + np.arange(size) / 16_000) / 5
    points = 1.5 * labels + 0.8 * rng.random(size) * np.exp(1j * angle)
    matrix = np.c_[points.real, points.imag] + rng.normal(0, 0.03, (size, 2))
    learner = learner_of()
    run(learner, scene_of(numbers(matrix), labels[:300].tolist()))
    assert learner.predictor.model.state()["tracking.mode"] == state.ANSWERING


def test_heavy_tails_that_stand_still_are_left_to_the_network():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=20_000)
    matrix = rng.standard_t(2, size=(20_000, 3)) + 4 * labels[:, None]
    learner = learner_of()
    run(learner, scene_of(numbers(matrix), labels[:200].tolist()))
    assert learner.predictor.model.state()["tracking.mode"] == state.FOLLOWING


def test_a_class_that_becomes_rare_does_not_take_half_of_another():
    rng = np.random.default_rng(0)
    labels = (rng.random(12_000) < np.where(np.arange(12_000) < 3000, 0.5, 0.05)).astype(int)
    matrix = rng.normal(size=(12_000, 2)) + labels[:, None] * [5, 0]
    learner = learner_of()
    _, probabilities = run(learner, scene_of(numbers(matrix), labels[:200].tolist()))
    assert hits(learner, probabilities, labels)[-6000:].mean() > 0.97


@pytest.mark.parametrize(
    ("size", "cut", "mode"), [(400, 230, state.FOLLOWING), (3000, 2000, state.ANSWERING)]
)
def test_a_model_that_is_stored_while_it_tracks_goes_on_exactly(size, cut, mode):
    matrix, labels = marching_classes(size)
    learner = learner_of()
    run(learner, scene_of(numbers(matrix[:cut]), labels[:200].tolist()))
    assert learner.predictor.model.state()["tracking.mode"] == mode
    restored = Predictor.restored(learner.predictor.header(), learner.predictor.state())
    learners = [type(learner)(each, learner.join.limits) for each in (learner.predictor, restored)]
    rest = scene_of(numbers(matrix[cut:]), [])
    np.testing.assert_array_equal(run(learners[0], rest)[1], run(learners[1], rest, batch=7)[1])
    assert_same_state(*(each.predictor.state() for each in learners))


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

    monkeypatch.setattr("latelearn.models.skipe_rnn.base.start_tracker", start)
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
