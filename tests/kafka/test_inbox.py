import pytest

from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.transport import Fetched
from latelearn.storage.given import GivenSettings
from tests.kafka.driver import Driver, label, record, row

pytestmark = pytest.mark.usefixtures("recorder")


def test_a_row_goes_at_once_when_the_labels_are_level_and_not_before():
    driver = Driver()
    assert len(driver.poll([row("a", 1)])) == 1
    assert driver.poll([row("b", 3)], labels_behind=1, after=100) == []
    assert driver.poll(labels_behind=1, after=100) == []
    assert driver.poll(labels=[label("a", 2)])[0]["prediction"] == "up"


def test_a_label_is_held_until_a_later_row_is_seen():
    driver = Driver()
    driver.poll([row("a", 1)], [label("a", 2)])
    assert [p["prediction"] for p in driver.poll([row("b", 2), row("c", 3)])] == [None, "up"]


def test_a_label_goes_when_the_features_have_been_level_and_silent_for_a_second():
    driver = Driver()
    driver.poll([row("a", 1)], [label("a", 2)])
    driver.poll(after=0.9)
    assert driver.learner.report().labels == 0
    driver.poll(after=0.2)
    assert driver.learner.report().labels == 1


@pytest.mark.parametrize("trouble", [{"rows_behind": 1}, {"is_heard": False}])
def test_silence_does_not_count_while_rows_remain_or_the_broker_is_away(trouble):
    driver = Driver()
    driver.poll([row("a", 1)], [label("a", 2)])
    driver.poll(after=60, **trouble)
    assert driver.learner.report().labels == 0


def test_a_label_that_overtakes_a_row_after_a_long_silence_still_waits_for_it():
    driver = Driver()
    driver.poll([row("a", 1)])
    driver.poll(labels=[label("a", 3)], after=3600)
    assert driver.poll([row("b", 2)], after=0.01)[0]["prediction"] is None


def test_a_backlog_of_labels_waits_only_once():
    driver = Driver()
    driver.poll([row("a", 1), row("b", 2)], [label("a", 3)], labels_behind=1)
    driver.poll(labels=[label("b", 4)], after=1.1)
    assert driver.learner.report().labels == 2


def test_max_idle_lets_rows_wait_once_for_each_silence():
    driver = Driver(settings=WorkerSettings(max_idle=5))
    assert driver.poll([row("a", 1)]) == []
    assert [len(driver.poll(after=0.9)) for _ in range(6)] == [0, 0, 0, 0, 0, 1]
    assert len(driver.poll([row("b", 2)], after=0.1)) == 1
    assert driver.poll([row("c", 4)], [label("a", 3)], after=0.1) == []
    assert [len(driver.poll(after=0.9)) for _ in range(6)] == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    "ahead", [[label("a", 9)] * 20_000, [label("a", 9) | {"x": "x" * 10**5}] * 99]
)
def test_the_side_that_runs_ahead_is_not_fetched(ahead):
    driver = Driver()
    driver.poll([row("a", 1)], ahead, rows_behind=1)
    wanted = driver.trainer.inbox.request().wanted
    assert (wanted["s.features", 0] > 0, wanted["s.labels", 0]) == (True, 0)
    driver.poll([row("b", 10)])
    assert driver.trainer.inbox.request().wanted["s.labels", 0]


def test_offsets_and_dead_letters_stop_at_the_first_record_that_is_held():
    driver = Driver(given=GivenSettings(limits={"max_classes": 1}))
    driver.poll([row("a", 1), b"bad"], [b"bad", label("a", 2), b"bad", label("a", 3, "other")])
    assert driver.trainer.offsets() == {"s.features": 2, "s.labels": 1}
    assert len(driver.dead_letters) == 2
    driver.poll(after=2)
    assert driver.trainer.offsets() == {"s.features": 2, "s.labels": 4}
    counts = {reason: n for reason, n in driver.trainer.dead_letters.items() if n}
    assert counts == {"not_json": 3, "too_many_classes": 1}


def test_an_answer_to_a_stale_request_is_ignored():
    rows = Driver().trainer.inbox.rows
    rows.add({0: Fetched(5, [record(row("a", 1), offset=5)], 6, 6, 0.0)}, 0.0)
    assert (rows.partitions[0].position, len(rows)) == (0, 0)
