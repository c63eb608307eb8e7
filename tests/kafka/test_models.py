"""One model for all partitions, standbys, and changing the number of models."""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from latelearn.errors import SettingsError
from latelearn.kafka.worker import standby
from latelearn.storage.given import GivenSettings
from latelearn.training.learner import Learner
from tests.kafka import simulation
from tests.kafka.simulation import TOPICS, Cluster, Log, feed, request_change
from tests.kafka.test_recovery import learnt
from tests.kafka.test_schedules import another_model
from tests.streams import assert_same_state

STREAMS = Path(__file__).parents[1] / "stored" / "format-2" / "three-partitions" / "streams.zip"


def running(cluster, given=None, **settings):
    process = cluster.start(given, max_idle=0, **settings)
    cluster.rebalance(in_order=True)
    cluster.run(8)
    return process


def total(cluster, name, models):
    return sum(cluster.stored(number).header.report[name] for number in range(models))


def test_one_model_learns_the_same_from_any_partitions_and_predictions_follow_their_rows():
    states = []
    for rows, labels in (1, 1), (12, 12), (6, 3):
        feed(cluster := Cluster(0, rows, label_partitions=labels), range(200))
        running(cluster)
        states.append(cluster.stored().state)
        assert_same_state(states[0], states[-1])
        keys = [
            [[r.key for r in log.records] for log in cluster.logs[t]]
            for t in (TOPICS.features, TOPICS.predictions)
        ]
        assert (keys[0], learnt(cluster)) == (keys[1], (200, 197))


@pytest.mark.parametrize("is_running", [True, False])
def test_added_partitions_are_read_whole_and_lose_no_waiting_row(is_running):
    feed(cluster := Cluster(0, 2), range(20), delay=10)
    process = running(cluster)
    if not is_running:
        process.stop()
    cluster.logs[TOPICS.features] += [Log()]
    cluster.logs[TOPICS.labels] += [Log(), Log(), Log()]
    feed(cluster, range(20, 40), delay=10)
    if not is_running:
        running(cluster, start_from="latest")
    cluster.run(8)
    assert (learnt(cluster), len(cluster.predictions())) == ((40, 30), 40)


def test_a_standby_takes_over_without_restoring(monkeypatch):
    feed(cluster := Cluster(0, 3), range(30))
    first, second = running(cluster), running(cluster)
    assert (second.worker.problem, second.metrics.standbys, second.worker.tasks) == (None, 1, {})
    monkeypatch.delattr(Learner, "restored")
    for start in range(30, 90, 10):
        feed(cluster, range(start, start + 10))
        cluster.run(3)
    first.kill()
    cluster.rebalance()
    feed(cluster, range(90, 100))
    cluster.run(5)
    assert learnt(cluster) == (100, 97)


def test_a_standby_follows_a_replacement_of_the_model():
    feed(cluster := Cluster(), range(30))
    running(cluster)
    second = running(cluster)
    request_change(cluster, another_model())
    cluster.run(3)
    feed(cluster, range(30, 60))
    cluster.run(5)
    assert cluster.stored().header.learner.predictor.spec.seed == 99
    assert_same_state(second.worker.standbys[0].learner.state(), cluster.stored().state)


def test_a_standby_that_cannot_keep_a_copy_says_so_and_restores_later(monkeypatch, caplog):
    def refuse(*_):
        raise SettingsError("not trusted")

    feed(cluster := Cluster(), range(30))
    first = running(cluster)
    monkeypatch.setattr(standby, "learner_header", refuse)
    running(cluster)
    assert caplog.text.count("cannot keep a copy of model 0 of s: not trusted") == 1
    first.kill()
    cluster.rebalance()
    feed(cluster, range(30, 40))
    cluster.run(5)
    assert learnt(cluster) == (40, 37)


def test_the_group_places_the_models_and_each_worker_follows_the_one_it_would_get():
    feed(cluster := Cluster(0, 6), range(60))
    workers = [running(cluster, **flags).worker for flags in ({"models": 2}, {}, {})]
    assert [(set(w.tasks), set(w.standbys)) for w in workers] == [
        ({0}, set()),
        ({1}, {0}),
        (set(), {0, 1}),
    ]
    assert [cluster.stored(n).header.offsets[TOPICS.features] for n in range(2)] == [[10] * 3] * 2
    assert total(cluster, "labels", 2) == 57


@pytest.mark.parametrize(("rows", "labels", "models"), [(2, 2, 3), (6, 4, 3)])
def test_models_that_the_partitions_cannot_feed_are_refused(rows, labels, models):
    with pytest.raises(SettingsError, match=r"rows would not meet their labels.*latelearn route"):
        running(Cluster(0, rows, label_partitions=labels), models=models)


