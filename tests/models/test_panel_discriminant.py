"""What the panel's discriminant promises."""

from itertools import pairwise

import numpy as np
import pytest

from latelearn.errors import StateError
from latelearn.predicting.predictor import Predictor
from tests.models.test_panel_stack import SECOND, Stream, numbers, panel_of
from tests.streams import assert_same_state

ALONE, WITH = ["discriminant"], [*SECOND, "discriminant"]


def sensors(random, labels, width=12):
    """Each class has its own pattern of readings, under a gain that varies far more."""
    pattern = random.normal(0, 0.15, (labels.max() + 1, width))
    gain = random.normal(0, 1, (len(labels), 1))
    return np.exp(pattern[labels] + gain + random.normal(0, 0.08, (len(labels), width)))


def in_runs(random, classes, runs, length=80):
    return np.repeat(np.r_[:classes, random.integers(classes, size=runs - classes)], length)


def probabilities(members, matrix, labels, delay=0):
    predictor = panel_of(members)
    stream = Stream(predictor, numbers(matrix), labels, delay)
    stream.take(predictor)
    return stream.table.probabilities


def accuracy(members, matrix, labels, rows=slice(-1000, None), delay=0):
    return (probabilities(members, matrix, labels, delay).argmax(axis=1) == labels)[rows].mean()


@pytest.mark.parametrize("delay", [50, 500])
def test_classes_that_come_in_runs_are_told_apart_under_a_common_gain(random, delay):
    labels = in_runs(random, 5, 40)
    matrix, rows = sensors(random, labels), np.arange(1500, len(labels))
    without, given = (probabilities(each, matrix, labels, delay) for each in (SECOND, WITH))
    assert (given.argmax(axis=1) == labels)[rows].mean() > 0.97
    assert (
        np.log(given[rows, labels[rows]]).mean() > 0.5 * np.log(without[rows, labels[rows]]).mean()
    )


def test_it_gets_little_of_the_trees_share_where_no_straight_line_parts_the_classes(random):
    labels, predictor = in_runs(random, 3, 60), panel_of(WITH)
    points = (1 + labels) * np.exp(2j * np.pi * random.random(len(labels)))
    Stream(predictor, numbers(np.c_[points.real, points.imag]), labels, 500).take(predictor)
    members = predictor.model.internals(predictor.schema).members
    assert members["boosted"].weight > 10 * members["discriminant"].weight


def test_a_third_class_is_known_before_the_next_fit(random):
    labels = np.r_[0, 1, random.integers(2, size=1500), [2] * 60]
    assert accuracy(WITH, sensors(random, labels), labels, slice(-50, None)) > 0.9


def test_more_classes_than_the_trees_take_are_learnt(random):
    labels = np.r_[:50, random.integers(50, size=3000)]
    assert accuracy(WITH, sensors(random, labels, 30), labels) > 0.97


def test_with_two_classes_it_changes_nothing_beside_the_trees_and_answers_alone(random):
    labels = np.r_[0, 1, random.integers(2, size=4500)]
    matrix, predictor = sensors(random, labels), panel_of(WITH)
    given = Stream(predictor, numbers(matrix), labels).take(predictor)
    np.testing.assert_allclose(given, probabilities(SECOND, matrix, labels)[:, 1], atol=1e-6)
    assert list(predictor.model.internals(predictor.schema).members) == list(SECOND)
    assert accuracy(ALONE, matrix, labels) > 0.97


def wild(matrix, random):
    matrix[[2, 700], 0] = 999_999, -1e100


def gaps(matrix, random):
    matrix[random.random(len(matrix)) < 0.5, 0] = np.nan
    matrix[:1500, 1] = matrix[1500:, 2] = np.nan


def repeats(matrix, random):
    matrix[:, 0], matrix[:, 1], matrix[:, 2] = matrix[:, 3], 7.0, 1.7e9 + np.arange(len(matrix))


def units(matrix, random):
    matrix *= np.resize([1e-20, -1, 1e20], matrix.shape[1])


@pytest.mark.parametrize("accident", [wild, gaps, repeats, units])
def test_accidents_cost_little(random, accident):
    labels = np.r_[:4, random.integers(4, size=3000)]
    accident(matrix := sensors(random, labels, 20), random)
    assert accuracy(ALONE, matrix, labels) > 0.97


def test_a_number_that_gives_the_class_away_is_used():
    labels = np.arange(1500) % 3
    assert accuracy(ALONE, labels[:, None] * 1.0, labels) == 1


def test_its_means_follow_a_drift_between_fits(random):
    labels = np.r_[:3, random.integers(3, size=30_000)]
    level = labels + np.linspace(0, 3, len(labels)) + random.normal(0, 0.1, len(labels))
    assert accuracy(ALONE, level[:, None], labels) > 0.97


@pytest.mark.parametrize("members", [ALONE, WITH])
def test_a_model_restored_at_any_point_goes_on_exactly(random, members):
    labels = in_runs(random, 4, 10, 70)
    data, whole, cut = (numbers(sensors(random, labels)), labels), *map(panel_of, [members] * 2)
    expected, stream = Stream(whole, *data, delay=9), Stream(cut, *data, delay=9)
    for first, stop in pairwise([*range(0, 1400, 47), 1400]):
        for predictor, own in (whole, expected), (cut, stream):
            own.take(predictor, slice(first, stop))
            if first == 470:  # while a fit is under way
                predictor.model.forget(np.array([0], np.int32))
        cut = Predictor.restored(cut.header(), cut.state())
    np.testing.assert_array_equal(stream.table.probabilities, expected.table.probabilities)
    assert_same_state(cut.model.state(), whole.model.state())


@pytest.mark.parametrize("name", ["discriminant.means", "stack.shares"])
def test_stored_arrays_of_another_size_are_refused(random, name):
    labels, predictor = np.arange(400) % 3, panel_of(WITH)
    Stream(predictor, numbers(sensors(random, labels)), labels).take(predictor)
    state, name = predictor.state(), f"model.{name}"
    with pytest.raises(StateError, match="do not fit"):
        Predictor.restored(predictor.header(), state | {name: state[name][:-1]})
