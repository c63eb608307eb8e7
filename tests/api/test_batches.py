"""The loop that a notebook writes: predict a day's rows, and learn those whose labels have come."""

import numpy as np
import pandas as pd
import pytest

from latelearn import LatelearnError, Panel, PanelRegressor, backtest, load
from tests.backtesting.orders import DAY, orders


def days_of(frame):
    return [day for _, day in frame.groupby(frame.time // DAY)]


@pytest.fixture(scope="module")
def frame():
    """Labels come at the end of the second day after their rows."""
    own = orders(900).drop(columns=["id", "old", "label_time"])
    own["time"] = own.time + own.index / 8
    ends = own.groupby(own.time // DAY).time.max()
    return own.assign(label_time=(own.time // DAY + 2).map(ends))


def loop(model, frame, predict):
    days, answers = days_of(frame), []
    for number, day in enumerate(days):
        answers.append(predict(day[["time", "x", "shop"]]))
        if number >= 2:
            model.learn_many(days[number - 2][["shop", "x", "time"]], days[number - 2].label)
    return answers


def test_with_entities_it_gives_the_probabilities_of_a_backtest(frame):
    model = Panel(entity="shop", time="time")

    def predict(rows):
        flags = model.predict_many(rows)  # so each batch is asked for twice
        return model.predict_proba_many(rows)[:, model.classes.index(1)] if model.classes else flags

    found = np.concatenate(loop(model, frame, predict)).astype(float)
    expected = backtest(frame, model="panel", entity="shop").predictions.probability
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert expected.count() > 600


def test_a_regressor_does_likewise_and_its_intervals_count_no_row_twice(frame):
    frame = frame.assign(label=frame.label * 9 + frame.index % 4)
    model = PanelRegressor(entity="shop", time="time")

    def predict(rows):
        return np.column_stack((model.predict_interval_many(rows), model.predict_many(rows)))

    expected = backtest(frame, task="regression", entity="shop").predictions
    found = np.concatenate(loop(model, frame, predict))
    np.testing.assert_allclose(found, expected[["low", "high", "prediction"]], rtol=1e-6)


def test_the_last_batch_follows_a_new_threshold_and_is_the_callers_to_change(frame):
    model, rows = Panel(entity="shop"), frame[["x", "shop"]]
    model.learn_many(rows[:600], frame.label[:600])
    model.predict_proba_many(rows[600:])[:] = 0
    chances = model.predict_proba_many(rows[600:])[:, model.classes.index(1)]
    for model.threshold in 0.2, 0.8:
        assert (model.predict_many(rows[600:]) == (chances > model.threshold)).all()
    assert 0 < (chances > 0.8).sum() < (chances > 0.2).sum()


def test_batches_change_nothing_if_that_is_asked_for(frame, tmp_path):
    model, rows = Panel(entity="shop", learn_during_predict=False), frame[["x", "shop"]]
    model.learn_many(rows[:600], frame.label[:600])
    model.save(tmp_path / "before")
    model.predict_many(rows[600:])
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_loop_that_would_mislead_is_told_what_to_call(frame, tmp_path, caplog):
    rows = frame[["time", "x", "shop"]]
    model = Panel(entity="shop", time="time")
    with pytest.raises(
        LatelearnError, match=r"sort the rows by 'time', or call latelearn\.backtest"
    ):
        model.predict_many(rows[::-1])
    for row, label in zip(rows[:150].to_dict("records"), frame.label, strict=False):
        model.predict_one(row)
        model.learn_one(row, label)
    assert not caplog.text
    for row in rows[150:400].to_dict("records"):
        model.predict_one(row)
    assert caplog.text.count("set learn_during_predict=True") == 1
    model.save(tmp_path / "model")
    load(tmp_path / "model").predict_many(rows[400:])
    assert "name the rows' times in model.time" in caplog.text


def test_a_backtests_model_goes_on_from_where_it_ended(frame):
    settings = {"model": "panel", "entity": "shop"}
    early = frame.assign(label=frame.label.where(frame.label_time <= frame.time[799]))
    early["label_time"] = early.label_time.where(early.label.notna())
    model = backtest(early[:800], **settings).model
    found = model.predict_proba_many(frame[["time", "x", "shop"]][800:])[:, model.classes.index(1)]
    expected = backtest(early, **settings).predictions.probability[800:]
    pd.testing.assert_series_equal(
        pd.Series(found, expected.index), expected, check_names=False, check_dtype=False, atol=1e-6
    )
    assert model.predict_one({"x": 3, "shop": "s1"}) == 1
