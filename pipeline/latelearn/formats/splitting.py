"""Splits a batch of JSON objects into columns, without making a Python object for each value.

The kernel follows only the braces, keys and commas. It copies each column's distinct values, as
they were written, into one JSON array, which msgspec then checks and reads. Whatever is unusual
makes it give up, and the records are then parsed one by one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latelearn.formats.json_values import decode_json
from latelearn.formats.tables import DEEPEST, Cells, IrregularError, Table
from latelearn.jit.arrays import I32, I64, U8
from latelearn.jit.compiled import inlined, inner, kernel, whole

_MOST_COLUMNS = 256  # with the objects that hold them
_MOST_PROBES = 100  # of the hash table, which only values made to collide would need
_GIVE_UP, _OBJECT = -1, -1
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'"\\,:{}[]'
_SPACE, _TAB, _LINE_FEED, _RETURN = b" \t\n\r"


class _Tokens(NamedTuple):
    """The distinct keys of each object, and the distinct values of each column."""

    text: U8  # each token, and a comma
    start: I64  # in `text`; one more than there are tokens
    owner: I32  # the column of a value; for a key, the inverse of its object's column
    number: I32  # a value's among those of its column, from 1; a key's column
    slots: I32  # a hash table of tokens, from 1
    used: I64  # how many tokens there are, and how many columns


class _Columns(NamedTuple):
    """Column 0 is the record itself."""

    key: I32  # its token
    parent: I32
    depth: I32
    distinct: I32  # how many values it has
    after: I32  # the column whose key last followed this one's, and will likely do so again
    which: I32  # [column, row]: the value's number, 0 if there is none, or `_OBJECT`


def split(values: Sequence[bytes]) -> Table:
    """The table that `table_of` makes of the parsed values, or else `IrregularError`."""
    data, rows = np.frombuffer(b"".join(values), np.uint8), len(values)
    ends = np.fromiter(map(len, values), np.int64, rows).cumsum()
    most = int(np.count_nonzero(data == _COLON)) + _MOST_COLUMNS + 1
    tokens = _Tokens(
        np.empty(len(data) + most, np.uint8),
        np.zeros(most + 1, np.int64),
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.zeros(2 << most.bit_length(), np.int32),
        np.array([0, 1], np.int64),
    )
    key, parent, depth, distinct, after = np.zeros((5, _MOST_COLUMNS), np.int32)
    columns = _Columns(
        key, parent, depth, distinct, after, np.zeros((_MOST_COLUMNS, rows), np.int32)
    )
    if not _split(data, ends, tokens, columns):
        raise IrregularError
    count, width = tokens.used.tolist()
    try:
        read = decode_json(b"[%b]" % tokens.text[: tokens.start[count]][:-1].tobytes())
    except (ValueError, RecursionError):
        raise IrregularError from None
    if len(read) != count:
        raise IrregularError
    return _table(np.fromiter(read, object, count), tokens.owner[:count], columns, width)


def _table(read: np.ndarray, owner: I32, columns: _Columns, width: int) -> Table:
    order = np.argsort(owner.astype(np.int16), kind="stable")
    firsts = np.searchsorted(owner[order], np.arange(width + 1))
    tables = {0: Table()}
    for column in range(1, width):
        holder, key = tables[columns.parent[column]], read[columns.key[column]]
        values = read[order[firsts[column] : firsts[column + 1]]].tolist()
        which = columns.which[column]
        if key in holder:  # in another spelling
            raise IrregularError
        if (least := which.min()) == _OBJECT:
            if values not in ([], [None]):
                raise IrregularError
            holder[key] = tables[column] = Table()
            tables[column].has_gaps = bool(which.max() != _OBJECT)
        elif len(values) == len(which):
            holder[key] = Cells(values)
        else:
            holder[key] = Cells(values if least else [*values, None], which - 1)
    return tables[0]


@kernel
def _split(data: U8, ends: I64, tokens: _Tokens, columns: _Columns) -> bool:
    at = 0
    for row, end in enumerate(ends):
        at = _skip_spaces(data, at, end)
        if at == end or _byte(data, at) != _OPEN:
            return False
        at, holder, column, is_first = at + 1, 0, 0, True
        while holder >= 0:
            at = _skip_spaces(data, at, end)
            if at < end and _byte(data, at) == _CLOSE:
                at, holder, is_first = at + 1, columns.parent[holder] if holder else -1, False
                continue
            if not is_first:
                if at == end or _byte(data, at) != _COMMA:
                    return False
                at = _skip_spaces(data, at + 1, end)
            if at == end or _byte(data, at) != _QUOTE:
                return False
            last, column = column, columns.after[column]
            key = columns.key[column]
            stop = at + tokens.start[key + 1] - tokens.start[key] - 1
            if not (column and stop <= end and _is_token(data, at, stop, ~holder, tokens, key)):
                stop = _end_of_value(data, at, end)
                column = columns.after[last] = _number(data, at, stop, ~holder, tokens, columns)
            at = _skip_spaces(data, stop, end)
            if (
                column == _GIVE_UP
                or columns.which[column, row]
                or at == end
                or _byte(data, at) != _COLON
            ):
                return False
            at = _skip_spaces(data, at + 1, end)
            is_first = at < end and _byte(data, at) == _OPEN and columns.depth[column] < DEEPEST
            if is_first:
                at, holder, columns.which[column, row] = at + 1, column, _OBJECT
                continue
            stop = _end_of_value(data, at, end)
            number = _number(data, at, stop, column, tokens, columns)
            if number == _GIVE_UP:
                return False
            at, columns.which[column, row] = stop, number
        at = _skip_spaces(data, at, end)
        if at != end:
            return False
    return True


@inlined
def _byte(data: U8, at: int) -> int:
    """Without the test for a negative index."""
    return whole(data[np.uint64(at)])


@inlined
def _is_space(byte: int) -> bool:
    return byte <= _SPACE and byte in (_SPACE, _TAB, _LINE_FEED, _RETURN)


@inlined
def _skip_spaces(data: U8, at: int, end: int) -> int:
    while at < end and _is_space(_byte(data, at)):
        at += 1
    return at


@inlined
def _end_of_value(data: U8, at: int, end: int) -> int:
    """Or the record's end, if it has none. A list or an object is one value."""
    depth = 0
    while at < end:
        byte = _byte(data, at)
        if byte == _QUOTE:
            at += 1
            while at < end and _byte(data, at) != _QUOTE:
                at += 2 if _byte(data, at) == _BACKSLASH else 1
            if not depth:
                return min(at + 1, end)
        elif _COMMA < byte < _OPEN_LIST:  # most of a number
            pass
        elif not depth and (byte in (_COMMA, _CLOSE, _CLOSE_LIST) or _is_space(byte)):
            break
        elif byte in (_OPEN, _OPEN_LIST):
            depth += 1
        elif byte in (_CLOSE, _CLOSE_LIST):
            depth -= 1
        at += 1
    return min(at, end)


