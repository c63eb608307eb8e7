"""Packs a row's context while it waits, in a fifth of the room.

With more than two classes, or a part that does not say how to pack its places, a context is kept as
it is. A packed one has its serial, made negative, and then each place by its kind.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, I64, U8, enlarged
from latelearn.jit.compiled import inlined, inner, kernel, whole
from latelearn.models.panel.combiners.mixture import FRACTION
from latelearn.models.panel.part import SERIAL, Kept, Part

MOST_CLASSES = 2
_WORD = 4  # bytes
# A vote is kept as a root of its distance from 0 or 1, where precision matters most.
_LEVELS = 127
_FINE_LEVELS, _ABSENT = 65534, 65535


class Layout(NamedTuple):
    """The places of each kind, in the order in which they are packed."""

    numbers: I64
    counts: I64
    favourites: I64
    probabilities: I64
    by_token: I64
    words: int  # of a packed context before those by token, or 0 if none is packed
    width: int  # of a context that is not


def layout_of(parts: list[Part], width: int) -> Layout:
    kinds = [Kept.NOTHING, *(kind for part in parts for kind in part.context_kinds())]
    order = Kept.NUMBER, Kept.COUNT, Kept.FAVOURITE, Kept.PROBABILITY, Kept.BY_TOKEN
    numbers, counts, favourites, probabilities, by_token = (
        np.flatnonzero([kind is wanted for kind in kinds]) for wanted in order
    )
    size = len(counts) + len(favourites) + 2 * len(probabilities)
    words = 1 + len(numbers) + -(-size // _WORD) if len(kinds) == width else 0
    return Layout(numbers, counts, favourites, probabilities, by_token, words, width)


def width_for(layout: Layout, classes: int, tokens: int) -> int:
    if classes > MOST_CLASSES or not layout.words:
        return layout.width
    return layout.words + min(tokens, len(layout.by_token))


def unpacked(layout: Layout, stored: F32) -> F32:
    if not layout.words and (stored[:, SERIAL] < 0).any():
        raise ValueError("'context' is out of range")
    stored = np.require(enlarged(stored, 0, layout.words), np.float32, ["C", "W"])
    contexts = np.zeros((len(stored), layout.width), np.float32)
    _unpack_all(layout, stored, stored.view(np.uint8), contexts)
    return contexts


@kernel
def _unpack_all(layout: Layout, stored: F32, as_bytes: U8, contexts: F32) -> None:
    for row in range(len(stored)):
        unpack(layout, stored[row], as_bytes[row], contexts[row])


@inner
def pack(layout: Layout, context: F32, classes: int, stored: F32, as_bytes: U8) -> None:
    """`as_bytes` is a view of `stored`."""
    if classes > MOST_CLASSES or not layout.words:
        for place in range(layout.width):
            stored[place] = context[place]
        return
    stored[SERIAL] = -1 - context[SERIAL]
    for i, place in enumerate(layout.numbers):
        stored[1 + i] = context[place]
    at = _WORD * (1 + len(layout.numbers))
    for place in layout.counts:
        as_bytes[at] = whole(context[place])
        at += 1
    for place in layout.favourites:
        as_bytes[at] = _favourite_code(context[place])
        at += 1
    for place in layout.probabilities:
        code = _probability_code(context[place])
        as_bytes[at], as_bytes[at + 1] = code & 255, code >> 8
        at += 2
    at = _WORD * layout.words
    for i, place in enumerate(layout.by_token):
        if context[place]:
            code = whole(context[place]) << 8 | i + 1
            for byte in range(_WORD):
                as_bytes[at + byte] = code >> 8 * byte & 255
            at += _WORD


@inner
def unpack(layout: Layout, stored: F32, as_bytes: U8, context: F32) -> None:
    for place in range(layout.width):
        context[place] = 0
    if not stored[SERIAL] < 0:
        for place in range(min(layout.width, len(stored))):
            context[place] = stored[place]
        return
    context[SERIAL] = -1 - stored[SERIAL]
    for i, place in enumerate(layout.numbers):
        context[place] = stored[1 + i]
    at = _WORD * (1 + len(layout.numbers))
    for place in layout.counts:
        context[place] = as_bytes[at]
        at += 1
    for place in layout.favourites:
        context[place] = _FAVOURITES[as_bytes[at]]
        at += 1
    for place in layout.probabilities:
        code = whole(as_bytes[at]) | whole(as_bytes[at + 1]) << 8
        context[place] = np.nan if code == _ABSENT else (code / _FINE_LEVELS) ** 4
        at += 2
    for at in range(_WORD * layout.words, len(as_bytes), _WORD):
        if not 0 < as_bytes[at] <= len(layout.by_token):
            return
        code = whole(0)
        for byte in range(1, _WORD):
            code |= whole(as_bytes[at + byte]) << 8 * (byte - 1)
        context[layout.by_token[whole(as_bytes[at]) - 1]] = code


@inlined
def _favourite_code(note: float) -> int:
    """0 for no vote. From 1 to 255, the probability of the second class rises from 0 to 1."""
    if not note >= 1:
        return whole(0)
    is_second = note >= 2
    highest = (note - 1 - is_second) / FRACTION
    doubt = max(0.0, min(highest, 1 - highest))
    level = whole(math.sqrt(2 * doubt) * _LEVELS + 0.5)
    return 1 + (2 * _LEVELS - level if is_second == (highest >= 0.5) else level)


def _favourites() -> F32:
    """By code."""
    steps = np.arange(2 * _LEVELS + 1)
    highest = 1 - (np.minimum(steps, steps[::-1]) / _LEVELS) ** 2 / 2
    return np.append(0, highest * FRACTION + 1 + (steps > _LEVELS)).astype(np.float32)


_FAVOURITES = _favourites()


@inlined
def _probability_code(probability: float) -> int:
    if math.isnan(probability):
        return whole(_ABSENT)
    return whole(math.sqrt(math.sqrt(min(1.0, max(0.0, probability)))) * _FINE_LEVELS + 0.5)
