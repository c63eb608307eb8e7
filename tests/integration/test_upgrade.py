"""A rolling upgrade from the first release. LATELEARN_TEST_RELEASED names a checkout of it."""

import os
from pathlib import Path

import pytest

from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import WorkerProcess, read
from tests.integration.test_topic_changes import LEARNT, send

RELEASED = os.environ.get("LATELEARN_TEST_RELEASED")


@pytest.mark.skipif(not RELEASED, reason="set LATELEARN_TEST_RELEASED to a checkout of 2a44f90")
def test_a_new_worker_stands_by_and_then_goes_on_where_an_old_one_stopped(broker, topics, tmp_path):
    path = os.pathsep.join(str(Path(RELEASED, part)) for part in ("pipeline", "producers"))
    ensure_topics(broker, topics, 2)
    send(broker, topics, range(100), partition=1)
    with WorkerProcess(broker, topics, tmp_path, "--exactly-once", env={"PYTHONPATH": path}) as old:
        old.wait_for_total(LEARNT, 100)
        with WorkerProcess(broker, topics, tmp_path, "--exactly-once") as new:
            new.wait_until_ready()
            assert "standing by" in new.log
            old.stop()
            send(broker, topics, range(100, 150), partition=1)
            new.wait_for_total(LEARNT, 150)
            new.stop()
    assert "restored partition 1" in new.log
    assert [int(message.key()) for message in read(broker, topics.predictions)] == [*range(150)]
