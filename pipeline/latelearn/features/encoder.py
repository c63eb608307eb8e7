"""Writes rows as indices and tokens, by the reader's instruction for each of their columns."""

import math
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from latelearn.features import roles
from latelearn.features.fit import MISSPELT, UNKNOWN, USUAL
from latelearn.features.reader import (
    CONSTANT,
    FEATURE,
    HAS_CONSTANT,
    HEADER,
    IGNORED,
    INDICES,
    MARKS,
    TOKENS,
)
from latelearn.features.table import Encoded
from latelearn.features.vocabulary import Vocabulary
from latelearn.formats.features import Column, Features
from latelearn.jit.arrays import F64, I32, I64, Array, capacity, enlarged
from latelearn.jit.compiled import inlined, kernel

MAX_TOKENS = 1024  # of one feature in one row
# Indices that one row may add, so that a stray wide row leaves the model small. Rows that are wide
# by nature get the rest in turn.
MAX_NEW_INDICES, MAX_FIRST_INDICES = 256, 1024
REAL_TIMES = 1e8  # seconds since 1970. Rows that come with no time are given far smaller ones.
_LARGEST = 1e100  # so that a sum of squares stays finite
_CACHED_BYTES = 2**24
_BYTES_A_COLUMN = 256  # that a cached instruction takes beside itself and its text
_DAY = 86_400.0
_NO_TOKENS = np.zeros(0, np.uint64)
_UNREAD, _LISTED = -1, -2  # in place of where a column's instruction begins


class Outcome(NamedTuple):
    rows: Encoded
    ignored: int  # values that gave the model nothing
    unfit: int  # rows
    first_unfit: int


class Encoder:
    def __init__(
        self, vocabulary: Vocabulary, read: Callable[[Any, bool], bytes], *, as_is: bool = False
    ) -> None:
        """`as_is` says that the values of derived columns are ready."""
        self._vocabulary, self._read, self._as_is = vocabulary, read, as_is
        self.clear()

    def clear(self) -> None:
        self._code, self._size = np.empty(0, np.int64), 0  # the instructions, one after another
        self._cache: dict[Column, int] = {}  # where each begins
        self._cached_bytes = 0
        self._columns: Sequence[Column] = []  # the latest, which the pieces of a batch share
        self._offset = np.zeros(0, np.int64)  # by those, as in the cache

    def encode(self, features: Features, times: F64, usual: int, grow: bool) -> Outcome:
        """`times` has one for each row, or one for all. `usual` counts the usual features."""
        parts = [self._encode_some(features, times, usual, grow)]
        done = len(parts[0].rows.start) - 1
        while done < len(features):
            rest, when = features.between(done, len(features)), times[min(done, len(times) - 1) :]
            part = self._encode_some(rest, when, usual, grow)
            parts.append(part._replace(first_unfit=done + part.first_unfit))
            done += len(part.rows.start) - 1
        return parts[0] if len(parts) == 1 else _joined(parts)

    def _encode_some(self, features: Features, times: F64, usual: int, grow: bool) -> Outcome:
        """Up to and with the first row that would add too many indices."""
        if self._cached_bytes > _CACHED_BYTES:
            self.clear()
        if features.columns is not self._columns and features.columns != self._columns:
            self._offset = np.full(len(features.columns), _UNREAD)
        self._columns, offset, rows = features.columns, self._offset, len(features.start)
        entries, tokens = _room_for(features.column, offset, self._code)
        if entries < 0:
            offset, rows = self._read_new(features, grow)
            column = features.column[: features.start[rows - 1]]
            entries, tokens = _room_for(column, offset, self._code)
        indices = self._vocabulary.indices
        start, index, value = (
            np.empty(rows, np.int64),
            np.empty(entries, np.int32),
            np.empty(entries),
        )
        token_start = np.empty(rows, np.int64)
        token = np.empty(tokens, np.uint64) if tokens else _NO_TOKENS
        written, tokens_written, *counts = _write(
            (features.start[:rows], features.column, features.value, times),
            (self._code, offset, indices.role, indices.argument, indices.uses),
            (start, index, value, token_start, token),
            *(usual, grow, self._as_is),
        )
        if (written, tokens_written) != (entries, tokens):
            index, value, token = index[:written], value[:written], token[:tokens_written]
        return Outcome(Encoded(start, index, value, token_start, token), *counts)

    def _read_new(self, features: Features, grow: bool) -> tuple[I64, int]:
        """Returns the offsets, and 1 more than the number of rows for which they are complete."""
        vocabulary, offset = self._vocabulary, self._offset.copy()
        order, first_row = np.empty((2, len(offset)), np.int64)
        order = order[: _list_unread(features.start, features.column, offset, order, first_row)]
        used = list(map(features.columns.__getitem__, order.tolist()))
        found = np.fromiter(map(self._cache.get, used, repeat(_UNREAD)), np.int64, len(used))
        new, lasting, unread = bytearray(), found.copy(), np.flatnonzero(found < 0)
        row, most, rows = -1, 0, len(features.start)
        for i, own_row in zip(unread.tolist(), first_row[unread].tolist(), strict=True):
            if own_row + 1 >= rows:
                break
            if own_row != row:
                row, size = own_row, len(vocabulary)
                most = size + MAX_NEW_INDICES if size else MAX_FIRST_INDICES
            if grow and len(vocabulary) >= most:
                grow, rows = False, row + 2
            at, refusals = self._size + len(new) // 8, vocabulary.refusals
            found[i] = at
            new += self._read(used[i], grow)
            if grow or refusals == vocabulary.refusals:
                lasting[i] = self._cache[used[i]] = at
                self._cached_bytes += _BYTES_A_COLUMN + len(used[i].category or "")
        self._append(np.frombuffer(new, np.int64))
        offset[order], self._offset[order] = found, lasting
        return offset, rows

    def _append(self, words: I64) -> None:
        size = self._size + len(words)
        self._code = enlarged(self._code, capacity(size))
        self._code[self._size : size], self._size = words, size
        self._cached_bytes += words.nbytes


