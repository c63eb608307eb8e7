from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError

from latelearn.kafka.checkpoints import reader as checkpoint_reader
from latelearn.kafka.connection import Connection
from tests.kafka.driver import TOPICS, Driver, row

pytestmark = pytest.mark.usefixtures("recorder")


def message(key=None, value=None, error=None):
    return SimpleNamespace(
        partition=lambda: 0, key=lambda: key, value=lambda: value, error=lambda: error
    )


def test_a_partition_is_found_although_its_next_checkpoint_follows_the_end_at_once(monkeypatch):
    driver = Driver()
    driver.poll([row("a", 1)])
    stored = [message(*record) for record in driver.checkpoint().items()]
    batch = [
        *stored,
        message(error=KafkaError(KafkaError._PARTITION_EOF)),
        message(b"0/change/2/0"),
    ]
    consumer, monitor = SimpleNamespace(consume=lambda *_: batch), SimpleNamespace(news=list)
    monkeypatch.setattr(checkpoint_reader, "Consumer", lambda _: consumer)
    monkeypatch.setattr(checkpoint_reader, "Monitor", lambda *_: monitor)
    reader = checkpoint_reader.CheckpointReader(Connection(), TOPICS)
    assert reader.catch_up()[0].header.report["rows"] == 1
