"""Against a real schema registry, with records from Confluent's own serializers."""

import base64
import json
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from latelearn.errors import SettingsError
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import RegistryAway
from latelearn.formats.registry import open_registry
from latelearn.formats.schemas import protobuf
from latelearn.formats.shape import RecordShape
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import ensure_topics
from tests.formats import confluent
from tests.formats.apicurio import running_registry
from tests.formats.confluent import CUSTOMER, ORDER_FIELDS, avro_record, avro_serializer
from tests.integration import harness
from tests.kafka.driver import record

pytestmark = pytest.mark.xdist_group("registry")

FLAT = RecordShape(features_field=".", time_field="placed")
PLACED = datetime(2020, 1, 31, 12, tzinfo=UTC)
ORDER = {
    "placed": PLACED,
    "amount": Decimal("13.44"),
    "coupon": None,
    "tags": ["gift", "rush"],
    "customer": {"tier": "GOLD", "born": date(1990, 5, 1)},
}
FEATURES = {
    "amount": 13.44,
    "tags": ("gift", "rush"),
    "customer.tier": "GOLD",
    "customer.born": datetime(1990, 5, 1, tzinfo=UTC),
}


@pytest.fixture(scope="module")
def url():
    with running_registry() as address:
        yield address


@pytest.fixture
def decoder(url):
    return Decoder(FLAT, registry=open_registry({"url": url}))


@pytest.fixture(scope="module")
def order(url):
    schema = avro_record("Order", **ORDER_FIELDS)
    return avro_serializer(url, "orders", schema, references=[CUSTOMER])


@pytest.mark.parametrize("copies", [1, 10])
def test_avro_is_read_with_its_logical_types_and_references_as_its_schema_changes(
    url, decoder, order, copies
):
    wider = avro_record("Order", **ORDER_FIELDS, channel=["null", "string"])
    later = avro_serializer(url, "orders", wider, references=[CUSTOMER])
    values = [
        order(ORDER),
        order(ORDER | {"coupon": 5, "customer": None, "tags": []}),
        later(ORDER | {"coupon": "spring", "channel": "app"}),
    ]
    rows, _, rejected = decoder.rows([record(value, b"k") for value in values * copies])
    assert (rejected, rows.times[0]) == ([], PLACED.timestamp())
    assert rows.features.to_dicts() == copies * [
        FEATURES,
        {"amount": 13.44, "coupon": 5},
        FEATURES | {"coupon": "spring", "channel": "app"},
    ]


def test_bad_avro_is_refused_and_its_neighbours_are_unharmed(decoder, order):
    good = order(ORDER)
    unknown = (999_999).to_bytes(5) + good[5:]
    values = [good] * 16 + [good[:-1], good, good + b"\0", unknown, good[:5], b"hello", good]
    rows, _, rejected = decoder.rows([record(value, b"k") for value in values])
    assert rows.features.to_dicts() == [FEATURES] * 18
    reasons = ["not_decodable", "not_decodable", "no_schema", "not_decodable", "not_json"]
    assert [one.error.reason for one in rejected] == reasons


def test_a_record_nested_without_end_is_refused(url, decoder):
    chain = avro_serializer(url, "chains", avro_record("Link", next=["null", "Link"], n="int"))
    short = chain({"next": {"next": None, "n": 2}, "n": 1})
    rows, _, rejected = decoder.rows(
        [record(short, b"k"), record(short[:5] + b"\2" * 400_000, b"k")]
    )
    assert (rows.features.to_dicts(), len(rejected)) == ([{"n": 1, "next.n": 2}], 1)


@pytest.mark.parametrize(
    ("name", "schema", "key"),
    [
        ("long", avro_record("Key", n="long"), lambda n: {"n": n}),
        ("text", avro_record("Key", n="string"), lambda n: {"n": str(n)}),
        ("pair", avro_record("Key", region="string", id="long"), lambda n: {"region": "", "id": n}),
    ],
)
def test_a_key_with_a_schema_is_an_id_even_when_it_has_eight_bytes(
    url, decoder, order, name, schema, key
):
    write, numbers = avro_serializer(url, name, schema, "key"), [7, 17, 3000, 100_000, 10**12]
    keys = [write(key(number)) for number in numbers]
    assert 8 in map(len, keys)
    keys += [number.to_bytes(8) for number in numbers]
    rows = decoder.rows([record(order(ORDER), one) for one in keys]).batch
    assert rows.ids == list(map(str, numbers)) * 2


