"""Members that have earned no weight sleep, and wake when they are needed."""

import numpy as np

from latelearn.training.learner import Learner
from tests.models.test_panel import OWN, boxes, hits, normal, panel_of
from tests.streams import assert_same_state

ROWS = 6000
X = normal(4 * ROWS, 6)
PLANE = X @ np.arange(1, 7) > 0


def hits_between(learner, labels, first, stop, batch=None):
    return hits(learner, X[first:stop], labels[first:stop], first=first, batch=batch)


def asleep(learner):
    idle = learner.predictor.model.state()["mixture.idle"]
    return {name for name, labels in zip(OWN, idle, strict=True) if labels > 2000}


def test_a_member_with_no_weight_trains_on_few_rows_and_keeps_its_record():
    learner, labels, changes = panel_of(), boxes(X), 0
    hits_between(learner, labels, 0, ROWS)
    assert "linear" in asleep(learner)
    assert "forest" not in asleep(learner)
    accuracy = learner.report().internals.members["linear"].accuracy
    for row in range(ROWS, ROWS + 130):
        before = learner.predictor.model.state()["linear.weights"]
        hits_between(learner, labels, row, row + 1)
        changes += (before != learner.predictor.model.state()["linear.weights"]).any()
    assert changes == 10
    assert hits_between(learner, labels, ROWS + 130, 2 * ROWS).mean() > 0.98
    assert abs(learner.report().internals.members["linear"].accuracy - accuracy) < 0.03


def test_a_sudden_change_wakes_every_member():
    learner = panel_of()
    hits_between(learner, PLANE, 0, ROWS)
    assert "forest" in asleep(learner)
    hits_between(learner, boxes(X), ROWS, ROWS + 100)
    assert not asleep(learner)
    assert hits_between(learner, boxes(X), ROWS + 100, 2 * ROWS)[-2000:].mean() > 0.98
    assert learner.report().internals.members["forest"].weight > 0.5


def test_a_member_that_is_woken_in_vain_soon_sleeps_again():
    learner = panel_of()
    hits_between(learner, PLANE, 0, ROWS)
    hits_between(learner, ~PLANE, ROWS, ROWS + 20)
    assert not asleep(learner)
    hits_between(learner, PLANE, ROWS + 20, ROWS + 600)
    assert "forest" in asleep(learner)


def test_a_member_earns_its_way_back_through_a_slow_change():
    progress = np.clip(np.arange(len(X)) / ROWS - 1, 0, 2) / 2
    learner, score = panel_of(["linear", "forest"]), X @ np.arange(1, 7) / 10
    labels = (1 - progress) * score + progress * (2 * boxes(X) - 1) > 0
    hits_between(learner, labels, 0, ROWS)
    assert learner.predictor.model.state()["mixture.idle"][1] > 2000
    assert hits_between(learner, labels, ROWS, len(X))[-2000:].mean() > 0.97


def test_sleep_survives_a_restart_and_depends_on_no_batch():
    learner = panel_of()
    hits_between(learner, PLANE, 0, ROWS)
    restored = Learner.restored(learner.header(), learner.state(), {1: [learner.export()]})
    assert asleep(restored) == asleep(learner) != set()
    hits_between(learner, PLANE, ROWS, ROWS + 500)
    hits_between(restored, PLANE, ROWS, ROWS + 500, batch=7)
    assert_same_state(learner.predictor.state(), restored.predictor.state())
