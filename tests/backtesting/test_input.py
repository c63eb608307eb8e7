"""Rows in any order, labels in a file of their own, and which label stands in the end."""

import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import pytest

from latelearn import LatelearnError
from tests.backtesting.orders import DAY, HOUR, orders, two_tables

ID = "--id", "id"


def accuracy(records, truths):
    """From each id's first answer."""
    answers = {record["id"]: record["prediction"] for record in reversed(records)}
    return pytest.approx(np.mean([answers[id_] == label for id_, label in truths.items()]))


@pytest.mark.parametrize(
    "flags", [(), ("--delay", 20, "--limit", 900), ("--entity", "shop")], ids=str
)
def test_shuffled_files_give_the_predictions_of_the_sorted_one(evaluated, flags):
    frame = orders()
    _, expected = evaluated(frame, *ID, *flags)
    assert [record["id"] for record in expected] == frame.id.tolist()[: len(expected)]
    assert evaluated(frame.sample(frac=1, random_state=0), *ID, *flags)[1] == expected
    rows, labels = two_tables(frame)
    assert evaluated(rows, "--labels", labels, *flags)[1] == expected


def test_rows_of_one_time_have_one_order_whatever_their_ids(evaluated):
    frame = orders(600).assign(id=[str(uuid.UUID(int=n * 7**44 % 2**128)) for n in range(600)])
    assert evaluated(frame[::-1], *ID)[1] == evaluated(frame, *ID)[1]


def test_with_no_ids_a_sorted_file_keeps_its_order_and_any_shuffle_has_one(evaluated):
    frame = orders(600).drop(columns="id")
    assert [record["id"] for record in evaluated(frame)[1]] == list(map(str, range(600)))
    results = []
    for seed in 0, 1:
        shuffled = frame.sample(frac=1, random_state=seed)
        records = evaluated(shuffled)[1]
        results.append([(shuffled.index[int(r["id"])], r["probabilities"]) for r in records])
    assert results[0] == results[1]
    assert frame.time[[place for place, _ in results[0]]].is_monotonic_increasing


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_every_kind_of_value_survives_the_sorting(evaluated, tmp_path, suffix):
    frame = orders(400).assign(
        label=lambda f: np.where(f.label, "sent back", "kept"),
        born=lambda f: pd.to_datetime(f.time - f.index * 9 * DAY, unit="s").astype(str),
        tags=lambda f: [["new", "é\0"][: n % 3] for n in f.index],
        size=lambda f: np.where(f.index % 2, "large", f.index.astype(str)),
        due=lambda f: f.time + 5 * HOUR,
    )
    for name, table in zip(("both", "rows", "labels"), (frame, *two_tables(frame)), strict=True):
        if suffix == "parquet":
            table.to_parquet(tmp_path / name)
        else:
            table.to_json(tmp_path / name, orient="records", lines=True)
    _, expected = evaluated(tmp_path / "both", *ID, "--due", "due")
    assert (
        evaluated(tmp_path / "rows", "--labels", tmp_path / "labels", "--due", "due")[1] == expected
    )


def test_what_is_amiss_in_two_tables_is_counted(evaluated):
    frame = orders(600)
    frame.loc[200:206, "label_time"] = frame.time - DAY
    rows, labels = two_tables(frame)
    labels = labels[~labels.id.isin(frame.id[:11])]
    strangers = labels[:5].assign(id=list("abcde"))
    printed, _ = evaluated(pd.concat([rows, rows[:3]]), "--labels", pd.concat([labels, strangers]))
    names = (
        "labels_without_row",
        "rows_without_label",
        "rows_repeated",
        "labels_before_row",
        "scored",
    )
    assert [printed[name] for name in names] == [5, 11, 3, 7, 589]


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_row_is_scored_against_its_last_label_and_a_withdrawal_leaves_none(evaluated, is_joined):
    frame = orders(600)
    corrected = frame[100:200].assign(
        label=lambda f: 1 - f.label, label_time=lambda f: f.label_time + DAY
    )
    withdrawn = frame[150:250].assign(label=np.nan, label_time=lambda f: f.label_time + 2 * DAY)
    restored = frame[240:250].assign(label_time=lambda f: f.label_time + 3 * DAY)
    events = pd.concat([restored, withdrawn, corrected, frame, frame[300:320]])
    if is_joined:
        printed, records = evaluated(events, *ID)
    else:
        printed, records = evaluated(two_tables(frame)[0], "--labels", two_tables(events)[1])
    truths = (
        events.sort_values("label_time").groupby("id").label.agg(lambda own: own.iloc[-1]).dropna()
    )
    assert (printed["scored"], printed["accuracy"]) == (510, accuracy(records, truths))
    assert (printed["labels_withdrawn"], printed["labels_repeated"]) == (100, 20)


