from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition

from latelearn.kafka import cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import UnavailableError


@pytest.mark.parametrize("answer", [(-1001, -1001), (0, -1001), (7, 3)])
def test_the_offsets_that_a_dead_leader_gives_are_not_believed(monkeypatch, answer):
    answers = iter([TopicPartition("t", 0, offset)] for offset in answer)
    consumer = SimpleNamespace(offsets_for_times=lambda *_: next(answers), close=lambda: None)
    monkeypatch.setattr(cluster, "Consumer", lambda _: consumer)
    with pytest.raises(UnavailableError, match="did not give its offsets"):
        cluster.Cluster(Connection(), Topics()).offset_ranges([("t", 0)])
