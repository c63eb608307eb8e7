"""An entity's history: a run of cells of 25 bytes, each with a tag, a time and four numbers.

The first cell is the header. A *bucket* holds rows, or labels of one class, from its time back over
its span, and buckets lie in time order. Each row and label begins as a bucket of its own. Older
ones are merged, but no bucket grows beyond a quarter of the shortest window that it still reaches.
So only what lies within a quarter of a window's length of its far end can be miscounted.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I32, I64, U8, U64
from latelearn.jit.compiled import inlined, inner, outlined, whole
from latelearn.jit.hash_table import probe

AMOUNTS = 2  # numbers that are summed
NUMBERS = 32  # of which an entity has a usual level
CLASSES = 16  # that are counted apart. All further ones count as one more.
KINDS = 16  # of entity, such as the card or the merchant, for all the models of a stream
MOST_DISTINCT = 32  # values of another entity that are told apart

# Tags. A bucket of rows adds a bit for each amount that its rows have, and the others an index.
FREE, HEADER, ROWS = range(3)
UNKNOWN = ROWS + 2**AMOUNTS  # rows that have been counted, and that no label can come for
LABELS = UNKNOWN + 1
DISTINCT = LABELS + CLASSES + 1
LEVEL = DISTINCT + KINDS
TAGS = LEVEL + NUMBERS

# The four numbers. Of a header, whose time is the latest row's, and whose gaps are logarithms:
QUICK_GAP, USUAL_GAP, KIND, _MERGE_AT = range(4)
# Of a bucket. Its two sums are of the amounts, or of numeric labels and their logarithms.
SPAN, COUNT, SUM = range(3)
# A distinct value has the time when it last came, and two parts of its hash. For a level, see
# levels.py.

# The marks of a table. An entity that was last used before KEPT_FROM has been dropped.
ENTITIES, END, LIVE_CELLS, LARGEST, KEPT_FROM, DROPPED = range(6)
UNSAVED = -1  # in place of a generation

EXACT_ROWS, EXACT_LABELS = 8, 4  # an entity's latest, which are never merged
_RESOLUTION = 0.25
_FIRST_MERGE = 24  # cells


class Table(NamedTuple):
    key: U64  # by entity, as are the next four
    start: I32
    size: I32
    used: I64  # how many rows the stream had had when the entity last changed
    saved_in: I32  # the generation of the checkpoint that holds it as it is
    lookup: I32
    tag: U8  # by cell, as are the next two
    time: F64
    data: F32
    marks: I64


@inlined
def find(table: Table, key: np.uint64) -> int:
    """The entity's position, or -1."""
    return whole(table.lookup[probe(table.lookup, table.key, key)]) - 1


@inlined
def is_bucket(tag: int) -> bool:
    return ROWS <= tag < DISTINCT


@inner
def add_key(table: Table, key: np.uint64) -> int:
    """A new entity, with no cells yet."""
    entity = whole(table.marks[ENTITIES])
    table.marks[ENTITIES] += 1
    table.key[entity], table.start[entity], table.size[entity] = key, table.marks[END], 0
    table.lookup[probe(table.lookup, table.key, key)] = entity + 1
    return entity


@inner
def create(table: Table, key: np.uint64, kind: int, time: float) -> int:
    entity = add_key(table, key)
    header = append(table, entity, whole(HEADER), time)
    table.data[header, KIND], table.data[header, _MERGE_AT] = kind, _FIRST_MERGE
    return entity


@inlined
def copy(table: Table, source: int, target: int) -> None:
    table.tag[target], table.time[target] = table.tag[source], table.time[source]
    for field in range(4):
        table.data[target, field] = table.data[source, field]


@inlined
def spare_cells(size: int) -> int:
    """That are left free after a history, for it to grow into."""
    return 1 + size // 4


@outlined
def append(table: Table, entity: int, tag: int, time: float) -> int:
    """A cell of zeros. A history that has no free cell after it moves to the end of the table."""
    marks, start, size = table.marks, whole(table.start[entity]), whole(table.size[entity])
    if table.tag[start + size] != FREE:
        for i in range(size):
            copy(table, start + i, marks[END] + i)
            table.tag[start + i] = FREE
        start = table.start[entity] = marks[END]
        marks[END] += size + 1 + spare_cells(size)
    cell = start + size
    table.size[entity] += 1
    marks[END], marks[LARGEST] = max(marks[END], cell + 2), max(marks[LARGEST], size + 1)
    marks[LIVE_CELLS] += 1
    table.tag[cell], table.time[cell] = tag, time
    for field in range(4):
        table.data[cell, field] = 0
    return cell


