import pytest

from latelearn.kafka.checkpoints.schedule import CheckpointSchedule
from latelearn.kafka.settings import WorkerSettings


def checkpoints_in_an_hour(size, work, every=1, **settings):
    """`work` is the seconds of CPU that come every so many seconds."""
    schedule, count, is_changed = CheckpointSchedule(WorkerSettings(**settings), 0), 0, False
    for now in range(1, 3601):
        if now % every == 0:
            schedule.note_work(work, now)
            is_changed = True
        if is_changed and schedule.is_due(now, size):
            schedule.note_checkpoint(now)
            count, is_changed = count + 1, False
    return count


@pytest.mark.parametrize("every", [1, 10])
def test_a_large_model_on_a_slow_stream_is_written_seldom(every):
    assert 12 <= checkpoints_in_an_hour(250_000, 0.005, every) < 720 / 10


@pytest.mark.parametrize(("size", "work"), [(10**7, 0.9), (8000, 0.001)])
def test_a_busy_stream_or_a_small_model_is_written_every_five_seconds(size, work):
    assert checkpoints_in_an_hour(size, work) == 720


def test_a_burst_is_saved_soon_after_it_ends():
    schedule = CheckpointSchedule(WorkerSettings(), 0)
    schedule.note_work(0.01, 6)
    assert (schedule.is_due(7, 10**6), schedule.is_due(9, 10**6)) == (False, True)


def test_an_interval_that_is_given_is_kept():
    assert checkpoints_in_an_hour(10**7, 0.001, checkpoint_interval=10) == 360
    assert checkpoints_in_an_hour(10**7, 0.001, exactly_once=True) == 3600
