"""A row that Debezium deletes from a table of labels withdraws its label."""

import io
import json

import fastavro
import msgspec
import pytest

from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.join.merge import merge
from latelearn.storage.given import GivenSettings
from tests.formats.confluent import avro_record
from tests.formats.stand_in import PREFIX, avro, protobuf, registry_of
from tests.kafka.driver import NOW, record

ROW = {"ref": 7, "fraud": True, "at": 50}
CREATED, DELETED = {"before": None, "after": ROW, "op": "c"}, {"before": ROW, "op": "d"}


def shape(prefix="after.", **others):
    fields = {"label_field": "fraud", "label_id_field": "ref", "label_time_field": "at"}
    return RecordShape(**{name: prefix + path for name, path in fields.items()} | others)


def enveloped(event):
    return {"schema": None, "payload": event}


def as_avro():
    row = avro_record("Value", ref="long", fraud="boolean", at="long")
    schema = avro_record("Envelope", before=["null", row], after=["null", "Value"], op="string")

    def write(event):
        fastavro.schemaless_writer(data := io.BytesIO(), schema, event)
        return PREFIX + data.getvalue()

    return registry_of(avro(schema)), write(CREATED), write(DELETED)


def as_protobuf():
    schema = protobuf("""message Envelope {
        Value before = 1; Value after = 2; string op = 3;
        message Value { int64 ref = 1; bool fraud = 2; int64 at = 3; } }""")
    row = b"\6\x08\7\x10\1\x18\x32"
    events = b"\x12" + row + b"\x1a\1c", b"\x0a" + row + b"\x1a\1d"
    return registry_of(schema), *(PREFIX + b"\0" + event for event in events)


CASES = {
    "json": (shape(), lambda: (None, CREATED, DELETED | {"after": None})),
    "no op": (shape(), lambda: (None, {"after": ROW}, {"before": ROW})),
    "envelope": (shape(), lambda: (None, enveloped(CREATED), enveloped(DELETED))),
    "payload": (shape("payload.after."), lambda: (None, enveloped(CREATED), enveloped(DELETED))),
    "one value": (shape(label_value="true"), lambda: (None, CREATED, DELETED)),
    "flattened": (
        shape(""),
        lambda: (None, ROW | {"__deleted": "false"}, ROW | {"__deleted": "true"}),
    ),
    "avro": (shape(), as_avro),
    "protobuf": (shape(), as_protobuf),
}


@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize("case", CASES)
def test_a_delete_withdraws_the_label_and_its_tombstone_is_no_dead_letter(case, copies):
    own, make = CASES[case]
    registry, *values = make()
    decoder = Decoder(own, registry=registry)
    records = [record(value, b"k") for value in [*values, None]] * copies
    labels, _, rejected = decoder.labels(records)
    assert (labels.values, rejected, decoder.tombstones) == ([True, None] * copies, [], copies)
    assert (set(labels.ids), set(labels.times)) == ({"7"}, {50})
    routed = [record(msgspec.json.encode(event)) for event in decoder.label_events(records).batch]
    assert Decoder(RecordShape()).labels(routed).batch.values == labels.values


@pytest.mark.parametrize("key", [{"ref": 7}, enveloped({"shop": 1, "ref": 7}), 7])
def test_a_delete_that_has_only_its_key_takes_its_id_from_that(key):
    deleted = record({"before": {"ref": None, "at": 0}, "op": "d"}, json.dumps(key).encode())
    labels = Decoder(shape()).labels([deleted]).batch
    assert (labels.ids, labels.values, labels.times.tolist()) == (["7"], [None], [NOW])


def test_a_labels_own_number_is_not_taken_for_its_rows_id():
    deleted = record({"before": {"number": 3}, "op": "d"}, b'{"number": 3}')
    (rejected,) = Decoder(shape()).labels([deleted]).rejected
    assert "REPLICA IDENTITY FULL" in str(rejected.error)


def test_a_flat_record_may_have_an_op_of_its_own():
    assert Decoder(shape("")).labels([record(ROW | {"op": "d"})] * 8).batch.values == [True] * 8


def test_a_deleted_label_leaves_the_scores():
    decoder, learner = Decoder(shape()), GivenSettings(spec={"name": "skipe-rnn"}).new_learner()
    rows = decoder.rows([record({"id": 7, "features": {"x": 1}, "time": 1})]).batch
    labels = decoder.labels([record(CREATED), record(DELETED)]).batch
    learner.apply(rows, labels, merge(rows.times, labels.times))
    report = learner.report()
    assert (report.labels_withdrawn, report.overall.scored) == (1, 0)
