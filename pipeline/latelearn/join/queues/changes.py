"""What a checkpoint adds to the one before. It is in pieces, so that little of it is held twice."""

from typing import Any

import numpy as np

from latelearn.jit.arrays import State, section, without

# Some entries of one or more stores. In place of an array it may have anything with its `shape`
# and length that `np.asarray` makes it of.
Piece = dict[str, Any]
Changes = dict[int, list[Piece]]  # by generation


def opened(piece: Piece) -> State:
    return {name: np.asarray(array) for name, array in piece.items()}


def section_of(prefix: str, changes: Changes) -> Changes:
    return {
        generation: [own for piece in pieces if (own := section(prefix, piece))]
        for generation, pieces in changes.items()
    }


def take_section(prefix: str, changes: Changes) -> Changes:
    """Likewise, but `changes` loses it, so that whoever uses it up frees its memory."""
    taken = section_of(prefix, changes)
    for generation, pieces in changes.items():
        changes[generation] = [rest for piece in pieces if (rest := without(prefix, piece))]
    return taken
