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

SCHEDULES = int(os.environ.get("LATELEARN_TEST_SCHEDULES", "100"))
GROUPS, CHUNKS, CHUNK, DELAY = 4, 4, 5, 3
ROWS = CHUNKS * CHUNK
# Partitions of the features, of the checkpoints and of the labels; and the number of models.
LAYOUTS = [((1, 1, 1), 1), ((3, 1, 2), 1), ((5, 2, 5), 1), ((2, 1, 7), 1), ((4, 1, 4), 2)]


def close(cluster):
    """Later records in every partition, since with --max-idle each waits for all the others."""
    for topic, last in (
        (TOPICS.labels, {"label": 0, "time": 1e3}),
        (TOPICS.features, {"features": {}, "time": 2e3}),
    ):
        for number in range(len(cluster.logs[topic])):
            cluster.append(topic, number, f"{topic}-{number}", last)


@cache
def unbroken(partitions, models):
    cluster = Cluster(0, *partitions)
    feed(cluster, range(ROWS))
    close(cluster)
    cluster.start(models=models)
    cluster.rebalance()
    cluster.run(10)
    return [cluster.stored(n) for n in range(models)], answers(cluster)


@cache
def another_model():
    return model_of(Predictor(ModelSpec(seed=99))).to_bytes()


def answers(cluster):
    return [(p["id"], p["probabilities"]) for p in cluster.predictions()]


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
    while len(cluster.processes) < 2:
        cluster.start(**settings)
    cluster.rebalance()


def is_finished(cluster, expected, requests):
    tasks = {n: task for process in cluster.processes for n, task in process.worker.tasks.items()}
    return len(tasks) == len(expected) and all(
        task.checkpointer.saved
        and task.checkpointer.saved.offsets == expected[number].header.offsets
        and len(task.trainer.history.outcomes) == requests
        and not task.checkpointer.is_busy
        for number, task in tasks.items()
    )


def play(seed):
    (partitions, models), exactly_once = LAYOUTS[seed % len(LAYOUTS)], seed % 2 == 0
    cluster, changes = Cluster(seed, *partitions), int(seed % 3 == 0)
    settings = {
        "exactly_once": exactly_once,
        "version_interval": 8,
        "keep_versions": 3,
        "models": models,
    }
    is_promotion = seed % 9 == 3  # one change in three
    is_merged = models > 1 and not changes and seed % 7 < 4
    if is_merged:  # the workers that go on beside the change were given no --models
        cluster.start(**settings)
        cluster.rebalance()
        cluster.run(5)
        cluster.processes[0].kill()
        settings["models"] = None
    cluster.start(**settings)
    if seed % 11 < 6:
        cluster.start(**settings)  # a standby
    cluster.rebalance()
    cluster.trouble, change_at = (
        cluster.random.choice((0.03, 0.1)),
        cluster.random.randrange(CHUNKS),
    )
    for chunk in range(CHUNKS):
        feed(cluster, range(chunk * CHUNK, (chunk + 1) * CHUNK))
        if is_promotion and chunk == 0:
            request_change(cluster, another_model(), "challenge", "aa", models)
        if is_promotion and chunk == change_at:
            request_change(cluster, b"", "promote", "bb", models, challenge="aa")
        elif changes and chunk == change_at:
            request_change(cluster, another_model(), models=models)
        if is_merged and chunk == change_at:
            models, settings = 1, settings | {"models": 1, "change_settings": True}
            cluster.start(**settings)
            cluster.rebalance()
        for _ in range(cluster.random.randint(2, 6)):
            cluster.tick(cluster.random.choice((0.3, 1, 2)))
            if cluster.random.random() < 0.12:
                disturb(cluster, settings)
    close(cluster)
    cluster.trouble, healed_at = 0, cluster.now
    if is_merged:  # the rolling update comes to its end
        for process in cluster.processes[:]:
            process.kill()
        cluster.start(**settings)
    if is_merged or any(process.is_frozen for process in cluster.processes):
        for process in cluster.processes:
            process.is_frozen = False
        cluster.rebalance()
    cluster.tick()
    expected, expected_answers = unbroken(partitions, models)
    while not is_finished(cluster, expected, changes + is_promotion):
        assert cluster.now - healed_at < 30, "a model is not served"
        cluster.tick(1)
    published, stored = answers(cluster), [cluster.stored(n) for n in range(models)]
    ids = [id_ for id_, _ in published]
    assert (ids if exactly_once else sorted(set(ids), key=int)) == list(map(str, range(ROWS)))
    totals = [sum(one.header.report[name] for one in stored) for name in ("rows", "labels")]
    assert totals == [ROWS, ROWS - DELAY]
    kept = set()
    for number, one in enumerate(stored):
        history = one.header.history
        assert (one.damage, sum(history.changes.values())) == (None, changes)
        assert one.header.learner.predictor.spec.seed == 99 * changes
        assert one.header.learner.challenge.challenger is None
        if not (changes or is_merged):
            assert_same_state(one.state, expected[number].state)
            assert all(answer in expected_answers for answer in published)
        kept |= {key for v in history.versions for key in version_keys(number, v.number, v.parts)}
    latest = {r.key: r.value for log in cluster.logs[TOPICS.checkpoints] for r in log.records}
    assert {k for k, v in latest.items() if v and (b"/version/" in k or b"/request/" in k)} == kept


@pytest.mark.parametrize("group", range(GROUPS))
def test_every_schedule_ends_as_an_unbroken_run_does(group, caplog):
    caplog.set_level(logging.CRITICAL)
    for seed in range(group, SCHEDULES, GROUPS):
        try:
            play(seed)
        except Exception as error:
            error.add_note(f"in the schedule with seed {seed}")
            raise