@inlined
def _number(data: U8, first: int, stop: int, owner: int, tokens: _Tokens, columns: _Columns) -> int:
    """That of a token, which is added if it is new."""
    code = np.int64(owner)
    for at in range(first, stop):
        code = code * 1_000_003 + _byte(data, at)
    code = code * 0x2545F4914F6CDD1D >> 32
    for probe in range(_MOST_PROBES):
        slot = (code + probe) & (len(tokens.slots) - 1)
        token = tokens.slots[slot] - 1
        if token < 0:
            tokens.slots[slot] = tokens.used[0] + 1
            return _add(data, first, stop, owner, tokens, columns)
        if _is_token(data, first, stop, owner, tokens, token):
            return int(tokens.number[token])
    return _GIVE_UP


@inlined
def _is_token(data: U8, first: int, stop: int, owner: int, tokens: _Tokens, token: int) -> bool:
    own = tokens.start[token]
    if tokens.owner[token] != owner or tokens.start[token + 1] - own != stop - first + 1:
        return False
    while first < stop and _byte(tokens.text, own) == _byte(data, first):
        first, own = first + 1, own + 1
    return first == stop


@inner
def _add(data: U8, first: int, stop: int, owner: int, tokens: _Tokens, columns: _Columns) -> int:
    token, column = tokens.used[0], tokens.used[1]
    if owner >= 0:
        columns.distinct[owner] += 1
        tokens.number[token] = columns.distinct[owner]
    elif column < _MOST_COLUMNS:
        columns.key[column], columns.parent[column] = token, ~owner
        columns.depth[column] = columns.depth[~owner] + 1
        tokens.number[token], tokens.used[1] = column, column + 1
    else:
        return _GIVE_UP
    place = tokens.start[token]
    for at in range(first, stop):
        tokens.text[place + at - first] = _byte(data, at)
    tokens.text[place + stop - first] = _COMMA
    tokens.start[token + 1], tokens.owner[token] = place + stop - first + 1, owner
    tokens.used[0] += 1
    return int(tokens.number[token])
