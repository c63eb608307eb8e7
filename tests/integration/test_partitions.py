"""Topics as shops have them, on real Kafka: many partitions, other keys, other partitioners."""

import json
import random
import time
from zipfile import ZipFile

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from latelearn.kafka.clients.login import client_config
from latelearn.kafka.stream import Topics
from tests.integration.harness import (
    IN_ORDER,
    WorkerProcess,
    create,
    json_of,
    latelearn,
    read,
    write,
)
from tests.integration.serving import ServeProcess
from tests.kafka.test_models import STREAMS

LEARNT, ROWS, DELAY = "latelearn_labels_total", 6000, 50


def example(i):
    draw = random.Random(i)
    features = {"x": draw.gauss(0, 1), "customer": f"c{draw.randrange(40)}"}
    return features, int(features["x"] + len(features["customer"]) + draw.gauss(0, 0.5) > 3)


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    lines = (json.dumps(f | {"label": label}) for f, label in map(example, range(ROWS)))
    (folder / "data.jsonl").write_text("\n".join(lines))
    latelearn("evaluate", folder / "data.jsonl", "--delay", DELAY, "--predictions", folder / "out")
    return (folder / "out").read_bytes().splitlines()


@pytest.mark.parametrize(
    ("counts", "by_customer"), [((12, 12), False), ((6, 6), True), ((6, 3), False)]
)
def test_a_backlog_gives_exactly_the_backtests_predictions(
    broker, topics, tmp_path, backtest, counts, by_customer
):
    create(broker, *map(NewTopic, (topics.features, topics.labels), counts))
    keys = [example(i)[0]["customer"] if by_customer else str(i) for i in range(ROWS)]
    rows = ({"id": i, "features": example(i)[0], "time": i} for i in range(ROWS))
    write(broker, topics.features, zip(keys, rows, strict=True))
    producer = Producer(client_config(broker) | IN_ORDER)  # its partitioner is not Java's
    for i in range(ROWS):
        value = json.dumps({"label": example(i)[1], "time": i + DELAY})
        producer.produce(topics.labels, value, str(i))
    assert producer.flush(60) == 0
    with WorkerProcess(broker, topics, tmp_path) as worker:
        worker.wait_for_total(LEARNT, ROWS)
        worker.stop()
    published = sorted(
        read(broker, topics.predictions), key=lambda m: int(json.loads(m.value())["id"])
    )
    assert [m.value() for m in published] == backtest
    assert [m.key().decode() for m in published] == keys


def test_a_standby_takes_over_and_an_open_transaction_holds_up_no_other_partition(
    broker, topics, tmp_path
):
    def send(numbers):
        rows = [(str(i), {"features": {"x": i}, "time": time.time()}) for i in numbers]
        write(broker, topics.features, rows, 0)
        write(broker, topics.labels, [(str(i), {"label": i % 2}) for i in numbers])

    create(broker, NewTopic(topics.features, 3), NewTopic(topics.labels, 2))
    flags = "--session-timeout", 3, "--checkpoint-interval", 0.2, "--exactly-once"
    with WorkerProcess(broker, topics, tmp_path, *flags) as first:
        first.wait_until_ready()
        with WorkerProcess(broker, topics, tmp_path, *flags) as second:
            second.wait_for_total("latelearn_standby_models", 1)
            stuck = Producer(client_config(broker) | {"transactional.id": topics.stream})
            stuck.init_transactions(60)
            stuck.begin_transaction()
            for _ in range(2000):
                stuck.produce(topics.features, b'{"features": {}}', "never", 1)
            stuck.flush()
            send(range(100))
            first.wait_for_total(LEARNT, 100)
            first.kill()
            send(range(100, 200))
            second.wait_for_total(LEARNT, 200)
            stuck.abort_transaction(60)
            second.stop()
    assert "took over model 0" in second.log
    assert [int(m.key()) for m in read(broker, topics.predictions)] == list(range(200))


def test_a_released_stream_of_three_models_becomes_one_under_a_server(broker, topics, tmp_path):
    """Under the names that it was stored with. Its inputs are new topics, with other ids."""
    inputs = {"features_topic": "skipe-rnn.features", "labels_topic": "skipe-rnn.labels"}
    topics = Topics(stream=topics.stream, **inputs)
    compacted = NewTopic(topics.checkpoints, 3, config={"cleanup.policy": "compact"})
    create(broker, NewTopic(topics.features, 3), NewTopic(topics.labels, 3), compacted)
    with ZipFile(STREAMS) as archive:
        expected = json.loads(archive.read("skipe-rnn/expected.json"))
        for number in range(3):
            prefix = f"skipe-rnn/checkpoints/{number}/"
            names = [name for name in archive.namelist() if name.startswith(prefix)]
            write(
                broker,
                topics.checkpoints,
                [(n.removeprefix(prefix), archive.read(n)) for n in names],
                number,
            )
            for topic, name in (topics.features, "more_rows"), (topics.labels, "more_labels"):
                write(broker, topic, [(v["id"], v) for v in expected[name][number]], number)

    def served_models():
        return {s.labels["partition"] for s in server.samples("latelearn_serve_model_version")}

    with ServeProcess(broker, topics, tmp_path) as server:
        server.wait_until_ready()
        assert served_models() == {"0", "1", "2"}
        flags = "--models", 1, "--change-settings", "--skip-lost-input"
        with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
            worker.wait_for_total(LEARNT, sum(one["labels"] for one in expected["counts_after"]))
            worker.stop()
        server.wait_for(lambda: served_models() == {"0"}, "the merged model")
        answers = server.predict(
            [{"id": i, "features": {"a": 1}} for i in range(20)], "?record=false"
        )
    assert len({json.dumps(answer["probabilities"]) for answer in answers}) == 1
    facts = json_of(
        latelearn("model", "inspect", "--partition", 2, "--json", connection=broker, topics=topics)
    )
    assert (facts["models"], facts["rows_waiting"]) == (
        1,
        sum(one["rows_waiting"] for one in expected["counts_after"]),
    )