def test_labels_that_go_to_another_model_than_their_rows_are_warned_of(caplog):
    cluster = Cluster(0, 2)
    for i in range(400):
        cluster.append(TOPICS.features, i % 2, str(i), {"features": {}, "time": i})
        cluster.append(TOPICS.labels, i // 2 % 2, str(i), {"label": 1, "time": i})
    running(cluster, models=2)
    assert "found no row. With 2 models" in caplog.text
    assert "--models 1 --change-settings" in caplog.text
    cluster.processes[0].stop()
    running(cluster, models=1, change_settings=True)
    cluster.append(TOPICS.features, 0, "400", {"features": {}, "time": 400})
    cluster.run(5)
    assert learnt(cluster) == (401, 400)


def test_the_number_of_models_changes_only_when_asked_and_no_waiting_row_is_lost():
    feed(cluster := Cluster(0, 6), range(60), delay=12)
    running(cluster, GivenSettings(spec={"seed": 3})).stop()
    with pytest.raises(SettingsError, match=r"--models is 3, but s has 1.*--change-settings"):
        running(cluster, models=3)
    cluster.processes.clear()
    for first, models in (60, 3), (90, 2), (120, 1), (150, 3):
        process = running(cluster, models=models, change_settings=True)
        before = total(cluster, "labels", models)
        feed(cluster, range(first, first + 30), delay=12)
        cluster.run(8)
        assert (set(process.worker.tasks), total(cluster, "labels", models) - before) == (
            set(range(models)),
            30,
        )
        assert {cluster.stored(n).header.learner.predictor.spec.seed for n in range(models)} == {3}
        process.stop()
        cluster.compact()
    assert [int(p["id"]) for p in cluster.predictions()] == list(range(180))


@pytest.fixture(params=["skipe-rnn", "panel"])
def released(request, monkeypatch):
    """A stream of three partitions as a release left it, and what that release did next."""
    name = request.param
    monkeypatch.setattr(simulation, "TOPICS", topics := simulation.Topics(stream=name))
    cluster = Cluster(0, 3)
    with ZipFile(STREAMS) as archive:
        expected = json.loads(archive.read(f"{name}/expected.json"))
        for path in archive.namelist():
            if path.startswith(f"{name}/checkpoints/"):
                partition, key = path.split("/", 3)[2:]
                cluster.append(topics.checkpoints, int(partition), key, archive.read(path))
    cluster.ids |= expected["topic_ids"]

    def send(rows, labels):
        for topic, by_partition in (
            (topics.features, expected[rows]),
            (topics.labels, expected[labels]),
        ):
            for number, values in enumerate(by_partition):
                for value in values:
                    cluster.append(topic, number, value["id"], value)

    send("rows", "labels")
    return cluster, expected, lambda: send("more_rows", "more_labels")


def counts(cluster, models):
    reports = [cluster.stored(number).header.report for number in range(models)]
    return [{name: r[name] for name in ("rows", "labels", "rows_waiting")} for r in reports]


def test_a_released_stream_goes_on_with_a_model_for_each_partition(released):
    cluster, expected, send_more = released
    running(cluster).stop()
    assert (counts(cluster, 3), cluster.predictions()) == (expected["counts"], [])
    send_more()
    running(cluster)
    assert counts(cluster, 3) == expected["counts_after"]
    theirs = sorted(expected["more_predictions"], key=lambda one: int(one["id"]))
    for ours, one in zip(cluster.predictions(), theirs, strict=True):
        assert (ours["id"], ours["probabilities"]) == (
            one["id"],
            pytest.approx(one["probabilities"], abs=0.02),
        )


def test_a_released_stream_becomes_one_model_with_every_waiting_row(released):
    cluster, expected, send_more = released
    most_learnt = cluster.stored(1).model().predictor().state()
    process = running(cluster, models=1, change_settings=True)

    def summed(parts):
        return [{name: sum(part[name] for part in parts) for name in parts[0]}]

    assert (counts(cluster, 1), set(process.worker.tasks)) == (summed(expected["counts"]), {0})
    weights = [
        {k: v for k, v in a.items() if k.startswith("model.")}
        for a in (most_learnt, cluster.stored().model().arrays)
    ]
    assert weights[0]
    assert_same_state(*weights)
    process.stop()
    send_more()
    running(cluster)
    assert counts(cluster, 1) == summed(expected["counts_after"])
    assert sorted(p["id"] for p in cluster.predictions()) == sorted(
        p["id"] for p in expected["more_predictions"]
    )
