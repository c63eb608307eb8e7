"""Trends: how far a feature is from its recent level, as a further input.

A trend must wait in its row's context until the label comes, so only a few features can have one.
Each row also carries the trends of a sample of the others, by which `trend_choice` chooses them.

The statistics are indexed as the network's inputs are. Their first places, before the indices, are
for the sketch's leading lanes, which a trend may also follow.
"""

from typing import NamedTuple

import numpy as np

from latelearn.features.scaling import CLIP
from latelearn.jit.arrays import F32, I64, enlarged
from latelearn.jit.compiled import inlined
from latelearn.models.skipe_rnn.context import (
    COUNT_MASK,
    ROWS_THEN,
    SAMPLE,
    SAMPLED_INDEX,
    SAMPLES,
    TRENDS,
)

LEVEL_RATE = 0.04
SPREAD_RATE = 0.002
LEAST_SPREAD = 0.01
GATE_SLOPE = 10.0  # a trend counts in full once its level explains a tenth of the extent
COUNT, SUM, SQUARES = range(3)


class Trend(NamedTuple):
    source: I64  # by trend: the input that it is of
    since: I64  # and the count of rows when that was chosen
    level: F32  # by input: its fading mean
    spread: F32  # and its mean distance from that
    extent: F32  # and from 0, which is its mean over all time
    sampled: F32  # [index, class, statistic] of its trend in labelled rows


def new_trend() -> Trend:
    empty, sampled = np.zeros(0, np.float32), np.zeros((0, 0, 3), np.float32)
    return Trend(
        TRENDS + np.arange(TRENDS), np.zeros(TRENDS, np.int64), empty, empty, empty, sampled
    )


def resized(trend: Trend, inputs: int, indices: int, classes: int) -> Trend:
    return trend._replace(
        level=enlarged(trend.level, inputs),
        spread=enlarged(trend.spread, inputs, fill=1),
        extent=enlarged(trend.extent, inputs, fill=1),
        sampled=enlarged(trend.sampled, indices, classes),
    )


def first_sample(rows: int, width: int) -> int:
    """An index by a hash of the row's number, which keeps step with no cycle in the rows."""
    return (((rows & COUNT_MASK) * 2654435761) >> 16) % width


_first_sample = inlined(first_sample)


@inlined
def write_trends(trend: Trend, sketch: F32, x: F32, rows: int, width: int, context: F32) -> None:
    for i in range(TRENDS):
        x[i] = sketch[i]
    for i in range(TRENDS):
        context[i] = _trend(trend, x, trend.source[i])
    if width > TRENDS:
        first = _first_sample(rows, width)
        context[SAMPLED_INDEX] = first + 1
        for i in range(SAMPLES):
            context[SAMPLE + i] = _trend(trend, x, TRENDS + (first + i) % width)


@inlined
def _trend(trend: Trend, x: F32, i: int) -> np.float32:
    """In units of its usual size. It is 0 if rows are independent: it would repeat the feature."""
    change = (x[i] - trend.level[i]) / trend.spread[i]
    explained = np.float32(1) - trend.spread[i] / trend.extent[i]
    return _between(np.float32(GATE_SLOPE) * explained, 0.0, 1.0) * _between(change, -CLIP, CLIP)


@inlined
def _between(value: np.float32, low: float, high: float) -> np.float32:
    return min(np.float32(high), max(np.float32(low), value))


@inlined
def read_trends(trend: Trend, context: F32, rows: int, x: F32) -> None:
    """Put the row's trends into `x`, but for those that have gone to another feature since."""
    then = rows - ((rows - int(context[ROWS_THEN])) & COUNT_MASK)
    for i in range(TRENDS):
        x[i] = context[i] if then >= trend.since[i] else 0


@inlined
def follow_trends(trend: Trend, sketch: F32, x: F32, inputs: int) -> None:
    for i in range(TRENDS):
        x[i] = sketch[i]
    for i in range(inputs):
        change = x[i] - trend.level[i]
        level = trend.level[i] + np.float32(LEVEL_RATE) * change
        trend.level[i] = level if abs(level) > np.float32(1e-12) else np.float32(0)  # no denormals
        trend.spread[i] = _faded(trend.spread[i], change)
        trend.extent[i] = _faded(trend.extent[i], x[i])


@inlined
def _faded(spread: np.float32, distance: np.float32) -> np.float32:
    return max(
        spread + np.float32(SPREAD_RATE) * (abs(distance) - spread), np.float32(LEAST_SPREAD)
    )


@inlined
def note_samples(trend: Trend, context: F32, label: int, width: int) -> None:
    for i in range(SAMPLES if context[SAMPLED_INDEX] and width > TRENDS else 0):
        index, value = (int(context[SAMPLED_INDEX]) - 1 + i) % width, context[SAMPLE + i]
        trend.sampled[index, label, COUNT] += 1
        trend.sampled[index, label, SUM] += value
        trend.sampled[index, label, SQUARES] += value * value