def test_protobuf_is_read_with_its_defaults_and_well_known_types(url, decoder):
    kind = confluent.protobuf_order()
    write = confluent.protobuf_serializer(url, "proto-orders", kind)
    full = kind(id=7, placed=PLACED, items=2, tags=["a", "b"], customer={"tier": "GOLD"}, card="v")
    bare = kind(id=8, voucher=0, tip={"value": 1.5})
    values = [write(full), write(bare), write(full)[:-1]]
    rows, _, (rejected,) = decoder.rows(list(map(record, values)))
    assert (rows.ids, rows.times[0]) == (["7", "8"], PLACED.timestamp())
    assert rows.features.to_dicts() == [
        {"items": 2, "tags": ("a", "b"), "customer.tier": "GOLD", "card": "v"},
        {"items": 0, "voucher": 0, "tip": 1.5},
    ]
    assert rejected.error.reason == "not_decodable"


def test_a_protobuf_schema_is_read_from_text_as_people_write_it():
    text = """
        syntax = "proto3"; // comment
        import "confluent/type/decimal.proto";
        option java_package = "a;b";
        service Shop { rpc Buy (Order) returns (Order) { option deprecated = true; } }
        message Order {
          reserved 9 to 11; /* { */
          enum Size { option allow_alias = true; S = 0; SMALL = 0; L = 1 [deprecated = true]; }
          message Line { repeated Size sizes = 1; };
          optional sint32 change = 1 [(confluent.field_meta) = { doc: "}" }];
          map<string, Line> by_name = 2;
          confluent.type.Decimal price = 3;
          optional bool option = 4;
        }
    """
    data = b"\x08\x01" + b"\x12\x09\x0a\x01a\x12\x04\x0a\x02\0\1" + b"\x1a\x05\x0a\x01\x7b\x18\x02"
    assert protobuf.reader(text, {})([bytes(6) + data]) == [
        {"change": -1, "by_name": {"a": {"sizes": ["S", "L"]}}, "price": Decimal("1.23")}
    ]


def test_json_behind_a_schemas_id_is_read(url, decoder):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    client = SchemaRegistryClient({"url": url})
    id_ = client.register_schema("json-value", confluent.Schema(json.dumps(schema), "JSON"))
    rows = decoder.rows([record(id_.to_bytes(5) + b'{"id": 1, "a": "2"}')]).batch
    assert rows.features.to_dicts() == [{"a": 2}]


def test_without_a_registry_the_error_names_the_flag(order):
    (rejected,) = Decoder(FLAT).rows([record(order(ORDER), b"k")]).rejected
    assert "--schema-registry-url" in str(rejected.error)


def test_predictions_in_avro_are_read_by_confluents_deserializer(url):
    absent = dict.fromkeys(("probabilities", "interval", "version", "reasons"))
    why = [{"feature": "tags", "value": ["a", "b"], "effect": 0.5}]
    records = [
        {"id": "a", "prediction": label, "probabilities": {"1": 1.0}, "model": "m", "version": 2}
        for label in (None, True, 1, "up")
    ] + [{"id": "b", "prediction": 2.0, "interval": [1.0, 3.0], "model": "m", "reasons": why}]
    write = open_registry({"url": url}).prediction_writer("answers")
    read = AvroDeserializer(SchemaRegistryClient({"url": url}))
    written = write([json.dumps(one).encode() for one in records])
    found = [read(value, SerializationContext("answers", "value")) for value in written]
    assert found == [absent | {"explored": False} | one for one in records]
    assert [repr(one["prediction"]) for one in found] == ["None", "True", "1", "'up'", "2.0"]


