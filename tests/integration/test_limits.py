"""No single record stops a worker, `route`, `serve` or `evaluate --stream`, on real Kafka."""

import asyncio
import json
import os
import struct
import time
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka.admin import NewTopic

from latelearn.kafka.stream import Topics
from tests.integration.harness import WorkerProcess, create, json_of, latelearn, read
from tests.integration.serving import ServeProcess, post

LIMIT = 20_000  # the clients' max.request.size
ANY_TIME = {"message.timestamp.after.max.ms": str(2**63 - 1)}


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff\xfe"


@pytest.fixture
def send(broker, monkeypatch):
    """Through a client that can be made to write any bytes as a header's name."""
    for module in "producer", "message_accumulator":
        builder = f"aiokafka.producer.{module}.DefaultRecordBatchBuilder"
        monkeypatch.setattr(builder, _DefaultRecordBatchBuilderPy)

    async def send_all(topic, records):
        async with AIOKafkaProducer(bootstrap_servers=broker.bootstrap_servers) as producer:
            for record in records:
                await producer.send_and_wait(topic, **record)

    return lambda topic, records: asyncio.run(send_all(topic, records))


@pytest.fixture
def limited(broker, tmp_path):
    (file := tmp_path / "client.properties").write_text(
        f"max.request.size={LIMIT}\ndelivery.timeout.ms=120000\n"
    )
    return replace(broker, kafka_config=file)


def row(id_, **more):
    features = {"card": "c", "amount": 3, "day": "2024-01-01"}
    return json.dumps({"id": id_, "features": features} | more).encode()


def odd_rows(values=b""):
    """Those that can be answered. `values` is a true latelearn-entities header."""
    answer = ("latelearn-answer", b'{"id": "forged", "prediction": 1e308, "model": "m"}')
    wild = [
        values[:4] + struct.pack("<d", number) * (len(values) // 8)
        for number in (1e308, -1e308, float("inf"), float("nan"))
    ]
    oddities = [
        {"headers": [("a", b"1"), (NotUtf8("ab"), b"2")]},
        {"headers": [("", None), ("a\0b", b""), ("__TypeId__", b"Order")]},
        {"headers": [(str(i), None) for i in range(20_000)]},
        {"headers": [("latelearn-answer", None), ("latelearn-stream", None)]},
        {"headers": [("latelearn-answer", b"[" * 100_000)]},
        {"key": b""},
        {"key": b"\xff" * 1024},
        *({"timestamp_ms": at} for at in (0, 1, 2**53, 2**63 - 1)),
    ]
    return [
        *({"value": row(f"r{i}")} | each for i, each in enumerate(oddities)),
        *({"value": row(f"t{at}", time=at)} for at in (-1e25, -1e10, 0, 1e-300)),
        *(
            {"value": row("forged"), "headers": [answer, ("latelearn-entities", each)]}
            for each in (*wild, None, b"x" * 100_000)
        ),
        {"value": row("last")},
    ]


BAD = [
    {"value": row("early", time=-1e300, label=1)},
    {"value": os.urandom(10 * LIMIT)},
    {"value": b"", "key": os.urandom(10 * LIMIT)},
    {"value": b"{", "headers": [(NotUtf8("ab"), None)], "timestamp_ms": 2**63 - 1},
]
LABELS = [
    {"value": json.dumps({"id": id_, "label": i % 2}).encode()} | more
    for i, (id_, more) in enumerate(
        [
            ("r0", {"headers": [(NotUtf8("ab"), None)]}),
            ("forged", {}),
            ("r7", {"timestamp_ms": 1}),
            ("r10", {}),
            ("r1", {"timestamp_ms": 2**63 - 1}),
            ("last", {}),
        ]
    )
]


def create_inputs(broker, topics):
    create(broker, *(NewTopic(t, 1, 1, config=ANY_TIME) for t in (topics.features, topics.labels)))


def test_a_worker_a_server_and_a_backtest_go_on(broker, limited, topics, tmp_path, send):
    create_inputs(broker, topics)
    flags = "--entity", "card", "--checkpoint-interval", 1
    with (
        WorkerProcess(limited, topics, tmp_path, *flags) as worker,
        ServeProcess(limited, topics, tmp_path) as server,
    ):
        server.wait_until_ready()
        server.predict(row("served"))
        assert post(server.port, row("large", padding="x" * LIMIT))[0] == 413
        server.predict(row("nearly", padding="x" * (LIMIT - 8192 - 150)))
        server.wait_for_total("latelearn_serve_recorded_rows_total", 2)
        assert server.total("latelearn_serve_headers_dropped_total") == 1

        rows = odd_rows(dict(read(broker, topics.features)[0].headers())["latelearn-entities"])
        send(topics.features, BAD + rows)
        send(topics.labels, BAD + LABELS)
        worker.wait_for_total("latelearn_predictions_total", 2 + len(rows))
        worker.wait_for_total("latelearn_dead_letters_total", 2 * len(BAD))
        worker.wait_for_total("latelearn_labels_total", 3)
        assert worker.total("latelearn_headers_dropped_total") == 2
        time.sleep(2)  # for the server to read the rows, and a checkpoint that has them
        for id_ in "forged", "new":
            assert 0 < max(server.predict(row(id_))["probabilities"].values()) <= 1
        assert server.get("/healthz")[0] == 200
        assert server.total("latelearn_serve_model_failures_total") == 0
        worker.stop()
    assert len(read(broker, topics.dead_letters)) == 2 * len(BAD)
    outputs = "--json", "--report", tmp_path / "report.html"
    printed = json_of(
        latelearn("evaluate", *flags[:2], *outputs, connection=limited, topics=topics)
    )
    assert printed["records_refused"] == 2 * len(BAD)


def test_route_goes_on(broker, limited, topics, tmp_path, send):
    source, rows = Topics(stream=f"{topics.stream}-source"), odd_rows()
    create_inputs(broker, source)
    large = {"value": row("large", features={"text": "x" * LIMIT})}
    send(source.features, [*BAD, large, *rows])
    send(source.labels, BAD + LABELS)
    flags = "--from-features", source.features, "--from-labels", source.labels
    with WorkerProcess(limited, topics, tmp_path, *flags, command="route") as router:
        router.wait_until_ready()
        router.wait_for(lambda: len(read(broker, topics.labels)) == len(LABELS), "the labels")
        router.wait_for(lambda: len(read(broker, topics.features)) == len(rows), "the rows")
        router.stop()
    assert len(read(broker, topics.dead_letters)) == 2 * len(BAD) + 1
    assert not any("__TypeId__" in dict(m.headers() or ()) for m in read(broker, topics.features))
