"""What the types of Avro, Protobuf and Kafka Connect are read as."""

import base64
import io
from datetime import UTC, datetime

import fastavro
import pytest

from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from tests.formats.confluent import avro_record
from tests.formats.stand_in import PREFIX, avro, protobuf, registry_of
from tests.kafka.driver import record

FLAT = RecordShape(features_field=".")
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
SECONDS = int(NOON.timestamp())
CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."


def written(kind, value):
    fastavro.schemaless_writer(data := io.BytesIO(), kind, value)
    return data.getvalue()


def decoded(schema, data):
    return Decoder(FLAT, registry=registry_of(schema)).rows([record(PREFIX + data, b"k")])


def features(schema, data):
    rows, _, rejected = decoded(schema, data)
    assert not rejected
    return rows.features.to_dicts()[0]


@pytest.mark.parametrize(
    ("name", "kind", "value", "meaning"),
    [
        (f"{CONNECT}Decimal", "bytes", b"12", 125.94),
        (f"{CONNECT}Time", "int", 1500, 1.5),
        (f"{DEBEZIUM}time.Date", "int", 19753, NOON.replace(hour=0)),
        (f"{DEBEZIUM}time.Time", "int", 1500, 1.5),
        (f"{DEBEZIUM}time.MicroTime", "long", 1_500_000, 1.5),
        (f"{DEBEZIUM}time.Timestamp", "long", SECONDS * 10**3, NOON),
        (f"{DEBEZIUM}time.MicroTimestamp", "long", SECONDS * 10**6, NOON),
        (f"{DEBEZIUM}time.MicroTimestamp", "long", 9223372036825200000, "9999-12-31"),
        (f"{DEBEZIUM}time.NanoTimestamp", "long", SECONDS * 10**9, NOON),
        (f"{DEBEZIUM}time.ZonedTimestamp", "string", "2024-01-31T12:00:00Z", NOON),
    ],
)
def test_debeziums_types_read_alike_in_avro_and_json(name, kind, value, meaning):
    marked = {"type": kind, "connect.name": name, "connect.parameters": {"scale": "2"}}
    schema = avro(avro_record("Row", x=["null", marked]))
    assert features(schema, written(["null", kind], value)) == {"x": meaning}
    field = {"field": "x", "type": kind, "name": name, "parameters": {"scale": "2"}}
    payload = {"x": base64.b64encode(value).decode() if kind == "bytes" else value}
    envelope = {"schema": {"type": "struct", "fields": [field]}, "payload": payload}
    assert Decoder(FLAT).rows([record(envelope, b"k")]).batch.features.to_dicts() == [
        {"x": meaning}
    ]


def test_debeziums_decimal_of_any_scale_is_read_where_it_is_declared_and_where_it_is_named():
    name = f"{DEBEZIUM}data.VariableScaleDecimal"
    decimal = avro_record("Decimal", scale="int", value="bytes") | {"connect.name": name}
    data = written("int", 2) + written("bytes", b"12")
    schema = avro(avro_record("Row", x=decimal, y="shop.Decimal"))
    assert features(schema, data * 2) == {"x": 125.94, "y": 125.94}


@pytest.mark.parametrize(
    ("logical", "kind", "value", "meaning"),
    [
        ("time-millis", "int", 52_200_000, 52_200),
        ("time-micros", "long", 1_500_000, 1.5),
        ("timestamp-nanos", "long", SECONDS * 10**9, NOON),
        ("local-timestamp-nanos", "long", SECONDS * 10**9, NOON),
        ("timestamp-millis", "long", 2**63 - 1, "9999-12-31"),
        ("timestamp-nanos", "long", -(2**63), "0001-01-01"),
        ("date", "int", 2**31 - 1, "9999-12-31"),
        ("uuid", "string", "", None),
        ("uuid", "string", "not one", "not one"),
        ("decimal", "bytes", b"\x07", 7),
        ("big-decimal", "bytes", written("bytes", b"12") + written("int", 2), 125.94),
        ("our-own", "long", 7, 7),
    ],
)
def test_avros_logical_types_are_read_whatever_they_hold(logical, kind, value, meaning):
    schema = avro(avro_record("Row", x={"type": kind, "logicalType": logical}))
    assert features(schema, written(kind, value)).get("x") == meaning


def test_an_avro_schema_that_java_accepts_is_used():
    city = {"type": "enum", "name": "City", "symbols": ["Köln", "Bonn"]}
    schema = avro_record("Row", n="int", home=city, work={"type": "City"})
    schema["fields"][0]["default"] = None
    assert features(avro(schema), b"\2\0\2") == {"n": 1, "home": "Köln", "work": "Bonn"}


@pytest.mark.parametrize("items", ["null", avro_record("Empty", nothing="null")])
def test_an_avro_array_cannot_grow_without_bytes(items):
    schema = avro(avro_record("Row", x={"type": "array", "items": items}))
    (rejected,) = decoded(schema, written("long", 10**6) + b"\0").rejected
    assert "take no bytes" in str(rejected.error)


def test_protobufs_defaults_cannot_multiply_without_bound():
    fields = "".join(f"int32 f{n} = {n};" for n in range(1, 500))
    schema = protobuf(f"message Row {{ repeated Item items = 1; }} message Item {{ {fields} }}")
    (rejected,) = decoded(schema, b"\0" + b"\x0a\0" * 10_000).rejected
    assert "over 200,000 fields" in str(rejected.error)


INNER = "message A { int32 a = 1; } message B { int32 b = 1; }"
ENTRY = "message MEntry { option map_entry = true; string key = 1; int32 value = 2; }"


@pytest.mark.parametrize(
    ("body", "place_of_b"),
    [(f"map<string, int32> m = 1; {INNER}", 1), (f"repeated MEntry m = 1; {ENTRY} {INNER}", 2)],
    ids=["as people write it", "as Confluent's registry does"],
)
def test_a_protobuf_map_is_a_map_and_only_declared_messages_are_numbered(body, place_of_b):
    decoder = Decoder(FLAT, registry=registry_of(protobuf(f"message Row {{ {body} }}")))
    values = b"\0\x0a\x05\x0a\1k\x10\7", bytes([4, 0, 2 * place_of_b]) + b"\x08\5"
    rows = decoder.rows([record(PREFIX + value, b"k") for value in values]).batch
    assert rows.features.to_dicts() == [{"m.k": 7}, {"b": 5}]


def test_each_topics_schema_is_found_in_its_own_context_or_else_by_its_id_alone():
    schemas = {
        "orders-value": avro(avro_record("Order", amount="int")),
        "orders-key": avro(avro_record("Key", id="string")),
        None: avro(avro_record("Outcome", label="boolean")),
    }
    decoder = Decoder(FLAT, registry=registry_of(schemas), topics=("orders", "outcomes"))
    rows = decoder.rows([record(PREFIX + b"\2", PREFIX + b"\2a")]).batch
    assert (rows.ids, rows.features.to_dicts()) == (["a"], [{"amount": 1}])
    assert decoder.labels([record(PREFIX + b"\1", b"a")]).batch.values == [True]
