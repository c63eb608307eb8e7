"""The same rows give the same features, and so the same predictions, through every door."""

import csv
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from latelearn.api.inputs import labels_of, row_of, rows_of
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.features import Features
from latelearn.formats.shape import RecordShape
from latelearn.formats.values.amounts import amount_in
from latelearn.storage.given import GivenSettings
from latelearn_producers.data import open_data
from latelearn_producers.replay import _objects
from latelearn_producers.settings import Reading
from tests.kafka.driver import record

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
MEANINGS = [
    ("13.44", 13.44),
    ("02134", 2134),
    (" 1,234.5 ", 1234.5),
    ("TRUE", 1),
    ("su\u0308d ", "süd"),
    ("12e45678", "12e45678"),
    ("9E-3459", "9E-3459"),
    ("0.0e-10", 0),
    ("9007199254740993", "9007199254740993"),
    (9007199254740993, "9007199254740993"),
    (1e20, 1e20),
    ("2024-01-31T13:00:00+01:00", NOON),
    ("2024/01/31 12:00", NOON),
    ("2024-01-31 04:00:00.000 -0800", NOON),
    ("Jan 31, 2024 12:00 PM", NOON),
    ("31-JAN-24 12:00:00", NOON),
    ("14:30:00", 52200),
    ("($1,190.48)", -1190.48),
    ("190.48-", -190.48),
    ("-1.000,00 €", -1000),
    ("R$ 5", 5),
    *((code, code) for code in ("R5", "(1)", "5-", "A-12", "$5 off", "May 5", "1.2.3", "{a: 1}")),
    ('{b,"a, c",NULL}', ("a, c", "b")),
    ("{a}", "a"),
    ("{}", None),
    ("9999-12-31", "9999-12-31"),
    ("20240131", 20240131),
    ("['b', 'a']", ("a", "b")),
    (["17", "b", "b", ""], ("17", "b")),
    (["17"], "17"),
    *((absent, None) for absent in ("", "NA", "null", None, [])),
]


def text_of(value):
    return value if isinstance(value, str | None) else json.dumps(value)


def through_files(folder, rows, labels):
    table = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    texts = [{name: text_of(value) for name, value in row.items()} for row in table]
    with (folder / "a.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(texts)
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, table)))
    typed = [row | {"label": label} for row, label in zip(texts, labels, strict=True)]
    pq.write_table(pa.Table.from_pylist(typed), folder / "a.parquet")
    for name in ("a.csv", "a.jsonl", "a.parquet"):
        whole = open_data(folder / name, Reading(decimal="point")).whole()
        yield name, whole.features, whole.labels


def through_topics(rows, labels):
    decoder = Decoder(RecordShape())
    records = [record({"features": row}, b"k") for row in rows]
    read = decoder.labels([record({"label": float(label)}, b"k") for label in labels]).batch.values
    yield "topic", (features := decoder.rows(records).batch.features), read
    yield "one by one", Features.concat([decoder.rows([r]).batch.features for r in records]), read
    flat = Decoder(RecordShape(features_field="."))
    yield "flat", flat.rows([record(row, b"k") for row in rows]).batch.features, read
    for name, written in (
        ("route", decoder.row_events(records).batch),
        ("replay", [{"features": one} for one in _objects(features)]),
    ):
        again = [record(msgspec.json.encode(one), b"k") for one in written]
        yield name, decoder.rows(again).batch.features, read


def through_python(rows, labels):
    read = labels_of(np.array(labels, float), len(rows))
    yield "dicts", rows_of(rows, None), read
    yield "frame", rows_of(pd.DataFrame(rows, dtype=object), None), read


def doors(folder, rows, labels):
    return [
        *through_files(folder, rows, labels),
        *through_topics(rows, labels),
        *through_python(rows, labels),
    ]


def predictions(features, labels, spec=None):
    ids, times = list(map(str, range(len(labels)))), np.arange(len(labels), dtype=np.float64)
    batch = Rows(ids, times, features), Labels(ids, times, labels, np.ones(len(ids), np.bool_))
    learner = GivenSettings(spec=spec or {"name": "skipe-rnn"}).new_learner()
    return learner.apply(*batch, np.tile([False, True], len(ids))).predictions


@pytest.mark.parametrize(("value", "meaning"), MEANINGS, ids=repr)
def test_a_value_means_the_same_at_every_door(tmp_path, value, meaning):
    expected = [{"n": 1} | ({} if meaning is None else {"x": meaning})] * 16
    for door, features, _ in doors(tmp_path, [{"n": 1, "x": value}] * 16, [0, 1] * 8):
        assert features.to_dicts() == expected, door


