import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latelearn.records.decoder import Decoder
from latelearn.records.events import MAX_RECORD_BYTES
from latelearn.records.shape import RecordShape
from tests.kafka.driver import NOW, Driver, label, record, row

OURS = Decoder(RecordShape())


def nested(depth):
    return b'{"id":"a","features":' + b'{"a":' * depth + b"1" + b"}" * depth + b"}"


BAD_ROWS = {
    "not_json": [
        *(None, b"", b"hello", b'{"id":"a","features":{', b'{"id":"\xff","features":{}}'),
        b'{"id":"\\ud800","features":{"x":NaN}}',
        b'{"id":"a","features":{}} {}',
    ],
    "wrong_shape": [
        *([], 7, b"null", {"id": "a"}, {"id": "a", "features": [1]}),
        *({"id": 1.5, "features": {}}, {"id": True, "features": {}}, row("a", 0, x=[1])),
        *(row("a", "noon", x=1), row("a", True, x=1)),
    ],
    "no_id": [{"features": {}}, {"id": "", "features": {}}],
    "infinite_value": [
        *(row("a", 0, x=float("inf")), row("a", float("-inf"), x=1), row("a", 0, x=10**400)),
        b'{"id":"a","features":{"x":1e999}}',
        b'{"id":"a","features":{"y":NaN,"x":-1e999}}',
    ],
    "future_time": [row("a", NOW + 3601), row("a", NOW * 1000)],
    "too_large": [
        *(row("a", 0, x="x" * MAX_RECORD_BYTES), row("a" * 257, 0), row("a", 0, **{"x" * 257: 1})),
    ],
    "too_deep": [nested(17), nested(50_000), b'{"id":"a","features":{},"x":' + b"[" * 100_000],
}


@pytest.mark.parametrize(
    ("reason", "value"),
    [pytest.param(r, v, id=f"{r}-{i}") for r, bad in BAD_ROWS.items() for i, v in enumerate(bad)],
)
def test_a_bad_row_is_rejected_with_its_reason_and_its_neighbours_are_unharmed(reason, value):
    records = [record(row("before", 1)), record(value), record(row("after", 2))]
    rows, kept, rejected = OURS.rows(records)
    assert (rows.ids, rows.features.to_dicts()) == (["before", "after"], [{"n": 1}, {"n": 2}])
    assert kept == [records[0], records[2]]
    assert [(r.record, r.error.reason) for r in rejected] == [(records[1], reason)]


@pytest.mark.parametrize("value", [None, 1.5, [1], {}, "x" * 257, 2**64])
def test_a_label_must_be_a_short_string_an_integer_or_a_boolean(value):
    assert len(OURS.labels([record(label("a", 0, value))]).rejected) == 1


def test_id_and_time_default_to_the_key_and_the_timestamp():
    rows = OURS.rows([record({"features": {}, "other": [1]}, b"k"), record(row(17, 5), b"k")]).batch
    assert (rows.ids, rows.times.tolist()) == (["k", "17"], [NOW, 5])


def test_null_and_a_bare_nan_are_absent_but_the_text_nan_is_not():
    rows = OURS.rows([record(row("a", 0, x=float("nan"), y=None, z="NaN", on=True))]).batch
    assert rows.features.to_dicts() == [{"on": 1.0, "z": "NaN"}]


def test_zero_and_false_are_labels_and_score_false_is_kept():
    values = [
        label("a", 0, 0),
        label(5, 0, False) | {"score": False},
        label("c", 0) | {"score": False},
    ]
    labels = OURS.labels([record(value) for value in values]).batch
    assert json.dumps(labels.values) == '[0, false, "up"]'
    assert labels.scored.tolist() == [True, False, False]


