"""Writes rows as indices and tokens, by the reader's instruction for each of their columns."""

import math
from collections.abc import Callable, Sequence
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
from latelearn.jit.arrays import F64, I32, I64, Array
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


class Outcome(NamedTuple):
    rows: Encoded
    ignored: int  # values that gave the model nothing
    unfit: int  # rows
    first_unfit: int


class _Program(NamedTuple):
    columns: Sequence[Column]
    code: I64
    offset: I64  # by column: where its instruction begins


class Encoder:
    def __init__(
        self, vocabulary: Vocabulary, read: Callable[[Any, bool], bytes], *, as_is: bool = False
    ) -> None:
        """`as_is` says that the values of derived columns are ready."""
        self._vocabulary, self._read, self._as_is = vocabulary, read, as_is
        self.clear()

    def clear(self) -> None:
        self._cache: dict[Column, bytes] = {}
        self._cached_bytes = 0
        self._numeric: _Program | None = None  # the latest, if its columns were plain numbers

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
        program, entries, tokens, rows = self._numeric, len(features.column), 0, len(features.start)
        if program is None or program.columns != features.columns:
            program, entries, tokens, rows = self._program(features, grow)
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
            (program.code, program.offset, indices.role, indices.argument, indices.uses),
            (start, index, value, token_start, token),
            *(usual, grow, self._as_is),
        )
        if (written, tokens_written) != (entries, tokens):
            index, value, token = index[:written], value[:written], token[:tokens_written]
        return Outcome(Encoded(start, index, value, token_start, token), *counts)

    def _program(self, features: Features, grow: bool) -> tuple[_Program, int, int, int]:
        """With the most entries and tokens that its rows can give, and their number plus 1."""
        columns, vocabulary = features.columns, self._vocabulary
        (order, first_row, offset), refusals = (
            np.zeros((3, len(columns)), np.int64),
            vocabulary.refusals,
        )
        order = order[: _first_seen(features.start, features.column, offset, order, first_row)]
        used = list(map(columns.__getitem__, order.tolist()))
        parts: list[Any] = list(map(self._cache.get, used))
        row, most, rows = -1, 0, len(features.start)
        for i in [i for i, part in enumerate(parts) if part is None]:
            if first_row[i] + 1 >= rows:
                break
            if first_row[i] != row:
                row, size = int(first_row[i]), len(vocabulary)
                most = size + MAX_NEW_INDICES if size else MAX_FIRST_INDICES
            if grow and len(vocabulary) >= most:
                grow, rows = False, row + 2
            parts[i] = self._instruction(used[i], grow)
        order = order[: first_row[: len(order)].searchsorted(rows - 1)]
        code = np.frombuffer(bytearray().join(parts[: len(order)]), np.int64)
        entries, tokens, widest = _locate(code, order, offset)
        program = _Program(columns, code, offset)
        is_whole = len(order) == len(columns) and (grow or refusals == vocabulary.refusals)
        if is_whole and widest <= 1 and not tokens:
            self._numeric = program
        return program, entries, tokens, rows

    def _instruction(self, column: Column, grow: bool) -> bytes:
        refusals = self._vocabulary.refusals
        instruction = self._read(column, grow)
        if grow or refusals == self._vocabulary.refusals:
            if self._cached_bytes > _CACHED_BYTES:
                self._cache.clear()
                self._cached_bytes = 0
            self._cache[column] = instruction
            self._cached_bytes += _BYTES_A_COLUMN + len(instruction) + len(column.category or "")
        return instruction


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
def _first_seen(start: I64, column: I32, count: I64, order: I64, first_row: I64) -> int:
    """Count each column's entries, and list the columns as the rows first bring them."""
    found = 0
    for row in range(len(start) - 1):
        for c in column[start[row] : start[row + 1]]:
            if count[c] == 0:
                order[found], first_row[found] = c, row
                found += 1
            count[c] += 1
    return found


@kernel
def _locate(code: I64, order: I64, offset: I64) -> tuple[int, int, int]:
    """Replace each column's count by the place of its instruction."""
    at = entries = tokens = widest = 0
    for c in order:
        entries += offset[c] * code[at + INDICES]
        tokens += offset[c] * min(code[at + TOKENS], MAX_TOKENS)
        widest = max(widest, code[at + INDICES])
        offset[c] = at
        at += HEADER + code[at + INDICES] + code[at + TOKENS]
    return entries, tokens, widest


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
