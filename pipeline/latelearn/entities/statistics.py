"""Reads an entity's history as of a row's time, and works out the row's values from it.

Counts, sums and distinct values include the row itself. Everything else is of earlier rows.
"""

import math

import numpy as np

from latelearn.entities import cells, levels
from latelearn.entities import state as at
from latelearn.entities.cells import COUNT, SPAN, SUM, Table, share_within
from latelearn.entities.state import Program, Scratch, Stream
from latelearn.entities.values import INPUT, PLAIN, STATISTICS, USUAL
from latelearn.jit.arrays import F32, F64
from latelearn.jit.compiled import inlined, inner, outlined, whole

COUNT_OF_ROWS, TOTAL, MEAN, RATIO, DISTINCT, LABELS, RATE, MEAN_LABEL, TYPICAL_LABEL = range(9)
AGE, GAP, PACE, DISTANCE, LAST_LABELS, STREAK, WAITING = range(9, len(STATISTICS))

SKEW = 1.0  # seconds by which an earlier record may be dated later than the row, and still count
PRIOR_LABELS = 2.0  # of the stream's usual kind, that are added to those of a window
_LEAST_GAP = 1e-6
_NONE = (math.nan, math.nan, math.nan)
_Forms = tuple[float, float, float]


@inlined
def log_gap(time: float, before: float) -> float:
    return math.log(max(abs(time + _LEAST_GAP - before), _LEAST_GAP / 2))


@inlined
def signed_log(number: float) -> float:
    return math.copysign(math.log1p(abs(number)), number)


@inner
def read(
    table: Table, stream: Stream, program: Program, work: Scratch, entity: int, time: float
) -> None:
    """Into `work`. Each sum first gets what a window holds beyond the one before."""
    sums, facts, level = work.sums, work.facts, work.level
    for window in range(len(sums)):
        own = sums[window]
        for which in range(at.SUMS):
            own[which] = 0.0
    for number in range(cells.NUMBERS):
        level[number] = -1
    for fact in range(len(facts)):
        facts[fact] = 0.0
    facts[at.FIRST_TIME], facts[at.LAST_CLASS] = time, -1
    if entity < 0:
        return
    start = whole(table.start[entity])
    _read_cells(table, program.windows, work, start, start + table.size[entity], time)
    _read_latest_labels(table, program.has_classes, facts, start, start + table.size[entity])
    if stream.totals[at.QUICK_CLASS] >= 0:
        for delay in stream.quantiles:
            _add_exposure(table, program.windows, sums, entity, time - delay)
    for window in range(len(sums) - 1):
        shorter, longer = sums[window], sums[window + 1]
        for which in range(at.SUMS):
            longer[which] += shorter[which]


@inlined
def _read_cells(
    table: Table, windows: F64, work: Scratch, start: int, stop: int, time: float
) -> None:
    tags, times, data = table.tag[start:stop], table.time[start:stop], table.data[start:stop]
    sums, window, length, first = work.sums, 0, windows[0], time
    for i in range(len(tags) - 1):
        cell = np.uint64(len(tags) - 1 - i)
        tag, age = whole(tags[cell]), time - times[cell]
        if tag >= cells.LEVEL:
            work.level[tag - cells.LEVEL] = start + whole(cell)
            continue
        if tag >= cells.DISTINCT:
            _count_distinct(table, work, windows, start + whole(cell), age)
            continue
        if tag == cells.UNKNOWN:
            continue
        span, bucket = float(data[cell, SPAN]), data[cell]
        first = min(first, times[cell] - span if tag < cells.LABELS else first)
        while length <= age:  # ages only rise
            window += 1
            length = windows[window]
        if age >= 0 and age + span < length:
            _add_bucket(sums[np.uint64(window)], tag, bucket, 1.0)
            continue
        counted = ahead = share_within(age, span, bucket[COUNT], -SKEW)
        for each in range(window, len(windows)):
            share = share_within(age, span, bucket[COUNT], windows[each])
            _add_bucket(sums[each], tag, bucket, share - counted)
            counted = share
            if share == 1:
                break
        if ahead:  # only the whole history holds what is dated later than the row
            _add_bucket(sums[-1], tag, bucket, ahead)
    work.facts[at.FIRST_TIME] = first


