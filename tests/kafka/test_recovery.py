"""What a worker does when topics change under it, on the simulated cluster."""

import pytest

from latelearn.errors import StateError
from latelearn.kafka.transport import Committed, UnavailableError
from latelearn.storage.given import GivenSettings
from tests.kafka.simulation import TOPICS, Cluster, Log, Process, feed


def running(cluster, given=None, **settings):
    process = cluster.start(given, **settings)
    cluster.rebalance()
    cluster.run(5)
    return process


def trained(partitions=1, checkpoint_partitions=None, **settings):
    """With a model for each partition, which has had 20 rows."""
    cluster = Cluster(0, partitions, checkpoint_partitions)
    feed(cluster, range(20 * partitions), 3 * partitions)
    return cluster, running(cluster, models=partitions, **settings)


def learnt(cluster, number=0):
    report = cluster.stored(number).header.report
    return report["rows"], report["labels"]


LOSSES = {
    "deleted": lambda cluster: cluster.create(TOPICS.checkpoints, 1, "compact"),
    "retention": lambda cluster: cluster.logs[TOPICS.checkpoints][0].delete_all(),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_running_worker_writes_a_lost_checkpoint_again(loss, exactly_once):
    cluster, process = trained(exactly_once=exactly_once)
    feed(cluster, range(20, 25))
    cluster.tick(0.1)
    LOSSES[loss](cluster)
    cluster.run(5)
    process.kill()
    feed(cluster, range(25, 30))
    running(cluster)
    assert learnt(cluster) == (30, 27)
    assert [p["id"] for p in cluster.predictions()] == list(map(str, range(30)))


@pytest.mark.parametrize(
    ("loss", "message"), [("deleted", "show that it had one"), ("retention", "must be compacted")]
)
def test_a_checkpoint_lost_while_no_worker_ran_is_not_taken_for_a_new_stream(loss, message):
    cluster, process = trained()
    process.stop()
    LOSSES[loss](cluster)
    process = running(cluster)
    assert "has no checkpoint" in process.worker.problem
    with pytest.raises(StateError, match=f"{message}.*another --checkpoints-topic"):
        cluster.run(30)
    assert cluster.stored() is None


@pytest.mark.parametrize(
    ("committed", "is_refused"),
    [(Committed(7, TOPICS.checkpoints), True), (Committed(7, "another.topic"), False)],
)
def test_which_offsets_of_the_group_show_that_there_was_a_checkpoint(committed, is_refused):
    cluster = Cluster()
    cluster.offsets[TOPICS.features, 0] = committed
    assert bool(running(cluster).worker.problem) == is_refused


def test_a_checkpoints_topic_that_has_grown_keeps_every_model():
    cluster, process = trained(partitions=3, checkpoint_partitions=1)
    process.stop()
    logs = cluster.logs[TOPICS.checkpoints]
    logs += [Log(), Log()]
    feed(cluster, range(60, 90), 9)
    running(cluster)
    assert [learnt(cluster, n) for n in range(3)] == [(30, 27)] * 3
    assert len(cluster.predictions()) == 90


def test_a_recreated_input_is_refused_although_its_offsets_fit():
    cluster, process = trained()
    cluster.create(TOPICS.features)
    feed(cluster, range(20, 50))
    with pytest.raises(StateError, match=r"created again: add --skip-lost-input"):
        cluster.run(5)
    process.kill()
    assert learnt(cluster) == (20, 17)
    running(cluster, skip_lost_input=True)
    assert learnt(cluster) == (50, 47)


def test_a_worker_that_cannot_restore_for_long_asks_to_be_restarted(monkeypatch):
    def refuse(*_):
        raise UnavailableError("no leader")

    monkeypatch.setattr(Process, "offset_ranges", refuse)
    process = running(cluster := Cluster())
    cluster.run(130)
    assert (process.worker.problem, process.worker.is_stuck) == (
        "model 0 is not served: no leader",
        True,
    )
    monkeypatch.undo()
    cluster.run(5)
    assert (process.worker.problem, process.worker.is_stuck) == (None, False)


def test_a_cluster_that_is_away_is_waited_for_and_a_restart_is_not_asked_for():
    cluster, process = trained()
    feed(cluster, range(20, 30))
    cluster.tick(0.1)
    cluster.is_away = True
    cluster.run(300)
    assert (process.worker.problem, process.worker.is_stuck) == (
        "the broker does not answer",
        False,
    )
    cluster.is_away = False
    cluster.run(5)
    assert (process.worker.problem, learnt(cluster)) == (None, (30, 27))


@pytest.mark.parametrize(
    ("start_from", "first"), [("earliest", 0), ("2023-11-14T22:14:00Z", 10), ("latest", 20)]
)
def test_start_from_applies_only_where_there_is_no_checkpoint(start_from, first):
    cluster = Cluster()
    feed(cluster, range(10))
    cluster.now += 100
    feed(cluster, range(10, 20))
    running(cluster, start_from=start_from).kill()
    feed(cluster, range(20, 30))
    running(cluster, start_from=start_from)
    assert [int(p["id"]) for p in cluster.predictions()] == list(range(first, 30))


def test_flags_may_change_until_the_first_record():
    cluster = Cluster()
    running(cluster).stop()
    feed(cluster, range(5))
    running(cluster, GivenSettings(spec={"seed": 5}))
    assert cluster.stored().header.learner.predictor.spec.seed == 5
    assert learnt(cluster) == (5, 2)


@pytest.mark.parametrize(
    ("topic", "record", "stamp_ahead"),
    [
        (TOPICS.features, {"features": {}, "time": 3480}, 0),
        (TOPICS.features, {"features": {}}, 365 * 86400),
        (TOPICS.labels, {"label": 1, "time": 3000}, 0),
    ],
    ids=["a row's time", "a row's timestamp", "a label's time"],
)
def test_one_clock_that_runs_ahead_holds_up_no_other_record(topic, record, stamp_ahead):
    cluster, given = Cluster(), GivenSettings(limits={"max_age": 1800})
    feed(cluster, range(20))
    process = running(cluster, given)
    cluster.now += stamp_ahead
    cluster.append(topic, 0, "ahead", record)
    cluster.now -= stamp_ahead
    cluster.run(3)
    feed(cluster, range(20, 30))
    cluster.run(5)
    process.kill()
    feed(cluster, range(30, 40))
    running(cluster, given)
    assert learnt(cluster) == (40 + (topic == TOPICS.features), 37)
