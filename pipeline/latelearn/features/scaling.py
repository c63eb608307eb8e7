"""Online scaling of each index's values, for the models that need inputs of about unit size.

On well-behaved data this is the running mean and variance. Three things guard it:

- Outliers. A value is clipped to a few deviations before it enters the statistics.
- Heavy tails. An index whose deviation dwarfs its typical value is scaled by its logarithm.
- A change of unit, or a jump to a far level, starts the statistics afresh. The former ones are kept
  for a while, for the rows in the former unit that still wait for their labels. If that soon
  happens again, the jumps are episodes, and later ones are left for the model to see.

The guards look at blocks of *changes*: values that differ from the one before. So an index that is
mostly 0 costs little, and one that moves slowly is not taken for one that has shrunk.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F32, F64, I32, Bools, State, capacity, enlarged, fill
from latelearn.jit.compiled import inlined, inner, kernel, whole

CLIP = 5.0  # deviations, of a scaled value
_BLOCK = 32  # changes
_OUTLIER_DEVIATIONS, _OUTLIER_STEPS = 6.0, 8.0  # an outlier is beyond both
# An index that holds each value for many rows, as a date does, has taken a step once it holds a far
# one. That is no outlier, heavy tail or new unit, so it is clipped this many times further out.
_HELD, _HELD_REACH = 16.0, 8.0
_POISONED = 24.0  # steps in a deviation, which within one block only an outlier brings about
_HEAVY = 3.5  # the mean and the deviation together, over the geometric mean of the sizes
# Values near 0 raise that ratio too: an exponential variable has 3.6. So an index that reaches 0
# needs the first of these along with a value beyond the clipping, or else the second.
_HEAVY_FROM_ZERO = (4.5, 8.0)
_SETTLING = 32  # blocks, within which an index may turn to logarithms
_ENOUGH = 120  # sizes, before it may
_KNEE_SHARE, _POSITIVE_KNEE_SHARE = 1 / 2, 1 / 256  # of that mean; the latter if all are above 0
_UNIT_BITS, _UNIT_GAPS = 1.7, 3.0  # a step that moves by their sum, in log2, has another unit
_UNIT_BLOCKS, _FAR_BLOCKS = 2, 6  # in a row, before a fresh start
_PATIENCE = 32.0  # times as many, for each time that a fresh start proved to be for an episode
_FORMER_VALUES = 8192  # for which the former statistics are kept
_FORMER_ODDS = 6.0  # twice the log of the odds against a value being in the former unit
_TINY = 1e-280

# Columns of `Scaler.guard`. A step is the size of a change. Steps and sizes are kept as log2.
_LAST, _CHANGES, _STEPS, _FAR, _SIZES, _SIZED, _NOT_POSITIVE = range(7)
_BLOCKS, _USUAL_STEP, _STEP_GAP, _UNIT_RUN, _FAR_RUN = range(7, 12)
_KNEE, _LOG_WEIGHT, _LOG_MEAN, _LOG_SQUARES, _LOG_SCALE = range(12, 17)
_CALM_MEAN, _CALM_SCALE = range(17, 19)  # after the latest block that was as usual
_FORMER_MEAN, _FORMER_SCALE = range(19, 21)  # the scale is -1 while they are of no use
_REPEATS = 21  # fresh starts that came soon after another
_CHANGED_AT, _HELD_BEFORE = range(22, 24)  # in values: when the last came, and after how many
_GUARD_WIDTH = 24
_STORED_NAMES = (  # of the fields of `Scaler`, in their order
    *("seen", "weight", "mean", "squares", "scale", "limit", "restarts"),
    *("is_category", "is_special", "guard"),
)


class Scaler(NamedTuple):
    """By index."""

    seen: F64
    weight: F64  # values behind the mean: those since the latest fresh start
    mean: F64
    squares: F64  # sum of squared deviations (Welford)
    scale: F64  # 1 / deviation, or 0 while the index is constant
    limit: F64  # the distance from the mean at which a value is clipped, or 0 for none
    restarts: F64
    is_category: Bools
    is_special: Bools  # it has a knee or former statistics
    guard: F64


def new_scaler(indices: int = 0) -> Scaler:
    numbers = (np.zeros(indices) for _ in range(7))
    flags = (np.zeros(indices, np.bool_) for _ in range(2))
    return Scaler._make((*numbers, *flags, np.zeros((indices, _GUARD_WIDTH))))


def fitted(scaler: Scaler, schema: Schema) -> Scaler:
    """`scaler` enlarged for every index of the schema."""
    width = len(schema.columns)
    if width > len(scaler.seen):
        scaler = Scaler(*(enlarged(array, capacity(width)) for array in scaler))
    scaler.is_category[:width] = schema.is_category[:width]
    return scaler


def forget(scaler: Scaler, indices: I32) -> None:
    for array in scaler:
        array[indices[indices < len(array)]] = 0


def stored(scaler: Scaler) -> State:
    return {name: array.copy() for name, array in zip(_STORED_NAMES, scaler, strict=True)}


def restored(state: State, indices: int | None = None) -> Scaler:
    scaler = new_scaler(len(state["seen"]) if indices is None else indices)
    fill(dict(zip(_STORED_NAMES, scaler, strict=True)), state)
    return scaler


@inlined
def observe(scaler: Scaler, index: int, value: float) -> None:
    scaler.seen[index] += 1.0
    count, limit = scaler.weight[index] + 1.0, scaler.limit[index]
    distance = value - scaler.mean[index]
    if value != scaler.guard[index, _LAST]:
        guard = scaler.guard[index]
        guard[_HELD_BEFORE] = scaler.seen[index] - guard[_CHANGED_AT]
        if count > 1.0:
            _note_change(guard, value)
        guard[_LAST], guard[_CHANGED_AT] = value, scaler.seen[index]
    if 0.0 < limit < abs(distance):
        held = scaler.seen[index] - scaler.guard[index, _CHANGED_AT]
        if min(4.0 * held, scaler.guard[index, _HELD_BEFORE]) >= _HELD:
            limit *= _HELD_REACH
        distance = min(limit, max(-limit, distance))
    move = distance / count
    squares = scaler.squares[index] + distance * (distance - move)
    scaler.weight[index], scaler.squares[index] = count, squares
    scaler.mean[index] += move
    scaler.scale[index] = math.sqrt(count / squares) if squares > _TINY else 0.0
    if scaler.is_special[index]:
        _observe_logarithm(scaler.guard[index], value)
    if scaler.guard[index, _CHANGES] >= _BLOCK:
        _close_block(scaler, whole(index), value)


@inlined
def scaled(scaler: Scaler, index: int, value: float) -> float:
    """The value in deviations from the mean, clipped. A category is 1, and an unseen index 0."""
    if scaler.is_category[index]:
        return 1.0 if scaler.seen[index] > 0 else 0.0
    deviations: float = (value - scaler.mean[index]) * scaler.scale[index]
    if scaler.is_special[index]:
        deviations = _special(scaler.guard[index], value, deviations, scaler.scale[index])
    return min(CLIP, max(-CLIP, deviations))


@kernel
def observe_row(scaler: Scaler, table: Table, row: int) -> None:
    """For models that run in Python."""
    for entry in range(table.start[row], table.start[row + 1]):
        observe(scaler, table.indices[entry], table.value[entry])


@kernel
def scale_row(scaler: Scaler, table: Table, row: int, values: F32) -> None:
    """For models that run in Python: the row's entries, scaled, in their order."""
    for i in range(table.start[row + 1] - table.start[row]):
        entry = table.start[row] + i
        values[i] = scaled(scaler, table.indices[entry], table.value[entry])


