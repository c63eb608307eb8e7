"""The label mapping unit (eq. 1): the labelled row nearest to a row's reconstruction lends a label.

The paper searches all labelled rows. This keeps the latest, so that memory and time are bounded.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, I32
from latelearn.jit.compiled import inlined, inner
from latelearn.models.skipe_rnn.inputs.reading import LANES

MEMORY = 512  # a power of two, so that a place fits in the low bits of a distance
CODE = 16
STEP = 0.1


class Autoencoder(NamedTuple):
    encoder: F32  # [lane, code unit]
    code_bias: F32
    decoder: F32  # [lane, code unit]
    output_bias: F32


class Memory(NamedTuple):
    """A ring: labelled row number n is at place n % MEMORY."""

    sketch: F32  # [lane, place]
    label: I32


class Coding(NamedTuple):
    """Scratch space."""

    code: F32
    code_error: F32
    rebuilt: F32
    distance: F32  # by place


def new_autoencoder(seed: int) -> Autoencoder:
    """It starts near the identity on the leading lanes, so that it maps well from the first row."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (LANES, CODE))
    encoder = (np.eye(LANES, CODE) + 0.05 * noise).astype(np.float32)
    return Autoencoder(
        encoder, np.zeros(CODE, np.float32), 4 * encoder, np.zeros(LANES, np.float32)
    )


def new_memory() -> Memory:
    return Memory(np.zeros((LANES, MEMORY), np.float32), np.zeros(MEMORY, np.int32))


def new_coding() -> Coding:
    return Coding(*(np.zeros(size, np.float32) for size in (CODE, CODE, LANES, MEMORY)))


@inlined
def rebuild(coder: Autoencoder, sketch: F32, lanes: int, work: Coding) -> None:
    """The code is a sigmoid less a half, which only moves the output's bias."""
    code = work.code
    for unit in range(CODE):
        code[unit] = coder.code_bias[unit]
    for lane in range(lanes):
        value = sketch[lane]
        for unit in range(len(code)):
            code[unit] += value * coder.encoder[lane, unit]
    for unit in range(CODE):
        code[unit] = np.float32(1) / (np.float32(1) + math.exp(-code[unit])) - np.float32(0.5)
    for lane in range(lanes):
        total = coder.output_bias[lane]
        for unit in range(CODE):
            total += coder.decoder[lane, unit] * code[unit]
        work.rebuilt[lane] = total


@inlined
def train_autoencoder(coder: Autoencoder, sketch: F32, lanes: int, work: Coding) -> None:
    """One step on the loss |rebuilt − sketch|² / 2D, after `rebuild`."""
    code, back = work.code, work.code_error
    for unit in range(CODE):
        back[unit] = 0
    step = np.float32(STEP / max(lanes, 8))
    for lane in range(lanes):
        error = step * (work.rebuilt[lane] - sketch[lane])
        coder.output_bias[lane] -= error
        for unit in range(len(code)):
            back[unit] += error * coder.decoder[lane, unit]
            coder.decoder[lane, unit] -= error * code[unit]
    for unit in range(CODE):
        back[unit] *= np.float32(0.25) - code[unit] * code[unit]
        coder.code_bias[unit] -= back[unit]
    for lane in range(lanes):
        value = sketch[lane]
        for unit in range(len(code)):
            coder.encoder[lane, unit] -= value * back[unit]


@inner
def nearest(rows: F32, count: int, query: F32, lanes: int, distance: F32) -> int:
    """Eq. 1: which of the first `count` columns of `rows` is nearest to `query`."""
    for place in range(count):
        distance[place] = 0
    for group in range((lanes + 3) // 4):  # four lanes a pass; unused lanes are 0 on both sides
        a, b, c, d = rows[4 * group], rows[4 * group + 1], rows[4 * group + 2], rows[4 * group + 3]
        p, q = query[4 * group], query[4 * group + 1]
        r, s = query[4 * group + 2], query[4 * group + 3]
        for place in range(count):
            near = (a[place] - p) ** 2 + (b[place] - q) ** 2
            distance[place] += near + (c[place] - r) ** 2 + (d[place] - s) ** 2
    # Positive floats sort as their bits do, and a minimum of integers vectorises.
    best = np.int32(2**31 - 1)
    for place in range(count):
        bits = np.float32(distance[place]).view(np.int32)
        best = min(best, np.int32(bits & -MEMORY | place))
    return int(best) & (MEMORY - 1)


@inlined
def remember(memory: Memory, number: int, sketch: F32, lanes: int, label: int) -> None:
    place = number & (MEMORY - 1)
    memory.label[place] = label
    for lane in range(lanes):
        memory.sketch[lane, place] = sketch[lane]
