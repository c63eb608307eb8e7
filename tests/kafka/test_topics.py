from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from latelearn.kafka import cluster, topics
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import RefusedError, UnavailableError


@pytest.mark.parametrize("answer", [(-1001, -1001), (0, -1001), (7, 3)])
def test_the_offsets_that_a_dead_leader_gives_are_not_believed(monkeypatch, answer):
    answers = iter([TopicPartition("t", 0, offset)] for offset in answer)
    consumer = SimpleNamespace(offsets_for_times=lambda *_: next(answers), close=lambda: None)
    monkeypatch.setattr(cluster, "Consumer", lambda _: consumer)
    with pytest.raises(UnavailableError, match="did not give its offsets"):
        cluster.Cluster(Connection(), Topics()).offset_ranges([("t", 0)])


class ManagedCluster:
    """The admin client of three brokers that refuse some settings."""

    def __init__(self, refused, code):
        self.created, self._refused, self._code = {}, refused, code

    def list_topics(self, *_, **__):
        return SimpleNamespace(brokers=range(3))

    def create_topics(self, new, **_):
        futures = {one.topic: Future() for one in new}
        for one in new:
            if one.config.keys() & self._refused:
                futures[one.topic].set_exception(KafkaException(KafkaError(self._code, "no")))
            else:
                self.created[one.topic] = set(one.config)
                futures[one.topic].set_result(None)
        return futures


@pytest.mark.parametrize("code", [KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION])
@pytest.mark.parametrize(
    "refused", [{"segment.bytes", "min.insync.replicas"}, {"segment.bytes"}, {"max.message.bytes"}]
)
def test_topics_are_created_without_just_the_settings_that_a_service_refuses(refused, code, caplog):
    stream, free, managed = Topics(), ManagedCluster(set(), code), ManagedCluster(refused, code)
    for admin in free, managed:
        topics._create(admin, stream, stream.all, 1)
    assert managed.created == {name: config - refused for name, config in free.created.items()}
    assert all(name in caplog.text for name in refused)


def test_the_checkpoints_topic_is_never_created_without_compaction():
    stream, admin = Topics(), ManagedCluster({"cleanup.policy"}, KafkaError.POLICY_VIOLATION)
    with pytest.raises(RefusedError, match=f"cannot create the topic {stream.checkpoints}"):
        topics._create(admin, stream, stream.all, 1)
