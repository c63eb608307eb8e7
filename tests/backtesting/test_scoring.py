"""`evaluate` prints the scores that anyone can work out from its predictions and the file."""

import sys

import numpy as np
import pandas as pd
import pytest

from latelearn.backtesting.leaks import Leaks
from latelearn.formats.features import Column, Features

DAY = 86_400


def fines(size=3000):
    """Those who pay do so within days. The others are given up after a year."""
    rng = np.random.default_rng(0)
    time, x = 1.6e9 + np.arange(size) * DAY / 4, rng.normal(size=size)
    label = (x + rng.normal(size=size) > 0).astype(int)
    delay = np.where(label, rng.integers(1, 9, size), 365) * DAY
    return pd.DataFrame({"x": x, "time": time, "label_time": time + delay, "label": label})


@pytest.mark.parametrize(
    "flags", [[], ["--max-age", "30d"], ["--settle-after", "90d"], ["--max-waiting", "50"]], ids=str
)
def test_every_answered_row_with_a_label_in_the_file_is_scored(evaluated, flags):
    frame = fines()
    printed, records = evaluated(frame, "--time", "time", "--label-time", "label_time", *flags)
    pairs = list(zip(records, frame.label, strict=True))
    chances = [r["probabilities"].get(str(y), 0) for r, y in pairs if r["prediction"] is not None]
    assert printed["scored"] == len(frame)
    assert printed["accuracy"] == pytest.approx(np.mean([r["prediction"] == y for r, y in pairs]))
    assert printed["log_loss"] == pytest.approx(-np.log(np.clip(chances, 1e-7, 1)).mean(), rel=1e-5)


@pytest.mark.parametrize(("has_negatives", "scored"), [(True, 3000), (False, 2880)])
def test_with_only_positives_a_row_is_scored_once_its_window_has_closed(
    evaluated, has_negatives, scored
):
    frame = fines()
    if not has_negatives:
        frame.loc[frame.label == 0, ["label", "label_time"]] = None
    flags = "--time", "time", "--label-time", "label_time", "--label-on-expiry", "0"
    printed, _ = evaluated(frame, *flags)
    assert printed["scored"] == pytest.approx(scored, abs=32)
    assert printed["scored"] + printed["rows_in_open_window"] == 3000
    assert printed["positive_share"] == pytest.approx(0.5, abs=0.03)


def test_a_feature_that_alone_gives_the_label_is_named(evaluated):
    frame = fines().drop(columns=["time", "label_time"])
    wrong = np.arange(len(frame)) % 50 == 0
    frame["status"] = np.where(frame.label ^ wrong, "refunded", "open")
    frame["refund"] = np.where(frame.label, frame.index % 90 + 1.5, np.nan)
    frame["number"] = frame.index
    assert evaluated(frame)[0]["leaks"] == ["refund", "status"]


def test_a_row_number_is_no_leak_where_labels_come_in_runs(evaluated):
    frame = pd.DataFrame({"number": range(3000), "label": np.arange(3000) // 40 % 2})
    assert evaluated(frame)[0]["leaks"] == []


def test_a_feature_that_is_a_function_of_a_numeric_label_is_named(evaluated):
    frame = fines()[["x"]].assign(label=lambda f: f.x + np.random.default_rng(1).normal(size=3000))
    frame["tax"] = np.exp(frame.label).round(2)
    assert evaluated(frame, "--task", "regression")[0]["leaks"] == ["tax"]


def test_the_search_for_leaks_does_not_keep_the_ids_of_every_row():
    leaks, size, kept = Leaks(has_classes=True), 1000, []
    before = sys.getallocatedblocks()
    for first in range(0, 300 * size, size):
        columns = [Column("card", f"c{first + i:06}") for i in range(size)]
        each = np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size)
        leaks.add(Features(columns, *each), [0, 1] * (size // 2), np.ones(size, np.bool_))
        kept.append(sys.getallocatedblocks() - before)
    assert max(kept) < 100_000
