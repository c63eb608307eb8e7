"""Takes the join's steps: gives each row its values, and counts rows and labels as they come.

A row's *note* is what the join keeps for the store while the row waits: a time, and then the keys
of its entities. The time is the row's until a label comes, and from then on the label's.
"""

import math

import numpy as np

from latelearn.entities import cells, levels, statistics
from latelearn.entities import state as at
from latelearn.entities.cells import COUNT, SPAN, SUM, Table
from latelearn.entities.histories import Room, has_room
from latelearn.entities.state import EntityRows, Program, Scratch, Stream
from latelearn.jit.arrays import F64, U64
from latelearn.jit.by_reference import by_reference
from latelearn.jit.compiled import inlined, inner, kernel, outlined, whole
from latelearn.jit.hash_table import combined
from latelearn.join.state import Plan
from latelearn.join.steps import PREDICT, RECEIVED, REPEAT, TURNED_AWAY

LARGEST = 1e25  # so that sums stay finite in a float32
# Why the kernel has stopped.
DONE, NO_ROOM, SELECTION_DUE, NEW_NUMBER = range(4)
UNKNOWN = -2  # the target of a column whose number the store has yet to meet


@kernel
def take_steps(
    table: Table,
    stream: Stream,
    program: Program,
    work: Scratch,
    rows: EntityRows,
    plan: Plan,
    notes: U64,
    out: F64,
    room: Room,
    span: tuple[int, int, int],
) -> tuple[int, int, int]:
    """From a step and a row, until the stream has had so many rows. Returns those two, and why."""
    table, stream, program = by_reference(table), by_reference(stream), by_reference(program)
    work, rows = by_reference(work), by_reference(rows)
    first_step, row, selection_at = span
    for step in range(first_step, len(plan.kind)):
        kind = plan.kind[step]
        if not kind & (PREDICT | RECEIVED | TURNED_AWAY):
            continue
        counts, note = not kind & REPEAT, notes[plan.row[step]]
        if counts and not has_room(table, room):
            return step, row, NO_ROOM
        if kind & TURNED_AWAY:
            _take_unknown(table, stream, program, work, note, kind & RECEIVED != 0)
        if kind & RECEIVED:
            label = plan.value[step], plan.former[step], plan.delay[step]
            _take_label(table, stream, program, work, note, label)
        if not kind & PREDICT:
            continue
        if counts and stream.totals[at.ROWS_SEEN] >= selection_at:
            return step, row, SELECTION_DUE
        if not _read_row(program, work, rows, row) and counts:
            return step, row, NEW_NUMBER
        time = stream.totals[at.ROWS_SEEN] if program.in_rows else rows.times[row]
        note[0] = np.float64(time).view(np.uint64)
        for each in range(1, len(note)):
            note[each] = work.keys[each - 1] if each <= len(work.keys) else np.uint64(0)
        _take_row(table, stream, program, work, time, counts, rows.skipped[row], out[row])
        row += 1
    return len(plan.kind), row, DONE


@inner
def _read_row(program: Program, work: Scratch, rows: EntityRows, row: int) -> bool:
    """Its keys and numbers. Of a list, the first item counts. False if a number is new."""
    is_known = True
    for feature in range(len(work.tokens)):
        work.tokens[feature] = 0
    for number in range(len(work.numbers)):
        work.numbers[number] = np.nan
    for entry in range(rows.start[row + 1] - 1, rows.start[row] - 1, -1):
        token, target = rows.token[rows.column[entry]], rows.target[rows.column[entry]]
        is_known &= target != UNKNOWN
        if token:
            work.tokens[target] = token
        elif target >= 0:
            work.numbers[target] = min(LARGEST, max(-LARGEST, rows.value[entry]))
    for kind in range(len(work.keys)):
        key, is_whole = np.uint64(0), True
        for feature in program.parts[kind]:
            if feature >= 0:
                key = combined(work.tokens[feature], key)
                is_whole &= work.tokens[feature] != 0
        work.keys[kind] = key if is_whole else np.uint64(0)
    return is_known


