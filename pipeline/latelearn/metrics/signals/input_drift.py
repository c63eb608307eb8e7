"""Which features have moved: control charts of each one's presence, mean and spread.

Values are summed in blocks. A statistic has moved when two blocks running lie on the same side of
its usual level by more than a limit, which is the sum of three allowances: a change too small to
matter, how much one block usually differs from the next, and the block's own sampling error.

Each row closes the block of at most one index, in turn, so the cost does not grow with the names.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I32, I64, Bools, capacity, enlarged
from latelearn.jit.compiled import inlined, inner

MAX_WATCHED = 4096  # indices, the first to be seen
LISTED = 16  # indices that are named: the latest to have moved
_BLOCK = 200  # rows in a round of the indices, unless there are more indices than that
_LEAST_VALUES = 50  # a block of a rare feature's values stays open until it has as many
_MEMORY = 32  # blocks over which the usual level fades
_SETTLING = 7  # blocks in which the level jumps to the median, and so forgets an early outlier
_WARM_UP = 10  # blocks
_TRIFLING_SHARE = 0.05
_TRIFLING_DEVIATIONS = 0.15
_GAPS = 1.5  # allowed, of the usual gap between blocks
_ERRORS = 2.5  # allowed, of the block's standard error
_HIGHEST_SCORE = 100.0  # a constant that changes has moved infinitely far

_ROWS, _INDICES, _TURN, _ROUNDS, _ALL_MOVES = range(5)
_COUNT, _SUM, _ABSOLUTE, _SQUARES, _ORIGIN = range(5)
_OPENED, _CARRIED, _BLOCKS, _MOVES, _MOVED_AT, _MOVING_FOR = range(6)
# The spread is the mean absolute deviation. The standard one is too noisy to score: it is the unit.
_PRESENCE, _MEAN, _SPREAD, _DEVIATION = range(4)
_USUAL, _LATEST, _GAP, _SCORE = range(4)


class InputDrift(NamedTuple):
    totals: I64
    listed: I64
    sums: F64  # [index, _COUNT...], of the open block's values less _ORIGIN, the usual mean
    counts: I64  # [index, _OPENED...]; _CARRIED values were in the block when the round began
    charts: F64  # [index, _PRESENCE..., _USUAL...]
    score: F64  # by index: the highest of its charts'; above 1 it has moved


def new_input_drift() -> InputDrift:
    by_index = np.zeros((0, 5)), np.zeros((0, 6), np.int64), np.zeros((0, 4, 4)), np.zeros(0)
    return InputDrift(np.zeros(5, np.int64), np.arange(LISTED, dtype=np.int64), *by_index)


def restarted(drift: InputDrift) -> InputDrift:
    """With no indices. The count of all moves goes on, as a counter must."""
    new = new_input_drift()
    new.totals[_ALL_MOVES] = drift.totals[_ALL_MOVES]
    return new


def forget(drift: InputDrift, indices: I32) -> None:
    """Whatever takes one of these indices next is a new name."""
    indices = indices[indices < drift.totals[_INDICES]]
    for array in drift[2:]:
        array[indices] = 0
    drift.counts[indices, _OPENED] = drift.totals[_ROWS]


def fitted(drift: InputDrift, indices: int) -> InputDrift:
    """`drift` with room for that many indices."""
    width = min(indices, MAX_WATCHED)
    if width <= len(drift.score):
        return drift
    return InputDrift(*drift[:2], *(enlarged(array, capacity(width)) for array in drift[2:]))


def watched(schema: Schema) -> Bools:
    """By index. What is derived from a feature, such as an entity's count, trends by nature."""
    indices = range(min(len(schema.columns), MAX_WATCHED))
    return np.array([_is_watched(schema, index) for index in indices], np.bool_)


def _is_watched(schema: Schema, index: int) -> bool:
    return schema.columns[index].role == "number" or bool(schema.is_category[index])


def scores(drift: InputDrift) -> F64:
    """By index. Empty while the charts warm up."""
    return drift.score[: drift.totals[_INDICES] if drift.totals[_ROUNDS] >= _WARM_UP else 0]


def all_moves(drift: InputDrift) -> int:
    return int(drift.totals[_ALL_MOVES])


def listed(drift: InputDrift, schema: Schema) -> tuple[dict[str, float], dict[str, int]]:
    """The score of each listed feature, and how many times it has moved.

    A feature stands for all its categories, which are users' values and must not be named.
    """
    known, columns = drift.totals[_INDICES], schema.columns
    indices = [i for i in drift.listed.tolist() if i < known and _is_watched(schema, i)]
    score = {columns[index].name: 0.0 for index in indices}
    moves = dict.fromkeys(score, 0)
    for index in {*indices, *np.flatnonzero(drift.counts[:known, _MOVES]).tolist()}:
        if (name := columns[index].name) in score:
            score[name] = max(score[name], float(drift.score[index]))
            moves[name] += int(drift.counts[index, _MOVES])
    return score, moves


