"""What is kept with each waiting row. The join moves and saves it, and never looks inside."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import I64, Array, State, check_range, enlarged, prefixed, section
from latelearn.jit.compiled import kernel
from latelearn.jit.pages import lengthened

_PIECE = 8192  # rows


class Ragged(NamedTuple):
    """Any number of items a row: row r has those from `start[r]` to `start[r + 1]`."""

    start: I64
    arrays: dict[str, Array]


class Part(NamedTuple):
    """Some of the rows of an export."""

    arrays: State
    chosen: I64  # in the export
    places: I64  # where they go
    generation: int  # of the checkpoint that holds them

    def within(self, name: str) -> "Part":
        return self._replace(arrays=section(name, self.arrays))


class Payload:
    """The names of the groups, their arrays and the columns are also their stored names."""

    def __init__(self, groups: Mapping[str, Ragged], columns: Mapping[str, Array]) -> None:
        self.groups, self.columns = dict(groups), dict(columns)  # a column is by [row, place]
        self.nested: dict[str, Payload] = {}  # for the same rows, and stored under these names

    def enlarge(self, rows: int) -> None:
        for name, group in self.groups.items():
            self.groups[name] = group._replace(start=lengthened(group.start, rows + 1))
        for name, column in self.columns.items():
            self.columns[name] = lengthened(column, rows)
        for payload in self.nested.values():
            payload.enlarge(rows)

    def widen(self, name: str, width: int) -> None:
        if width > self.columns[name].shape[1]:
            self.columns[name] = enlarged(self.columns[name], 0, width)

    def write(self, first: int, groups: Mapping[str, Ragged]) -> None:
        """Put these items in the rows from `first` on, which must be the last rows in use."""
        for name, new in groups.items():
            start, arrays = self.groups[name]
            begin, stop = int(start[first]), int(start[first] + new.start[-1])
            self._enlarge_items(name, stop)
            start[first : first + len(new.start)] = new.start + begin
            for key, items in new.arrays.items():
                arrays[key][begin:stop] = items

    def pack(self, live: I64) -> None:
        for start, arrays in self.groups.values():
            lengths = start[live + 1] - start[live]
            packed = np.concatenate(([0], np.cumsum(lengths)))
            for items in arrays.values():
                _copy(items, start[live], items, packed, lengths)
            start[: len(packed)] = packed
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

    def restore(self, parts: list[Part], first: int, rows: int) -> None:
        """Fill so many rows from `first` on. It empties `parts` as it goes."""
        parts[:] = [part for part in parts if len(part.chosen)]
        for name, payload in self.nested.items():
            payload.restore([part.within(name) for part in parts], first, rows)
        for part in parts:
            self._check(part.arrays)
        for name, (start, _) in self.groups.items():
            for part in parts:
                start[first + part.places + 1] = part.arrays[name][part.chosen]
            ends = start[first : first + rows + 1]
            self._enlarge_items(name, int(np.cumsum(ends, out=ends)[-1]))
        while parts:
            self._fill(parts.pop(), first)

    def overwrite(self, part: Part) -> bool:
        """Rewrite rows that are here. It gives up, with False, if any would change in size."""
        self._check(part.arrays)
        for name, (start, _) in self.groups.items():
            lengths = start[part.places + 1] - start[part.places]
            if (lengths != part.arrays[name][part.chosen]).any():
                return False
        if not all(payload.overwrite(part.within(name)) for name, payload in self.nested.items()):
            return False
        self._fill(part, 0)
        return True

    def _check(self, state: State) -> None:
        """A kernel copies the items, and trusts the lengths."""
        for name, (_, arrays) in self.groups.items():
            lengths = state[name]
            check_range(name, lengths, 2**31)
            shapes = {(lengths.dtype, state[key].shape, lengths.ndim) for key in arrays}
            if shapes != {(np.dtype(np.int64), (lengths.sum(),), 1)}:
                raise ValueError(f"{name!r} do not add up")

    def _fill(self, part: Part, first: int) -> None:
        state, chosen, places = part.arrays, part.chosen, first + part.places
        for name in self.columns:
            self.widen(name, width := state[name].shape[1])
            self.columns[name][places, :width] = state[name][chosen]
            self.columns[name][places, width:] = 0
        for name, (start, arrays) in self.groups.items():
            lengths = state[name]
            begins = (np.cumsum(lengths) - lengths)[chosen]
            for key, items in arrays.items():
                _copy(state[key], begins, items, start[places], lengths[chosen])

    def _enlarge_items(self, name: str, needed: int) -> None:
        arrays = self.groups[name].arrays
        for key, items in arrays.items():
            if needed > len(items):
                arrays[key] = lengthened(items, with_slack(needed))


def move_to_front(array: Array, live: I64) -> None:
    """A piece at a time, so that no second copy of the whole is needed."""
    for first in range(0, len(live), _PIECE):
        piece = live[first : first + _PIECE]
        array[first : first + len(piece)] = array.take(piece, axis=0)


def with_slack(needed: int) -> int:
    """The slack pays for packing: each entry is moved a bounded number of times on average."""
    return needed + max(needed // 3, min(needed, 32_768)) + 1024


def _copy(source: Array, start: I64, target: Array, target_start: I64, lengths: I64) -> None:
    source = np.require(source, target.dtype, ["C", "W"])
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
