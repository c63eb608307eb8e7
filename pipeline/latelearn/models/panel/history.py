"""What the labels have lately said about each category, such as an airport or a merchant.

A residual is a label's distance from the stream's usual one, in units of its usual spread. A
category has the mean of all its residuals, for the boosted trees, and a mean that fades, for the
sparse regression. A row keeps both in its context, so that it is learnt as it was predicted.

The commonest categories of a feature also get a small code, on which trees can split.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.table import Table, is_word, token_feature
from latelearn.jit.arrays import F32, F64, I64, U64
from latelearn.jit.compiled import inlined, inner
from latelearn.models.panel.hashing import cell_of

FEATURES = 64  # that have codes
CONTEXT_WIDTH = 16  # features that have a history too
CODES = 63  # 0 stands for every category without one
_BITS = 17
_COUNT, _SUM, _FADING_COUNT, _FADING_SUM, _CODE = range(5)
_SMOOTHING = 5.0  # labels' worth of belief that a category is like the rest
_FADE = 300.0  # labels of the stream
_EARNS_CODE = 4  # labels
_UNUSED = 50_000  # labels, after which a code or a feature's place may go to another
_LEVELS, _REACH = 4095, 4.0  # two means within ±_REACH share one float32 of the context


class Categories(NamedTuple):
    """A hash table. Where two categories meet, the commoner stays."""

    token: U64
    sums: F32  # [cell, field]
    latest: I64  # the count of labels when it last had one


class Codes(NamedTuple):
    feature: I64  # by place: its hash plus 1, or 0 while the place is free
    token: U64  # [place, code], as is the next
    latest: I64  # that of code 0 is the feature's own
    cursor: I64  # by place: the code that was last offered


class Summary(NamedTuple):
    """Scratch: the row in hand, by its features' places. NaN where it lacks one."""

    code: F64
    mean: F64
    fading_mean: F64


def new_categories() -> Categories:
    cells = 1 << _BITS
    return Categories(
        np.zeros(cells, np.uint64), np.zeros((cells, 5), np.float32), np.zeros(cells, np.int64)
    )


def new_codes() -> Codes:
    return Codes(
        np.zeros(FEATURES, np.int64),
        np.zeros((FEATURES, CODES), np.uint64),
        np.zeros((FEATURES, CODES), np.int64),
        np.zeros(FEATURES, np.int64),
    )


def new_summary() -> Summary:
    return Summary(np.zeros(FEATURES), np.zeros(CONTEXT_WIDTH), np.zeros(CONTEXT_WIDTH))


@inner
def _place(feature: I64, token: np.uint64) -> int:
    """That of a category's feature, or -1."""
    wanted = token_feature(token) + 1
    for place in range(0 if is_word(token) else FEATURES):
        if feature[place] == wanted:
            return place
    return -1


@inlined
def _level(mean: float) -> int:
    return round((min(_REACH, max(-_REACH, mean)) / _REACH + 1) * (_LEVELS // 2))


@inlined
def _mean(level: int) -> float:
    return (level / (_LEVELS // 2) - 1) * _REACH


@inlined
def note(
    categories: Categories, codes: Codes, labels: int, table: Table, row: int, first: int
) -> None:
    """Write the history of a row's categories into its context, from `first` on."""
    for entry in range(table.token_start[row], table.token_start[row + 1]):
        token = table.token[entry]
        place, cell = _place(codes.feature, token), cell_of(token, _BITS)
        if not 0 <= place < CONTEXT_WIDTH:
            continue
        sums, mean, fading = categories.sums, 0.0, 0.0
        if categories.token[cell] == token:
            kept = math.exp((categories.latest[cell] - labels) / _FADE)
            mean = sums[cell, _SUM] / (sums[cell, _COUNT] + _SMOOTHING)
            fading = sums[cell, _FADING_SUM] * kept
            fading /= sums[cell, _FADING_COUNT] * kept + _SMOOTHING
        table.context[row, first + place] = 1 + _level(mean) * _LEVELS + _level(fading)


@inlined
def summarise(
    categories: Categories, codes: Codes, table: Table, row: int, first: int, out: Summary
) -> None:
    for place in range(CONTEXT_WIDTH):
        packed = int(table.context[row, first + place]) - 1
        out.mean[place] = _mean(packed // _LEVELS) if packed >= 0 else np.nan
        out.fading_mean[place] = _mean(packed % _LEVELS) if packed >= 0 else np.nan
    for place in range(FEATURES):
        out.code[place] = np.nan
    for entry in range(table.token_start[row], table.token_start[row + 1]):
        token = table.token[entry]
        place = _place(codes.feature, token)
        if place >= 0:
            code = int(categories.sums[cell_of(token, _BITS), _CODE])
            out.code[place] = code if codes.token[place, code] == token else 0


@inlined
def learn(
    categories: Categories,
    codes: Codes,
    labels: int,
    table: Table,
    row: int,
    residual: float,
    count: float,
) -> None:
    """A correction has a `count` of 0, and the difference that it makes for a residual."""
    sums = categories.sums
    for entry in range(table.token_start[row], table.token_start[row + 1]):
        token = table.token[entry]
        place = -1 if is_word(token) else _admit(codes, token, labels)
        if place < 0:
            continue
        cell = cell_of(token, _BITS)
        if categories.token[cell] != token:
            if sums[cell, _COUNT] > 1 and labels - categories.latest[cell] < _UNUSED:
                sums[cell, _SUM] *= 1 - 1 / sums[cell, _COUNT]
                sums[cell, _COUNT] -= 1
                continue
            categories.token[cell] = token
            for field in range(sums.shape[1]):
                sums[cell, field] = 0
        kept = math.exp(max(-20.0, (categories.latest[cell] - labels) / _FADE))
        categories.latest[cell] = labels
        sums[cell, _COUNT] += count
        sums[cell, _SUM] += residual
        sums[cell, _FADING_COUNT] = sums[cell, _FADING_COUNT] * kept + count
        sums[cell, _FADING_SUM] = sums[cell, _FADING_SUM] * kept + residual
        if sums[cell, _COUNT] >= _EARNS_CODE:
            sums[cell, _CODE] = _renew_code(codes, place, int(sums[cell, _CODE]), token, labels)


@inlined
def _admit(codes: Codes, token: np.uint64, labels: int) -> int:
    """The place of a token's feature, which gets one if any is free or has fallen out of use."""
    place = _place(codes.feature, token)
    for other in range(FEATURES if place < 0 else 0):
        if codes.feature[other] == 0 or labels - codes.latest[other, 0] > _UNUSED:
            place, codes.feature[other] = other, token_feature(token) + 1
            break
    if place >= 0:
        codes.latest[place, 0] = labels
    return place


@inlined
def _renew_code(codes: Codes, place: int, code: int, token: np.uint64, labels: int) -> int:
    """A category that has no code is offered the next, and takes it if it is out of use."""
    if codes.token[place, code] != token:
        code = codes.cursor[place] = codes.cursor[place] % (CODES - 1) + 1
        if codes.token[place, code] != 0 and labels - codes.latest[place, code] < _UNUSED:
            return 0
    codes.token[place, code], codes.latest[place, code] = token, labels
    return code