def test_in_a_file_with_no_times_the_last_line_of_an_id_has_its_label(evaluated):
    frame = orders(300).drop(columns=["time", "label_time"])
    lines = pd.concat([frame, frame[:200].assign(label=lambda f: 1 - f.label), frame[:50]])
    printed, records = evaluated(lines, *ID)
    assert printed["accuracy"] == accuracy(records, lines.groupby("id").label.last())


def test_an_id_that_is_used_again_much_later_has_a_label_for_each_row(evaluated):
    first, later = orders(300), orders(300, seed=1)
    later[["time", "label_time"]] += 200 * DAY
    rows, labels = two_tables(both := pd.concat([first, later]))
    printed, records = evaluated(rows, "--labels", labels)
    right = np.equal([record["prediction"] for record in records], both.label)
    assert (printed["rows_repeated"], printed["accuracy"]) == (0, pytest.approx(right.mean()))


def test_a_list_of_the_positives_needs_no_column_of_labels(evaluated):
    frame, flags = orders(), ("--label-on-expiry", 0, "--max-age", "1d")
    rows, labels = two_tables(frame)
    returns = labels[labels.label == 1].rename(columns={"label_time": "time"})[["id", "time"]]
    frame.loc[frame.label == 0, ["label", "label_time"]] = None
    printed, records = evaluated(rows, "--labels", returns, "--label-value", 1, *flags)
    expected, same = evaluated(frame, *ID, *flags)
    assert (records, printed["pr_auc"]) == (same, expected["pr_auc"])
    with pytest.raises(LatelearnError, match="give --label-value"):
        evaluated(rows, "--labels", returns)


def test_skipped_labels_are_neither_learnt_nor_scored(evaluated):
    rows, labels = two_tables(orders())
    day = pd.to_datetime(labels.label_time, unit="s").dt.strftime("%F")
    is_bad = day.between("2023-11-20", "2023-11-21")
    printed, records = evaluated(
        rows, "--labels", labels, "--skip-labels", "2023-11-20..2023-11-21"
    )
    assert records == evaluated(rows, "--labels", labels[~is_bad])[1]
    assert 100 < printed["labels_skipped"] == is_bad.sum() == 1500 - printed["scored"]


def test_the_labels_columns_are_no_features_though_the_rows_have_them(evaluated):
    frame = orders(300).rename(columns={"label": "returned"})
    printed, _ = evaluated(frame, "--labels", frame[["id", "label_time", "returned"]])
    assert sorted(printed["readings"]) == ["old", "shop", "x"]


def test_labels_with_no_times_are_said_to_come_at_once(evaluated, caplog):
    rows, labels = two_tables(orders(300))
    evaluated(rows, "--labels", labels.rename(columns={"label_time": "when"}), "--label", "label")
    assert "each is learnt right after its row" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--id", "shop"), r"2\.csv: --id: there is no column 'shop'"),
        (("--skip-labels", "2023-11-20"), "must be FROM..TO"),
        (("--skip-labels", "5..4"), "must be FROM..TO"),
        (("--skip-labels", "soon..later"), "'soon' is neither"),
        (
            ("--label-time", "", "--label", "label", "--skip-labels", "1..2"),
            "needs the labels' times",
        ),
        (("--time", "", "--label-time", "label_time"), "needs --time"),
    ],
)
def test_a_mistake_with_two_tables_is_named(evaluated, flags, message):
    rows, labels = two_tables(orders(30))
    with pytest.raises(LatelearnError, match=message):
        evaluated(rows, "--labels", labels, *flags)


def test_a_sorted_file_loads_no_library_that_it_does_not_need(tmp_path):
    orders(60).to_csv(tmp_path / "a.csv", index=False)
    script = (
        "import sys; from latelearn.cli import app\n"
        "app(['evaluate', 'a.csv', '--id', 'id'], result_action='return_value')\n"
        "heavy = 'duckdb', 'pyarrow', 'narwhals', 'matplotlib', 'jinja2', 'tqdm'\n"
        "assert not set(heavy) & set(sys.modules), set(heavy) & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