@inlined
def note_row(
    drift: InputDrift, table: Table, row: int, is_watched: Bools, is_category: Bools
) -> None:
    totals, sums, highest = drift.totals, drift.sums, -1
    indices, values, first, stop = (
        table.indices,
        table.value,
        table.start[row],
        table.start[row + 1],
    )
    for entry in range(np.uint64(first), np.uint64(stop)):  # unsigned, an index needs no sign test
        index = np.uint32(indices[entry])
        if index < MAX_WATCHED and is_watched[index]:
            highest = max(highest, indices[entry])
            offset = values[entry] - sums[index, _ORIGIN]
            sums[index, _COUNT] += 1.0
            sums[index, _SUM] += offset
            sums[index, _ABSOLUTE] += abs(offset)
            sums[index, _SQUARES] += offset * offset
    while totals[_INDICES] <= highest:
        drift.counts[totals[_INDICES], _OPENED] = totals[_ROWS]
        totals[_INDICES] += 1
    totals[_ROWS] += 1
    turn = totals[_TURN]
    if turn < totals[_INDICES]:
        _close_block(drift, turn, is_category[turn])
    totals[_TURN] += 1
    if totals[_TURN] >= max(_BLOCK, totals[_INDICES]):
        totals[_TURN] = 0
        totals[_ROUNDS] += 1


@inner
def _close_block(drift: InputDrift, index: int, is_category: bool) -> None:
    totals, sums = drift.totals, drift.sums[index]
    counts, charts = drift.counts[index], drift.charts[index]
    rows = totals[_ROWS] - counts[_OPENED]
    share = (sums[_COUNT] - counts[_CARRIED]) / rows
    error = math.sqrt(share * (1.0 - share) / rows)
    # By rounds, not by the index's own blocks: a name that comes late has moved from a share of 0.
    _plot(charts[_PRESENCE], share, _TRIFLING_SHARE, error, totals[_ROUNDS])
    if sums[_COUNT] >= _LEAST_VALUES and not is_category:
        _plot_values(charts, sums, counts[_BLOCKS])
        counts[_BLOCKS] += 1
    counts[_OPENED], counts[_CARRIED] = totals[_ROWS], int(sums[_COUNT])

    score = charts[_PRESENCE, _SCORE]
    if share > 0.0:  # the last values of a feature that has gone are no news
        score = max(score, charts[_MEAN, _SCORE], charts[_SPREAD, _SCORE])
    drift.score[index] = score
    if score > 1.0 and not counts[_MOVING_FOR]:
        _count_move(drift, index)
    stays_moved = score > (0.5 if counts[_MOVING_FOR] else 1.0)  # so that one move counts once
    counts[_MOVING_FOR] = counts[_MOVING_FOR] + 1 if stays_moved else 0
    if counts[_MOVING_FOR] == _MEMORY:  # the new values are now the usual ones
        counts[_BLOCKS] = 0
        charts[_MEAN, _SCORE] = charts[_SPREAD, _SCORE] = 0.0


@inlined
def _plot_values(charts: F64, sums: F64, earlier: int) -> None:
    count = sums[_COUNT]
    offset = sums[_SUM] / count
    deviation = math.sqrt(max(0.0, sums[_SQUARES] / count - offset * offset))
    mean = sums[_ORIGIN] + offset
    # What rounding leaves of a block of zeros must not become the level that later ones move from.
    mean *= abs(mean) > 1e-12 * abs(offset)
    deviation *= deviation > 1e-6 * abs(offset)
    spread = min(sums[_ABSOLUTE] / count, deviation)  # the first is about a mean that lags
    error = max(deviation, charts[_DEVIATION, _USUAL]) / math.sqrt(count)
    rounding = 1e-12 * abs(charts[_MEAN, _USUAL])
    trifling = _TRIFLING_DEVIATIONS * charts[_DEVIATION, _USUAL] + rounding
    _plot(charts[_MEAN], mean, trifling, error, earlier)
    _plot(charts[_SPREAD], spread, trifling, error, earlier)
    _plot(charts[_DEVIATION], deviation, trifling, error, earlier)
    sums[_COUNT] = sums[_SUM] = sums[_ABSOLUTE] = sums[_SQUARES] = 0.0
    if earlier >= 2:  # only then is the usual mean a median of three, and safe to subtract
        sums[_ORIGIN] = charts[_MEAN, _USUAL]


@inner
def _plot(chart: F64, value: float, trifling: float, error: float, earlier: int) -> None:
    """Add a block's statistic to a chart that has had `earlier` blocks."""
    usual, latest = (chart[_USUAL], chart[_LATEST]) if earlier else (value, value)
    # The median of the three moves only when two blocks agree, so one wild block does nothing.
    median = max(min(value, latest), min(max(value, latest), usual))
    allowed = trifling + _GAPS * chart[_GAP]
    if earlier >= _WARM_UP:
        limit = max(allowed + _ERRORS * error, 1e-300)
        chart[_SCORE] = min(abs(median - usual) / limit, _HIGHEST_SCORE)
    chart[_USUAL], chart[_LATEST] = median, value
    if earlier >= _SETTLING:
        weight = 1.0 / min(earlier - _SETTLING + 2, _MEMORY)
        chart[_USUAL] = usual + weight * (median - usual)
        chart[_GAP] += weight * (min(abs(value - latest), 4.0 * allowed) - chart[_GAP])


@inlined
def _count_move(drift: InputDrift, index: int) -> None:
    counts, listed, stalest = drift.counts, drift.listed, 0
    counts[index, _MOVES] += 1
    counts[index, _MOVED_AT] = drift.totals[_ROWS]
    drift.totals[_ALL_MOVES] += 1
    for place in range(LISTED):
        if listed[place] == index:  # as it is, unless there are more indices than places
            return
        if counts[listed[place], _MOVED_AT] <= counts[listed[stalest], _MOVED_AT]:
            stalest = place
    listed[stalest] = index
