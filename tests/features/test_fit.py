"""Rows that do not fit the model are counted, and named in one warning."""

import pytest

from latelearn import SkipERNN, load
from tests.features.helpers import Bench

USUAL = {"amount": 1.0, "colour": "red"}


@pytest.fixture
def bench():
    bench = Bench()
    bench.feed([USUAL, USUAL | {"colour": "blue", "coupon_code": 1.0}] * 100)
    return bench


@pytest.mark.parametrize("grow", [True, False])
@pytest.mark.parametrize(
    ("row", "has", "lacks"),
    [
        ({"AMOUNT": 1.0, "colour": "red"}, "number 'AMOUNT'", "number 'amount'"),
        ({"amount": "EUR 1", "colour": "red"}, "text 'amount'", "number 'amount'"),
        ({"amount": 1.0, "paint": "red"}, "text 'paint'", "text 'colour'"),
        (USUAL | {"couponCode": 1.0}, "number 'couponCode'", "number 'coupon_code'"),
    ],
)
def test_a_row_that_does_not_fit(bench, caplog, grow, row, has, lacks):
    bench.encode([USUAL, row, row], grow=grow)
    bench.encode([row], grow=grow)
    assert bench.stage.rows_unfit == 3
    [warning] = caplog.messages
    assert f"has the {has}, which the model does not know, and lacks the {lacks}." in warning


@pytest.mark.parametrize("row", [{}, {"amount": 1.0}, USUAL | {"colour": "teal", "new": 1.0}])
def test_features_may_come_and_go(bench, caplog, row):
    bench.encode([row])
    assert (bench.stage.rows_unfit, caplog.messages) == (0, [])


def test_once_the_new_name_has_been_learnt_its_rows_fit(bench):
    bench.feed([{"AMOUNT": 1.0, "colour": "red"}] * 1000)
    assert bench.stage.rows_unfit == 256 - 200


def test_a_loaded_model_warns_in_python(tmp_path, caplog):
    model = SkipERNN()
    for i in range(100):
        model.learn_one({"amount": i % 2, "age": 3}, i % 2)
    model.save(tmp_path / "model")
    load(tmp_path / "model").predict_one({"AMOUNT": 1, "age": 3})
    assert "'AMOUNT'" in caplog.text
