"""Seeded schedules of failed, late and stale replies, and of workers that die, freeze and join."""

import logging
import os
from contextlib import suppress
from functools import cache

import pytest

from latelearn.errors import BrokerError
from latelearn.kafka.checkpoints.version_records import version_keys
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import model_of
from tests.kafka.simulation import TOPICS, Cluster, feed, request_change
from tests.streams import assert_same_state

SCHEDULES = int(os.environ.get("LATELEARN_TEST_SCHEDULES", "1000"))
GROUPS, CHUNKS, CHUNK, DELAY = 4, 4, 5, 3
ROWS = CHUNKS * CHUNK


@cache
def unbroken(partitions):
    cluster = Cluster(partitions=partitions)
    feed(cluster, range(ROWS))
    cluster.start()
    cluster.rebalance()
    cluster.run(10)
    return [(cluster.stored(n).state, answers(cluster, n)) for n in range(partitions)]


@cache
def another_model():
    return model_of(Predictor(ModelSpec(seed=99))).to_bytes()


def answers(cluster, partition):
    return [(p["id"], p["probabilities"]) for p in cluster.predictions(partition)]


def disturb(cluster, settings):
    draw, process = cluster.random.random(), cluster.random.choice(cluster.processes)
    if draw < 0.25:
        process.kill()
    elif draw < 0.4:
        with suppress(BrokerError):
            process.stop()
    elif draw < 0.7:
        process.is_frozen = not process.is_frozen
    elif draw < 0.8:
        cluster.compact()
    if len(cluster.processes) < 2:
        cluster.start(**settings)
    cluster.rebalance()


def is_finished(cluster, changes):
    tasks = [task for process in cluster.processes for task in process.worker.tasks.values()]
    ends = {TOPICS.features: ROWS, TOPICS.labels: ROWS - DELAY}
    return len(tasks) == len(cluster.logs[TOPICS.features]) and all(
        task.checkpointer.saved
        and task.checkpointer.saved.offsets == ends
        and len(task.trainer.history.outcomes) == changes
        and not task.is_busy
        for task in tasks
    )


def play(seed):
    exactly_once, changes, partitions = seed % 2 == 0, int(seed % 3 == 0), 1 + (seed % 7 == 0)
    cluster = Cluster(seed, partitions, checkpoint_partitions=1)
    settings = {"exactly_once": exactly_once, "version_interval": 8, "keep_versions": 3}
    cluster.start(**settings)
    cluster.rebalance()
    cluster.trouble, change_at = (
        cluster.random.choice((0.03, 0.1)),
        cluster.random.randrange(CHUNKS),
    )
    for chunk in range(CHUNKS):
        feed(cluster, range(chunk * CHUNK, (chunk + 1) * CHUNK))
        if changes and chunk == change_at:
            request_change(cluster, another_model())
        for _ in range(cluster.random.randint(2, 6)):
            cluster.tick(cluster.random.choice((0.3, 1, 2)))
            if cluster.random.random() < 0.12:
                disturb(cluster, settings)
    cluster.trouble, healed_at = 0, cluster.now
    if any(process.is_frozen for process in cluster.processes):
        for process in cluster.processes:
            process.is_frozen = False
        cluster.rebalance()
    cluster.tick()
    while not is_finished(cluster, changes):
        assert cluster.now - healed_at < 30, "a partition is not served"
        cluster.tick(1)
    for number, (state, expected) in enumerate(unbroken(partitions)):
        stored, published = cluster.stored(number), answers(cluster, number)
        history, report = stored.header.history, stored.header.report
        assert (report["rows"], report["labels"], stored.damage) == (ROWS, ROWS - DELAY, None)
        ids = [id_ for id_, _ in published]
        assert (ids if exactly_once else sorted(set(ids), key=int)) == list(map(str, range(ROWS)))
        assert sum(history.changes.values()) == changes
        assert stored.header.learner.predictor.spec.seed == 99 * changes
        if not changes:
            assert_same_state(stored.state, state)
            assert all(answer in expected for answer in published)
        kept = {key for v in history.versions for key in version_keys(number, v.number, v.parts)}
        latest = {
            record.key: record.value for record in cluster.logs[TOPICS.checkpoints][0].records
        }
        own = b"%d/version/" % number, b"%d/request/" % number
        assert {key for key, value in latest.items() if value and key.startswith(own)} == kept


@pytest.mark.parametrize("group", range(GROUPS))
def test_every_schedule_ends_as_an_unbroken_run_does(group, caplog):
    caplog.set_level(logging.CRITICAL)
    for seed in range(group, SCHEDULES, GROUPS):
        try:
            play(seed)
        except Exception as error:
            error.add_note(f"in the schedule with seed {seed}")
            raise
