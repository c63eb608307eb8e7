import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latelearn.formats.decoder import Decoder
from latelearn.formats.events import MAX_RECORD_BYTES
from latelearn.formats.features import Features
from latelearn.formats.shape import RecordShape
from latelearn.formats.wire import Wire
from tests.kafka.driver import NOW, Driver, label, record, row

OURS = Decoder(RecordShape())


def nested(depth):
    return b'{"id":"a","features":' + b'{"a":' * depth + b"1" + b"}" * depth + b"}"


BAD_ROWS = {
    "not_json": [
        *(b"", b"hello", b'{"id":"a","features":{', b'{"id":"\xff","features":{}}'),
        b'{"id":"\\ud800","features":{"x":NaN}}',
        b'{"id":"a","features":{}} {}',
    ],
    "wrong_shape": [
        *([], 7, b"null", {"id": "a"}, {"id": "a", "features": [1]}),
        *({"id": 1.5, "features": {}}, {"id": True, "features": {}}),
        *(row("a", "noon", x=1), row("a", True, x=1)),
    ],
    "no_schema": [b"\0\0\0\0\1\2a"],
    "no_id": [{"features": {}}, {"id": "", "features": {}}],
    "infinite_value": [
        *(row("a", 0, x=float("inf")), row("a", float("-inf"), x=1), row("a", 0, x=10**400)),
        b'{"id":"a","features":{"x":1e999}}',
        b'{"id":"a","features":{"y":NaN,"x":-1e999}}',
    ],
    "future_time": [row("a", NOW + 3601), row("a", (NOW + 3601) * 1000)],
    "too_large": [
        *(row("a", 0, x="x" * MAX_RECORD_BYTES), row("a" * 257, 0), row("a", 0, **{"x" * 2049: 1})),
        row("a", 0, **{f"x{n}": 1 for n in range(10_001)}),
        row("a", 0, x=[0] * 6000, y=list(map(hex, range(6000)))),
        row("a", 0, **{"x" * 2000: [0] * 300}),
        row("a", 0, x=[0] * 10_001),
    ],
    "too_deep": [nested(17), nested(50_000), b'{"id":"a","features":{},"x":' + b"[" * 100_000],
}


@pytest.mark.parametrize(
    ("reason", "value"),
    [pytest.param(r, v, id=f"{r}-{i}") for r, bad in BAD_ROWS.items() for i, v in enumerate(bad)],
)
def test_a_bad_row_is_rejected_with_its_reason_and_its_neighbours_are_unharmed(reason, value):
    records = [record(row("before", 1)), record(value), record(row("after", 2))]
    assert len(OURS.rows(records[1:2] * 6).rejected) == 6  # enough to be read by column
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


def test_null_and_nan_are_absent():
    rows = OURS.rows([record(row("a", 0, x=float("nan"), y=None, z="NaN", on=True))]).batch
    assert rows.features.to_dicts() == [{"on": 1.0}]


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
    same = {"model": "skipe-rnn", "version": 1}
    assert Driver().poll(rows, [label("a\n", 2, False), label("b", 4, 7)]) == [
        {"id": "a\n", "prediction": None, "probabilities": {}, **same},
        {"id": "b", "prediction": False, "probabilities": {"false": 1}, **same},
        {"id": "c", "prediction": 7, "probabilities": {"false": 0, "7": 1}, **same},
    ]


names = st.sampled_from(["x", "y", "é", "", 'a"b', "x.y", "x.0"])
numbers = st.floats(-9, 9) | st.booleans() | st.none()
texts = st.sampled_from(["a", " a", "1.5", "NA", "2024-01-31", "[1]", "9" * 20, 2**60, 1e20])
anything = st.recursive(
    numbers | texts, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=3
)
iso_times = st.sampled_from(["2020-01-31T10:00:00", "2020-01-31 10:00:00.5+02:00", "2020-02-01"])
unusual = st.sampled_from([v for bad in BAD_ROWS.values() for v in bad] + [None])
keys = st.sampled_from([b"k"] * 9 + [None, b"", b"\xff", b"k" * 300, b"k" * 2000, bytes(8)])


def usual(values, times):
    labels = st.integers(0, 2) | st.booleans() | st.sampled_from(["up", 1.0])
    marks = {"score": st.booleans(), "correction": st.booleans(), "due": times}
    marks |= {"unknown": st.booleans(), "weight": values, "baseline": values}
    return st.fixed_dictionaries(
        {"features": st.dictionaries(names, values), "label": labels},
        optional={"id": st.sampled_from(["a", 7]), "time": times, **marks},
    )


