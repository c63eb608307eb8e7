"""The memory behind a ledger: making room, and saving only what has changed."""

import numpy as np

from latelearn.core.arrays import F64, I32, I64, Array, Bools, State, enlarged
from latelearn.core.compiled import kernel
from latelearn.core.features import Features
from latelearn.core.pages import lengthened
from latelearn.join.queue import (
    ENTRY_FIELDS,
    HEAD,
    LIVE,
    NEXT_SERIAL,
    SIZE,
    UNSAVED,
    link_all,
    new_ledger,
)
from latelearn.models.contract import Table

Changes = dict[int, State]  # by generation

_SAVED_FIELDS = ("key", "time", "serial", "note")
_PIECE = 8192  # entries


class Store:
    def __init__(self) -> None:
        self.ledger = new_ledger()
        self._struck: list[I64] = []  # serials that a checkpoint holds and that have since gone

    def __len__(self) -> int:
        return int(self.ledger.marks[LIVE])

    def reserve(self, entries: int) -> None:
        """Make room for more entries. Entries may move."""
        if self.ledger.marks[SIZE] + entries > len(self.ledger.alive):
            if has_gaps := len(self) < self.ledger.marks[SIZE]:
                self._note_struck()
                self._pack(np.flatnonzero(self.ledger.alive[: self.ledger.marks[SIZE]]))
            self._enlarge(_with_slack(len(self) + entries))
            if has_gaps or self._cells() != len(self.ledger.lookup):
                self._relink()

    def count_by_home(self, oldest: int, generations: int) -> I64:
        """Live entries that no generation from `oldest` on holds, then those that each does."""
        counts, size = np.zeros(generations + 1, np.int64), self.ledger.marks[SIZE]
        _count_homes(self.ledger.home[:size], self.ledger.alive[:size], oldest, counts)
        return counts

    def save_changes(self, generation: int, oldest_kept: int) -> State:
        """What has gone since the last call, and the entries that no kept generation holds."""
        self._note_struck()
        ledger, size = self.ledger, self.ledger.marks[SIZE]
        entries = np.flatnonzero(ledger.alive[:size] & (ledger.home[:size] < oldest_kept))
        ledger.home[entries] = generation
        struck, self._struck = np.concatenate(self._struck), []
        return self._export(entries) | {"struck": struck}

    def restore(self, changes: Changes, next_serial: int) -> None:
        """Empties `changes` as it goes, so that the entries are not held twice."""
        outline = [self._outline(change) for change in changes.values()]
        serials, lengths, struck = (np.concatenate(part) for part in zip(*outline, strict=True))
        live = np.flatnonzero(~np.isin(serials, struck))
        live = live[np.argsort(serials[live])]
        serials = serials[live]
        self._enlarge(_with_slack(len(live)))
        self._lay_out(lengths[live])
        while changes:
            generation, change = changes.popitem()
            places = np.searchsorted(serials, change["serial"])
            found = places < len(serials)
            found[found] = serials[places[found]] == change["serial"][found]
            self._import(change, np.flatnonzero(found), places[found])
            self.ledger.home[places[found]] = generation
        self.ledger.alive[: len(live)] = True
        self.ledger.marks[[SIZE, LIVE, NEXT_SERIAL]] = len(live), len(live), next_serial
        self._relink()

    def _note_struck(self) -> None:
        ledger, size = self.ledger, self.ledger.marks[SIZE]
        gone = np.flatnonzero(~ledger.alive[:size] & (ledger.home[:size] != UNSAVED))
        if len(gone) or not self._struck:
            self._struck.append(ledger.serial[gone])
        ledger.home[gone] = UNSAVED

    def _pack(self, live: I64) -> None:
        for name in ENTRY_FIELDS:
            _move_to_front(getattr(self.ledger, name), live)
        self.ledger.marks[[HEAD, SIZE]] = 0, len(live)

    def _enlarge(self, entries: int) -> None:
        for name in ENTRY_FIELDS:
            longer = lengthened(getattr(self.ledger, name), entries)
            self.ledger = self.ledger._replace(**{name: longer})

    def _cells(self) -> int:
        return 1 << (len(self.ledger.alive) * 3 // 2).bit_length()

    def _relink(self) -> None:
        self.ledger = self.ledger._replace(lookup=np.full(self._cells(), -1, np.int32))
        link_all(self.ledger)

    def _export(self, entries: I64) -> State:
        return {name: getattr(self.ledger, name)[entries] for name in _SAVED_FIELDS}

    def _outline(self, change: State) -> tuple[I64, I64, I64]:
        lengths = change.get("length", np.zeros(len(change["serial"]), np.int64))
        return change["serial"], lengths, change["struck"]

    def _lay_out(self, lengths: I64) -> None:
        """Prepare for entries with this many values each. Only rows have any."""

    def _import(self, change: State, chosen: I64, places: I64) -> None:
        for name in _SAVED_FIELDS:
            getattr(self.ledger, name)[places] = change[name][chosen]


class RowStore(Store):
    """A store whose entries are rows: entry r of the ledger is row r of `table`."""

    def __init__(self, memo_width: int) -> None:
        super().__init__()
        self.table = Table(
            start=np.zeros(1, np.int64),
            slot=np.zeros(0, np.int32),
            value=np.zeros(0),
            memo=np.zeros((0, memo_width), np.float32),
            probabilities=np.zeros((0, 2), np.float32),
        )

    def stage(self, rows: Features) -> slice:
        """Write rows where the ledger's next entries will be, and return that place."""
        self.reserve(len(rows))
        first = int(self.ledger.marks[SIZE])
        place, begin = slice(first, first + len(rows)), int(self.table.start[first])
        values = slice(begin, begin + len(rows.value))
        if values.stop > len(self.table.value):
            self._enlarge_values(_with_slack(values.stop))
        table = self.table
        table.start[place.start : place.stop + 1] = rows.start + begin
        table.slot[values], table.value[values] = rows.column, rows.value
        table.memo[place] = table.probabilities[place] = 0
        return place

    def widen(self, classes: int) -> None:
        if classes > self.table.probabilities.shape[1]:
            wider = enlarged(self.table.probabilities, 0, classes + classes // 8)
            self.table = self.table._replace(probabilities=wider)

    def _pack(self, live: I64) -> None:
        super()._pack(live)
        start, slot, value, memo, probabilities = self.table
        lengths = start[live + 1] - start[live]
        packed = np.concatenate(([0], np.cumsum(lengths)))
        _copy_rows(slot, value, start[live], slot, value, packed, lengths)
        start[: len(packed)] = packed
        _move_to_front(memo, live)
        _move_to_front(probabilities, live)

    def _enlarge(self, entries: int) -> None:
        super()._enlarge(entries)
        self.table = self.table._replace(start=lengthened(self.table.start, entries + 1))
        self.table = self.table._replace(memo=lengthened(self.table.memo, entries))
        longer = lengthened(self.table.probabilities, entries)
        self.table = self.table._replace(probabilities=longer)

    def _enlarge_values(self, values: int) -> None:
        self.table = self.table._replace(slot=lengthened(self.table.slot, values))
        self.table = self.table._replace(value=lengthened(self.table.value, values))

    def _export(self, entries: I64) -> State:
        table = self.table
        lengths = table.start[entries + 1] - table.start[entries]
        slot, value = np.empty(lengths.sum(), np.int32), np.empty(lengths.sum())
        packed = np.cumsum(lengths) - lengths
        _copy_rows(table.slot, table.value, table.start[entries], slot, value, packed, lengths)
        return super()._export(entries) | {
            "length": lengths,
            "slot": slot,
            "value": value,
            "memo": table.memo[entries],
            "probabilities": table.probabilities[entries],
        }

    def _lay_out(self, lengths: I64) -> None:
        self.table.start[1 : len(lengths) + 1] = np.cumsum(lengths)
        self._enlarge_values(_with_slack(int(lengths.sum())))

    def _import(self, change: State, chosen: I64, places: I64) -> None:
        super()._import(change, chosen, places)
        classes = change["probabilities"].shape[1]
        self.widen(classes)
        table, lengths = self.table, change["length"]
        table.memo[places] = change["memo"][chosen]
        table.probabilities[places, :classes] = change["probabilities"][chosen]
        source = (change["slot"], change["value"], (np.cumsum(lengths) - lengths)[chosen])
        _copy_rows(*source, table.slot, table.value, table.start[places], lengths[chosen])


def _move_to_front(array: Array, live: I64) -> None:
    """A piece at a time, so that no second copy of the whole is needed."""
    for first in range(0, len(live), _PIECE):
        piece = live[first : first + _PIECE]
        array[first : first + len(piece)] = array.take(piece, axis=0)


def _with_slack(needed: int) -> int:
    """The slack pays for packing: each entry is moved a bounded number of times on average."""
    return needed + needed // 3 + 1024


@kernel
def _count_homes(home: I64, alive: Bools, oldest: int, counts: I64) -> None:
    for entry in range(len(home)):
        if alive[entry]:
            counts[max(0, home[entry] - oldest + 1)] += 1


@kernel
def _copy_rows(
    slot: I32, value: F64, start: I64, to_slot: I32, to_value: F64, to_start: I64, lengths: I64
) -> None:
    for row in range(len(lengths)):
        for i in range(lengths[row]):
            to_slot[to_start[row] + i] = slot[start[row] + i]
            to_value[to_start[row] + i] = value[start[row] + i]
