"""The memory behind the entities' histories: making room, dropping the idlest, and saving."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from latelearn.entities import cells
from latelearn.entities.cells import (
    DROPPED,
    END,
    ENTITIES,
    FREE,
    KEPT_FROM,
    LARGEST,
    LIVE_CELLS,
    UNSAVED,
    Table,
)
from latelearn.jit.arrays import F32, F64, I32, I64, U8, U64, State
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.jit.hash_table import new_lookup, relink
from latelearn.jit.pages import lengthened, slices

CELLS_AN_ENTITY = 12  # on average, when the table is full
_BY_ENTITY, _BY_CELL = ("key", "start", "size", "used", "saved_in"), ("tag", "time", "data")
_KEPT_SHARE = 0.9  # of a limit that has been reached
_MANY_CELLS = 2**22  # from which addresses are set aside for all, so that they are never copied
_ENTITY_BYTES, _CELL_BYTES = 20, 25  # as they are stored
_PIECE = 2**16  # entities that are put in at a time


class Records(NamedTuple):
    """Histories one after another, as they are stored."""

    key: U64  # by entity, as are the next two
    size: I32
    used: I64
    tag: U8  # by cell, as are the next two
    time: F64
    data: F32


class Room(NamedTuple):
    """What a kernel may fill before it must stop."""

    entities: int
    cells: int
    most_entities: int


class Histories:
    def __init__(self, most_entities: int) -> None:
        self.most_entities, self._cell_room = most_entities, 0
        self.table = Table(
            key=np.zeros(0, np.uint64),
            start=np.zeros(0, np.int32),
            size=np.zeros(0, np.int32),
            used=np.zeros(0, np.int64),
            saved_in=np.zeros(0, np.int32),
            lookup=new_lookup(0),
            tag=np.zeros(0, np.uint8),
            time=np.zeros(0),
            data=np.zeros((0, 4), np.float32),
            marks=np.zeros(DROPPED + 1, np.int64),
        )
        self.reserve(0, 0)

    def __len__(self) -> int:
        return int(self.table.marks[ENTITIES])

    @property
    def dropped(self) -> int:
        return int(self.table.marks[DROPPED])

    @property
    def bytes_used(self) -> int:
        table = self.table
        by_entity = sum(getattr(table, name)[: len(self)].nbytes for name in _BY_ENTITY)
        by_cell = sum(getattr(table, name)[: table.marks[END]].nbytes for name in _BY_CELL)
        return int(by_entity + by_cell + table.lookup.nbytes)

    @property
    def room(self) -> Room:
        return Room(len(self.table.key), self._cell_room, self.most_entities)

    def make_room(self) -> None:
        """For when a kernel has stopped because `has_room` was false."""
        marks, most = self.table.marks, self.most_entities
        if len(self) > most or marks[LIVE_CELLS] > CELLS_AN_ENTITY * most:
            used, size = self.table.used[: len(self)], self.table.size[: len(self)]
            order = np.argsort(-used)[: int(_KEPT_SHARE * most) + 1]
            fitting = np.cumsum(size[order]).searchsorted(_KEPT_SHARE * CELLS_AN_ENTITY * most)
            self.drop_before(int(used[order[min(int(fitting), len(order) - 1)]]) + 1)
        self.reserve(0, 0)

    def drop_before(self, kept_from: int) -> None:
        """Drop the entities that were last used before then."""
        table, count = self.table, len(self)
        if kept_from <= table.marks[KEPT_FROM]:
            return
        kept = np.flatnonzero(table.used[:count] >= kept_from)
        for name in _BY_ENTITY:
            getattr(table, name)[: len(kept)] = getattr(table, name)[kept]
        table.marks[[ENTITIES, KEPT_FROM]] = len(kept), kept_from
        table.marks[LIVE_CELLS] = table.size[: len(kept)].sum()
        table.marks[DROPPED] += count - len(kept)
        relink(table.lookup, table.key[: len(kept)])
        self._pack()

    def reserve(self, entities: int, cell_count: int) -> None:
        """Room for so many more, and for a step after them."""
        marks = self.table.marks
        if (needed := len(self) + entities + cells.KINDS) > len(self.table.key):
            needed += needed // 4 + 256
            self._lengthen(_BY_ENTITY, needed)
            if len(lookup := new_lookup(needed)) > len(self.table.lookup):
                self.table = self.table._replace(lookup=lookup)
                relink(lookup, self.table.key[: len(self)])
        cell_count += cells.KINDS * _most_added.py_func(int(marks[LARGEST]))  # type: ignore[attr-defined]
        if marks[END] + cell_count > self._cell_room:
            self._pack()
            needed = int(marks[END]) + cell_count
            self._cell_room = max(self._cell_room, needed + needed // 10 + 2**14)
            most = 2 * CELLS_AN_ENTITY * self.most_entities * (needed > _MANY_CELLS)
            self._lengthen(_BY_CELL, max(self._cell_room, most))

    def count_by_generation(self, oldest: int, generations: int) -> I64:
        """Entities that no generation from `oldest` on holds, then those that each does."""
        age = np.maximum(self.table.saved_in[: len(self)] - (oldest - 1), 0)
        return np.bincount(age, minlength=generations + 1)

    def save_changes(self, generation: int, oldest_kept: int) -> Iterator[State]:
        """The entities that no kept generation holds. KEPT_FROM says which have gone.

        Each piece is copied when it is asked for, and until then the histories must not change.
        """
        changed = np.flatnonzero(self.table.saved_in[: len(self)] < oldest_kept)
        self.table.saved_in[changed] = generation
        size = len(changed) * _ENTITY_BYTES + int(self.table.size[changed].sum()) * _CELL_BYTES
        return (self.records(changed[piece])._asdict() for piece in slices(len(changed), size))

    def records(self, entities: I64 | None = None) -> Records:
        """By default of all. They are sorted, so that equal stores give equal files."""
        table, chosen = self.table, np.arange(len(self)) if entities is None else entities
        chosen = chosen[np.argsort(table.key[chosen])]
        count = table.size[chosen].sum()
        by_cell = np.empty(count, np.uint8), np.empty(count), np.empty((count, 4), np.float32)
        records = Records(table.key[chosen], table.size[chosen], table.used[chosen], *by_cell)
        _gather(table, chosen, records)
        return records

    def put(self, records: Records, generation: int = UNSAVED, *, adds: bool = False) -> None:
        """In place of the histories that these entities have here, or with `adds` as well."""
        marks, cell = self.table.marks, 0
        marks[LARGEST] = max(marks[LARGEST], records.size.max(initial=0))
        for first in range(0, len(records.key), _PIECE):
            piece = slice(first, min(first + _PIECE, len(records.key)))
            self.reserve(piece.stop - first, int(records.size[piece].sum()) + piece.stop - first)
            while first < piece.stop:
                span = first, piece.stop, cell
                first, cell = _put(self.table, self._cell_room, records, span, generation, adds)
                self.reserve(piece.stop - first, 0)

    def _pack(self) -> None:
        _pack(self.table, np.argsort(self.table.start[: len(self)]))

    def _lengthen(self, names: tuple[str, ...], length: int) -> None:
        longer: dict[str, Any] = {n: lengthened(getattr(self.table, n), length) for n in names}
        self.table = self.table._replace(**longer)


def records_in(state: State) -> Records:
    """Kernels check no index, so the check here stands between a wrong file and a crash."""
    kinds = np.uint64, np.int32, np.int64, np.uint8, np.float64, np.float32
    pairs = zip(Records._fields, kinds, strict=True)
    records = Records._make(np.require(state[name], kind, ["C", "W"]) for name, kind in pairs)
    key, size, used, tag, time, data = records
    is_shaped = key.shape == size.shape == used.shape == (key.size,) and (size > 0).all()
    if not (is_shaped and tag.shape == time.shape == (size.sum(),) and data.shape == (len(tag), 4)):
        raise ValueError("the entities' histories have the wrong sizes")
    is_header = np.zeros(len(tag), np.bool_)
    is_header[np.cumsum(size) - size] = True
    is_known = np.where(is_header, tag == cells.HEADER, (tag > cells.HEADER) & (tag < cells.TAGS))
    if not (is_known.all() and np.isfinite(time).all() and np.isfinite(data).all()):
        raise ValueError("the entities' histories have cells that mean nothing")
    return records


@inlined
def has_room(table: Table, room: Room) -> bool:
    """For one more row or label."""
    marks, most = table.marks, room.most_entities
    return bool(
        marks[ENTITIES] <= min(most, room.entities - cells.KINDS)
        and marks[LIVE_CELLS] <= CELLS_AN_ENTITY * most
        and marks[END] + cells.KINDS * _most_added(marks[LARGEST]) <= room.cells
    )


@inlined
def _most_added(largest: int) -> int:
    """To the end of the table, when a history takes a row or as many cells as the largest has."""
    return whole(3 * (largest + cells.TAGS))


@kernel
def _pack(table: Table, by_start: I64) -> None:
    """Histories keep the free cells after them, or those in use would all move again at once."""
    end = 0
    for i in range(len(by_start)):
        entity = by_start[i]
        start, size = table.start[entity], table.size[entity]
        following = table.start[by_start[i + 1]] if i + 1 < len(by_start) else table.marks[END]
        spare = min(following - start - size, cells.spare_cells(size))
        for cell in range(size if start != end else 0):
            cells.copy(table, start + cell, end + cell)
        for cell in range(end + size, end + size + spare):
            table.tag[cell] = FREE
        table.start[entity] = end
        end += size + spare
    for cell in range(end, table.marks[END]):
        table.tag[cell] = FREE
    table.marks[END] = end


@kernel
def _gather(table: Table, chosen: I64, records: Records) -> None:
    target = 0
    for entity in chosen:
        for cell in range(table.start[entity], table.start[entity] + table.size[entity]):
            records.tag[target], records.time[target] = table.tag[cell], table.time[cell]
            for field in range(4):
                records.data[target, field] = table.data[cell, field]
            target += 1


@kernel
def _put(
    table: Table,
    cell_room: int,
    records: Records,
    span: tuple[int, int, int],
    generation: int,
    adds: bool,
) -> tuple[int, int]:
    """From a first record and its first cell, until there is no room. Returns the next of each."""
    marks, (first, stop, source) = table.marks, span
    for record in range(first, stop):
        if marks[END] + _most_added(marks[LARGEST]) > cell_room:
            return record, source
        source += records.size[record]
        if records.used[record] < marks[KEPT_FROM]:
            continue
        entity = cells.find(table, records.key[record])
        if entity < 0:
            entity = cells.add_key(table, records.key[record])
        elif not adds:
            for cell in range(table.start[entity], table.start[entity] + table.size[entity]):
                table.tag[cell] = FREE
            cells.close_gaps(table, entity)
        is_empty = table.size[entity] == 0
        for cell in range(source - records.size[record], source):
            _put_cell(table, entity, records, cell, is_empty)
        table.used[entity] = max(records.used[record], 0 if is_empty else table.used[entity])
        table.saved_in[entity] = generation
    return stop, source


@inner
def _put_cell(table: Table, entity: int, records: Records, cell: int, as_it_is: bool) -> None:
    """Of two levels of a number, the one that is here stands."""
    tag, time, data = whole(records.tag[cell]), records.time[cell], records.data
    start = table.start[entity]
    if tag == FREE:
        return
    if as_it_is:
        target = cells.append(table, entity, tag, time)
    elif cells.is_bucket(tag):
        target = cells.add_bucket(table, entity, tag, time)
    elif tag == cells.HEADER:
        table.time[start] = max(table.time[start], time)
        return
    elif tag < cells.LEVEL:
        cells.note_distinct(table, entity, tag, (whole(data[cell, 0]), whole(data[cell, 1])), time)
        return
    else:
        for own in range(start, start + table.size[entity]):
            if table.tag[own] == tag:
                return
        target = cells.append(table, entity, tag, time)
    for field in range(4):
        table.data[target, field] = data[cell, field]
