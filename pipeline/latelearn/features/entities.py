"""Each entity's own history, apart from its labels: how often it comes, and its usual levels.

A row gets the history as it was before the row, and then joins it. Values that an entity has no
history for yet are left out of the row.
"""

import math

import numpy as np

from latelearn.features import roles
from latelearn.features.table import Encoded, token_feature
from latelearn.features.tokens import feature_of
from latelearn.features.vocabulary import IndexTable
from latelearn.jit.arrays import F64, I32, I64, U64, State
from latelearn.jit.compiled import inlined, inner, kernel
from latelearn.jit.hash_table import Entries, HashTable, combined, find, has_room, use

MAX_HISTORIES = 2**19  # one for each entity, and one for each of its numbers
_COUNT, _TIME, _QUICK_GAP, _USUAL_GAP = range(4)  # an entity's own entry. Gaps are logarithms.
_LEVEL, _SPREAD, _RUN = range(1, 4)  # after _COUNT, a number's entry. The spread is a logarithm.
_LEAST_GAP = 1e-6  # seconds
_MEMORY = 64.0  # rows of the entity's, over which its usual gap, levels and spreads fade
_POOLED_ROWS = 8.0  # that the spread of all entities counts for, in the spread of one
_POOLED_MEMORY = 1000.0
_FAR, _VERY_FAR = 6.0, 100.0  # spreads
_FAR_RUN = 32.0  # far values on one side, after which the level has moved. A very far one counts 8.


class Entities:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._features = np.array(list(map(feature_of, names)), np.int64)
        self._tokens = np.zeros(len(names), np.uint64)
        self.table = HashTable(MAX_HISTORIES, 4, np.float64)

    def filled(self, rows: Encoded, times: F64, indices: IndexTable, grow: bool) -> Encoded:
        by_index, row = (indices.role, indices.argument, indices.name), 0
        own = self._features, self._tokens
        while (row := _fill(self.table.entries, own, by_index, rows, times, grow, row)) >= 0:
            self.table.make_room()
        size = _drop_absent(rows)
        return rows._replace(indices=rows.indices[:size], value=rows.value[:size])

    def state(self) -> State:
        return self.table.state()

    def restore(self, state: State) -> None:
        self.table.restore(state)


@kernel
def _fill(
    entries: Entries,
    entities: tuple[I64, U64],
    by_index: tuple[I32, I32, I64],
    rows: Encoded,
    times: F64,
    grow: bool,
    first_row: int,
) -> int:
    """Returns the row for which there was no room, or -1."""
    (features, tokens), (role, argument, name) = entities, by_index
    for row in range(first_row, len(rows.start) - 1):
        if grow and not has_room(entries, 2 * (rows.start[row + 1] - rows.start[row])):
            return row
        time = times[min(row, len(times) - 1)]
        for entity in range(len(features)):
            tokens[entity] = 0
            for i in range(rows.token_start[row + 1] - 1, rows.token_start[row] - 1, -1):
                if token_feature(rows.token[i]) == features[entity]:
                    tokens[entity] = rows.token[i]
        for entry in range(rows.start[row], rows.start[row + 1]):
            index = rows.indices[entry]
            if not roles.COUNT <= role[index] <= roles.DISTANCE:
                continue
            token = tokens[argument[index]] if argument[index] >= 0 else np.uint64(0)
            if token == 0:
                rows.value[entry] = math.nan
            elif role[index] == roles.DISTANCE:
                pooled = combined(name[index], features[argument[index]])
                keys = combined(token, pooled), pooled
                rows.value[entry] = _distance(entries, keys, rows.value[entry], grow)
            else:
                rows.value[entry] = _activity(entries, combined(token, 0), role[index], time)
        for token in tokens:
            place = use(entries, combined(token, 0)) if grow and token else -1
            if place >= 0:
                _note_visit(entries.values[place], time)
    return -1


@inlined
def _gap(own: F64, time: float) -> float:
    """NaN if a clock has gone back."""
    return math.log(time - own[_TIME] + _LEAST_GAP) if time >= own[_TIME] else math.nan


@inner
def _activity(entries: Entries, key: np.uint64, role: int, time: float) -> float:
    place = find(entries, key)
    if place < 0:
        return 0.0 if role == roles.COUNT else math.nan
    own = entries.values[place]
    if role == roles.COUNT:
        return math.log1p(own[_COUNT])
    if role == roles.GAP:
        return _gap(own, time)
    # Above 0 when its latest rows have come more quickly than is usual for it.
    pace: float = own[_USUAL_GAP] - (own[_QUICK_GAP] + _gap(own, time)) / 2
    return pace if own[_COUNT] > 1 else math.nan


@inlined
def _note_visit(own: F64, time: float) -> None:
    gap = _gap(own, time)
    if own[_COUNT] and not math.isnan(gap):
        own[_QUICK_GAP] += (gap - own[_QUICK_GAP]) / min(own[_COUNT], 2.0)
        own[_USUAL_GAP] += (gap - own[_USUAL_GAP]) / min(own[_COUNT], _MEMORY)
    own[_COUNT] += 1
    own[_TIME] = time


@inner
def _distance(
    entries: Entries, keys: tuple[np.uint64, np.uint64], value: float, grow: bool
) -> float:
    """From the entity's level, in its own spreads, and logarithmic beyond a few of them."""
    place = use(entries, keys[0]) if grow else find(entries, keys[0])
    shared = use(entries, keys[1]) if grow else find(entries, keys[1])
    if place < 0 or shared < 0:
        return math.nan
    own, pooled = entries.values[place], entries.values[shared]
    if own[_COUNT] == 0:
        own[_COUNT], own[_LEVEL] = 1, value
        return math.nan
    difference = value - own[_LEVEL]
    spread = pooled[_SPREAD] if own[_COUNT] == 1 else own[_SPREAD]
    spreads = difference * math.exp(-spread) if pooled[_COUNT] else 0.0
    if grow:
        own[_SPREAD] = spread
        _note_value(own, pooled, value, spreads)
    return math.asinh(spreads / 4)


@inlined
def _note_value(own: F64, pooled: F64, value: float, spreads: float) -> None:
    difference = value - own[_LEVEL]
    own[_COUNT] += 1
    if abs(difference) > 1e-100:
        size = math.log(abs(difference))
        if pooled[_COUNT] == 0:
            own[_SPREAD] = size
        pooled[_COUNT] = min(pooled[_COUNT] + 1, _POOLED_MEMORY)
        pooled[_SPREAD] += (size - pooled[_SPREAD]) / pooled[_COUNT]
        own[_SPREAD] += (size - own[_SPREAD]) / min(own[_COUNT] + _POOLED_ROWS, _MEMORY)
    if abs(spreads) <= _FAR:
        own[_RUN] = 0
    else:
        difference *= _FAR / abs(spreads)
        run = math.copysign(8.0 if abs(spreads) > _VERY_FAR else 1.0, spreads)
        own[_RUN] = run + (own[_RUN] if own[_RUN] * run > 0 else 0.0)
    own[_LEVEL] += difference / min(own[_COUNT], _MEMORY)
    if abs(own[_RUN]) >= min(_FAR_RUN, 4 * own[_COUNT]):
        own[_COUNT], own[_LEVEL], own[_RUN] = 1, value, 0


@kernel
def _drop_absent(rows: Encoded) -> int:
    size = first = 0
    for row in range(1, len(rows.start)):
        for entry in range(first, rows.start[row]):
            rows.indices[size], rows.value[size] = rows.indices[entry], rows.value[entry]
            size += not math.isnan(rows.value[entry])
        first, rows.start[row] = rows.start[row], size
    return size
