"""After each kind of fault, real workers end with the model and predictions of an unbroken run."""

import os
import random
import signal
import time

import pytest

from tests.integration.faults import LEARNT, MODELS, LoadedStream
from tests.integration.harness import wait_for

KILLS = int(os.environ.get("LATELEARN_TEST_KILLS", "3"))
MODES = pytest.mark.parametrize("flags", [(), ("--exactly-once",)], ids=["default", "exactly-once"])


@pytest.fixture(scope="module")
def stream(broker, tmp_path_factory):
    return LoadedStream(broker, tmp_path_factory.mktemp("faults"), 150_000 + 40_000 * KILLS)


@MODES
@pytest.mark.timeout(600 + 30 * KILLS)
def test_kill_9_at_random_moments(stream, flags):
    topics, moments, saved = stream.new_run(), random.Random(len(flags)), []
    for _ in range(KILLS):
        with stream.worker(topics, *flags) as worker:
            worker.wait_for_total(LEARNT, 1 + max(saved, default=0))
            time.sleep(moments.uniform(0, 0.5))
        saved.append(stream.saved_labels(topics))
    assert saved[0] < stream.rows, "no kill came before the end"
    print("labels in the checkpoints after each kill:", saved)
    with stream.worker(topics, *flags) as worker:
        stream.finish(worker)
    stream.assert_unbroken(topics, exactly_once=bool(flags))


def hold_until_joined(first, second):
    """Slow the first worker to a crawl, so that the backlog outlasts the second one's start."""
    while not second.partitions():
        assert second.process.poll() is None
        first.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        first.process.send_signal(signal.SIGCONT)
        time.sleep(0.02)


def test_a_second_worker_joins_and_leaves(stream):
    topics = stream.new_run()
    with stream.worker(topics, "--exactly-once", session=10) as first:
        first.wait_for_total(LEARNT, 1)
        with stream.worker(topics, "--exactly-once", session=10) as second:
            hold_until_joined(first, second)
            second.wait_for_total(LEARNT, second.total(LEARNT) + 1)
            wait_for(lambda: len(first.partitions()) == 1, "the moved model's series to go")
            assert first.partitions() | second.partitions() == set(range(MODELS))
            second.stop()
        stream.finish(first)
    stream.assert_unbroken(topics, exactly_once=True)


@MODES
def test_a_worker_is_frozen_past_its_session_and_then_resumed(stream, flags):
    topics = stream.new_run()
    with stream.worker(topics, *flags) as frozen:
        frozen.wait_for_total(LEARNT, 20_000)
        frozen.process.send_signal(signal.SIGSTOP)
        with stream.worker(topics, *flags) as successor:
            saved = stream.saved_labels(topics)
            assert saved < stream.rows
            successor.wait_for(lambda: stream.saved_labels(topics) > saved, "a checkpoint")
            frozen.process.send_signal(signal.SIGCONT)
            frozen.wait_for(lambda: "lost model" in frozen.log, "being fenced")
            successor.stop()
        stream.finish(frozen)
    stream.assert_unbroken(topics, exactly_once=bool(flags))
