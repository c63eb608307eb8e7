"""Damaged records, seeded. Each is kept or rejected, alike in a batch and alone, and harms none."""

import io
import json
import random
import tracemalloc

import fastavro
import numpy as np
import pytest

from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from tests.formats.confluent import CUSTOMER, ORDER_FIELDS, avro_record
from tests.formats.stand_in import PREFIX, avro, protobuf, registry_of
from tests.formats.test_shapes import ENVELOPE
from tests.kafka.driver import record

ROUNDS = 400
FLAT = RecordShape(features_field=".")
TEXTS = ["$1,200.50", "(3,5 €)", '{a,"b"}', "['c']", "31 Jan 2024 5:00 PM", "14:30:00", "1e3"]
PIECES = [
    *(b"null", b"NaN", b"true", b"1e999", b"9" * 400, b"-", b"{}", b"[]", b'"', b"\\ud800", b","),
    *(b"\xff" * 9 + b"\1", b"\xfe" * 8 + b"\x7f", b"\0", "٣²".encode(), b"99", b":", b" "),
]


def json_case():
    value = {"id": 7, "time": "2020-01-31 10:00 +0100", "label": 1, "in": {"n": 1.5, "l": [1, "a"]}}
    return None, json.dumps(value | dict(enumerate(TEXTS)), ensure_ascii=False).encode()


def connect_case():
    return None, json.dumps(ENVELOPE | {"payload": ENVELOPE["payload"] | {"label": "a"}}).encode()


def avro_case():
    counts = {"type": "map", "values": ["null", "double"]}
    fields = ORDER_FIELDS | {"customer": CUSTOMER, "counts": counts, "label": "long"}
    schema = avro_record("Order", **fields)
    value = {"placed": 5, "amount": b"12", "coupon": "a", "tags": TEXTS[:2], "counts": {"a": 1.5}}
    value |= {"customer": {"tier": "GOLD", "born": 5}, "label": 1}
    fastavro.schemaless_writer(data := io.BytesIO(), schema, value)
    return avro(schema), PREFIX + data.getvalue()


def protobuf_case():
    schema = protobuf("""
        import "google/protobuf/timestamp.proto"; import "confluent/type/decimal.proto";
        message Row {
          int64 label = 1; google.protobuf.Timestamp time = 2; confluent.type.Decimal price = 3;
          repeated string tags = 4; Row next = 5; double n = 6;
        }""")
    data = b"\x08\1\x12\2\x08\5\x1a\5\x0a\1\x7b\x18\2\x22\1a\x2a\2\x08\2\x31" + bytes(8)
    return schema, PREFIX + b"\0" + data


def damaged(data, chance):
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice([chance.choice(PIECES), chance.randbytes(1), b"", data[at // 2 : at]])
        data = data[:at] + piece + data[at + chance.choice([0, 1, 1, 4]) :]
    return data


def meaning(batch):
    own = batch.features.to_dicts() if hasattr(batch, "features") else batch.values
    return list(map(repr, zip(batch.ids, batch.times.tolist(), own, strict=True)))


@pytest.mark.parametrize("case", [json_case, connect_case, avro_case, protobuf_case])
def test_a_damaged_record_is_kept_or_rejected_and_its_neighbours_are_unharmed(case):
    schema, good = case()
    decoder, chance = Decoder(FLAT, registry=schema and registry_of(schema)), random.Random(0)
    outcomes, neighbour = set(), record(good, b"k")
    for _ in range(ROUNDS):
        bad = record(damaged(good, chance), chance.choice([b"k", damaged(PREFIX + b"key", chance)]))
        for decode in (decoder.rows, decoder.labels):
            (usual,), alone = meaning(decode([neighbour]).batch), decode([bad])
            batch, _, rejected = decode([neighbour] * 4 + [bad] + [neighbour] * 4)
            assert meaning(batch) == [usual] * 4 + meaning(alone.batch) + [usual] * 4
            assert [str(one.error) for one in rejected] == [
                str(one.error) for one in alone.rejected
            ]
            assert np.isfinite(
                batch.features.value if decode == decoder.rows else batch.times
            ).all()
            outcomes.add(len(rejected))
    assert outcomes == {0, 1}


def tree(depth):
    return {key: tree(depth - 1) for key in "abcd"} if depth else None


@pytest.mark.parametrize(
    "features",
    [{"tree": tree(6)}, {"x" * 2000: {str(n): [1] * 5000 for n in range(30)}}],
    ids=["a tree of keys", "long names"],
)
def test_one_record_cannot_take_much_memory_from_its_batch(features):
    records = [record({"features": one}, b"k") for one in [{"n": 1}] * 4000 + [features]]
    decoder = Decoder(RecordShape())
    decoder.rows(records[:1])
    tracemalloc.start()
    try:
        assert len(decoder.rows(records).batch) >= 4000
        assert tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()
