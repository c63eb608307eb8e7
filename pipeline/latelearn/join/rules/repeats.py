"""Which records have been seen before. Producers send at least once."""

import numpy as np

from latelearn.jit.compiled import inlined, outlined, whole
from latelearn.join import state as at
from latelearn.join.clock import TIME
from latelearn.join.finished_ids import finished_by, recall, remember
from latelearn.join.queues.queue import Entry, find, stirred
from latelearn.join.state import JoinState, Rules

NO_LABEL_TAG = 0  # of a finished id. Any other tag is a hash of its label.
_DATES = 1e8  # seconds. Smaller times count from some other moment than 1970.
_ODD = 0x369DEA0F31A53F85


@inlined
def is_in_model(state: JoinState, time: float) -> bool:
    """Whether a row of this time had been read when the model's file was made."""
    until = state.loaded_until[0]
    return bool(time <= until and (time >= _DATES) == (until >= _DATES))


@inlined
def is_repeated_row(state: JoinState, key: np.uint64, time: float) -> bool:
    """An id may name another row once the wait has passed again since its last row finished."""
    row = find(state.rows, key)
    if row >= 0 and state.rows.flags[row] & at.BY_POSITION:
        return is_in_model(state, time)
    if row >= 0 and state.is_waiting[row]:
        return True
    since = time - state.wait[0]
    entry = find(state.expired, key)
    if entry >= 0:
        return bool(since <= state.expired.time[entry])
    entry = find(state.finished, key)
    if entry >= 0:
        return bool(since <= state.finished.time[entry])
    entry = recall(state.ids, key)
    return entry >= 0 and since <= finished_by(state.ids, entry)


@outlined
def is_repeated_label(state: JoinState, label: Entry, former: Entry) -> bool:
    """Whether it is the row's label again, or one that has been corrected since."""
    if label.value == former.value:
        return True
    is_older = label.dated < former.dated and not label.flags & at.CORRECTS
    return is_older or was_replaced(state, label)


@outlined
def was_replaced(state: JoinState, label: Entry) -> bool:
    return recall(state.ids, _fingerprint(label)) >= 0


@inlined
def note_replaced(state: JoinState, rules: Rules, label: Entry) -> None:
    """If this label comes again, it must not undo its correction."""
    remember_id(state, rules, _fingerprint(label), whole(NO_LABEL_TAG), state.clock[TIME])


@outlined
def remember_id(state: JoinState, rules: Rules, key: np.uint64, tag: int, time: float) -> None:
    if rules.max_ids and time + state.wait[0] >= state.clock[TIME]:
        state.totals[at.FORGOTTEN] += remember(state.ids, key, tag, time, rules.max_ids)


@inlined
def tag_of(value: float) -> int:
    return 1 + whole(stirred(_bits(value), _ODD) % np.uint64(255))


@inlined
def _fingerprint(label: Entry) -> np.uint64:
    return stirred(stirred(label.key + _bits(label.value), _ODD) + _bits(label.dated), _ODD)


@inlined
def _bits(number: float) -> np.uint64:
    return stirred(np.float64(number).view(np.uint64), _ODD)
