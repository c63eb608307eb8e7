"""What the waiting rows keep of the model before the latest change.

If that very model comes back, as when a change is undone, it learns their labels as if it had never
been away. A row keeps its context, and as little of its inputs as will give them back.
"""

import numpy as np

from latelearn.jit import pages
from latelearn.jit.arrays import F32, F64, I32, I64, U8, Array
from latelearn.join.queues.payload import Groups, Payload, Ragged
from latelearn.predicting.predictor import Predictor

ENTRIES, _CONTEXTS, FORM = "former_entries", "former_contexts", "former_form"
# A row's form is 0 if it has come since. Otherwise it keeps all its entries or, if both models give
# it the same inputs, those whose values differ.
_WHOLE, _DIFFERENCE = 1, 2


class IndexMap:
    """From one predictor's feature indices to another's for the same inputs, or to -1."""

    def __init__(self, source: Predictor, target: Predictor) -> None:
        self._source, self._map = source.schema.columns, np.zeros(0, np.int32)
        self._target = {column: index for index, column in enumerate(target.schema.columns)}

    def __call__(self, indices: I32) -> I32:
        added = [self._target.get(column, -1) for column in self._source[len(self._map) :]]
        self._map = np.append(self._map, np.array(added, np.int32))
        return self._map[indices]


def make_room(payload: Payload) -> None:
    """In a new payload."""
    payload.groups |= _nothing(0)
    payload.columns[FORM] = np.zeros((0, 1), np.uint8)


def note_new(payload: Payload, first: int, rows: int) -> None:
    if FORM in payload.columns:
        payload.write(first, _nothing(rows))


def forget(payload: Payload) -> None:
    if payload.columns.pop(FORM, None) is not None:
        del payload.groups[ENTRIES], payload.groups[_CONTEXTS]


def keep(payload: Payload, rows: int, forms: U8, contexts: F32) -> None:
    """Once the payload has the entries. The contexts are not copied."""
    start = np.zeros(len(contexts) + 1, np.int64)
    start[: rows + 1] = np.arange(rows + 1) * contexts.shape[1]
    items = pages.reshaped(contexts, contexts.size)
    payload.groups[_CONTEXTS] = Ragged(start, {"former_context": items})
    payload.columns[FORM] = forms


def keep_whole(payload: Payload, rows: int) -> None:
    """The payload's present inputs and contexts, which the caller must replace."""
    (start, entries), contexts = payload.groups["entries"], payload.columns["context"]
    payload.groups[ENTRIES] = _former(start, *entries.values())
    keep(payload, rows, np.full((len(contexts), 1), _WHOLE, np.uint8), contexts)


def difference(outgoing: Ragged, incoming: Ragged, to_former: IndexMap) -> tuple[U8, Ragged]:
    """Each row's form, and what it must keep."""
    (indices, values), (new_indices, new_values) = _arrays(outgoing), _arrays(incoming)
    row, is_alike = _row_of(outgoing), np.diff(outgoing.start) == np.diff(incoming.start)
    paired, new_paired = np.flatnonzero(is_alike[row]), is_alike[_row_of(incoming)]
    is_alike[row[paired][indices[paired] != to_former(new_indices[new_paired])]] = False
    is_kept = ~is_alike[row]
    is_kept[paired] |= values[paired] != new_values[new_paired]
    start = np.concatenate(([0], np.cumsum(is_kept)))[outgoing.start]
    forms = np.where(is_alike, _DIFFERENCE, _WHOLE).astype(np.uint8)
    return forms, _former(start, indices[is_kept], values[is_kept])


def restored(groups: Groups, forms: U8, to_former: IndexMap) -> Ragged:
    """The inverse, for as many rows as there are forms. A value that was evicted since is lost."""
    present, kept = (groups[name].between(slice(0, len(forms))) for name in ("entries", ENTRIES))
    row, kept_row = _row_of(present), _row_of(kept)
    (indices, values), (kept_indices, kept_values) = _arrays(present), _arrays(kept)
    indices, values = to_former(indices), values.copy()
    _, places, sources = np.intersect1d(
        row << 32 | indices, kept_row << 32 | kept_indices, return_indices=True
    )
    values[places] = kept_values[sources]
    is_used = np.append((forms[row] == _DIFFERENCE) & (indices >= 0), forms[kept_row] == _WHOLE)
    rows = np.append(row, kept_row)
    used = np.flatnonzero(is_used)[np.argsort(rows[is_used], kind="stable")]
    entries = {
        "indices": np.append(indices, kept_indices)[used],
        "values": np.append(values, kept_values)[used],
    }
    return Ragged(rows[used].searchsorted(np.arange(len(forms) + 1)), entries)


def contexts(payload: Payload, rows: int, empty: F32) -> F32:
    """Takes them out, for the first rows. They are at least as wide as `empty`."""
    start, arrays = payload.groups[_CONTEXTS]
    count = int(np.count_nonzero(payload.columns[FORM][:rows]))
    width = int(start[count]) // max(1, count)
    kept = pages.reshaped(arrays["former_context"], count, width)
    return pages.moved(kept, (count, max(width, empty.shape[1])))


def _former(start: I64, indices: I32, values: F64) -> Ragged:
    return Ragged(start, {"former_indices": indices, "former_values": values})


def _nothing(rows: int) -> Groups:
    start = np.zeros(rows + 1, np.int64)
    return {
        ENTRIES: _former(start, np.zeros(0, np.int32), np.zeros(0)),
        _CONTEXTS: Ragged(start.copy(), {"former_context": np.zeros(0, np.float32)}),
    }


def _arrays(group: Ragged) -> list[Array]:
    return list(group.arrays.values())


def _row_of(group: Ragged) -> I64:
    return np.repeat(np.arange(len(group.start) - 1), np.diff(group.start))