@kernel
def observe_target(scaler: Scaler, target: float) -> None:
    """For models that run in Python, and keep a scaler of one index for their labels."""
    observe(scaler, 0, target)


@inlined
def _log2(size: float) -> float:
    """Within 0.05, from the bits of a positive number. It is continuous and it rises."""
    return float(np.float64(size).view(np.int64)) * 2.0**-52 - 1022.957


@inlined
def _logarithm(value: float, knee: float) -> float:
    """Linear up to the knee, logarithmic beyond, and odd."""
    return math.copysign(_log2(knee + abs(value)) - _log2(knee), value)


@inlined
def _note_change(guard: F64, value: float) -> None:
    guard[_CHANGES] += 1.0
    guard[_STEPS] += _log2(abs(value - guard[_LAST]))
    is_far = abs(value - guard[_CALM_MEAN]) * guard[_CALM_SCALE] > CLIP
    guard[_FAR] += is_far and guard[_HELD_BEFORE] < _HELD
    guard[_NOT_POSITIVE] += value <= 0.0
    if guard[_BLOCKS] < _SETTLING and value != 0.0 and guard[_HELD_BEFORE] < _HELD:
        guard[_SIZES] += _log2(abs(value))
        guard[_SIZED] += 1.0


@inner
def _observe_logarithm(guard: F64, value: float) -> None:
    if guard[_KNEE] == 0.0:
        return
    count, distance = guard[_LOG_WEIGHT] + 1.0, _logarithm(value, guard[_KNEE]) - guard[_LOG_MEAN]
    if count > 1.0:
        distance = min(16.0, max(-16.0, distance))
    guard[_LOG_WEIGHT] = count
    guard[_LOG_MEAN] += distance / count
    guard[_LOG_SQUARES] += distance * (distance - distance / count)
    if count >= _BLOCK / 2 and guard[_LOG_SQUARES] > _TINY:
        guard[_LOG_SCALE] = math.sqrt(count / guard[_LOG_SQUARES])