@inlined
def _add_bucket(sums: F64, tag: int, bucket: F32, share: float) -> None:
    """A bucket's sum of an amount that its rows lack is 0."""
    count = share * bucket[COUNT]
    if tag >= cells.LABELS:
        sums[at.LABEL_COUNT] += count
        sums[np.uint64(at.OF_CLASS + tag - cells.LABELS)] += count
        sums[at.SUM_OF_LABELS] += share * bucket[SUM]
        sums[at.SUM_OF_LOGS] += share * bucket[SUM + 1]
        return
    sums[at.ROW_COUNT] += count
    for amount in range(cells.AMOUNTS):
        sums[np.uint64(at.OF_AMOUNT + 2 * amount)] += count * ((tag - cells.ROWS) >> amount & 1)
        sums[np.uint64(at.OF_AMOUNT + 2 * amount + 1)] += share * bucket[np.uint64(SUM + amount)]


@inlined
def _count_distinct(table: Table, work: Scratch, windows: F64, cell: int, age: float) -> None:
    """The row's own value is counted later, whether or not it has come before."""
    kind, window = whole(table.tag[cell]) - cells.DISTINCT, 0
    low, high = cells.hash_parts(work.keys[kind] if kind < len(work.keys) else np.uint64(0))
    if table.data[cell, 0] != low or table.data[cell, 1] != high:
        while window < len(windows) - 1 and not -SKEW <= age < windows[window]:
            window += 1
        work.sums[window, at.OF_KIND + kind] += 1


@inlined
def _add_exposure(table: Table, windows: F64, sums: F64, entity: int, time: float) -> None:
    """The rows of the windows that end at that time, which is a delay before the row's.

    Were their labels of the quick class, they would have come within the row's own windows.
    Rows that were turned away could have had none, and are taken out again.
    """
    start, stop = table.start[entity], table.start[entity] + table.size[entity]
    tags, times, data = table.tag[start:stop], table.time[start:stop], table.data[start:stop]
    window = 0
    for i in range(len(tags) - 1):
        cell = np.uint64(len(tags) - 1 - i)
        if tags[cell] >= cells.LABELS:
            continue
        age, span, count = time - times[cell], float(data[cell, SPAN]), float(data[cell, COUNT])
        while windows[window] <= age:
            window += 1
        part = (-count if tags[cell] == cells.UNKNOWN else count) / at.QUANTILES
        counted, each = share_within(age, span, count, 0.0), window
        while counted < 1:
            share = share_within(age, span, count, windows[each])
            sums[each, at.EXPOSURE] += (share - counted) * part
            counted, each = share, each + 1


@inlined
def _read_latest_labels(table: Table, has_classes: bool, facts: F64, start: int, stop: int) -> None:
    """Each weighs twice the one before. A streak runs from the latest label of another class."""
    tags, later, has_ended = table.tag, 0, False
    for cell in range(stop - 1, start, -1):
        label = whole(tags[np.uint64(cell)]) - cells.LABELS
        if not 0 <= label <= cells.CLASSES:
            continue
        if later == 0:
            facts[at.LAST_CLASS] = label
        if not has_ended:
            has_ended = label != facts[at.LAST_CLASS]
            facts[at.STREAK_FROM] = table.time[cell] - (0 if has_ended else table.data[cell, SPAN])
        if later < cells.EXACT_LABELS:
            weight = 1.0 / (1 << later)
            mean = 1.0 if has_classes else table.data[cell, SUM] / table.data[cell, COUNT]
            facts[at.LAST_WEIGHT] += weight
            facts[at.LAST_OF_CLASS + label] += weight * mean
        elif has_ended:
            return
        later += 1


