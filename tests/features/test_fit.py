"""Rows that do not fit the model are counted, and named in one warning."""

import numpy as np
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


@pytest.mark.parametrize(("names", "width"), [(100, 1), (1000, 3), (100_000, 5)])
@pytest.mark.parametrize("constant", [{}, {"amount": 1.0}])
def test_sparse_rows_fit(caplog, names, width, constant):
    bench, random = Bench(), np.random.default_rng(0)
    spelt = [["w", "W"][i % 2] + str(i // 2) for i in range(names)]
    rows = [
        dict.fromkeys(map(spelt.__getitem__, random.integers(names, size=width)), 1.0)
        for _ in range(300)
    ]
    bench.feed([row | constant for row in rows])
    assert (bench.stage.rows_unfit, caplog.messages) == (0, [])
    bench.encode([rows[0] | {"Amount": 1.0}])
    assert bench.stage.rows_unfit == len(constant)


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
