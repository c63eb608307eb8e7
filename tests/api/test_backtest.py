import doctest
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import MISSING, fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_type_hints

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient

from latelearn import LatelearnError, backtest, load
from latelearn.api import backtesting
from latelearn.backtesting.settings import Settings
from latelearn.cli import app
from latelearn.cli.evaluate import evaluate
from tests.backtesting.orders import DAY, orders, two_tables

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """What `evaluate` writes for the sorted file."""
    folder = tmp_path_factory.mktemp("evaluated")
    orders().to_csv(folder / "orders.csv", index=False)
    flags = (
        "--id=id",
        "--baseline=old",
        "--entity=shop",
        "--max-age=2d",
        "--threshold=0.3",
        "--json",
    )
    files = [f"--{flag}={folder / flag}" for flag in ("predictions", "save", "examples")]
    with (folder / "json").open("w") as out, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr("logging.basicConfig", lambda **_: None)
        app(["evaluate", str(folder / "orders.csv"), *flags, *files], result_action="return_value")
    return folder


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_shuffled_frames_give_what_the_command_gives_for_the_sorted_file(
    command, convert, tmp_path
):
    frame = orders()
    frame[["time", "label_time"]] = frame[["time", "label_time"]].apply(
        pd.to_datetime, unit="s", utc=True
    )
    frame["time"] = frame.time.dt.tz_convert("Asia/Tokyo")
    rows, labels = map(convert, two_tables(frame.astype({"shop": "category"})))
    settings = {"entity": ["shop"], "max_age": timedelta(days=2), "threshold": np.float64(0.3)}
    result = backtest(rows, labels, id="id", time="time", baseline="old", **settings)

    assert type(result.predictions) is type(result.examples) is type(rows)
    records = map(json.loads, (command / "predictions").read_text().splitlines())
    assert pa.table(result.predictions).to_pylist() == [
        {
            "id": record["id"],
            "prediction": record["prediction"],
            "probability": record["probabilities"].get("1", 0) if record["probabilities"] else None,
        }
        for record in records
    ]
    printed = json.loads((command / "json").read_text())
    assert result.scores | {"seconds": 0} == printed | {"seconds": 0}
    written = pd.read_parquet(command / "examples")
    pd.testing.assert_frame_equal(pa.table(result.examples).to_pandas(), written, check_dtype=False)
    result.model.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == (command / "save").read_bytes()


def test_every_flag_of_evaluate_is_a_keyword_with_the_same_default():
    groups = get_type_hints(Settings)
    assert set(inspect.signature(evaluate).parameters) == {"data", "json", *groups}
    flags = {each.name: each.default for group in groups.values() for each in fields(group)}
    keywords = {name: each.default for name, each in inspect.signature(backtest).parameters.items()}
    assert keywords == flags | {"rows": None, "progress": True}
    assert MISSING not in flags.values()
    assert all(f"\n{name}\n" in inspect.getdoc(backtest) for name in keywords)


def test_the_docstrings_example_holds():
    assert doctest.testmod(backtesting) == (0, 5)


def test_the_examples_have_each_row_once_with_its_final_label_and_both_times():
    frame = orders(300).assign(id=range(300), tags=[["a", "b"], ["c"], None] * 100)
    frame["size"] = [7, "large", None] * 100
    rows, labels = two_tables(frame)
    correction = frame.loc[[5], labels.columns].assign(label=1 - frame.label[5], label_time=1.8e9)
    labels = pd.concat([labels[labels.id != 9], correction])
    found = backtest(pd.concat([rows, rows[:4]]).set_index("id"), labels, baseline="old").examples

    frame.loc[5, ["label", "label_time"]] = 1 - frame.label[5], 1_800_000_000
    frame = frame.assign(size=["7", "large", None] * 100).drop(columns="old")
    frame.loc[9, ["label", "label_time"]] = None
    for name in "time", "label_time":
        frame[name] = pd.to_datetime(frame[name], unit="s", utc=True).dt.as_unit("us")
    assert list(found) == ["id", "time", "label", "label_time", "shop", "size", "tags", "x"]
    pd.testing.assert_frame_equal(found, frame[found.columns], check_dtype=False)
    assert found.id.dtype == np.int64