@inner
def _take_row(
    table: Table,
    stream: Stream,
    program: Program,
    work: Scratch,
    time: float,
    counts: bool,
    skipped: int,
    out: F64,
) -> None:
    totals, has_entity = stream.totals, False
    for kind in range(len(work.keys)):
        has_entity |= work.keys[kind] != 0
        if not work.keys[kind] or skipped >> kind & 1:
            continue
        entity = cells.find(table, work.keys[kind])
        statistics.read(table, stream, program, work, entity, time)
        statistics.write_values(table, stream, program, work, (kind, entity), time, out)
        if counts:
            _note_filled(stream, program, work, kind)
            _add_row(table, stream, program, work, (kind, entity), time)
    if counts:
        for number in range(len(work.numbers)):
            stream.sample[whole(totals[at.ROWS_SEEN]) % at.SAMPLE_ROWS, number] = work.numbers[
                number
            ]
        if not totals[at.ENTITY_ROWS]:
            totals[at.BEGAN] = time
        totals[at.LATEST] = time
        totals[at.ROWS_SEEN] += 1
        totals[at.ENTITY_ROWS] += has_entity


@inlined
def _note_filled(stream: Stream, program: Program, work: Scratch, kind: int) -> None:
    for which in (at.OF_ROWS, at.OF_LABELS):
        shorter = 0.0
        for window in range(len(program.defaults)):
            held = work.sums[program.defaults[window], which]
            stream.filled[kind, which, window] += held > shorter + 0.5
            shorter = held


@inner
def _add_row(
    table: Table,
    stream: Stream,
    program: Program,
    work: Scratch,
    place: tuple[int, int],
    time: float,
) -> None:
    """`work` holds what was read from the history, whose cells move only once some are added."""
    kind, entity = place
    if entity < 0:
        entity = cells.create(table, work.keys[kind], kind, time)
    header, earlier = table.data[table.start[entity]], work.sums[-1, at.ROW_COUNT]
    before, table.time[table.start[entity]] = table.time[table.start[entity]], time
    if earlier >= 1:
        gap = np.float32(statistics.log_gap(time, before))
        header[cells.QUICK_GAP] += (gap - header[cells.QUICK_GAP]) / min(earlier, 2.0)
        header[cells.USUAL_GAP] += (gap - header[cells.USUAL_GAP]) / min(earlier, levels.MEMORY)
    if program.distinct_for[kind]:  # it is no pair
        _add_levels(table, stream.pooled[kind], work, entity)
        for other in range(len(work.keys)):
            if other != kind and work.keys[other] and program.distinct_for[other]:
                parts = cells.hash_parts(work.keys[other])
                cells.note_distinct(table, entity, cells.DISTINCT + other, parts, time)
    cell = cells.add_bucket(table, entity, whole(cells.ROWS), time)
    table.data[cell, COUNT] = 1
    for amount in range(cells.AMOUNTS):
        number = program.amounts[amount]
        if number >= 0 and not math.isnan(work.numbers[number]):
            table.tag[cell] += 1 << amount
            table.data[cell, SUM + amount] = work.numbers[number]
    # By the earlier of two times, so that one row dated far ahead blurs nothing.
    _finish(table, stream, program, work, entity, min(time, before))


@inlined
def _add_levels(table: Table, pooled: F64, work: Scratch, entity: int) -> None:
    for number in range(len(work.numbers)):
        if work.level[number] >= 0 and not math.isnan(work.numbers[number]):
            levels.note_value(table, work.level[number], pooled[number], work.numbers[number])
    for number in range(len(work.numbers)):
        if work.level[number] < 0 and not math.isnan(work.numbers[number]):
            cell = cells.append(table, entity, cells.LEVEL + number, work.numbers[number])
            table.data[cell, levels.COUNT] = 1


@outlined
def _finish(
    table: Table, stream: Stream, program: Program, work: Scratch, entity: int, now: float
) -> None:
    table.used[entity] = max(table.marks[cells.KEPT_FROM], whole(stream.totals[at.ROWS_SEEN]))
    table.saved_in[entity] = cells.UNSAVED
    if cells.is_due_to_merge(table, entity):
        kind = whole(table.data[table.start[entity], cells.KIND]) & (cells.KINDS - 1)
        cells.merge_buckets(
            table, entity, now, program.windows, program.distinct_for[kind], work.newer
        )