def batches_of(values, keys=keys):
    return st.lists(st.tuples(values, keys), min_size=1, max_size=4)


def dues(rows):
    return [None] * len(rows) if rows.due is None else [d if d == d else None for d in rows.due]


@settings(max_examples=150)
@given(
    st.lists(
        batches_of(usual(numbers, st.floats(0, NOW)) | unusual)
        | batches_of(usual(anything, iso_times), st.just(b"k"))
        | batches_of(usual(texts, st.sampled_from([1e9, 1e12, "1000000000000"])), st.just(b"k")),
        max_size=3,
    )
)
def test_a_batch_read_at_once_is_the_batch_read_record_by_record(batches):
    fast, general = Decoder(RecordShape()), Decoder(RecordShape())
    for batch in batches * 2:  # the second time, their keys are known
        records = [record(*pair) for pair in batch * 16]
        (rows, kept, _), (events, expected, _) = fast.rows(records), general.row_events(records)
        assert kept == expected
        assert list(zip(rows.ids, rows.times, dues(rows), strict=True)) == [
            (event.id, event.time, event.due) for event in events
        ]
        weights = [1] * len(rows) if rows.weights is None else rows.weights.tolist()
        assert weights == [1 if event.weight is None else event.weight for event in events]
        assert (rows.baseline or [None] * len(rows)) == [event.baseline for event in events]
        alike = Features.from_dicts([event.features for event in events]).to_dicts()
        assert repr(rows.features.to_dicts()) == repr(alike)

        (labels, kept, _), (events, expected, _) = (
            fast.labels(records),
            general.label_events(records),
        )
        marks = [
            [False] * len(labels) if m is None else m for m in (labels.corrects, labels.unknown)
        ]
        found = zip(labels.ids, labels.values, labels.times, labels.scored, *marks, strict=True)
        assert kept == expected
        assert list(found) == list(map(msgspec.structs.astuple, events))
        assert list(map(type, labels.values)) == [type(event.label) for event in events]
    assert fast.tombstones == general.tombstones


@pytest.mark.parametrize("gap", [range(0), range(130), range(200, 1500), range(1500)])
def test_a_long_batch_keeps_its_types_and_its_gaps(gap):
    values = ["up", True, 1, 1.0, "1"]
    contents = [
        {
            "id": f"r{i}",
            "label": values[i % 5] if i > 300 else "up",
            "features": {
                "ref": f"x{i}",
                "shop": None if i in gap else {"town": f"t{i % 7}", "m": i},
            },
        }
        for i in range(1500)
    ]
    decoder, records = Decoder(RecordShape()), [record(each) for each in contents]
    known = [record(contents[0] | {"features": {"ref": "x", "shop": {"town": "t", "m": 0}}})] * 9
    decoder.rows(known), decoder.labels(known)
    expected = [event.features for event in decoder.row_events(records).batch]
    assert decoder.rows(records).batch.features.to_dicts() == expected
    labels = [event.label for event in decoder.label_events(records).batch]
    assert repr(list(decoder.labels(records).batch.values)) == repr(labels)


def test_records_take_the_fast_path_once_their_keys_are_known(monkeypatch):
    decoder = Decoder(RecordShape())
    for features in ({"x": 1}, {"shop": {"id": "a"}}):
        decoder.rows([record(row("a", 0, **features))] * 8)
    decoder.labels([record(label("c", 0, "up"))] * 8)
    monkeypatch.delattr(Wire, "contents")
    records = [record(row("c", 0, shop={"id": "b"}, x=0.1)), record({"features": {}}, b"d")]
    assert (
        decoder.rows(records * 4).batch.features.to_dicts() == [{"x": 0.1, "shop.id": "b"}, {}] * 4
    )
    assert decoder.labels([record(label("c", 0, 0))] * 8).batch.values == [0] * 8


@pytest.mark.parametrize("odd", ['"', "\\", "\n", "", "é", "field1"])
def test_any_text_can_be_a_class(recorder, odd):
    answers = Driver().poll([row("a", 1), row("b", 3)], [label("a", 2, odd)])
    assert (answers[1]["prediction"], answers[1]["probabilities"]) == (odd, {odd: 1})