def test_a_flat_record_gives_neither_its_id_nor_its_time_nor_its_label_as_features():
    shape = RecordShape(
        id_field="order.id",
        features_field=".",
        time_field="at",
        label_field="outcome.fraud",
        label_id_field="ref",
        time_unit="ms",
        ignore_field=("items",),
    )
    flat = {"order": {"id": 7, "sum": 3}, "at": 1500, "items": [1], "outcome": {"fraud": True}}
    rows = Decoder(shape).rows([record(flat)]).batch
    assert (rows.ids, rows.times.tolist()) == (["7"], [1.5])
    assert rows.features.to_dicts() == [{"order.sum": 3}]
    theirs = {
        "ref": 7,
        "at": "1970-01-01T01:00:02+01:00",
        "outcome": {"fraud": True},
        "score": False,
    }
    labels = Decoder(shape).labels([record(theirs)]).batch
    assert (labels.ids, labels.times.tolist(), labels.values) == (["7"], [2], [True])
    assert labels.scored.tolist() == [True]


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)
fields = st.sampled_from(["id", "features", "label", "time", "score"])


@given(st.lists(st.binary(max_size=20) | st.dictionaries(fields, json_values), max_size=8))
def test_any_record_is_either_kept_or_rejected(values):
    records = [record(value, b"key") for value in values]
    for batch, kept, rejected in (OURS.rows(records), OURS.labels(records)):
        assert len(batch) == len(kept) == len(records) - len(rejected)


def test_predictions_are_null_at_first_then_keep_the_type_of_the_label(recorder):
    rows = [row("a\n", 1), row("b", 3), row("c", 5)]
    assert Driver().poll(rows, [label("a\n", 2, False), label("b", 4, 7)]) == [
        {"id": "a\n", "prediction": None, "probabilities": {}, "model": "skipe-rnn"},
        {"id": "b", "prediction": False, "probabilities": {"false": 1}, "model": "skipe-rnn"},
        {"id": "c", "prediction": 7, "probabilities": {"false": 0, "7": 1}, "model": "skipe-rnn"},
    ]


names = st.sampled_from(["x", "y", "é", "", 'a"b'])
usual = st.fixed_dictionaries(
    {
        "features": st.dictionaries(names, st.floats(-9, 9) | st.booleans() | st.none()),
        "label": st.integers(0, 2) | st.booleans() | st.just("up"),
    },
    optional={"id": st.just("a"), "time": st.floats(0, NOW), "score": st.booleans()},
)
unusual = st.sampled_from([v for bad in BAD_ROWS.values() for v in bad] + [row(1, 0, x="1.5")])
keys = st.sampled_from([b"k"] * 9 + [None, b"", b"\xff", b"k" * 300, b"k" * 2000])


@given(st.lists(st.lists(st.tuples(usual | usual | unusual, keys), min_size=1, max_size=3)))
def test_a_batch_read_at_once_is_the_batch_read_record_by_record(batches):
    fast, general = Decoder(RecordShape()), Decoder(RecordShape())
    fast.rows([record({"id": "a", "features": {"x": 1, "y": 2, "é": 3, "": 4}})])
    for batch in batches:
        records = [record(*pair) for pair in batch]
        for read, one_by_one, content, field in (
            (fast.rows, general.row_events, lambda rows: rows.features.to_dicts(), "features"),
            (fast.labels, general.label_events, lambda labels: labels.values, "label"),
        ):
            found, (events, kept, _) = read(records), one_by_one(records)
            assert found.records == kept
            assert found.batch.ids == [event.id for event in events]
            assert found.batch.times.tolist() == [event.time for event in events]
            expected = [getattr(event, field) for event in events]
            if field == "features":
                expected = [{k: v for k, v in row.items() if v is not None} for row in expected]
            assert content(found.batch) == expected


def test_numeric_rows_take_the_fast_path_once_their_names_are_known(monkeypatch):
    decoder = Decoder(RecordShape())
    decoder.rows([record(row("a", 0, x=1)), record(row("b", 0, y=1))])
    monkeypatch.delattr(Decoder, "_events")
    records = [record(row("c", 0, y=True, x=0.1)), record({"features": {"x": None}}, b"d")]
    assert decoder.rows(records).batch.features.to_dicts() == [{"x": 0.1, "y": 1}, {}]
    assert decoder.labels([record(label("c", 0, 0))]).batch.values == [0]


@pytest.mark.parametrize("odd", ['"', "\\", "\n", "", "é", "field1"])
def test_any_text_can_be_a_class(recorder, odd):
    answers = Driver().poll([row("a", 1), row("b", 3)], [label("a", 2, odd)])
    assert (answers[1]["prediction"], answers[1]["probabilities"]) == (odd, {odd: 1})
