"""Online scaling by each slot's running mean and variance."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F64, Bools, capacity, enlarged
from latelearn.core.compiled import inlined
from latelearn.models.contract import Schema

CLIP = 5.0


class Scaler(NamedTuple):
    seen: F64
    mean: F64
    squares: F64  # sum of squared deviations (Welford)
    scale: F64  # 1 / deviation, or 0 while the slot is constant
    is_category: Bools


def new_scaler() -> Scaler:
    return Scaler(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, np.bool_))


def fitted(scaler: Scaler, schema: Schema) -> Scaler:
    """`scaler` with room for every slot of the schema."""
    width = len(schema.columns)
    if width > len(scaler.seen):
        scaler = Scaler(*(enlarged(array, capacity(width)) for array in scaler))
    scaler.is_category[:width] = schema.is_category[:width]
    return scaler


@inlined
def observe(scaler: Scaler, slot: int, value: float) -> None:
    count = scaler.seen[slot] + 1.0
    before = value - scaler.mean[slot]
    mean = scaler.mean[slot] + before / count
    squares = scaler.squares[slot] + before * (value - mean)
    scaler.seen[slot] = count
    scaler.mean[slot] = mean
    scaler.squares[slot] = squares
    scaler.scale[slot] = math.sqrt(count / squares) if squares > 1e-280 else 0.0


@inlined
def scaled(scaler: Scaler, slot: int, value: float) -> float:
    """The value in deviations from the mean, clipped. A category is 1, and an unseen slot 0."""
    if scaler.is_category[slot]:
        return 1.0 if scaler.seen[slot] > 0 else 0.0
    deviations: float = (value - scaler.mean[slot]) * scaler.scale[slot]
    return min(CLIP, max(-CLIP, deviations))
