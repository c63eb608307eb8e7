"""Trends: how far a feature is from its recent level, as a further input."""

from typing import NamedTuple

import numpy as np

from latelearn.core.arrays import F32
from latelearn.core.compiled import inlined
from latelearn.models.scaling import CLIP

TRENDS = 16  # the leading lanes whose trend is an input
LEVEL_RATE = 0.04
SPREAD_RATE = 0.002
LEAST_SPREAD = 0.01
GATE_SLOPE = 10.0  # a trend counts in full once its level explains a tenth of the lane's extent


class Trend(NamedTuple):
    level: F32  # the fading mean of each lane
    spread: F32  # and its mean distance from that
    extent: F32  # and from 0, which is its mean over all time


def new_trend() -> Trend:
    return Trend(np.zeros(TRENDS, np.float32), *np.ones((2, TRENDS), np.float32))


@inlined
def write_trends(trend: Trend, sketch: F32, memo: F32) -> None:
    """How far each lane is from its recent level, in units of how far it usually is.

    In a lane whose rows are independent this would only repeat the feature, so there it is 0.
    """
    for lane in range(TRENDS):
        change = (sketch[lane] - trend.level[lane]) / trend.spread[lane]
        explained = np.float32(1) - trend.spread[lane] / trend.extent[lane]
        gate = _between(np.float32(GATE_SLOPE) * explained, 0.0, 1.0)
        memo[lane] = gate * _between(change, -CLIP, CLIP)


@inlined
def _between(value: np.float32, low: float, high: float) -> np.float32:
    return min(np.float32(high), max(np.float32(low), value))


@inlined
def follow_trends(trend: Trend, sketch: F32) -> None:
    for lane in range(TRENDS):
        change = sketch[lane] - trend.level[lane]
        level = trend.level[lane] + np.float32(LEVEL_RATE) * change
        trend.level[lane] = level if abs(level) > np.float32(1e-12) else 0  # no denormals
        trend.spread[lane] = _faded(trend.spread[lane], change)
        trend.extent[lane] = _faded(trend.extent[lane], sketch[lane])


@inlined
def _faded(spread: np.float32, distance: np.float32) -> np.float32:
    return max(
        spread + np.float32(SPREAD_RATE) * (abs(distance) - spread), np.float32(LEAST_SPREAD)
    )
