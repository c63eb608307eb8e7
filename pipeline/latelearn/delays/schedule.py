"""When the delays are learnt anew. It goes by counts, so no result depends on a batch's end."""

import numpy as np

from latelearn.delays import imputation as at
from latelearn.delays.evidence import LEAST_RUN
from latelearn.jit.arrays import F64

_FITS, _LABELS_AT_CHECK = 0, 1
_NEXT_CHECK, _CHECK_EVERY, _NEXT_FIT, _NEXT_LABELS, _NEXT_RUN = range(2, 7)
_FEWEST_APART, _MOST_UNCHECKED = 16, 2048  # rows
_MOST_APART, _MOST_APART_IF_IDLE = 3000, 32_768  # rows, unless many more than that wait
_GROWTH, _GROWTH_IF_IDLE = 1 / 10, 1 / 4  # of the rows
_LABEL_GROWTH, _LABEL_GROWTH_IF_IDLE = 0.15, 0.5
_FITS_A_STRATA = 3
_CHECKS, _CHECKS_IF_SILENT = 4, 6  # between two fits, and times that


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
        if memory:
            apart = min(_GROWTH * rows, max(_MOST_APART, memory / 4))
        else:
            apart = min(_GROWTH_IF_IDLE * rows, _MOST_APART_IF_IDLE)
        apart = int(max(_FEWEST_APART, apart, waiting / 16))
        is_watchful = memory or not has_variety
        checks = _CHECKS if is_watchful else 1
        every = min(apart // checks, _MOST_UNCHECKED)
        next_labels = (
            int((1 + (_LABEL_GROWTH if is_watchful else _LABEL_GROWTH_IF_IDLE)) * labels) + 1
        )
        next_run = np.inf if is_watchful else max(LEAST_RUN, 2 * counts[at.RUN])
        self.marks[_FITS] += 1
        self.marks[_CHECK_EVERY:] = every, rows + apart, next_labels, next_run
        counts[at.FITTED_AT], counts[at.LEAST_AGE] = rows, apart
        self._plan_check(counts)

    def _plan_check(self, counts: F64) -> None:
        """It is sooner in a silence, after which labels may come all at once."""
        marks = self.marks
        is_silent = counts[at.LABELS] == marks[_LABELS_AT_CHECK] and marks[_NEXT_RUN] == np.inf
        every = max(_FEWEST_APART, marks[_CHECK_EVERY] // (_CHECKS_IF_SILENT if is_silent else 1))
        marks[_NEXT_CHECK] = min(counts[at.ROWS] + every, marks[_NEXT_FIT])
        marks[_LABELS_AT_CHECK] = counts[at.LABELS]
