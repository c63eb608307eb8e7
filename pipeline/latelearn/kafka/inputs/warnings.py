"""Warns when most of a model's recent input is of no use, which a wrong flag usually causes."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

from latelearn.formats.events import Rejected
from latelearn.metrics.report import Report

_log = logging.getLogger(__name__)
_ENOUGH_TO_JUDGE = 50
_SECONDS_BETWEEN_WARNINGS = 600


class _Seldom:
    def __init__(self) -> None:
        self._warned_at = -math.inf

    def warn(self, now: float, message: str, *arguments: object) -> None:
        if now - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = now
            _log.warning(message, *arguments)


class RefusalWarning(_Seldom):
    def __init__(self, topic: str) -> None:
        super().__init__()
        self._topic, self._accepted, self._refused = topic, 0, list[Rejected]()

    def note(self, accepted: int, refused: Sequence[Rejected], now: float) -> None:
        self._accepted += accepted
        self._refused += refused
        bad, seen = len(self._refused), self._accepted + len(self._refused)
        # A few are enough when nothing at all gets through.
        if seen < (_ENOUGH_TO_JUDGE if self._accepted else _ENOUGH_TO_JUDGE / 10):
            return
        if 2 * bad > seen:
            reason = Counter(one.error.reason for one in self._refused).most_common(1)[0][0]
            example = next(one.error for one in self._refused if one.error.reason == reason)
            self.warn(
                now,
                "%d of the last %d records of %s were refused, most as %s (%s). "
                "They are in the dead-letter topic",
                *(bad, seen, self._topic, reason, example),
            )
        self._accepted, self._refused = 0, []


class UnmatchedWarning(_Seldom):
    def __init__(self, name: str, report: Report, models: int) -> None:
        super().__init__()
        self._name, self._judged, self._models = name, report, models

    def note(self, report: Report, now: float) -> None:
        before = self._judged
        unmatched = report.labels_waiting + report.labels_orphaned
        unmatched -= before.labels_waiting + before.labels_orphaned
        labels = unmatched + report.labels - before.labels
        if labels < _ENOUGH_TO_JUDGE:
            return
        self._judged = report
        # Keys that differ send at least half of the labels to another model than their rows.
        if self._models > 1 and 4 * unmatched > labels:
            advice = (
                f"With {self._models} models, a row and its label must be in partitions of the "
                "same number, so their producers need the same key and partitioner. If they "
                "differ, run with --models 1 --change-settings, or copy them with `latelearn route`"
            )
        elif 2 * unmatched > labels:
            advice = "Check the ids and --max-age"
        else:
            return
        self.warn(
            now,
            "in %s, %d of the last %d labels found no row. %s",
            self._name,
            unmatched,
            labels,
            advice,
        )