@inner
def write_values(
    table: Table,
    stream: Stream,
    program: Program,
    work: Scratch,
    place: tuple[int, int],
    time: float,
    out: F64,
) -> None:
    """`place` is the kind of entity and its position, and `out` is by [value, form]."""
    kind, entity = place
    for value in range(program.first_value[kind], program.first_value[kind + 1]):
        statistic, window = program.values[value, 0], program.values[value, 1]
        subject, column = program.values[value, 2], program.values[value, 3]
        if statistic <= DISTINCT:
            forms = _of_rows(program, work, statistic, window, subject, time)
        elif not AGE <= statistic <= DISTANCE:
            forms = _of_labels(stream, work, statistic, window, subject, time)
        elif entity < 0:
            forms = _NONE
        elif statistic == DISTANCE:
            forms = _distance(table, stream.pooled[kind, subject], work, subject)
        else:
            forms = _of_times(table, work, statistic, whole(table.start[entity]), time)
        out[column, INPUT], out[column, PLAIN], out[column, USUAL] = forms


@inlined
def _of_rows(
    program: Program, work: Scratch, statistic: int, window: int, subject: int, time: float
) -> _Forms:
    sums = work.sums
    if statistic == DISTINCT:
        count = min(cells.MOST_DISTINCT, sums[window, at.OF_KIND + subject] + 1)
        return (math.log(count), count, math.nan) if work.keys[subject] else _NONE
    if statistic == COUNT_OF_ROWS:
        count = sums[window, at.ROW_COUNT]
        return math.log1p(count), count + 1, _usual(program, work, at.ROW_COUNT, window, time)
    own, which = work.numbers[program.amounts[subject]], at.OF_AMOUNT + 2 * subject
    count, total = sums[window, which], sums[window, which + 1]
    if statistic == TOTAL:
        total += 0.0 if math.isnan(own) else own
        return signed_log(total), total, _usual(program, work, which + 1, window, time)
    if count <= 0:
        return _NONE
    mean = total / count
    if statistic == MEAN:
        usual = sums[-1, which + 1] / sums[-1, which]
        if window == len(program.windows) - 1:
            return signed_log(mean), mean, math.nan
        return _log_ratio(mean, usual), mean, usual
    return _log_ratio(own, mean), own / mean, math.nan


@inlined
def _log_ratio(number: float, other: float) -> float:
    """It also suits a number of 0, or of the other sign."""
    return signed_log(20 * number / other) if abs(other) > 1e-30 else math.nan


@inlined
def _usual(program: Program, work: Scratch, which: int, window: int, time: float) -> float:
    """What a window of that length has held on average, before this one."""
    length = program.windows[window]
    before = time - work.facts[at.FIRST_TIME] - length
    earlier = work.sums[-1, which] - work.sums[window, which]
    return float(earlier * length / before) if before >= length else math.nan


@inlined
def _of_times(table: Table, work: Scratch, statistic: int, header: int, time: float) -> _Forms:
    if statistic == AGE:
        age = time - work.facts[at.FIRST_TIME]
        return math.log1p(age), age, math.nan
    gap, has_gaps = abs(time - table.time[header]), work.sums[-1, at.ROW_COUNT] > 1.5
    usual = table.data[header, cells.USUAL_GAP] if has_gaps else math.nan
    if statistic == GAP:
        return log_gap(time, table.time[header]), gap, math.exp(usual)
    # Rounded as the stored gaps are, so that an even pace is exactly 0 and not noise.
    lately = (
        table.data[header, cells.QUICK_GAP] + np.float32(log_gap(time, table.time[header]))
    ) / 2
    return (usual - lately, math.exp(lately), math.exp(usual)) if has_gaps else _NONE


