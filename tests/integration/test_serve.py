"""`latelearn serve` beside real workers on real Kafka."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

from confluent_kafka import Producer

from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.connection import Connection
from latelearn.kafka.topics import ensure_topics
from latelearn.local_broker.broker import LocalKafka
from tests.integration.harness import WorkerProcess, latelearn, read, read_json
from tests.integration.serving import ServeProcess

LEARNT = "latelearn_labels_total"
RECORDED = "latelearn_serve_recorded_rows_total"


def example(number):
    chance = random.Random(number)
    features = {"x": chance.uniform(-1, 1), "y": chance.uniform(-1, 1)}
    return {"id": f"r{number}", "features": features}, int(sum(features.values()) > 0)


class Load:
    """Callers that go on asking. A row's label is sent once it is answered, or is held."""

    def __init__(self, connection, topics, servers):
        self.answers, self.held = {}, []
        self.is_poisoned = self.is_holding = False
        self._topic, self._producer = topics.labels, Producer(producer_config(connection))
        self._numbers, self._stop = count(), threading.Event()
        self._pool = ThreadPoolExecutor(len(servers))
        self._callers = [self._pool.submit(self._call, server) for server in servers]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        for caller in self._callers:
            caller.result()  # raises if a request failed
        for value, key in self.held:
            self._producer.produce(self._topic, value, key)
        assert self._producer.flush(60) == 0

    def _call(self, server):
        while not self._stop.wait(0.01):
            for size in (1, 1, 8):
                rows, labels = zip(
                    *(example(next(self._numbers)) for _ in range(size)), strict=True
                )
                answers = server.predict(rows) if size > 1 else [server.predict(rows[0])]
                for answer, label in zip(answers, labels, strict=True):
                    self.answers[answer["id"]] = answer
                    value = json.dumps({"id": answer["id"], "label": label ^ self.is_poisoned})
                    if self.is_holding:
                        self.held.append((value, answer["id"]))
                    else:
                        self._producer.produce(self._topic, value, answer["id"])


def test_a_served_stream_is_poisoned_rolled_back_and_replaced_and_loses_nothing(
    broker, topics, tmp_path
):
    questions, truths = zip(*map(example, range(-200, 0)), strict=True)

    def all_servers(condition, what):
        def is_met():
            for server in servers:
                answers = server.predict(questions, "?record=false")
                right = [a["prediction"] == t for a, t in zip(answers, truths, strict=True)]
                if not condition(sum(right) / len(right), answers):
                    return False
            return True

        worker.wait_for(is_met, what)

    def command(*arguments):
        return latelearn(*arguments, connection=broker, topics=topics)

    (history := tmp_path / "history.csv").write_text(
        "x,y,label\n"
        + "".join(
            f"{row['features']['x']},{row['features']['y']},{label}\n"
            for row, label in map(example, range(-3000, -200))
        )
    )
    command("evaluate", history, "--model", "panel", "--save", panel := tmp_path / "panel.model")
    ensure_topics(broker, topics, 4)
    flags = ("--models", 2, "--exactly-once", "--checkpoint-interval", 0.5, "--version-interval", 1)
    with (
        WorkerProcess(broker, topics, tmp_path, *flags, "--keep-versions", 1000) as worker,
        ServeProcess(broker, topics, tmp_path) as first,
        ServeProcess(broker, topics, tmp_path) as second,
    ):
        for server in (servers := (first, second)):
            server.wait_until_ready()
        with Load(broker, topics, servers * 2) as load:
            all_servers(lambda accuracy, _: accuracy > 0.9, "a good model")
            good = time.time()
            all_servers(lambda _, answers: min(a["version"] for a in answers) > good, "a version")
            load.is_poisoned, before = True, datetime.now(UTC)
            all_servers(lambda accuracy, _: accuracy < 0.2, "the poison to work")
            # With no labels, only the rollback can mend it. Their rows wait through both changes.
            load.is_holding, load.is_poisoned = True, False
            worker.wait_for(
                lambda: worker.total(LEARNT) >= len(load.answers) - len(load.held), "the poison"
            )
            all_servers(lambda accuracy, _: accuracy < 0.2, "the poisoned model")
            command("model", "rollback", "--to", before.isoformat())
            all_servers(lambda accuracy, _: accuracy > 0.9, "the rollback")
            command("model", "replace", panel)
            all_servers(lambda _, answers: {a["model"] for a in answers} == {"panel"}, "the panel")
            all_servers(lambda accuracy, _: accuracy > 0.9, "a good panel")
        assert load.held
        worker.wait_for_total(LEARNT, len(load.answers))
        assert worker.total(LEARNT) == len(load.answers) == sum(s.total(RECORDED) for s in servers)
        assert {s.labels["model"] for s in first.samples("latelearn_serve_model_version")} == {
            "panel"
        }
        for process in (*servers, worker):
            process.stop()
    published = read_json(broker, topics.predictions)
    assert Counter(answer["id"] for answer in published) == Counter(load.answers.keys())
    assert {answer["id"]: answer for answer in published} == load.answers
    assert {answer["model"] for answer in published} == {"skipe-rnn", "panel"}
    assert not read(broker, topics.dead_letters)


def test_it_answers_while_kafka_is_away_and_counts_each_row(topics, tmp_path):
    (small_queue := tmp_path / "client.properties").write_text("queue.buffering.max.messages=5")
    rows = [{"ref": f"r{i}", "x": i} for i in range(9)]
    with LocalKafka(tmp_path / "kafka", disposable=True) as kafka:
        connection = Connection(bootstrap_servers=kafka.address)
        shape = ("--id-field", "ref", "--features-field", ".")
        with ServeProcess(connection, topics, tmp_path, "--kafka-config", small_queue) as server:
            server.wait_for(lambda: topics.features in server.log, "a word on the missing topic")
            assert (server.get("/healthz")[0], server.get("/readyz")[0]) == (200, 503)
            with WorkerProcess(connection, topics, tmp_path, *shape) as worker:
                server.wait_until_ready()
                worker.stop()
            server.predict(rows[0])
            server.wait_for_total(RECORDED, 1)

            kafka.stop()
            server.wait_for(lambda: not server.total("latelearn_serve_kafka_up"), "it to notice")
            assert [server.predict(row)["id"] for row in rows[1:]] == [r["ref"] for r in rows[1:]]
            assert server.get("/readyz")[0] == 200
            assert server.total("latelearn_serve_queued_rows") == 5
            assert server.total("latelearn_serve_unrecorded_rows_total") == 3
            assert "answered but not recorded" in server.log

            kafka.start()
            server.wait_for_total(RECORDED, 6)
            server.wait_for_total("latelearn_serve_kafka_up", 1)
            server.predict(rows[8])
            server.stop()  # which must not leave that row in the queue
        assert read_json(connection, topics.features) == [*rows[:6], rows[8]]
