"""A real worker on real Kafka, seen as a client that knows only the records sees it."""

import json
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from latelearn.kafka.clients.admin import connect
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.topics import ensure_topics
from latelearn.storage.model_file import read_model
from tests.integration.harness import (
    WorkerProcess,
    create,
    json_of,
    latelearn,
    offset_ranges,
    read,
    read_json,
    write,
)
from tests.streams import assert_same_state, marching_classes

LEARNT, PREDICTED = "latelearn_labels_total", "latelearn_predictions_total"


@pytest.fixture
def run(broker, topics):
    return lambda *arguments, **how: latelearn(*arguments, connection=broker, topics=topics, **how)


@pytest.fixture
def start(broker, topics, tmp_path):
    return lambda *flags, **how: WorkerProcess(broker, topics, tmp_path, *flags, **how)


@pytest.mark.parametrize(
    ("model", "backend", "rows"),
    [
        ("skipe-rnn", "numba", 20_000),
        ("aux-net", "numba", 5000),
        ("panel", "numba", 20_000),
        ("skipe-rnn", "torch", 300),
    ],
)
def test_a_worker_gives_exactly_the_predictions_and_model_of_evaluate(
    broker, topics, tmp_path, run, start, model, backend, rows
):
    data = ("synthetic-hyperplane", "--limit", rows, "--delay", 50, "--availability", 0.8)
    flags = ("--model", model, "--backend", backend)
    files = ("--predictions", tmp_path / "predictions", "--save", tmp_path / "offline")
    result = json_of(run("evaluate", *data, *flags, *files, "--json"))
    run("replay", *data)
    with start(*flags) as worker:
        worker.wait_for_total(LEARNT, rows)
        assert worker.total("latelearn_accuracy") == result["accuracy"]
        assert worker.total("latelearn_hidden_units") == result["hidden_units"]
        worker.stop()
    published = [message.value() for message in read(broker, topics.predictions)]
    assert published == (tmp_path / "predictions").read_bytes().splitlines()
    run("model", "export", tmp_path / "live")
    live, offline = (read_model(tmp_path / name) for name in ("live", "offline"))
    assert live.header.predictor == offline.header.predictor
    del live.arrays["features.time"], offline.arrays["features.time"]  # a replay begins now
    assert_same_state(live.arrays, offline.arrays)


def test_hand_written_records_are_answered_and_bad_ones_are_dead_letters(
    broker, topics, run, start
):
    with start(env={"APP_VERSION": "1.4.2", "WEB_PORT": "tcp://web"}) as worker:
        worker.wait_until_ready()
        assert worker.get("/healthz")[0] == 200
        write(broker, topics.features, [("a17", {"features": {"price": 0.4, "region": "north"}})])
        write(broker, topics.labels, [("a17", {"id": "a17", "label": "up"}), ("x", b"\xff\x1b")])
        worker.wait_for_total(LEARNT, 1)
        huge = b" " * 900_000
        good = b'{"id": 18, "features": {"price": NaN, "new": true}}'
        write(broker, topics.features, [("k", huge), ("18", good), (None, {"features": {}})])
        worker.wait_for_total("latelearn_dead_letters_total", 3)
        worker.stop()
    assert "ERROR" not in worker.log
    source = {"model": "skipe-rnn", "version": 1}
    assert [(m.key(), json.loads(m.value())) for m in read(broker, topics.predictions)] == [
        (b"a17", {"id": "a17", "prediction": None, "probabilities": {}} | source),
        (b"18", {"id": "18", "prediction": "up", "probabilities": {"up": 1}} | source),
    ]
    letters = {m.key(): (m.value(), dict(m.headers())) for m in read(broker, topics.dead_letters)}
    assert letters[b"x"][0] == b"\xff\x1b"
    assert letters[b"k"][0] == huge
    source = {
        "topic": topics.features.encode(),
        "partition": b"0",
        "offset": b"3",
        "reason": b"no_id",
    }
    assert letters[None][1].items() >= source.items()
    facts = json_of(run("model", "inspect", "--json"))
    assert (facts["rows"], facts["labels"], facts["rows_waiting"], facts["classes"]) == (
        2,
        1,
        1,
        ["up"],
    )
    group = Consumer(client_config(broker) | {"group.id": topics.group})
    assert group.committed([TopicPartition(topics.features, 0)], 30)[0].offset == 4
    group.close()