def test_a_row_with_no_label_is_a_negative_in_the_examples_once_its_window_has_closed():
    rows, labels = two_tables(orders(600))
    result = backtest(rows, labels[labels.label == 1], label_on_expiry=0, max_age=DAY)
    found, day = result.examples, timedelta(days=1)
    negatives = found[found.label == 0]
    assert ((negatives.label_time - negatives.time).dt.round("s") == day).all()
    assert negatives.time.max() < found.time[found.label.isna()].min() > found.time.max() - 2 * day
    assert (
        len(negatives)
        == result.scores["scored"]
        - ((found.label == 1) & (found.index < result.scores["scored"])).sum()
    )


def test_labels_that_are_rows_late_have_the_times_of_the_rows_that_they_follow():
    found = backtest("synthetic-sea", limit=100, delay=10).examples
    assert found.time.tolist() == list(range(100))
    assert found.label_time.tolist() == [min(n + 10, 99) for n in range(100)]


def test_a_regression_has_intervals_and_many_classes_have_a_probability_each():
    frame = orders(300).drop(columns="id")
    numbers = backtest(
        frame.drop(columns="label"), label="old", task="regression"
    ).predictions.dropna()
    assert (numbers.low <= numbers.prediction).all() & (numbers.prediction <= numbers.high).all()
    chances = backtest(frame, label="shop").predictions.dropna().filter(like="probability_s")
    assert chances.shape[1] == 8
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)


def test_pythons_values_stand_for_the_flags_texts():
    frame, day = orders(300), datetime(2023, 11, 16, tzinfo=UTC)
    texts = {"skip_labels": "2023-11-16..2023-11-16T12:00", "option": "units=7", "ignore": "id,old"}
    values = {"skip_labels": (day, day + timedelta(hours=12)), "option": {"units": 7}}
    first = backtest(frame, model="odl", **texts)
    assert first.scores["labels_skipped"]
    second = backtest(frame, model="odl", **values, ignore=frame.columns[[0, 4]])
    pd.testing.assert_frame_equal(first.predictions, second.predictions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": None}, "or a --stream"),
        ({"rows": [1, 2]}, "not a list"),
        ({"rows": orders(30)[:0]}, "rows: it has no rows"),
        ({"rows": orders(30).assign(x=np.inf)}, "rows, row 1: the value of 'x' is infinite"),
        ({"rows": orders(30).rename(columns={"old": "x"})}, "x"),
        ({"labels": "nowhere.csv"}, "there is no file 'nowhere.csv'"),
        ({"time": "tim"}, "did you mean 'time'"),
        ({"threshold": "high"}, "wrong threshold"),
        ({"task": "ranking"}, "wrong task"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(LatelearnError, match=message):
        backtest(**{"rows": orders(30)} | arguments)


def test_it_shows_progress_and_stops_when_it_is_interrupted(capsys, monkeypatch):
    monkeypatch.setattr("latelearn.backtesting.watching._QUIET_SECONDS", 0)
    backtest("synthetic-sea", limit=10)  # so that nothing is left to load
    capsys.readouterr()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        backtest("synthetic-sea", limit=10**9)
    signal.signal(signal.SIGINT, handler)
    assert "Learning" in capsys.readouterr().err


def test_warnings_reach_a_script_that_has_set_up_no_logging_and_the_result(tmp_path):
    script = (
        "import latelearn.backtesting.run, latelearn\n"
        "print(*latelearn.backtest('synthetic-sea', limit=50, entity='crad').warnings)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("'crad'") == done.stderr.count("'crad'") == 1


def test_the_example_notebook_goes_from_two_tables_to_a_saved_model(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "backtest.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "The model is better than the baseline" in shown
    assert "<svg" in (tmp_path / "payments.html").read_text("utf-8")
    assert 0 < load(tmp_path / "payments.model").predict_proba_one({"amount": 20.0})[1] < 0.5
