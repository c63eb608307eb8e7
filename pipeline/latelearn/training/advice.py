"""Warns when the settings for waiting do not suit the labels that come."""

import logging
import time

from latelearn.join.join import Join

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPEATS = 3600

# What it means when one of the join's counters rises.
_MEANINGS = {
    "rows_expired_by_count": (
        "more rows wait than fit, so only a random sample of them will be learnt and scored: "
        "raise --max-waiting or --max-waiting-values, or lower --max-age"
    ),
    "rows_repeated": (
        "rows come whose ids have been seen before, or that the loaded model had already read. "
        "They are answered, but not learnt or scored again"
    ),
    "ids_forgotten": (
        "more rows have finished within the wait than are remembered, so a repeat of one of the "
        "oldest would be learnt again"
    ),
    "corrections_unmatched": (
        "a correction found no label to replace: its row has not come, or is no longer kept "
        "(see --correction-window)"
    ),
    "labels_after_expiry": (
        "labels come after their rows have expired. They are still learnt, but until then the "
        "scores count those rows wrongly: raise --max-age"
    ),
}


class Advice:
    def __init__(self, join: Join) -> None:
        self._counters = join.counters()
        self._said_at: dict[str, float] = {}

    def consider(self, join: Join) -> None:
        before, self._counters = self._counters, join.counters()
        if join.limits.max_age is None:  # the wait grows to cover them
            before["labels_after_expiry"] = self._counters["labels_after_expiry"]
        for name, meaning in _MEANINGS.items():
            if self._counters[name] > before[name]:
                self._say(meaning)

    def _say(self, message: str) -> None:
        now = time.monotonic()
        if message not in self._said_at or now - self._said_at[message] > _SECONDS_BETWEEN_REPEATS:
            self._said_at[message] = now
            _log.warning("%s", message)
