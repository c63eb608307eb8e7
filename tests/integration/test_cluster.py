"""Three real brokers. `python -m tests.integration.chaos` injects many more faults."""

from dataclasses import replace

import pytest

from latelearn.kafka.topics import ensure_topics
from tests.integration.brokers import Brokers
from tests.integration.chaos import inject
from tests.integration.harness import latelearn


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with Brokers(tmp_path_factory.mktemp("brokers")) as running:
        yield running


@pytest.mark.parametrize(("asked", "replicas"), [(None, 3), (2, 2)])
def test_new_topics_get_as_many_replicas_as_asked_or_else_three(brokers, topics, asked, replicas):
    layout = ensure_topics(brokers.connection, replace(topics, replication_factor=asked))
    assert set(layout.replicas.values()) == {replicas}


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--session-timeout=3", "refuses --session-timeout 3"),
        ("--replication-factor=4", "cannot create the topic"),
    ],
)
def test_what_the_cluster_refuses_is_reported_in_one_line(brokers, topics, flag, message):
    how = {"connection": brokers.connection, "topics": topics, "check": False}
    result = latelearn("worker", "--metrics-port=0", flag, **how)
    assert (result.returncode, message in result.stderr.splitlines()[-1]) == (1, True)
    assert "Traceback" not in result.stderr


def test_a_few_faults_change_nothing(brokers, tmp_path):
    kinds = (
        "kill_the_checkpoints_leader_during_a_restore",
        "elect_leaders_and_kill_a_worker",
        "cut_a_broker_from_the_others",
        "roll_back_and_kill_the_worker",
    )
    assert len(inject(brokers, tmp_path, kinds, seed=0)) == len(kinds)