def _joined(parts: list[Outcome]) -> Outcome:
    start, indices, values, token_start, tokens = zip(*(part.rows for part in parts), strict=True)
    lengths = (np.concatenate([[0], *map(np.diff, each)]) for each in (start, token_start))
    ends, token_ends = map(np.cumsum, lengths)
    index, value, token = map(np.concatenate, (indices, values, tokens))
    return Outcome(
        Encoded(ends, index, value, token_ends, token),
        sum(part.ignored for part in parts),
        sum(part.unfit for part in parts),
        next((part.first_unfit for part in parts if part.unfit), 0),
    )


@kernel
def _room_for(column: I32, offset: I64, code: I64) -> tuple[int, int]:
    """The most entries and tokens that these can give, or -1 if one of them is unread."""
    entries = tokens = 0
    for c in column:
        at = offset[c]
        if at < 0:
            return -1, -1
        entries += code[at + INDICES]
        tokens += min(code[at + TOKENS], MAX_TOKENS)
    return entries, tokens


@kernel
def _list_unread(start: I64, column: I32, offset: I64, order: I64, first_row: I64) -> int:
    """In the order in which the rows first bring them. Returns their number."""
    found = 0
    for row in range(len(start) - 1):
        for c in column[start[row] : start[row + 1]]:
            if offset[c] == _UNREAD:
                order[found], first_row[found], offset[c] = c, row, _LISTED
                found += 1
    return found


@inlined
def _date_part(role: int, weekday: int, date: float, time: float) -> float:
    """In UTC, or NaN if the date has no such part."""
    days = math.floor(date / _DAY)
    turn = date / _DAY - days
    if role == roles.WEEKDAY:
        return 1.0 if (days + 3) % 7 == weekday else math.nan  # 1970 began on a Thursday
    if role == roles.AGE:
        return (time - date) / _DAY if time >= REAL_TIMES else math.nan
    if role == roles.DAY:
        return date / _DAY if time < REAL_TIMES else math.nan
    if role == roles.HOUR:
        return 24 * turn
    # Were the angle the same for every role, the compiler would take its sine for every value.
    angle = math.tau * turn * (role <= roles.HOUR_COSINE)
    return math.sin(angle) if role == roles.HOUR_SINE else math.cos(angle)


@inlined
def _is_among(array: Array, first: int, stop: int, item: int | np.uint64) -> bool:
    for i in range(first, stop):  # noqa: SIM110 (numba compiles no generators)
        if array[i] == item:
            return True
    return False


@kernel
def _write(
    source: tuple[I64, I32, F64, F64],
    program: tuple[I64, I64, I32, I32, I64],
    target: tuple[I64, I32, F64, I64, Array],
    usual: int,
    grow: bool,
    as_is: bool,
) -> tuple[int, int, int, int, int]:
    start, column, values, times = source
    code, offset, role, argument, uses = program
    out_start, out_index, out_value, token_start, token = target
    size = tokens = ignored = unfit = first_unfit = 0
    out_start[0] = token_start[0] = 0
    for row in range(len(start) - 1):
        time = times[min(row, len(times) - 1)]
        feature, first, first_token, row_marks, usual_seen, known = -1, size, tokens, 0, 0, 0
        for entry in range(start[row], start[row + 1]):
            at, given = offset[column[entry]], values[entry]
            marks, count = code[at + MARKS], code[at + INDICES]
            if code[at + FEATURE] != feature:  # else it is a further item of a list
                feature, first, first_token = code[at + FEATURE], size, tokens
                usual_seen += marks & USUAL
            row_marks |= marks
            known += marks & UNKNOWN == 0
            ignored += marks & IGNORED != 0
            if marks & HAS_CONSTANT:
                given = np.int64(code[at + CONSTANT]).view(np.float64)
            earlier, earlier_tokens = size, tokens
            for i in range(at + HEADER, at + HEADER + count):
                index, value = code[i], min(_LARGEST, max(-_LARGEST, given))
                if role[index] == roles.CATEGORY:
                    value = 1.0
                elif roles.HOUR <= role[index] <= roles.WEEKDAY and not as_is:
                    value = _date_part(role[index], argument[index], value, time)
                if not (math.isnan(value) or _is_among(out_index, first, earlier, index)):
                    out_index[size], out_value[size] = index, value
                    uses[index] += grow and not as_is
                    size += 1
            for i in range(at + HEADER + count, at + HEADER + count + code[at + TOKENS]):
                if tokens - first_token < MAX_TOKENS and not _is_among(
                    token, first_token, earlier_tokens, np.uint64(code[i])
                ):
                    token[tokens] = code[i]
                    tokens += 1
        out_start[row + 1], token_start[row + 1] = size, tokens
        if row_marks & MISSPELT or (row_marks & UNKNOWN and (usual_seen < usual or not known)):
            first_unfit = first_unfit if unfit else row
            unfit += 1
    return size, tokens, ignored, unfit, first_unfit