def test_aborted_records_are_not_learnt_and_markers_and_compression_hold_nothing_up(
    broker, topics, start
):
    ensure_topics(broker, topics)
    config = {"transactional.id": topics.stream, "compression.type": "zstd"}
    producer = Producer(client_config(broker) | config)
    producer.init_transactions(60)
    for id_, end in (
        ("kept", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(
            topics.features, json.dumps({"features": {"x": "x" * 999}, "time": 1}), id_
        )
        producer.produce(topics.labels, json.dumps({"label": id_, "time": 2}), id_)
        producer.flush()
        end(60)
    with start() as worker:
        worker.wait_for_total(LEARNT, 1)
        write(broker, topics.features, [("next", {"features": {}})])
        worker.wait_for_total(PREDICTED, 2)
        worker.stop()
    answers = [(p["id"], p["probabilities"]) for p in read_json(broker, topics.predictions)]
    assert answers == [("kept", {}), ("next", {"kept": 1})]


def test_a_restart_refuses_what_would_lose_something_and_says_how_to_go_on(
    broker, topics, run, start
):
    run("replay", "synthetic-sea", "--limit", 100)
    with start("--model", "panel") as worker:
        worker.wait_for_total(LEARNT, 100)
        worker.stop()
    refusal = run("worker", "--model", "aux-net", "--metrics-port", 0, check=False)
    assert refusal.returncode == 1
    assert "--model is 'aux-net', but was 'panel'. Leave them out" in refusal.stderr

    write(broker, topics.features, [(str(i), {"features": {}}) for i in range(100, 110)])
    admin = connect(broker)
    for future in admin.delete_records([TopicPartition(topics.features, 0, 105)]).values():
        future.result()
    refusal = run("worker", "--metrics-port", 0, check=False)
    assert (refusal.returncode, "add --skip-lost-input" in refusal.stderr) == (1, True)
    with start("--skip-lost-input") as worker:
        worker.wait_for_total(PREDICTED, 105)
        assert worker.samples(LEARNT)[0].labels["model"] == "panel"


def test_a_damaged_checkpoint_falls_back_to_the_one_before(broker, topics, run, start):
    run("replay", "synthetic-sea", "--limit", 100)
    with start("--checkpoint-interval", 0.1) as worker:
        worker.wait_for(lambda: worker.total("latelearn_checkpoint_bytes"), "a checkpoint")
        write(broker, topics.features, [("more", {"features": {}})])
        worker.wait_for_total(PREDICTED, 101)
        worker.stop()
    write(broker, topics.checkpoints, [(read(broker, topics.checkpoints)[-1].key(), b"damaged")])
    with start() as worker:
        worker.wait_for_total(PREDICTED, 101)
        worker.wait_for_total(LEARNT, 100)
        assert worker.total("latelearn_checkpoint_fallbacks_total") == 1
    assert "falling back" in worker.log


def test_small_message_limits_stop_neither_checkpoints_nor_dead_letters(broker, topics, run, start):
    small = {"max.message.bytes": "20000", "cleanup.policy": "compact"}
    create(
        broker, *(NewTopic(t, 1, config=small) for t in (topics.checkpoints, topics.dead_letters))
    )
    run("replay", "synthetic-sea", "--limit", 3000)
    write(broker, topics.labels, [("k", bytes(range(256)) * 200)])
    with start() as worker:
        worker.wait_for_total("latelearn_dead_letters_total", 1)
        worker.stop()
    assert json_of(run("model", "inspect", "--json"))["labels"] == 3000
    assert dict(read(broker, topics.dead_letters)[0].headers())["truncated-from"] == b"51200"


def test_unequal_partition_counts_are_refused_for_several_models(broker, topics, run):
    create(broker, NewTopic(topics.features, 2), NewTopic(topics.labels, 3))
    done = run("worker", "--models", 2, "--metrics-port", 0, check=False)
    assert (done.returncode, "latelearn route" in done.stderr) == (1, True)


def test_a_checkpoints_topic_that_retention_would_empty_is_refused(broker, topics, run):
    create(broker, NewTopic(topics.checkpoints, 1))
    assert "cleanup.policy" in run("worker", check=False).stderr


def test_a_worker_takes_flat_records_labels_the_expired_and_warns_of_strays(broker, topics, start):
    ensure_topics(broker, topics)
    now = int(time.time() * 1000) - 100_000
    rows = [{"order": i, "sum": i % 7, "at": now + 1000 * i} for i in range(20)]
    strays = [{"order": f"other-{i}", "fraud": True, "at": now + 19_001} for i in range(200)]
    write(broker, topics.features, [(None, row) for row in rows])
    write(
        broker,
        topics.labels,
        [(None, v) for v in ({"order": 3, "fraud": True, "at": now + 4000}, *strays)],
    )
    fields = ("--id-field=order", "--features-field=.", "--label-field=fraud", "--time-field=at")
    with start(*fields, "--time-unit=ms", "--max-age=5s", "--label-on-expiry=false") as worker:
        worker.wait_for(lambda: "labels found no row" in worker.log, "the warning")
        worker.wait_for_total("latelearn_rows_expired_total", 13)
        assert worker.total(LEARNT) == 1
        worker.stop()
    assert read_json(broker, topics.predictions)[-1]["prediction"] is False


def test_a_live_worker_follows_drift_while_labels_are_away_and_takes_them_up_again(
    broker, topics, start
):
    matrix, truths = marching_classes()
    truths[6000:] = 1 - truths[6000:]

    def send(topic, numbers, content):
        write(broker, topic, [(str(i), {"time": i} | content(i)) for i in numbers])

    with start("--max-idle", 1) as worker:
        worker.wait_until_ready()
        for rows, has_labels in (range(200), 1), (range(200, 6000), 0), (range(6000, 9000), 1):
            send(topics.labels, rows if has_labels else (), lambda i: {"label": int(truths[i])})
            send(topics.features, rows, lambda i: {"features": dict(enumerate(matrix[i]))})
            worker.wait_for_total(PREDICTED, rows.stop)
        worker.stop()
    right = truths == [answer["prediction"] for answer in read_json(broker, topics.predictions)]
    assert right[5000:6000].mean() > 0.97
    assert right[8000:].mean() > 0.95


@pytest.mark.parametrize("factory", [("network",), ("logistic", "--allow-pickle")], ids=str)
def test_a_users_own_model_survives_a_restart_with_the_predictions_of_evaluate(
    broker, topics, tmp_path, run, start, factory
):
    rows = [{"x": i * 37 % 11, "y": i % 7, "label": i * 37 % 11 > 4} for i in range(200)]
    (data := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--model", f"tests.models.own_factories:{factory[0]}", *factory[1:]
    run("evaluate", data, *flags, "--predictions", tmp_path / "predictions")
    ensure_topics(broker, topics)
    for part in range(100), range(100, 200):
        write(broker, topics.labels, [(str(i), rows[i] | {"time": i}) for i in part])
        features = {i: {"x": rows[i]["x"], "y": rows[i]["y"]} for i in part}
        write(
            broker, topics.features, [(str(i), {"features": features[i], "time": i}) for i in part]
        )
        with start(*flags) as worker:
            worker.wait_for_total(LEARNT, part.stop)
            worker.stop()
    published = [message.value() for message in read(broker, topics.predictions)]
    assert published == (tmp_path / "predictions").read_bytes().splitlines()


def test_a_new_topics_offsets_can_be_asked_before_it_has_its_leaders(broker, topics):
    ensure_topics(broker, topics, 16)
    assert set(offset_ranges(broker, topics.checkpoints).values()) == {(0, 0)}