@outlined
def add_bucket(table: Table, entity: int, tag: int, time: float) -> int:
    """An empty bucket, in its place among the others."""
    place = append(table, entity, tag, time)
    for cell in range(place - 1, table.start[entity], -1):
        if is_bucket(table.tag[cell]):
            if table.time[cell] <= time:
                break
            copy(table, cell, place)
            place = cell
    table.tag[place], table.time[place] = tag, time
    for field in range(4):
        table.data[place, field] = 0
    return place


@inlined
def hash_parts(key: np.uint64) -> tuple[int, int]:
    """48 bits, in parts that a float32 holds."""
    return whole(key & np.uint64(0xFFFFFF)), whole(key >> np.uint64(40))


@outlined
def note_distinct(table: Table, entity: int, tag: int, parts: tuple[int, int], time: float) -> None:
    """When there are too many values, the new one takes the place of the longest unseen."""
    oldest, count = -1, 0
    for cell in range(table.start[entity], table.start[entity] + table.size[entity]):
        if table.tag[cell] != tag:
            continue
        if table.data[cell, 0] == parts[0] and table.data[cell, 1] == parts[1]:
            table.time[cell] = max(table.time[cell], time)
            return
        count += 1
        if oldest < 0 or table.time[cell] < table.time[oldest]:
            oldest = cell
    cell = oldest if count >= MOST_DISTINCT else append(table, entity, tag, time)
    table.time[cell] = time
    table.data[cell, 0], table.data[cell, 1] = parts


@inlined
def share_within(age: float, span: float, count: float, length: float) -> float:
    """Of a bucket whose latest has that age. All but its ends lie evenly over its span."""
    if age + span < length:
        return 1.0
    if age >= length:
        return 0.0
    part = (length - age) / span
    return (1 + (count - 2) * part) / count if count >= 2 else part


@inlined
def is_due_to_merge(table: Table, entity: int) -> bool:
    return bool(table.size[entity] >= table.data[table.start[entity], _MERGE_AT])


@inner
def merge_buckets(
    table: Table, entity: int, now: float, windows: F64, distinct_for: float, newer: I64
) -> None:
    """And forget the distinct values that no window asks for. `newer` is scratch, by tag."""
    start, data = whole(table.start[entity]), table.data
    latest, rows, labels = -np.inf, 0, 0
    for tag in range(DISTINCT):
        newer[tag] = -1
    for cell in range(start + table.size[entity] - 1, start, -1):
        tag, time = whole(table.tag[cell]), table.time[cell]
        if not is_bucket(tag):
            if tag < LEVEL and now - time >= distinct_for:
                table.tag[cell] = FREE
            continue
        latest = max(latest, time)
        rows += tag < UNKNOWN
        labels += tag >= LABELS
        into = newer[tag]
        if into >= 0:
            age, window = (now if table.time[into] <= now else latest) - table.time[into], 0
            while windows[window] <= age:
                window += 1
            span = max(data[into, SPAN], table.time[into] - time + data[cell, SPAN])
            if span <= _RESOLUTION * windows[window]:
                data[into, SPAN], table.tag[cell] = span, FREE
                for field in range(COUNT, 4):
                    data[into, field] += data[cell, field]
                continue
        if rows > EXACT_ROWS if tag < LABELS else labels > EXACT_LABELS:
            newer[tag] = cell
    close_gaps(table, entity)
    size = table.size[entity]
    data[start, _MERGE_AT] = max(_FIRST_MERGE, size + 3 + size // 8)


@outlined
def close_gaps(table: Table, entity: int) -> None:
    """After some of its cells have been freed."""
    start = kept = whole(table.start[entity])
    stop = start + table.size[entity]
    for cell in range(start, stop):
        if table.tag[cell] != FREE:
            copy(table, cell, kept)
            kept += 1
    for cell in range(kept, stop):
        table.tag[cell] = FREE
    table.size[entity] = kept - start
    table.marks[LIVE_CELLS] -= stop - kept
