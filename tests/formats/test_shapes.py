"""Records as other programs write them."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from latelearn.formats.batches import Predictions
from latelearn.formats.decoder import Decoder
from latelearn.formats.predictions import decode_prediction, encode_predictions
from latelearn.formats.shape import RecordShape
from tests.kafka.driver import record

OURS = RecordShape()


@pytest.fixture(params=[1, 20], ids=["alone", "in a batch"])
def copies(request):
    return lambda value, key=None: [record(value, key)] * request.param


@pytest.mark.parametrize("time", ["1000000000500", 1000000000500, 1e15 + 5e5, "1000000000.5"])
def test_labels_ids_and_times_are_read_as_files_read_them(copies, time):
    labels = Decoder(OURS).labels(copies({"id": 17.0, "label": 1.0, "time": time})).batch
    assert (labels.ids[0], repr(labels.values[0]), labels.times[0]) == ("17", "1", 1e9 + 0.5)


@pytest.mark.parametrize(
    ("time", "flags"),
    [
        ("01.03.2020 08:00", {"time_format": "%d.%m.%Y %H:%M"}),
        ("2020-03-01T08:00:00Z", {"time_format": "%d.%m.%Y %H:%M"}),
        (2020030108, {"time_format": "%Y%m%d%H"}),
        (43891 + 1 / 3, {"time_unit": "days"}),
        ("2020-03-01 00:00:00.000 -0800", {}),
    ],
)
def test_a_time_is_read_in_its_format_or_unit(copies, time, flags):
    decoder, records = Decoder(RecordShape(**flags)), copies({"features": {}, "time": time}, b"k")
    assert decoder.rows(records).batch.times[0] == datetime(2020, 3, 1, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("time", ["01.03.2020", "13.03.2020"])
def test_a_date_with_its_year_last_needs_a_format_on_every_day_of_the_month(copies, time):
    rejected = Decoder(OURS).rows(copies({"features": {}, "time": time}, b"k")).rejected
    assert "give --time-format" in str(rejected[0].error)


def test_a_correction_and_a_due_time_are_kept_through_route(copies):
    shape = RecordShape(features_field=".", due_field="stay.ends", label_field="y")
    theirs = {"id": 1, "due": 9, "stay": {"ends": "1970-01-02"}, "y": 0, "correction": True}
    routed = [
        copies(msgspec.json.encode(read(copies(theirs)).batch[0]))
        for read in (Decoder(shape).row_events, Decoder(shape).label_events)
    ]
    for own, rows, labels in ((shape, copies(theirs), copies(theirs)), (OURS, *routed)):
        read = Decoder(own).rows(rows).batch
        assert read.due[0] == 86400
        assert read.features.to_dicts()[0] == {"due": 9, "correction": 1}
        assert Decoder(own).labels(labels).batch.corrects.all()


def test_under_regression_a_label_is_a_finite_number(copies):
    decoder = Decoder(OURS, regression=True)
    for good in (12, 12.0, "12"):
        assert repr(decoder.labels(copies({"id": 1, "label": good})).batch.values[0]) == "12.0"
    for bad in ("soon", True, None, float("nan"), float("inf"), "inf", 10**400, [1]):
        records = copies({"id": "a", "label": bad})
        assert len(decoder.labels(records).rejected) == len(records)


def test_a_topic_with_no_label_field_can_mean_one_label(copies):
    chargebacks = copies({"id": "a", "reason": "stolen"})
    assert "--label-value" in str(Decoder(OURS).labels(chargebacks).rejected[0].error)
    assert Decoder(RecordShape(label_value="1")).labels(chargebacks).batch.values[0] == 1


def test_a_label_that_may_mean_missing_gets_one_warning_and_a_choice(copies, caplog):
    records, decoder = copies({"id": "a", "label": "NA"}), Decoder(OURS)
    assert [decoder.labels(records).batch.values[0] for _ in range(2)] == ["NA", "NA"]
    assert caplog.text.count("--missing-label") == 1
    assert not Decoder(RecordShape(missing_label=("NA",))).labels(records).batch


def test_a_tombstone_is_counted_and_is_no_error():
    decoder, records = Decoder(OURS), [record(None, b"k"), record({"features": {}}, b"k")]
    _, kept, rejected = decoder.rows(records)
    assert (kept, rejected, decoder.tombstones) == (records[1:], [], 1)


@pytest.mark.parametrize("size", [4, 8])
def test_an_integer_key_is_an_id_whatever_its_bytes(size):
    numbers = [*range(300), -1, 2**24 + 1, 2**31 - 1]
    decoder = Decoder(OURS)
    for number in numbers:
        key = number.to_bytes(size, signed=True)
        assert decoder.labels([record({"label": 1}, key)]).batch.ids == [str(number)]
    assert decoder.labels([record({"label": 1}, b"a" * size)]).batch.ids == ["a" * size]


def field(name, kind, logical=None, **more):
    named = {"name": f"org.apache.kafka.connect.data.{logical}"} if logical else {}
    return {"field": name, "type": kind, "optional": True, **named, **more}


ENVELOPE = {
    "schema": {
        "type": "struct",
        "fields": [
            field("amount", "bytes", "Decimal", parameters={"scale": "2"}),
            field("refund", "bytes", "Decimal", parameters={"scale": "1"}),
            field("at", "int64", "Timestamp"),
            field("user", "struct", fields=[field("born", "int32", "Date")]),
        ],
    },
    "payload": {"amount": "BUA=", "refund": "/w==", "at": 1500, "user": {"born": 1}},
}


@pytest.mark.parametrize("paths", [(".", "at"), ("payload", "payload.at")])
def test_connects_envelope_is_opened_and_its_decimals_are_numbers(copies, paths):
    key = json.dumps({"schema": {"type": "int64"}, "payload": 7}).encode()
    decoder = Decoder(RecordShape(features_field=paths[0], time_field=paths[1]))
    rows = decoder.rows(copies(ENVELOPE, key)).batch
    born = datetime(1970, 1, 2, tzinfo=UTC)
    assert rows.features.to_dicts()[0] == {"amount": 13.44, "refund": -0.1, "user.born": born}
    assert (rows.ids[0], rows.times[0]) == ("7", 1.5)


def test_a_payload_that_does_not_fit_its_schema_is_a_bad_record():
    broken = ENVELOPE | {"payload": {"amount": "not base64"}}
    (rejected,) = Decoder(RecordShape(features_field=".")).rows([record(broken, b"k")]).rejected
    assert "Connect schema" in str(rejected.error)


def test_an_estimate_has_its_interval_and_a_prediction_its_version_and_reasons():
    nothing = np.zeros((2, 0), np.float32), np.zeros(2, np.int32), np.full(2, -1, np.int32)
    estimates = np.array([[np.nan] * 3, [12.5, 8.1, 19]])
    reasons = [
        None,
        [SimpleNamespace(feature="a", value="x", effect=0.5, text="a is x")],
    ]
    records = encode_predictions(
        Predictions(["a", "b"], [], *nothing, estimates=estimates), "panel", 3, reasons
    )
    same = {"model": "panel", "version": 3}
    why = {"reasons": [{"feature": "a", "value": "x", "effect": 0.5, "text": "a is x"}]}
    assert list(map(json.loads, records)) == [
        {"id": "a", "prediction": None, "interval": None, **same},
        {"id": "b", "prediction": 12.5, "interval": [8.1, 19], **same, **why},
    ]
    assert decode_prediction(records[1]).interval == (8.1, 19)
