"""When a model's next checkpoint is due.

A checkpoint only saves redoing work after a crash, since the input is still in Kafka. So a large
model on a slow stream, where there is little to redo, is written seldom.
"""

from latelearn.kafka.settings import WorkerSettings

_LEAST_SECONDS, _MOST_SECONDS = 5.0, 600.0
_EXACTLY_ONCE_SECONDS = 1.0  # predictions wait for it
_BYTES_PER_WORK_SECOND = 250_000  # what it is worth writing, not to redo a second's work
_MOST_WORK_SECONDS = 4.0
_BYTES_PER_SECOND = 2000  # what may be written in any case


class CheckpointSchedule:
    def __init__(self, settings: WorkerSettings, now: float) -> None:
        usual = _EXACTLY_ONCE_SECONDS if settings.exactly_once else None
        self._fixed = settings.checkpoint_interval or usual
        self._taken_at = self._active_at = now
        self._paused_at = now - _MOST_SECONDS  # when one was last taken because the stream paused
        self._work = 0.0

    def note_work(self, seconds: float, now: float) -> None:
        self._work, self._active_at = self._work + seconds, now

    def note_checkpoint(self, now: float) -> None:
        if self._has_paused(now):
            self._paused_at = now
        self._taken_at, self._work = now, 0.0

    def is_due(self, now: float, size: int) -> bool:
        """`size` is that of the last one, in bytes."""
        waited = abs(now - self._taken_at)  # the clock may have been set back
        if self._fixed:
            return waited >= self._fixed
        return waited >= _LEAST_SECONDS and (
            self._work >= min(_MOST_WORK_SECONDS, size / _BYTES_PER_WORK_SECOND)
            or waited >= min(_MOST_SECONDS, size / _BYTES_PER_SECOND)
            or (self._has_paused(now) and now - self._paused_at >= _MOST_SECONDS)
        )

    def _has_paused(self, now: float) -> bool:
        return self._work > 0 and now - self._active_at >= _LEAST_SECONDS / 2
