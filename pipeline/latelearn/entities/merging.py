"""Makes one store of two: when the models of a stream become one, or a new model brings its own."""

from collections.abc import Sequence

import numpy as np

from latelearn.entities import cells
from latelearn.entities import state as at
from latelearn.entities.histories import Records
from latelearn.entities.store import EntityStore
from latelearn.jit.arrays import I64, U8


def absorb(store: EntityStore, other: EntityStore, entities: Sequence[str]) -> None:
    """Add what `other` has counted for these entities, which `store` must be counting too."""
    names, stream, theirs = store.names, store.stream, other.stream
    if names.in_rows != other.names.in_rows:
        return
    names.admit_numbers(other.names.numbers, other.names.amounts)
    for code in theirs.codes[~np.isnan(theirs.codes)]:
        names.admit_class(code, stream.codes)
    kinds = _positions(other.names.entities, names.entities)
    numbers = _positions(other.names.numbers, names.numbers)
    classes = _positions(theirs.codes.tolist(), stream.codes.tolist())
    classes = np.append(np.where(classes < 0, cells.CLASSES, classes), cells.CLASSES)
    classes *= names.has_classes

    table = other.histories.table
    own_kinds = table.data[table.start[: len(other.histories)], cells.KIND].astype(np.int64)
    chosen = _positions(entities, other.names.entities)
    records = other.histories.records(np.flatnonzero(np.isin(own_kinds, chosen)))
    _renumber_amounts(records, _positions(names.amounts, other.names.amounts))
    is_header = records.tag == cells.HEADER
    records.data[is_header, cells.KIND] = kinds[records.data[is_header, cells.KIND].astype(int)]
    records.tag[:] = _new_tags(classes, kinds, numbers)[records.tag]
    # As if the two streams had ended together.
    records.used[:] += int(stream.totals[at.ROWS_SEEN] - theirs.totals[at.ROWS_SEEN])
    records.used.clip(min=store.histories.table.marks[cells.KEPT_FROM], out=records.used)
    store.histories.put(records, adds=True)

    for kind in chosen[chosen >= 0]:
        pooled, known = stream.pooled[kinds[kind]], np.flatnonzero(numbers >= 0)
        new = known[pooled[numbers[known], 0] == 0]
        pooled[numbers[new]] = theirs.pooled[kind, new]
    if set(other.names.entities) <= set(entities):
        np.add.at(stream.labels[:, : at.ARRIVALS], classes, theirs.labels[:, : at.ARRIVALS])
        for total in (at.ENTITY_ROWS, at.ALL_LABELS):
            stream.totals[total] += theirs.totals[total]
    store.serve(store.selections)


def _positions(names: Sequence[object], among: Sequence[object]) -> I64:
    return np.array([among.index(name) if name in among else -1 for name in names], np.int64)


def _new_tags(classes: I64, kinds: I64, numbers: I64) -> U8:
    """By the other store's tag. Cells that have no meaning here become free."""
    tags = np.arange(cells.TAGS, dtype=np.uint8)
    tags[cells.LABELS :] = cells.FREE
    for first, new in (cells.LABELS, classes), (cells.DISTINCT, kinds), (cells.LEVEL, numbers):
        tags[first : first + len(new)] = np.where(new < 0, cells.FREE, first + new)
    return tags


def _renumber_amounts(records: Records, sources: I64) -> None:
    """`sources` has the other store's index of each amount, or -1."""
    rows = np.flatnonzero((records.tag >= cells.ROWS) & (records.tag < cells.UNKNOWN))
    has, sums = records.tag[rows] - cells.ROWS, records.data[rows, cells.SUM :]
    records.tag[rows], records.data[rows, cells.SUM :] = cells.ROWS, 0
    for amount, source in enumerate(sources.tolist()):
        if source >= 0:
            records.tag[rows] += (has >> source & 1) << amount
            records.data[rows, cells.SUM + amount] = sums[:, source]
