"""When the delays are learnt anew. It goes by counts, so no result depends on a batch's end."""

from typing import NamedTuple

import numpy as np

from latelearn.delays import imputation as at
from latelearn.delays.evidence import LEAST_RUN
from latelearn.jit.arrays import F64

_FITS, _LABELS_AT_CHECK = 0, 1
_NEXT_CHECK, _CHECK_EVERY, _NEXT_FIT, _NEXT_LABELS, _NEXT_RUN = range(2, 7)
_LEAST_UNCHECKED, _MOST_UNCHECKED = 32, 2048  # rows
_CHECKS, _CHECKS_IF_SILENT = 3, 8  # between two fits, and times that
_SILENCE = 3  # labels that were to be expected between two checks
_FITS_A_STRATA = 3


class _Pace(NamedTuple):
    """A fit is due when the rows, or the labels, have grown by a share."""

    rows: float
    labels: float
    most_rows: float  # unless many more than that wait


_CLOSE, _IDLE, _PLAIN = _Pace(1 / 8, 0.2, 3000), _Pace(1 / 4, 0.5, 32_768), _Pace(1, 1, 65_536)


class Schedule:
    """Between fits there are checks, which cost nothing but an end to the batch."""

    def __init__(self) -> None:
        self.marks = np.zeros(_NEXT_RUN + 1)

    def rows_before_check(self, counts: F64) -> int:
        return int(max(0, self.marks[_NEXT_CHECK] - counts[at.ROWS]))

    def fit_at_once(self) -> None:
        self.marks[[_FITS, _NEXT_CHECK, _NEXT_FIT]] = 0

    def keeps_strata(self, is_active: bool) -> bool:
        return bool(is_active and self.marks[_FITS] % _FITS_A_STRATA)

    def is_fit_due(self, counts: F64) -> bool:
        marks = self.marks
        if counts[at.ROWS] < marks[_NEXT_CHECK]:
            return False
        is_due = (counts[[at.ROWS, at.LABELS, at.RUN]] >= marks[_NEXT_FIT:]).any()
        if not is_due:
            self._plan_check(counts)
        return bool(is_due)

    def note_fit(self, counts: F64, memory: float, waiting: int, has_variety: bool) -> None:
        """`memory` is 0 unless the correction is on. Labels with no variety are all alike."""
        rows, labels = counts[at.ROWS], counts[at.LABELS]
        is_watchful = memory or not (has_variety or counts[at.IS_PLAIN])
        pace = _CLOSE if is_watchful else _PLAIN if counts[at.IS_PLAIN] else _IDLE
        if not (labels or memory):  # there is nothing to fit before the first
            pace = _PLAIN
        apart = min(pace.rows * rows, max(pace.most_rows, memory / 4))
        apart = int(max(2 * _LEAST_UNCHECKED, apart, waiting / 16))
        every = apart if labels else min(apart, int(_CLOSE.rows * rows))
        every = min(every // (_CHECKS if is_watchful else 1), _MOST_UNCHECKED)
        next_labels = int((1 + pace.labels) * labels) + 1
        next_run = np.inf if is_watchful else max(LEAST_RUN, 2 * counts[at.RUN])
        self.marks[_FITS] += 1
        self.marks[_CHECK_EVERY:] = every, rows + apart, next_labels, next_run
        counts[at.FITTED_AT], counts[at.LEAST_AGE] = rows, apart
        self._plan_check(counts)

    def _plan_check(self, counts: F64) -> None:
        """It is sooner in a silence, after which labels may come all at once."""
        marks = self.marks
        every, labels = marks[_CHECK_EVERY], counts[at.LABELS]
        was_expected = not labels or labels * every > _SILENCE * counts[at.ROWS]
        if labels == marks[_LABELS_AT_CHECK] and was_expected and marks[_NEXT_RUN] == np.inf:
            every //= _CHECKS_IF_SILENT
        every = max(_LEAST_UNCHECKED, every)
        marks[_NEXT_CHECK] = min(counts[at.ROWS] + every, marks[_NEXT_FIT])
        marks[_LABELS_AT_CHECK] = counts[at.LABELS]
