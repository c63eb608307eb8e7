"""A challenge from its start to its end, on the simulated cluster."""

import pytest

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.checkpoints.commands import choose, comparison_in
from latelearn.kafka.worker import versioning
from latelearn.metrics.challenge import as_json
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of, parse_model
from tests.kafka.simulation import feed, request_change
from tests.kafka.test_recovery import learnt, running, trained
from tests.kafka.test_versions import model_bytes
from tests.streams import assert_same_state


def challenged(models=1):
    cluster, process = trained(models)
    challenge(cluster, "aa", models)
    feed(cluster, range(20 * models, 40 * models), 3 * models)
    cluster.run(5)
    return cluster, process


def challenge(cluster, id_, models=1):
    model = model_of(Predictor(ModelSpec(seed=99))).to_bytes()
    request_change(cluster, model, "challenge", id_, models)
    cluster.run(3)


def conclude(cluster, kind, id_="bb"):
    request_change(cluster, b"", kind, id_, challenge="aa")
    cluster.run(3)
    return cluster.stored().header.history


def compared(cluster, models=1):
    return as_json(comparison_in({n: cluster.stored(n) for n in range(models)}))


def test_the_comparison_covers_all_models_and_outlasts_their_worker():
    cluster, process = challenged(models=2)
    found = compared(cluster, 2)
    assert found["scored"] == 2 * 16  # of 17 each: an untrained model has no first answer
    assert found["champion"]["log_loss"] < found["challenger"]["log_loss"]
    assert found["better"] is None
    process.kill()
    running(cluster)
    assert compared(cluster, 2) == found
    challenge(cluster, "cc", models=1)
    with pytest.raises(StateError, match="not all models have taken the latest challenger"):
        compared(cluster, 2)


def test_a_promotion_is_what_a_plain_rollback_undoes():
    cluster, _ = challenged()
    champion = cluster.stored()
    with pytest.raises(SettingsError, match="no change to undo"):
        choose({0: champion.header.history}, None)
    history = conclude(cluster, "promote")
    assert (history.changes, cluster.stored().header.learner.predictor.spec.seed) == (
        {"promote": 1},
        99,
    )
    assert "was promoted" in conclude(cluster, "promote", "cc").outcomes[-1].refusal
    former = model_bytes(cluster, choose({0: history}, None)[0])
    assert_same_state(parse_model(former).arrays, champion.model().arrays)
    request_change(cluster, former, "rollback", "dd")
    feed(cluster, range(40, 50))
    cluster.run(5)
    assert (cluster.stored().header.learner.predictor.spec.seed, learnt(cluster)) == (0, (50, 47))


def test_only_the_challenger_that_was_asked_for_is_promoted():
    cluster, _ = challenged()
    challenge(cluster, "cc")
    history = conclude(cluster, "promote")
    assert "made way for" in history.outcomes[-1].refusal
    assert history.changes == {}


def test_an_ended_challenge_leaves_nothing_in_the_checkpoint():
    cluster, _ = challenged()
    conclude(cluster, "end")
    assert not [name for name in cluster.stored().state if "challenger" in name]
    with pytest.raises(StateError, match="no challenger: a test was dropped on request"):
        compared(cluster)


def test_a_challenger_that_cannot_be_warmed_up_stops_no_worker(monkeypatch):
    def warm_up(spec):
        if spec.seed == 99:
            raise RuntimeError("in the challenger")

    cluster, process = challenged()
    process.kill()
    monkeypatch.setattr(versioning, "_warm_up_once", warm_up)
    running(cluster)
    challenge(cluster, "cc")
    feed(cluster, range(40, 50))
    cluster.run(5)
    assert "in the challenger" in cluster.stored().header.history.outcomes[-1].refusal
    assert learnt(cluster) == (50, 47)


def test_a_challenger_of_ones_own_runs_only_in_workers_that_trust_it():
    name = "river.dummy:PriorClassifier"
    cluster, process = trained()
    process.kill()
    process = running(cluster, GivenSettings(trusted=(name,), allow_pickle=True))
    own = Predictor(ModelSpec(name=name), allow_pickle=True)
    request_change(cluster, model_of(own).to_bytes(), "challenge")
    cluster.run(3)
    assert compared(cluster)["challenger"]["model"] == name
    process.kill()
    running(cluster)
    feed(cluster, range(20, 30))
    cluster.run(5)
    assert learnt(cluster) == (30, 27)
    with pytest.raises(StateError, match=r"a test failed: .* --trust"):
        compared(cluster)
