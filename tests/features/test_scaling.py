"""Accidents in the values leave the scaling, and so every model, nearly as it would have been."""

from functools import cache

import numpy as np
import pytest

from latelearn.features import scaling
from latelearn.features.table import Encoded
from latelearn.formats.features import Features
from latelearn.models.registry import MODELS
from tests.features.helpers import accuracy_of
from tests.streams import learner_of, run, scene_of

SIZE = 12_000
NORMAL = np.random.default_rng(0).normal(size=(SIZE, 3))
LABELS = (NORMAL @ [1, 1, 0.5] > 0).tolist()


def outliers(rows, value=999_999):
    return lambda x: np.where(np.isin(np.arange(SIZE), rows), value, x)


def new_unit(factor, offset=0, level=0):
    return lambda x: np.where(np.arange(SIZE) < 3000, x + level, (x + level) * factor + offset)


ACCIDENTS = {
    "outlier first": outliers([0]),
    "outlier later": outliers([2000]),
    "heavy tails": lambda x: np.exp(2 * x),
    "larger unit": new_unit(0.01, level=10),
    "smaller unit": new_unit(1000),
}
MORE_ACCIDENTS = {
    "outlier that ends the first block": outliers([32]),
    "outlier at the limit": outliers([3], 1e100),
    "outliers now and then": outliers(range(1000, SIZE, 500)),
    "Fahrenheit": new_unit(1.8, 32 / 3, level=7),
    "kelvins": new_unit(1, 273),
}


def scaled_after(values, asked):
    scaler, result = scaling.new_scaler(1), np.zeros(len(asked), np.float32)
    for value in values.tolist():
        scaling.observe_target(scaler, value)
    indices, none = np.zeros(len(asked), np.int32), np.zeros(0, np.uint64)
    row = Encoded(np.array([0, len(asked)]), indices, asked.copy(), np.zeros(2, np.int64), none)
    scaling.scale_row(scaler, learner_of("odl").predictor.table_of(row), 0, result)
    return scaler, result


@pytest.mark.parametrize("name", ACCIDENTS | MORE_ACCIDENTS)
def test_scaled_values_are_nearly_those_without_the_accident(name):
    values = (ACCIDENTS | MORE_ACCIDENTS)[name](NORMAL[:, 0])
    errors = scaled_after(values, values[-400:])[1] - NORMAL[-400:, 0]
    assert np.abs(errors).mean() < 0.2


@pytest.mark.parametrize(
    "values",
    [NORMAL[:, 0], np.arange(SIZE) + NORMAL[:, 0], (NORMAL[:, 0] > 2) * (100 + 30 * NORMAL[:, 1])],
    ids=["normal", "drifting", "mostly 0"],
)
def test_ordinary_values_get_their_plain_mean_and_deviation(values):
    scaler, _ = scaled_after(values, values[:1])
    assert (scaler.mean[0], 1 / scaler.scale[0]) == pytest.approx((values.mean(), values.std()))


@pytest.mark.parametrize(
    ("values", "is_heavy"),
    [
        (np.random.default_rng(0).exponential(size=SIZE).round(2), False),
        ((255 * np.random.default_rng(0).beta(0.5, 1.5, SIZE)).round(), False),
        (np.exp(1.5 * NORMAL[:, 0]) * (NORMAL[:, 1] > -1), True),
        (np.sinh(2 * NORMAL[:, 0]), True),
    ],
    ids=["exponential", "dark pixels", "amounts that may be 0", "both sides"],
)
def test_values_that_reach_0_turn_to_logarithms_only_if_their_tails_are_heavy(values, is_heavy):
    assert scaled_after(values, values[:1])[0].is_special[0] == is_heavy


def test_rows_that_wait_in_the_former_unit_are_scaled_as_they_were():
    values = new_unit(100, level=5)(NORMAL[:, 0])
    errors = scaled_after(values[:3500], values[2500:3000])[1] - NORMAL[2500:3000, 0]
    assert np.abs(errors).mean() < 0.1


def test_episodes_at_a_far_level_stay_in_sight():
    values = NORMAL[:, 0] + 20 * (np.arange(SIZE) % 3000 > 2500)
    scaler, (usual, episode) = scaled_after(values, np.array([0.0, 20.0]))
    assert (episode - usual > 2, scaler.restarts[0]) == (True, 2)


def test_a_step_in_a_value_that_is_held_for_many_rows_is_followed():
    days = np.arange(2 * SIZE) // 48 + 1000.0 * (np.arange(2 * SIZE) > 6000)
    scaler, _ = scaled_after(days, days[:1])
    assert (scaler.restarts[0], 1 / scaler.scale[0]) == pytest.approx((0, days.std()), rel=0.05)


def test_early_steps_of_a_value_that_is_held_are_not_taken_for_an_outlier():
    days = np.arange(3000) // 48
    dates = days + 70.0 * (days // 24)  # as numbers such as 960531 and 960601 jump
    assert scaled_after(dates, dates[:1])[0].restarts[0] == 0


@cache
def accuracy(model, accident=None):
    matrix, learner = NORMAL.copy(), learner_of(model)
    matrix[:, 0] = ACCIDENTS[accident](matrix[:, 0]) if accident else matrix[:, 0]
    probabilities = run(learner, scene_of(Features.from_matrix("abc", matrix), LABELS, 100))[1]
    return accuracy_of(learner, probabilities, LABELS, SIZE // 10)


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("model", MODELS)
def test_an_accident_costs_at_most_a_point_and_a_half(model, accident):
    assert accuracy(model, accident) > accuracy(model) - 0.015
