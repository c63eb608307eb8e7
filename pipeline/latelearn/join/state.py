"""What the join's kernel is given, keeps and gives back."""

from typing import Any, NamedTuple

from latelearn.jit.arrays import F64, I32, I64, U8, U64, Bools
from latelearn.join.heap import Heap
from latelearn.join.negatives import Negatives
from latelearn.join.queue import Queue

# The counters, under their stored names. Then the totals that are not stored.
COUNTERS = (
    "rows_expired_by_age",
    "rows_expired_by_count",
    "rows_replaced",
    "labels_early",
    "labels_repeated",
    "labels_orphaned",
    "labels",
    "labels_corrected",
    "labels_after_expiry",
    "corrections_unmatched",
    "rows_off_clock",
    "labels_deferred",
)
BY_AGE, BY_COUNT, REPLACED, EARLY, REPEATED, ORPHANED = range(6)
LABELS, CORRECTED, AFTER_EXPIRY, UNMATCHED, OFF_CLOCK, DEFERRED = range(6, 12)
WAITING, WAITING_VALUES, KEPT_VALUES, HELD_NOW, DEFERRED_NOW, STEPS = range(12, 18)
TOTALS = STEPS + 1

# The flags of entries, which are stored. Of a label, wherever it is:
SCORED, CORRECTS = 1, 2
# Of a scheduled entry: what is to happen at its time. The key's low half is xor-ed with it.
DEFERRED_LABEL = 4  # a label that came ahead of its time applies
HELD_LABEL = 8  # a label that has met its row settles
NEGATIVE = 16  # the row is taught as a negative
ACTIONS = DEFERRED_LABEL | HELD_LABEL | NEGATIVE
TAUGHT = 32  # of a held label that now only waits for its row's window to close
# Of a finished entry:
UNLABELLED = 64  # its row went without a label
ON_EXPIRY = 128  # its label is the one that rows get when none comes
KEPT = 256  # its row is still there, for a correction
# Of a row:
CARRIED = 1  # it came with a model file, so its answer is not this learner's to score
HAS_NEGATIVE = 2  # it came while every row was taught as a negative


class Events(NamedTuple):
    order: U8
    row_key: U64
    row_time: F64
    row_due: F64  # when its label may be taught; no earlier than its time
    label_key: U64
    label_time: F64
    label_value: F64  # any number that stands for the label; NaN for one that was refused
    label_flags: I32


class Rules(NamedTuple):
    max_age: float
    max_waiting: int
    max_values: int
    values_per_row: int  # counted for each row beside its own
    remembered: int  # finished rows
    remembered_for: float
    widest_kept: int  # values of a finished row
    expiry_value: float  # NaN: rows expire unlabelled
    tolerance: float  # the step that the clock takes on one record's word
    now: float


class JoinState(NamedTuple):
    rows: Queue  # time: when it is due; value: its own time
    early: Queue  # labels without a row
    scheduled: Queue
    finished: Queue  # in the order in which rows finished, each with its label
    is_waiting: Bools  # by row; one that is alive and not waiting is kept for a correction
    size: I64  # by row: its values
    by_draw: Heap  # the waiting rows, first those to go for room; without room while all fit
    sample_share: F64  # [1]: the draw above which a row does not get to wait; 1 while all fit
    negatives: Negatives
    clock: F64
    totals: I64


class Plan(NamedTuple):
    """What is to happen to which row, in order."""

    kind: U8  # the bits of join.steps
    row: I64
    value: F64
    former: F64  # the value that a correction replaces, or NaN
    delay: F64  # from the row to a label that has just met it, or NaN

    def take(self, which: Any) -> "Plan":
        return Plan._make(part[which] for part in self)
