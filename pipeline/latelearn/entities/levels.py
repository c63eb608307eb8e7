"""An entity's usual level of a number, which outliers hardly move, and a value's distance from it.

A level's cell has the level in place of a time. Until an entity has a spread of its own, it has the
*pooled* one of all entities of its kind. Spreads are logarithms.
"""

import math

from latelearn.entities.cells import Table
from latelearn.jit.arrays import F64
from latelearn.jit.compiled import inlined, inner

COUNT, SPREAD, _RUN = range(3)  # of a cell. The pooled spread has the first two.
MEMORY = 64.0  # rows of the entity's, over which its usual gap, levels and spreads fade
_POOLED_ROWS = 8.0  # that the pooled spread counts for, in the spread of one entity
_POOLED_MEMORY = 1000.0
_FAR, _VERY_FAR = 6.0, 100.0  # spreads
_FAR_RUN = 32.0  # far values on one side, after which the level has moved. A very far one counts 8.


@inlined
def _spread(table: Table, cell: int, pooled: F64) -> float:
    return float(pooled[SPREAD] if table.data[cell, COUNT] == 1 else table.data[cell, SPREAD])


@inlined
def spreads_from(table: Table, cell: int, pooled: F64, value: float) -> float:
    if not pooled[COUNT]:
        return 0.0
    return float((value - table.time[cell]) * math.exp(-_spread(table, cell, pooled)))


@inner
def note_value(table: Table, cell: int, pooled: F64, value: float) -> None:
    own, difference = table.data[cell], value - table.time[cell]
    spreads = spreads_from(table, cell, pooled, value)
    own[SPREAD] = _spread(table, cell, pooled)
    own[COUNT] = min(own[COUNT] + 1, MEMORY)
    if abs(difference) > 1e-100:
        size = math.log(abs(difference))
        if pooled[COUNT] == 0:
            own[SPREAD] = size
        pooled[COUNT] = min(pooled[COUNT] + 1, _POOLED_MEMORY)
        pooled[SPREAD] += (size - pooled[SPREAD]) / pooled[COUNT]
        own[SPREAD] += (size - own[SPREAD]) / min(own[COUNT] + _POOLED_ROWS, MEMORY)
    if abs(spreads) <= _FAR:
        own[_RUN] = 0
    else:
        difference *= _FAR / abs(spreads)
        run = math.copysign(8.0 if abs(spreads) > _VERY_FAR else 1.0, spreads)
        own[_RUN] = run + (own[_RUN] if own[_RUN] * run > 0 else 0.0)
    table.time[cell] += difference / own[COUNT]
    if abs(own[_RUN]) >= min(_FAR_RUN, 4 * own[COUNT]):
        own[COUNT], table.time[cell], own[_RUN] = 1, value, 0
