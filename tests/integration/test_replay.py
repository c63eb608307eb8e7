import json
import threading
import time
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import NewTopic

from latelearn.errors import BrokerError, DataError
from latelearn.kafka.clients.admin import connect
from latelearn.kafka.clients.login import client_config
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.replay import Sent, replay
from latelearn_producers.settings import Reading, Scenario
from tests.producers.orders import order_of, played_order

DATED = "at,a,label\n2020-01-01,1,x\n2020-01-01,2,y\n2021-01-01,3,x\n"


class Record(NamedTuple):
    key: str
    value: dict
    partition: int
    timestamp: float


def read_all(broker, topic, partitions=1):
    config = {"group.id": "unused", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer(client_config(broker) | config | {"fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(topic, p, 0) for p in range(partitions)])
    records = []
    while partitions:
        message = consumer.poll(30)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            partitions -= 1
        else:
            value, timestamp = json.loads(message.value()), message.timestamp()[1] / 1000
            records.append(Record(message.key().decode(), value, message.partition(), timestamp))
    consumer.close()
    return records


def both(broker, topics, partitions=1):
    return [read_all(broker, topic, partitions) for topic in (topics.features, topics.labels)]


def written_order(rows, labels):
    return order_of(*([(r.key, r.value["time"]) for r in side] for side in (rows, labels)))


def sea(loop=False, **scenario):
    return play(open_data("synthetic-sea"), Scenario(**scenario), loop=loop)


@pytest.fixture
def from_text(tmp_path):
    def scenes(text, reading=None, loop=False, **scenario):
        (tmp_path / "data.csv").write_text(text)
        source = open_data(tmp_path / "data.csv", reading or Reading())
        return play(source, Scenario(**scenario), loop=loop)

    return scenes


def test_records_follow_the_contract(broker, topics, from_text):
    text = 'key,price,region,label\na17,0.4,"n""ü",up\nb,,south,0\nc,1,,\n'
    assert replay(from_text(text, Reading(id="key"), initial_labels=1), broker, topics) == Sent(
        3, 2
    )
    rows, labels = both(broker, topics)
    for record in rows + labels:
        assert record.key == record.value["id"]
        assert record.value.pop("time") == pytest.approx(time.time(), abs=60)
    assert [row.value for row in rows] == [
        {"id": "a17", "features": {"price": 0.4, "region": 'n"ü'}},
        {"id": "b", "features": {"region": "south"}},
        {"id": "c", "features": {"price": 1}},
    ]
    assert [label.value for label in labels] == [
        {"id": "a17", "label": "up", "score": False},
        {"id": "b", "label": 0},
    ]


def test_written_times_keep_the_order_through_a_full_queue_and_a_second_replay(broker, topics):
    progress = []
    replay(sea(delay="50", limit=30_000), broker, topics, on_progress=progress.append)
    replay(sea(limit=100), broker, topics)
    expected = played_order(sea(delay="50", limit=30_000)) + played_order(sea(limit=100))
    assert written_order(*both(broker, topics)) == expected
    assert progress[-1] == Sent(30_000, 30_000) != progress[0]


def test_a_row_and_its_label_share_a_partition(broker, topics):
    replay(sea(limit=200), broker, topics, partitions=3)
    rows, labels = ({r.key: r.partition for r in side} for side in both(broker, topics, 3))
    assert rows == labels
    assert set(rows.values()) == {0, 1, 2}


def test_with_a_rate_nothing_is_sent_before_its_time(broker, topics):
    replay(sea(delay="500ms", rate=100, limit=60), broker, topics, rate=100)
    rows, labels = both(broker, topics)
    assert all(record.timestamp > record.value["time"] - 0.01 for record in rows + labels)
    assert rows[-1].value["time"] - rows[0].value["time"] == pytest.approx(0.59, abs=1e-4)
    assert labels[-1].value["time"] - rows[-1].value["time"] == pytest.approx(0.5, abs=1e-4)
    assert written_order(rows, labels) == played_order(sea(delay="50", limit=60))


def test_own_times_are_kept_and_a_second_replay_comes_after_them(broker, topics, from_text):
    for _ in range(2):
        replay(from_text(DATED, Reading(time="at"), delay="1d"), broker, topics, rate=1000)
    rows, labels = both(broker, topics)
    assert [row.value["time"] for row in rows[:3]] == [1577836800, 1577836800.000001, 1609459200]
    assert labels[0].value["time"] == 1577836800 + 86400
    assert rows[3].value["time"] == pytest.approx(time.time(), abs=60)
    assert written_order(rows, labels) == ["0", "1", "L0", "L1", "2", "L2"] * 2


def test_a_loop_over_own_times_never_runs_ahead_of_the_clock(broker, topics, from_text):
    def scenes():
        return from_text(DATED, Reading(time="at"), loop=True, delay="1d", limit=600)

    replay(scenes(), broker, topics)
    rows, labels = both(broker, topics)
    assert all(record.value["time"] < record.timestamp + 1 for record in rows + labels)
    assert written_order(rows, labels) == played_order(scenes())


def test_stop_ends_a_long_wait_and_all_that_was_counted_is_there(broker, topics):
    stop = threading.Event()
    scenes = sea(delay="1d", rate=100, limit=5)

    def on_progress(sent):
        if sent.rows == 5:
            stop.set()

    sent = replay(scenes, broker, topics, rate=100, stop=stop, on_progress=on_progress)
    assert sent == Sent(5, 0)
    assert len(read_all(broker, topics.features)) == 5


def test_rows_sent_before_a_bad_line_are_delivered(broker, topics):
    def scenes():
        yield from sea(limit=10)
        raise DataError("a bad line")

    with pytest.raises(DataError, match="a bad line"):
        replay(scenes(), broker, topics)
    assert list(map(len, both(broker, topics))) == [10, 10]


def test_a_record_that_the_broker_refuses_is_an_error(broker, topics):
    strict = NewTopic(topics.features, 1, config={"message.timestamp.before.max.ms": "0"})
    admin = connect(broker)
    admin.create_topics([strict])[topics.features].result()
    with pytest.raises(BrokerError, match="not delivered"):
        replay(sea(limit=20_000), broker, topics)


def test_a_record_that_no_worker_would_take_is_refused(broker, topics, from_text):
    names, cells = ",".join("abcdefghijklmnopqrst"), ",".join(["x" * 100_000] * 20)
    with pytest.raises(DataError, match="a worker takes 524,288"):
        replay(from_text(f"{names},label\n{cells},1\n"), broker, topics)


def test_a_topics_message_limit_is_kept_and_a_row_beyond_it_is_named(broker, topics, from_text):
    admin = connect(broker)
    small = NewTopic(topics.features, 1, config={"max.message.bytes": "4000"})
    admin.create_topics([small])[topics.features].result()
    assert replay(sea(limit=2000), broker, topics) == Sent(2000, 2000)
    with pytest.raises(
        DataError, match=f"row '0' has 5,0.. bytes, and the topic {topics.features}"
    ):
        replay(from_text(f"a,label\n{'x' * 5000},1\n"), broker, topics)