@contextmanager
def gateway(url, folder):
    """TLS and a login in front of the registry. It answers with `server.status`, if that is set."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = (
                self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:pw').decode()}"
            )
            status, body = server.status or (200 if is_known else 401), b"<html>"
            if status == 200:
                with urllib.request.urlopen(url + self.path) as answer:
                    body = answer.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.status = context.wrap_socket(server.socket, server_side=True), None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server, f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def test_a_registry_that_is_away_or_refuses_us_makes_no_bad_records(url, order, tmp_path):
    def decoder(**flags):
        config = Connection(schema_registry_url=address, **flags).registry_config()
        return Decoder(FLAT, registry=open_registry(config | {"timeout": "30"}))

    records = [record(None, b"k"), record(order(ORDER), b"k")]
    with gateway(url, tmp_path) as (server, address, certificate):
        trusting = {"schema_registry_ca_file": certificate}
        with pytest.raises(RegistryAway, match="CERTIFICATE"):
            decoder().rows(records)
        with pytest.raises(RegistryAway, match="401: check the login"):
            decoder(**trusting, schema_registry_user_info="me:wrong").rows(records)
        ours = decoder(**trusting, schema_registry_user_info="me:pw")
        for server.status in (503, 404):
            with pytest.raises(RegistryAway, match=f"HTTP {server.status}"):
                ours.rows(records)
            time.sleep(1.01)
        server.status = None
        assert ours.rows(records).batch.features.to_dicts() == [FEATURES]
    assert (len(ours.rows(records).batch), ours.tombstones) == (1, 2)  # it has the schema now
    with pytest.raises(RegistryAway, match="cannot be reached"):
        decoder().rows(records)


def test_a_wrong_setting_is_named_without_the_password():
    with pytest.raises(SettingsError, match="truststore") as caught:
        open_registry({"url": "https://me:secret@127.0.0.1", "ssl.truststore.location": "x"})
    assert "secret" not in str(caught.value)


def test_a_worker_goes_from_two_avro_topics_to_avro_predictions(url, broker, topics, tmp_path):
    schema = avro_record("Order", id="long", **ORDER_FIELDS)
    order = avro_serializer(url, topics.features, schema, references=[CUSTOMER])
    placed = ORDER_FIELDS["placed"]
    outcome = avro_record("Outcome", order_id="long", placed=placed, fraud="boolean")
    label = avro_serializer(url, topics.labels, outcome)
    rows, labels = [(b"gone", None)], []
    for n in range(400):
        moment, amount = datetime.fromtimestamp(1e9 + n, UTC), Decimal(n * 37 % 100)
        rows.append((n.to_bytes(8), order(ORDER | {"id": n, "placed": moment, "amount": amount})))
        labels.append(
            (n.to_bytes(8), label({"order_id": n, "placed": moment, "fraud": amount > 50}))
        )
    ensure_topics(broker, topics, 1)
    harness.write(broker, topics.features, rows)
    harness.write(broker, topics.labels, labels)
    flags = f"--schema-registry-url {url} --predictions-format avro --features-field . "
    flags += "--time-field placed --label-id-field order_id --label-field fraud"
    with harness.WorkerProcess(broker, topics, tmp_path, *flags.split()) as worker:
        worker.wait_for_total("latelearn_labels_total", 400)
        worker.stop()
    read = AvroDeserializer(SchemaRegistryClient({"url": url}))
    context = SerializationContext(topics.predictions, "value")
    answers = [read(one.value(), context) for one in harness.read(broker, topics.predictions)]
    assert [answer["id"] for answer in answers] == list(map(str, range(400)))
    assert sum(answers[n]["prediction"] is (n * 37 % 100 > 50) for n in range(300, 400)) > 80
    assert not harness.read(broker, topics.dead_letters)


def test_route_copies_the_avro_that_replay_wrote(url, broker, topics, tmp_path):
    text = "at,by,tags,seen,a,label\n5,9,\"['17']\",2024-01-31T12:00Z,1.5,up\n6,,,,2,1\n"
    (path := tmp_path / "a.csv").write_text(text)
    theirs, registry = Topics(stream=f"{topics.stream}-in"), ("--schema-registry-url", url)
    flags = "--time", "at", "--due", "by", "--format", "avro", *registry
    harness.latelearn("replay", path, *flags, connection=broker, topics=theirs)
    assert {message.value()[0] for message in harness.read(broker, theirs.features)} == {0}
    ensure_topics(broker, topics, 1)
    flags = "--from-features", theirs.features, "--from-labels", theirs.labels, *registry
    with harness.Process(broker, topics, tmp_path, "route", *flags) as route:
        route.wait_for(lambda: len(harness.read(broker, topics.labels)) == 2, "both labels")
    features = {"a": 1.5, "seen": "2024-01-31T12:00:00Z", "tags": ["17"]}
    assert harness.read_json(broker, topics.features) == [
        {"id": "0", "features": features, "time": 5, "due": 9},
        {"id": "1", "features": {"a": 2}, "time": 6},
    ]
    assert [one["label"] for one in harness.read_json(broker, topics.labels)] == ["up", 1]
