"""What is kept with each waiting row. The join moves and saves it, and never looks inside."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from latelearn.jit import pages
from latelearn.jit.arrays import I64, Array, State, check_range, enlarged, prefixed, section
from latelearn.jit.compiled import kernel
from latelearn.jit.pages import assign, lengthened, slices
from latelearn.join.queues.changes import Piece


class Ragged(NamedTuple):
    """Any number of items a row: row r has those from `start[r]` to `start[r + 1]`."""

    start: I64
    arrays: dict[str, Array]

    def between(self, rows: slice) -> "Ragged":
        begin, end = self.start[rows.start], self.start[rows.stop]
        arrays = {key: items[begin:end] for key, items in self.arrays.items()}
        return Ragged(self.start[rows.start : rows.stop + 1] - begin, arrays)

    def followed_by(self, other: "Ragged") -> "Ragged":
        arrays = {key: np.append(items, other.arrays[key]) for key, items in self.arrays.items()}
        return Ragged(np.append(self.start, self.start[-1] + other.start[1:]), arrays)

    def release(self, rows: int) -> None:
        """The first rows will not be read again."""
        for items in self.arrays.values():
            pages.release(items, 0, int(self.start[rows]))
        pages.release(self.start, 0, rows)


Groups = Mapping[str, Ragged]


class Part(NamedTuple):
    """Some of the rows of an export."""

    arrays: Piece
    chosen: I64  # in the export
    places: I64  # where they go
    generation: int  # of the checkpoint that holds them

    def of(self, name: str) -> Array:
        return np.asarray(self.arrays[name]).take(self.chosen, axis=0)

    def within(self, name: str) -> "Part":
        return self._replace(arrays=section(name, self.arrays))


class Payload:
    """The names of the groups, their arrays and the columns are also their stored names."""

    def __init__(
        self, groups: Groups, columns: Mapping[str, Array], padding: Mapping[str, float] = {}
    ) -> None:
        """`padding` is what a column has in the places by which it is widened, if that is not 0."""
        self._padding = padding
        self.groups, self.columns = dict(groups), dict(columns)  # a column is by [row, place]
        self.nested: dict[str, Payload] = {}  # for the same rows, and stored under these names

    def bytes_of(self, rows: int) -> int:
        """The first rows."""
        size = sum(column[:rows].nbytes for column in self.columns.values())
        for start, arrays in self.groups.values():
            size += sum(items[: start[rows]].nbytes for items in arrays.values())
        return size + sum(payload.bytes_of(rows) for payload in self.nested.values())

    def enlarge(self, rows: int) -> None:
        for name, group in self.groups.items():
            self.groups[name] = group._replace(start=lengthened(group.start, rows + 1))
        for name, column in self.columns.items():
            self.columns[name] = lengthened(column, rows)
        for payload in self.nested.values():
            payload.enlarge(rows)

    def widen(self, name: str, width: int) -> None:
        if width > (column := self.columns[name]).shape[1]:
            self.columns[name] = pages.moved(column, (len(column), width))
            if name in self._padding:
                self.columns[name][:, column.shape[1] :] = self._padding[name]

    def write(self, first: int, groups: Groups) -> None:
        """Put these items in the rows from `first` on, which must be the last rows in use."""
        for name, new in groups.items():
            start, arrays = self.groups[name]
            begin, stop = int(start[first]), int(start[first] + new.start[-1])
            if not (stop or any(map(len, arrays.values()))):
                continue  # no row has had an item, so every start is still 0
            self._enlarge_items(name, stop)
            start[first : first + len(new.start)] = new.start + begin
            for key, items in new.arrays.items():
                arrays[key][begin:stop] = items

    def rewrite(self, rows: int, change: Callable[[slice, Groups], Groups]) -> None:
        """Replace or add groups, a piece of the rows at a time.

        `change` is given a piece's rows and all their groups, and returns the new ones.
        """
        target, room = Payload({}, {}), max(len(start) for start, _ in self.groups.values())
        for piece in slices(rows, self.bytes_of(rows)):
            new = change(piece, {name: own.between(piece) for name, own in self.groups.items()})
            for name in new.keys() - target.groups.keys():
                empty = {key: np.zeros(0, items.dtype) for key, items in new[name].arrays.items()}
                target.groups[name] = Ragged(lengthened(np.zeros(0, np.int64), room), empty)
            target.write(piece.start, new)
            for name in new.keys() & self.groups.keys():
                self.groups[name].release(piece.stop)
        self.groups |= target.groups

    def release(self, rows: int) -> None:
        """The first rows will not be read before they are written again."""
        for group in self.groups.values():
            group.release(rows)
        for column in self.columns.values():
            pages.release(column, 0, rows)
        for payload in self.nested.values():
            payload.release(rows)

    def pack(self, live: I64) -> None:
        for start, arrays in self.groups.values():
            for piece in slices(len(live), live.nbytes):
                begins = start[live[piece]]
                lengths = start[live[piece] + 1] - begins
                ends = start[piece.start] + np.cumsum(lengths)
                for items in arrays.values():
                    _copy(items, begins, items, ends - lengths, lengths)
                assign(start, slice(piece.start + 1, piece.stop + 1), ends)
            for items in arrays.values():
                pages.release(items, with_slack(int(start[len(live)])), len(items))
        for column in self.columns.values():
            move_to_front(column, live)
        for payload in self.nested.values():
            payload.pack(live)

    def export(self, rows: I64) -> State:
        state = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
        for name, (start, arrays) in self.groups.items():
            lengths = state[name] = start[rows + 1] - start[rows]
            for key, items in arrays.items():
                state[key] = np.empty(lengths.sum(), items.dtype)
                _copy(items, start[rows], state[key], np.cumsum(lengths) - lengths, lengths)
        for name, payload in self.nested.items():
            state |= prefixed(name, payload.export(rows))
        return state

    def lay_out(self, parts: list[Part], first: int, rows: int) -> None:
        """Make room for the items of so many rows from `first` on, which `fill` then writes."""
        for name, payload in self.nested.items():
            payload.lay_out([part.within(name) for part in parts], first, rows)
        for name, (start, _) in self.groups.items():
            for part in parts:
                assign(start, first + part.places + 1, self._lengths(name, part)[part.chosen])
            if (ends := start[first : first + rows + 1]).any():
                self._enlarge_items(name, int(np.cumsum(ends, out=ends)[-1]))

    def fill(self, part: Part, first: int) -> None:
        places = first + part.places
        for name in self.columns:
            values = part.of(name)
            self.widen(name, values.shape[1])
            column, padding = self.columns[name], self._padding.get(name, 0)
            assign(column, places, enlarged(values, 0, column.shape[1], fill=padding))
        for name, (start, arrays) in self.groups.items():
            lengths = np.asarray(part.arrays[name])
            begins = (np.cumsum(lengths) - lengths)[part.chosen]
            for key, items in arrays.items():
                _copy(part.arrays[key], begins, items, start[places], lengths[part.chosen])
        for name, payload in self.nested.items():
            payload.fill(part.within(name), first)

    def has_room_for(self, part: Part) -> bool:
        """Whether its rows, which are here, have kept their sizes."""
        for name, (start, _) in self.groups.items():
            lengths = start[part.places + 1] - start[part.places]
            if (lengths != self._lengths(name, part)[part.chosen]).any():
                return False
        return all(own.has_room_for(part.within(name)) for name, own in self.nested.items())

    def _lengths(self, name: str, part: Part) -> I64:
        """Of all the export's rows. A kernel copies the items, and trusts these."""
        lengths = np.asarray(part.arrays[name])
        check_range(name, lengths, 2**31)
        shapes = {part.arrays[key].shape for key in self.groups[name].arrays}
        if lengths.dtype != np.int64 or lengths.ndim != 1 or shapes != {(lengths.sum(),)}:
            raise ValueError(f"{name!r} do not add up")
        return lengths

    def _enlarge_items(self, name: str, needed: int) -> None:
        arrays = self.groups[name].arrays
        for key, items in arrays.items():
            if needed > len(items):
                arrays[key] = lengthened(items, with_slack(needed))


def move_to_front(array: Array, live: I64) -> None:
    """A piece at a time, so that no second copy of the whole is needed."""
    for piece in slices(len(live), array[: len(live)].nbytes):
        assign(array, piece, array.take(live[piece], axis=0))


def with_slack(needed: int) -> int:
    """The slack pays for packing: each entry is moved a bounded number of times on average."""
    return needed + max(needed // 6, min(needed, 32_768)) + 1024


def _copy(source: Array, start: I64, target: Array, target_start: I64, lengths: I64) -> None:
    source = np.require(np.asarray(source), target.dtype, ["C", "W"])
    size = target.itemsize // 4
    _copy_words(source.view(np.uint32), start, target.view(np.uint32), target_start, lengths, size)


@kernel
def _copy_words(
    source: Array, start: I64, target: Array, target_start: I64, lengths: I64, size: int
) -> None:
    for row in range(len(lengths)):
        come, go = np.uint64(start[row] * size), np.uint64(target_start[row] * size)
        for i in range(np.uint64(lengths[row] * size)):
            target[go + i] = source[come + i]
