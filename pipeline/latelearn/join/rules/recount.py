"""Works out what is not stored, from queues that have just been restored."""

from latelearn.jit.arrays import I64, Bools
from latelearn.jit.compiled import kernel
from latelearn.join import state as at
from latelearn.join.queues.queue import SIZE, Queue, find


@kernel
def recount(
    rows: Queue, scheduled: Queue, finished: Queue, expired: Queue, is_waiting: Bools, totals: I64
) -> None:
    for total in range(at.WAITING, at.TOTALS):
        totals[total] = 0
    for row in range(rows.marks[SIZE]):
        is_waiting[row] = False
        if not rows.alive[row]:
            continue
        entry, size = find(finished, rows.key[row]), int(rows.value[row])
        if entry >= 0 and finished.flags[entry] & at.KEPT:
            totals[at.KEPT_VALUES] += size
        elif find(expired, rows.key[row]) >= 0:
            totals[at.EXPIRED_VALUES] += size
        else:
            is_waiting[row] = True
            totals[at.WAITING] += 1
            totals[at.UNKNOWN_NOW] += rows.flags[row] & at.UNKNOWN != 0
            totals[at.WAITING_VALUES] += size
    for entry in range(scheduled.marks[SIZE]):
        flags = scheduled.flags[entry] * scheduled.alive[entry]
        totals[at.HELD_NOW] += flags & at.HELD_LABEL != 0
        totals[at.DEFERRED_NOW] += flags & at.DEFERRED_LABEL != 0
