"""What the join's kernel is given, keeps and gives back."""

from typing import Any, NamedTuple

import numpy as np

from latelearn.jit.arrays import F64, I32, I64, U8, U64, Array, Bools
from latelearn.join.finished_ids import Ids
from latelearn.join.queues.heap import Heap
from latelearn.join.queues.queue import Queue

# The counters, under their stored names. Then the totals that are not stored.
COUNTERS = (
    "rows",
    "rows_repeated",
    "rows_replaced",
    "rows_expired_by_age",
    "rows_expired_by_count",
    "rows_off_clock",
    "ids_forgotten",
    "labels",
    "labels_early",
    "labels_repeated",
    "labels_orphaned",
    "labels_corrected",
    "labels_withdrawn",
    "labels_after_expiry",
    "labels_deferred",
    "corrections_unmatched",
    "rows_unknown",
    "rows_declined",
    "rows_explored",
)
ROWS, ROWS_REPEATED, REPLACED, BY_AGE, BY_COUNT, OFF_CLOCK, FORGOTTEN = range(7)
LABELS, EARLY, REPEATED, ORPHANED, CORRECTED, WITHDRAWALS, AFTER_EXPIRY, DEFERRED = range(7, 15)
UNMATCHED, UNKNOWNS, DECLINED, EXPLORED = range(15, 19)
WAITING, WAITING_VALUES, KEPT_VALUES, EXPIRED_VALUES, HELD_NOW, DEFERRED_NOW = range(19, 25)
UNKNOWN_NOW = 25  # of the rows that wait
STEPS, REPEATS_NOW = range(26, 28)  # in the present batch
TOTALS = REPEATS_NOW + 1

# The flags of entries, which are stored. Of a label, wherever it is:
SCORED, CORRECTS = 1, 2
UNKNOWN = 512  # it says that its row will never have one. The row then has this flag too.
LABEL_FLAGS = SCORED | CORRECTS | UNKNOWN
# Of a scheduled entry: what is to happen at its time. The key is xor-ed with it.
DEFERRED_LABEL = 4  # a label that came ahead of its time applies
HELD_LABEL = 8  # a label that has met its row settles
ACTIONS = DEFERRED_LABEL | HELD_LABEL
TRAINED = 32  # of a held label that now only waits for its row's window to close
# Of a finished entry:
UNLABELLED = 64  # its row went without a label
ON_EXPIRY = 128  # its label is the one that rows get when none comes
KEPT = 256  # its row is still there, for a correction
# Of a row:
CARRIED = 1  # the model knew it before this learner began, so its answer is not to be scored
LEARNT = 2  # it has had a label to learn
BY_POSITION = 4  # its id was its position in a file, and so may come again for another row
REREAD = 8  # it is older than the model's file, which may have learnt its label too


class Events(NamedTuple):
    order: U8
    row_key: U64
    row_time: F64
    row_due: F64  # when its label may be learnt; no earlier than its time
    row_size: F64  # how many values it counts for
    label_key: U64
    label_time: F64
    label_value: F64  # any number that stands for the label; NaN for one that was refused
    label_flags: I32


class Rules(NamedTuple):
    wait_grows: bool
    max_waiting: int
    max_values: int
    values_per_row: int  # counted for each row beside its own
    kept_rows: int  # finished ones
    kept_for: float  # at least
    kept_for_waits: float  # likewise, as a multiple of the wait
    widest_kept: int  # values of a finished row
    max_ids: int
    expiry_value: float  # NaN: rows expire unlabelled
    tolerance: float  # the step that the clock takes on one record's word
    now: float


class JoinState(NamedTuple):
    rows: Queue  # time: when it is due; value: its size
    early: Queue  # labels without a row
    scheduled: Queue
    finished: Queue  # in the order in which rows finished, each with its label
    expired: Queue  # rows with no label, which are kept while those that wait leave room
    ids: Ids
    is_waiting: Bools  # by row; one that is alive and not waiting is finished or expired
    by_draw: Heap  # the waiting rows, first those to go for room; without room while all fit
    sample_share: F64  # [1]: the draw above which a row does not get to wait; 1 while all fit
    clock: F64
    delays: F64  # by which the wait grows
    wait: F64  # [1]: seconds
    loaded_until: F64  # the times up to which the model's file had read rows, and labels
    totals: I64


class Plan(NamedTuple):
    """What is to happen to which row, in order."""

    kind: Array  # the bits of join.steps
    row: I64
    value: F64  # NaN if the step has no label
    former: F64  # the value that a correction or a withdrawal replaces, or NaN
    delay: F64  # from the row to its first label, which has just come, or NaN
    time: F64  # the stream's, when the step fell due

    def take(self, which: Any) -> "Plan":
        return Plan._make(part[which] for part in self)


def new_plan(size: int) -> Plan:
    return Plan(np.empty(size, np.uint16), np.empty(size, np.int64), *np.empty((4, size)))


def plan_of(kinds: Any, rows: I64, times: Any) -> Plan:
    """Of steps that have no value."""
    plan = new_plan(len(rows))
    plan.kind[:], plan.row[:], plan.time[:] = kinds, rows, times
    plan.value[:] = plan.former[:] = plan.delay[:] = np.nan
    return plan
