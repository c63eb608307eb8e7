import pytest

from latelearn.metrics.prometheus.status import PartitionStatus
from tests.streams import learner_of, messy_stream, run, scene_of


@pytest.fixture(scope="session")
def result():
    """A real run of 600 rows, whose labels come 20 s late."""
    return run(learner_of(), scene_of(*messy_stream(), delay=20), batch=50)[0]


@pytest.fixture
def status(result):
    return PartitionStatus(
        report=result.report,
        dead_letters={"not_json": 2, "no_id": 0},
        lag={"features": 7, "labels": 9},
        checkpoint_time=None,
        checkpoint_bytes=1234,
        checkpoint_fallbacks=0,
    )
