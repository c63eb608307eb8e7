"""Topics that are deleted, recreated or grown under real workers."""

import pytest
from confluent_kafka.admin import NewPartitions, NewTopic

from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.clients.admin import connect
from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import WorkerProcess, create, delete, done, read, write

LEARNT = "latelearn_labels_total"


@pytest.fixture
def start(broker, topics, tmp_path):
    return lambda *flags: WorkerProcess(broker, topics, tmp_path, *flags)


def send(broker, topics, numbers, partition=0):
    rows = [(str(i), {"features": {"x": i % 3}, "time": i}) for i in numbers]
    write(broker, topics.features, rows, partition)
    write(
        broker, topics.labels, [(str(i), {"label": i % 2, "time": i}) for i in numbers], partition
    )


def labels_stored(broker, topics):
    return latest_checkpoint(broker, topics, 0).header.report["labels"]


def test_a_deleted_checkpoints_topic_is_written_again_by_a_running_worker(broker, topics, start):
    ensure_topics(broker, topics)
    send(broker, topics, range(100))
    with start() as worker:
        worker.wait_for_total(LEARNT, 100)
        # One that was being written might reach the new topic, and be restored from there.
        worker.wait_for(lambda: worker.total("latelearn_checkpoint_bytes"), "a checkpoint")
        worker.wait_for(lambda: labels_stored(broker, topics) == 100, "the last checkpoint")
        delete(broker, topics.checkpoints)
        worker.wait_for(lambda: "again from memory" in worker.log, "the loss to be noticed")
        send(broker, topics, range(100, 150))
        worker.wait_for_total(LEARNT, 150)
        worker.stop()
    assert "has one replica" in worker.log
    assert labels_stored(broker, topics) == 150
    assert len(read(broker, topics.predictions)) == 150
    delete(broker, topics.checkpoints)
    with start() as worker:
        worker.wait_for(lambda: "has no checkpoint" in worker.get("/readyz")[1], "the doubt")


def test_topics_grow_and_then_an_input_is_recreated(broker, topics, start):
    create(broker, NewTopic(topics.checkpoints, 1, config={"cleanup.policy": "compact"}))
    ensure_topics(broker, topics, 2)
    send(broker, topics, range(50), partition=1)
    with start() as worker:
        worker.wait_for_total(LEARNT, 50)
        admin = connect(broker)
        done(admin.create_partitions([NewPartitions(topic, 3) for topic in topics.all]))
        worker.wait_for(lambda: "features now has 3 partitions" in worker.log, "the new partition")
        send(broker, topics, range(50, 60), partition=2)
        worker.wait_for_total(LEARNT, 60)
        assert worker.partitions() == {0}
        worker.stop()
    with start() as worker:
        worker.wait_for_total(LEARNT, 60)
        assert len(read(broker, topics.predictions)) == 60
        delete(broker, topics.features)
        worker.wait_for(lambda: "has been deleted" in worker.get("/readyz")[1], "the deletion")
        create(broker, NewTopic(topics.features, 3))
        assert worker.process.wait(120) == 1
    assert "created again: add --skip-lost-input" in worker.log.splitlines()[-1]
