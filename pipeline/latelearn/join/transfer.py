"""Moves waiting rows from one join to another: through a model file, or when two become one."""

import numpy as np

from latelearn.jit.arrays import U64, State, copied, fill, prefixed, section
from latelearn.join import state as at
from latelearn.join.join import Join
from latelearn.join.queues.queue import UNSAVED
from latelearn.join.queues.store import Store


def export_waiting(join: Join, *, has_ids: bool = True, has_times: bool = True) -> State:
    """For a model file: the rows that a label may yet reach, and the ids of all others.

    Ids and times that were made up from a file's row numbers say nothing of another stream.
    """
    finished, none = join.finished, np.zeros(0, np.int64)
    entries = finished.live()
    is_kept = finished.queue.flags[entries] & at.KEPT != 0
    is_kept &= join.limits.label_on_expiry is not None
    others = np.concatenate((finished.queue.key[entries[is_kept]], _keys(join.expired)))
    rows = join.rows.live()
    chosen = {
        "rows": np.union1d(join.waiting, rows[np.isin(_keys(join.rows), others)]),
        "scheduled": join.scheduled.live(),
        "finished": entries[is_kept | has_ids],
        "expired": join.expired.live(),
        "ids": join.ids.store.live() if has_ids else none,
    }
    state = copied({"delays": join.delays})
    for name, store in join.stores.items():
        state |= prefixed(name, store.export(chosen.get(name, none)))
        state[f"{name}.serial"] = np.arange(-len(state[f"{name}.key"]), 0)
    state["rows.flags"] |= at.CARRIED | at.BY_POSITION * (not has_ids)
    state["finished.flags"][~is_kept[is_kept | has_ids]] &= ~at.KEPT
    if not has_times:  # nothing says when they may be forgotten
        state["finished.time"][:] = state["ids.time"][:] = np.inf
    return state


def import_waiting(join: Join, state: State) -> None:
    """The inverse, into a new join."""
    for name, store in join.stores.items():
        store.restore({UNSAVED: [section(name, state)]}, 0)
    fill({"delays": join.delays}, state)
    join.recount()


def absorb(join: Join, other: Join) -> None:
    """Take over all that another join holds. Its payload must be in this one's terms."""
    known = np.concatenate([_keys(store) for store in (join.rows, join.finished)])
    has_finished = np.ones(other.rows.size, np.bool_)
    has_finished[other.waiting] = False
    # Their scores were counted elsewhere, so a correction has none to take back.
    has_finished[other.rows.live()[np.isin(_keys(other.rows), _keys(other.expired))]] = False
    other.rows.queue.flags[: other.rows.size][has_finished] |= at.CARRIED
    for name, store in other.stores.items():
        entries = store.live()
        keys = store.queue.key[entries]
        if name == "scheduled":
            keys = keys ^ (store.queue.flags[entries] & at.ACTIONS).astype(np.uint64)
        if name not in ("early", "ids"):  # of a row that both had, this one's record stands
            entries = entries[~np.isin(keys, known)]
        join.stores[name].extend(store.export(entries))
    _reconsider_early_labels(join)
    join.totals[: len(at.COUNTERS)] += other.totals[: len(at.COUNTERS)]
    join.recount()


def _reconsider_early_labels(join: Join) -> None:
    """A label that waited in one join may have its row in the other."""
    entries = join.early.live()
    entries = entries[np.isin(_keys(join.early), _keys(join.rows))]
    labels = join.early.export(entries)
    labels["key"] ^= np.uint64(at.DEFERRED_LABEL)
    labels["flags"] |= at.DEFERRED_LABEL
    join.scheduled.extend(labels)
    join.early.remove(entries)


def _keys(store: Store) -> U64:
    return store.queue.key[store.live()]
