"""Fixtures that the whole suite shares."""

import os
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.local_broker.broker import LocalKafka

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads only get in each other's way here

KAFKA_IMAGE = "confluentinc/cp-kafka:7.9.0"
_DATA_DIR = os.environ.get("LATELEARN_TEST_DATA")


@pytest.fixture(scope="session")
def data_dir():
    """The papers' benchmarks, if LATELEARN_TEST_DATA names their folder."""
    if not _DATA_DIR:
        pytest.skip("set LATELEARN_TEST_DATA to the folder of the benchmarks")
    return Path(_DATA_DIR).resolve()


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A `Connection` to a real Kafka. LATELEARN_TEST_BROKER is container, local or host:port."""
    kind = os.environ.get("LATELEARN_TEST_BROKER") or (
        "container" if _docker_answers() else "local"
    )
    if ":" in kind:
        yield Connection(bootstrap_servers=kind)
    elif kind == "container":
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer(KAFKA_IMAGE).with_kraft()
        container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        with container:
            yield Connection(bootstrap_servers=container.get_bootstrap_server())
    else:
        with LocalKafka(tmp_path_factory.mktemp("kafka"), disposable=True) as kafka:
            yield Connection(bootstrap_servers=kafka.address)


@pytest.fixture
def topics():
    """The topics of a stream that no other test uses."""
    return Topics(stream=f"test-{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="module")
def recorder():
    """Within the module, every model is a `Recorder`."""
    from tests.recorder import Recorder

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("latelearn.predicting.predictor.build", Recorder)
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)