@inlined
def _distance(table: Table, pooled: F64, work: Scratch, number: int) -> _Forms:
    """From the entity's level, in its own spreads, and logarithmic beyond a few of them."""
    cell, own = work.level[number], work.numbers[number]
    if cell < 0 or math.isnan(own):
        return _NONE
    return math.asinh(levels.spreads_from(table, cell, pooled, own) / 4), own, table.time[cell]


@inlined
def _of_labels(
    stream: Stream, work: Scratch, statistic: int, window: int, label: int, time: float
) -> _Forms:
    sums, facts, overall = work.sums, work.facts, stream.labels[0]
    count = sums[window, at.LABEL_COUNT]
    if statistic == LABELS:
        return math.log1p(count), count, math.nan
    if statistic == WAITING:
        count = max(0.0, sums[window, at.ROW_COUNT] - count)
        return math.log1p(count), count, math.nan
    if statistic == RATE:
        usual = _usual_rate(stream, label, time)
        rate = _rate(stream, work, window, label, usual, time)
        return math.log(rate * (1 - usual) / (usual * (1 - rate))), rate, usual
    if statistic == LAST_LABELS:
        mean = facts[at.LAST_OF_CLASS + label] / facts[at.LAST_WEIGHT]
        return signed_log(mean), mean, math.nan
    if statistic == STREAK:
        last, age = whole(facts[at.LAST_CLASS]), abs(time - facts[at.STREAK_FROM])
        is_rare = last >= 0 and _usual_rate(stream, last, time) < 0.25
        return (math.log1p(age), age, math.nan) if is_rare else _NONE
    is_mean = statistic == MEAN_LABEL
    usual = overall[at.LABEL_SUM if is_mean else at.LABEL_LOGS] / overall[at.LABELS_NOW]
    total = sums[window, at.SUM_OF_LABELS if is_mean else at.SUM_OF_LOGS]
    mean = (total + PRIOR_LABELS * usual) / (count + PRIOR_LABELS)
    return (mean, mean, usual) if is_mean else (mean, _signed_exp(mean), _signed_exp(usual))


@inlined
def _signed_exp(number: float) -> float:
    return math.copysign(math.expm1(abs(number)), number)


@outlined
def _usual_rate(stream: Stream, label: int, time: float) -> float:
    """Over the whole stream, whose rows are taken to have come evenly."""
    counts, quick = stream.labels, whole(stream.totals[at.QUICK_CLASS])
    total = stream.totals[at.ALL_LABELS]
    own = max(0.0, counts[label, at.LABELS_NOW])
    if quick < 0:
        return float((own + 0.5) / (total + 1))
    age, exposure = abs(time - stream.totals[at.BEGAN]) + _LEAST_GAP, 0.0
    for delay in stream.quantiles:
        exposure += stream.totals[at.ENTITY_ROWS] * max(0.0, 1 - delay / age) / at.QUANTILES
    come = max(0.0, counts[quick, at.LABELS_NOW])
    rate = (come + 0.5) / (max(come, exposure) + 1)
    return float(rate if label == quick else (1 - rate) * (own + 0.5) / (total - come + 0.5))


@inlined
def _rate(
    stream: Stream, work: Scratch, window: int, label: int, usual: float, time: float
) -> float:
    """A class that is known sooner is set against its exposure. The others share what is left."""
    sums, quick = work.sums, whole(stream.totals[at.QUICK_CLASS])
    own = sums[window, at.OF_CLASS + label] + PRIOR_LABELS * usual
    total = sums[window, at.LABEL_COUNT] + PRIOR_LABELS
    if quick < 0:
        return float(own / total)
    come = sums[window, at.OF_CLASS + quick]
    smoothed = own if label == quick else come + PRIOR_LABELS * _usual_rate(stream, quick, time)
    rate = smoothed / (max(come, sums[window, at.EXPOSURE]) + PRIOR_LABELS)
    return float(rate if label == quick else (1 - rate) * own / (total - smoothed))