@inner
def _special(guard: F64, value: float, deviations: float, scale: float) -> float:
    if guard[_FORMER_SCALE] > 0.0 and scale > 0.0:
        # Whichever statistics make the value likelier, as normal distributions.
        former: float = (value - guard[_FORMER_MEAN]) * guard[_FORMER_SCALE]
        narrower = 2.0 * math.log(2.0) * (_log2(guard[_FORMER_SCALE]) - _log2(scale))
        if abs(former) < CLIP and former**2 - narrower + _FORMER_ODDS < deviations**2:
            return former
    if guard[_LOG_SCALE] > 0.0:
        return float((_logarithm(value, guard[_KNEE]) - guard[_LOG_MEAN]) * guard[_LOG_SCALE])
    return deviations


@inner
def _close_block(scaler: Scaler, index: int, value: float) -> None:
    guard = scaler.guard[index]
    step, deviation = (
        guard[_STEPS] / _BLOCK,
        math.sqrt(scaler.squares[index] / scaler.weight[index]),
    )
    reach = _HELD_REACH if scaler.weight[index] >= _HELD * _BLOCK else 1.0
    if guard[_BLOCKS] == 0 and deviation > _POISONED * reach * 2.0**step:
        # The latest value may be the outlier. The blocks that follow then find the level far away.
        _restart(scaler, index, value, 2.0**step)
        deviation = 2.0**step
    if guard[_BLOCKS] == 0 or math.isnan(guard[_USUAL_STEP]):
        guard[_USUAL_STEP], guard[_STEP_GAP] = step, 0.25
    far, gap = guard[_FAR], step - guard[_USUAL_STEP]
    guard[_FAR_RUN] = guard[_FAR_RUN] + 1.0 if far >= 0.75 * _BLOCK else 0.0
    guard[_CHANGES] = guard[_STEPS] = guard[_FAR] = 0.0
    guard[_BLOCKS] += 1.0
    allowed = _UNIT_BITS + _UNIT_GAPS * guard[_STEP_GAP]
    if abs(gap) > allowed and gap * guard[_UNIT_RUN] >= 0.0:
        guard[_UNIT_RUN] += math.copysign(1.0, gap)
    else:
        rate = 1.0 / min(guard[_BLOCKS], _SETTLING)
        guard[_UNIT_RUN] = 0.0
        guard[_USUAL_STEP] += rate * gap
        guard[_STEP_GAP] += rate * (abs(gap) - guard[_STEP_GAP]) * (guard[_BLOCKS] > 1)
    patience = _PATIENCE ** guard[_REPEATS]
    if max(abs(guard[_UNIT_RUN]) / _UNIT_BLOCKS, guard[_FAR_RUN] / _FAR_BLOCKS) >= patience:
        is_again = guard[_FORMER_SCALE] != 0.0
        guard[_REPEATS] += is_again
        guard[_FORMER_MEAN] = guard[_CALM_MEAN]
        guard[_FORMER_SCALE] = -1.0 if is_again or guard[_KNEE] else guard[_CALM_SCALE]
        _restart(scaler, index, value, 0.0)
    else:
        if guard[_UNIT_RUN] == 0.0 and far <= 2:
            guard[_CALM_MEAN], guard[_CALM_SCALE] = scaler.mean[index], scaler.scale[index]
        usual = 2.0 ** guard[_USUAL_STEP]
        scaler.limit[index] = max(_OUTLIER_DEVIATIONS * deviation, _OUTLIER_STEPS * usual)
        if guard[_BLOCKS] <= _SETTLING and guard[_KNEE] == 0.0 and guard[_SIZED] >= _ENOUGH:
            guard[_KNEE] = _knee(guard, abs(scaler.mean[index]) + deviation, far > 0)
        guard[_FORMER_SCALE] *= scaler.weight[index] < _FORMER_VALUES
    scaler.is_special[index] = guard[_KNEE] > 0.0 or guard[_FORMER_SCALE] > 0.0


@inlined
def _knee(guard: F64, extent: float, went_far: bool) -> float:
    """0 unless the tails are heavy."""
    size, heavy, share = 2.0 ** (guard[_SIZES] / guard[_SIZED]), _HEAVY, _POSITIVE_KNEE_SHARE
    if guard[_NOT_POSITIVE]:
        heavy, share = _HEAVY_FROM_ZERO[0 if went_far else 1], _KNEE_SHARE
    return float(size * share if extent > heavy * size else 0.0)


@inner
def _restart(scaler: Scaler, index: int, value: float, deviation: float) -> None:
    """Begin again from one value."""
    for column in range(_CHANGES, _FORMER_MEAN):
        scaler.guard[index, column] = 0.0
    scaler.weight[index], scaler.mean[index], scaler.squares[index] = 1.0, value, deviation**2
    scaler.scale[index] = 1.0 / deviation if deviation**2 > _TINY else 0.0
    scaler.limit[index] = 0.0
    scaler.restarts[index] += 1.0
