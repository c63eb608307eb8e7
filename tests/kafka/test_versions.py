"""Versions and changes of the model, on the simulated cluster."""

import pytest

from latelearn.errors import SettingsError
from latelearn.kafka.checkpoints.commands import choose
from latelearn.kafka.checkpoints.version_records import version_keys
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of, parse_model
from tests.kafka.simulation import TOPICS, Cluster, feed, request_change
from tests.kafka.test_recovery import learnt, running, trained
from tests.streams import assert_same_state


def kept(cluster):
    latest = {record.key: record.value for record in cluster.logs[TOPICS.checkpoints][0].records}
    return {key: value for key, value in latest.items() if value and b"/version/" in key}


def model_bytes(cluster, version):
    return b"".join(map(kept(cluster).get, version_keys(0, version.number, version.parts)))


def aged(partitions=1):
    """A stream that has had rows in each of six intervals."""
    cluster, process = trained(partitions, version_interval=100, keep_versions=4)
    for start in range(20, 80, 10):
        cluster.now += 100
        cluster.run(2)
        feed(cluster, range(start * partitions, (start + 10) * partitions), 3 * partitions)
        cluster.run(3)
    return cluster, process


def test_versions_take_bounded_space_and_have_the_same_numbers_in_all_models():
    cluster, _ = aged(partitions=2)
    versions, others = (cluster.stored(n).header.history.versions for n in range(2))
    assert [v.number for v in versions] == [v.number for v in others]
    assert [v.rows for v in versions] == [40, 50, 60, 70]
    assert len(kept(cluster)) == sum(v.parts for v in versions)
    named = [p["version"] for p in cluster.predictions()[::2]]
    assert (named[0], named[40::10]) == (1, [v.number for v in versions])


def test_a_model_that_learns_nothing_pushes_out_no_version():
    cluster, _ = aged()
    for _ in range(6):
        cluster.now += 100
        cluster.run(2)
    assert [v.rows for v in cluster.stored().header.history.versions] == [50, 60, 70, 80]


def test_a_rollback_keeps_the_waiting_rows_and_can_be_undone():
    cluster, _ = aged()
    before, old = cluster.stored(), cluster.stored().header.history.versions[-2]
    old_model = model_bytes(cluster, old)
    request_change(cluster, old_model, "rollback")
    cluster.run(3)
    assert_same_state(cluster.stored().model().arrays, parse_model(old_model).arrays)
    undo = cluster.stored().header.history.versions[-2]
    assert undo.cause == "before rollback"
    request_change(cluster, model_bytes(cluster, undo), "rollback", "cd")
    cluster.run(3)
    assert_same_state(cluster.stored().model().arrays, before.model().arrays)
    feed(cluster, range(80, 90))
    cluster.run(5)
    assert (learnt(cluster), len(cluster.predictions())) == ((90, 87), 90)


def test_a_worker_may_be_restarted_with_the_flags_that_it_had_before_a_replacement():
    cluster, flags = Cluster(), GivenSettings(spec={"seed": 1})
    feed(cluster, range(20))
    process = running(cluster, flags)
    process.kill()
    request_change(cluster, model_of(Predictor(ModelSpec(seed=2))).to_bytes())
    running(cluster, flags).kill()
    process = running(cluster, flags)
    assert process.worker.tasks[0].trainer.learner.predictor.model.spec.seed == 2
    process.kill()
    with pytest.raises(SettingsError, match="--seed is 3"):
        running(cluster, GivenSettings(spec={"seed": 3}))


def untrusted():
    model = model_of(Predictor(ModelSpec()))
    spec = ModelSpec(name="tests.absent:factory")
    header = type(model.header)(type(model.header.predictor)(spec, [], []))
    return model._replace(header=header).to_bytes()


@pytest.mark.parametrize(
    ("model", "why"), [(lambda: b"damaged", "cut short"), (untrusted, "If you trust that code")]
)
def test_a_model_that_cannot_be_taken_is_refused_and_the_worker_goes_on(model, why):
    cluster, _ = trained()
    request_change(cluster, model())
    feed(cluster, range(20, 30))
    cluster.run(5)
    history = cluster.stored().header.history
    assert why in history.outcomes[-1].refusal
    assert (history.current, learnt(cluster)) == (1, (30, 27))


def test_a_version_is_chosen_by_number_or_time():
    histories = {0: aged()[0].stored().header.history}
    versions = histories[0].versions
    assert choose(histories, str(versions[1].number)) == {0: versions[1]}
    assert choose(histories, "2030-01-01") == {0: versions[-1]}
    for to, why in ("2", "no version 2"), ("2001-01-01", "as old as"), ("yesterday", "must be"):
        with pytest.raises(SettingsError, match=why):
            choose(histories, to)


def test_bad_labels_are_told_with_the_version_from_before_them(caplog):
    def named():
        registry, owner = process.worker._context.metrics.registry, {"stream": TOPICS.stream}
        owner |= {"model": "skipe-rnn", "partition": "0"}
        return registry.get_sample_value("latelearn_version_before_label_alarm", owner)

    cluster, process = trained(version_interval=100)
    feed(cluster, range(20, 1500))
    cluster.run(3)
    cluster.now += 100
    cluster.run(2)
    sound = cluster.stored().header.history.versions[-1]
    assert (named(), sound.rows) == (None, 1500)
    feed(cluster, range(1500, 1600))
    for i in range(1400, 1600):
        flipped = {"label": int(i % 5 <= 1), "time": 1600, "correction": True}
        cluster.append(TOPICS.labels, 0, str(i), flipped)
    cluster.run(3)
    cluster.now += 100
    cluster.run(2)
    assert named() == sound.number < cluster.stored().header.history.current
    assert f"rollback --to {sound.number}" in caplog.text
    request_change(cluster, model_bytes(cluster, sound), "rollback")
    cluster.run(3)
    assert named() is None