@inner
def _take_label(
    table: Table,
    stream: Stream,
    program: Program,
    work: Scratch,
    note: U64,
    label: tuple[float, float, float],
) -> None:
    """A correction takes the place of the label that it corrects, at that label's time."""
    value, former, delay = label
    has_entity, time = False, np.uint64(note[0]).view(np.float64)
    for key in note[1:]:
        has_entity |= key != 0
    if not has_entity:
        return
    if not math.isnan(delay):
        delay = max(0.0, stream.totals[at.ROWS_SEEN] - 1 - time) if program.in_rows else delay
        time += delay
        note[0] = np.float64(time).view(np.uint64)
    old_tag = _count_label(stream, program, former, -1.0, np.nan)
    new_tag = _count_label(stream, program, value, 1.0, delay)
    for key in note[1:]:
        entity = cells.find(table, key) if key else -1
        if entity < 0:
            continue
        if old_tag:
            _remove_label(table, entity, old_tag, time, _number(program, former))
        if new_tag:
            cell, number = cells.add_bucket(table, entity, new_tag, time), _number(program, value)
            table.data[cell, COUNT], table.data[cell, SUM] = 1, number
            table.data[cell, SUM + 1] = statistics.signed_log(number)
        _finish(table, stream, program, work, entity, min(time, table.time[table.start[entity]]))


@inner
def _take_unknown(
    table: Table, stream: Stream, program: Program, work: Scratch, note: U64, has_label: bool
) -> None:
    """The row was turned away, and so is no clean row. That is undone if it `has_label` anyway."""
    has_entity, time = False, np.uint64(note[0]).view(np.float64)
    for key in note[1:]:
        has_entity |= key != 0
        entity = cells.find(table, key) if key else -1
        if entity < 0:
            continue
        if has_label:
            _remove_label(table, entity, whole(cells.UNKNOWN), time, 0.0)
        else:
            table.data[cells.add_bucket(table, entity, whole(cells.UNKNOWN), time), COUNT] = 1
        _finish(table, stream, program, work, entity, min(time, table.time[table.start[entity]]))
    stream.totals[at.ENTITY_ROWS] += has_entity * (1 if has_label else -1)


@inlined
def _number(program: Program, value: float) -> float:
    return 0.0 if program.has_classes else min(LARGEST, max(-LARGEST, value))


@outlined
def _count_label(
    stream: Stream, program: Program, value: float, change: float, delay: float
) -> int:
    """In the stream's totals. Returns the tag of its buckets, or 0 if it is no label."""
    if not math.isfinite(value):
        return 0
    label, codes = 0, stream.codes
    while program.has_classes and label < len(codes) and codes[label] != value:
        if math.isnan(codes[label]):
            codes[label] = value
        else:
            label += 1
    totals, number = stream.labels[label], _number(program, value)
    totals[at.LABELS_NOW] += change
    stream.totals[at.ALL_LABELS] += change
    totals[at.LABEL_SUM] += change * number
    totals[at.LABEL_LOGS] += change * statistics.signed_log(number)
    if not math.isnan(delay):
        stream.delays[label, np.uint64(totals[at.ARRIVALS]) % np.uint64(at.KEPT_DELAYS)] = delay
        totals[at.ARRIVALS] += 1
    return whole(cells.LABELS + label)


@inner
def _remove_label(table: Table, entity: int, tag: int, time: float, number: float) -> None:
    """From its own bucket, or else from a merged one that covers its time."""
    found, data = -1, table.data
    for cell in range(table.start[entity], table.start[entity] + table.size[entity]):
        if table.tag[cell] == tag and 0 <= table.time[cell] - time <= 1.001 * data[cell, SPAN]:
            if data[cell, COUNT] == 1 and data[cell, SUM] == np.float32(number):
                found = cell
                break
            if data[cell, COUNT] > 1 or data[cell, SPAN]:
                found = cell
    if found < 0:
        return
    data[found, COUNT] -= 1
    data[found, SUM] -= number
    data[found, SUM + 1] -= statistics.signed_log(number)
    if data[found, COUNT] <= 0:
        table.tag[found] = cells.FREE
        cells.close_gaps(table, entity)