cells = st.sampled_from([value for value, _ in MEANINGS] + [[1, 2.5]]) | st.floats(-1e3, 1e3)
tables = st.lists(st.tuples(cells, cells, st.integers(0, 2)), min_size=16, max_size=30)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables)
def test_the_same_rows_give_the_same_predictions_through_every_door(tmp_path, table):
    rows, labels = [{"b": b, "a": a} for a, b, _ in table], [label for *_, label in table]
    (_, *first), *others = doors(tmp_path, rows, labels)
    expected = predictions(*first)
    for door, *read in others:
        found = predictions(*read)
        assert repr(found.labels()) == repr(expected.labels()), door
        np.testing.assert_array_equal(found.probabilities, expected.probabilities, door)


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        *((absent, None) for absent in (pd.NA, pd.NaT, np.datetime64("NaT"), Decimal("NaN"))),
        (pd.Timestamp("2024-01-31 21:00", tz="Asia/Tokyo"), NOON),
        (np.datetime64("2024-01-31T12:00:00.000000000"), NOON),
        (date(2024, 1, 31), NOON.replace(hour=0)),
        (time(14, 30), 52200),
        (pd.Timedelta(minutes=2), 120),
        (Decimal("1.50"), 1.5),
        (np.int64(2**60), str(2**60)),
        (np.array(["b", "a"]), ("a", "b")),
        (b"north", "north"),
    ],
    ids=repr,
)
def test_the_types_of_numpy_and_pandas_are_read(value, meaning):
    assert row_of({"x": value}).get("x") == meaning


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *(("($190.48)", -190.48), ("$(190)", -190), ("(190)", -190), ("190-", -190)),
        *(("-$5", -5), ("$-5", -5), ("−3 °C", -3), ("190,48- EUR", -190.48), ("$ -", 0)),
        *(("-1.000,00 €", -1000), ("1.000 €", 1000), ("1 234,5 zł", 1234.5), ("12,- €", 12)),
        *(("CHF 1'234.50", 1234.5), ("Rs. 1,23,456.00", 123456), ("$.75", 0.75), ("$1.809", 1.809)),
        *(("1.250 kg", 1.25), ("12.5%", 12.5), ("5 (about)", 5), ("USD 1,200", 1200)),
        *(("2 to 3", None), ("1 2", None), ("free", None), ("1.2.3", None)),
    ],
)
def test_the_one_number_in_a_text_keeps_its_sign_and_its_thousands(text, number):
    assert amount_in(text) == number


def test_a_text_given_as_a_number_is_read_as_its_amount():
    spec = {"name": "skipe-rnn", "number": ("x",)}
    found, expected = (
        predictions(rows_of([{"x": x} for x in column] * 9, None), [0, 1] * 9, spec).probabilities
        for column in (["(1.000,50 EUR)", "20 EUR"], [-1000.5, 20])
    )
    np.testing.assert_array_equal(found, expected)


def test_decimal_commas_and_amounts_to_predict_read_alike_on_a_topic_and_in_python():
    assert row_of({"a": "190,48", "b": "1.696,84"}) == {"a": 190.48, "b": 1696.84}
    assert labels_of(["$5,428.56", "5.428,56 EUR"], 2, regression=True) == [5428.56] * 2
    decoder = Decoder(RecordShape(decimal="comma"), regression=True)
    for size in (1, 8):
        records = [
            record({"features": {"a": "1.809", "b": {"c": "1,809"}}, "label": "1.809"}, b"k")
        ]
        assert decoder.rows(records * size).batch.features.to_dicts()[0] == {
            "a": 1809,
            "b.c": 1.809,
        }
        assert decoder.labels(records * size).batch.values[0] == 1809


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["f", True, "t", False], ["f", True]),
        (["TRUE", "t", "false", "False"], ["TRUE", "false"]),
        (["f", "m", "t", "T"], ["f", "m", "t", "T"]),
        ([0, 1, "f", "t"], [0, 1, "f", "t"]),
    ],
    ids=repr,
)
def test_the_spellings_of_a_boolean_are_one_class_and_letters_stay_letters(labels, classes):
    assert predictions(rows_of([{"x": 1}] * 8, None), labels * 2).classes == classes


def test_a_frame_may_have_missing_values_of_any_type_and_so_may_its_labels():
    frame = pd.DataFrame({"n": [1, None], "s": ["a", None], "b": [None, True]}).convert_dtypes()
    frame["t"] = pd.to_datetime(["2024-01-31 12:00", None])
    assert rows_of(frame, None).to_dicts() == [{"n": 1, "s": "a", "t": NOON}, {"b": 1}]
    assert labels_of(pd.Series([pd.NA, 1], dtype="Int64"), 2) == [None, 1]


def test_a_frames_long_integers_keep_their_digits_beside_fractions():
    frame = pd.DataFrame({"card": [2**60 + 1], "amount": [0.5]})
    assert rows_of(frame, None).to_dicts() == [{"amount": 0.5, "card": str(2**60 + 1)}]


def test_parquets_own_lists_maps_and_dates_are_read(tmp_path):
    columns = {
        "tags": [["b", "a"], None],
        "place": [[0.5, 2.0], []],
        "counts": pa.array([[("x", 1)], None], pa.map_(pa.string(), pa.int8())),
        "seen": [NOON, None],
        "card": [2**60 + 1, 7],
        "label": [b"up", b"down"],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    whole = open_data(tmp_path / "a.parquet").whole()
    nested = {"tags": ("a", "b"), "place.0": 0.5, "place.1": 2, "counts.x": 1}
    assert whole.features.to_dicts() == [
        nested | {"seen": NOON, "card": str(2**60 + 1)},
        {"card": 7},
    ]
    assert whole.labels == ["up", "down"]
