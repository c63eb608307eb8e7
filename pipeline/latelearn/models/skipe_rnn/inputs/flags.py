"""Flags: features that are absent, or else nearly always have one value, such as 1.

Scaling takes that value to 0, which is also how absence reads. So a flag is raised by 1.
"""

from typing import NamedTuple

import numpy as np

from latelearn.jit.arrays import F32, F64, I64
from latelearn.jit.compiled import inlined

MISS = 3  # votes that another value takes from the usual one, where a repeat adds 1
ENOUGH_VOTES, MOST_VOTES = 24, 64


class Flags(NamedTuple):
    """By index."""

    seen: I64  # rows that had it
    usual: F64
    votes: I64
    offset: F32  # 1 for a flag


def new_flags() -> Flags:
    return Flags(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.float32))


@inlined
def observe_flag(flags: Flags, index: int, value: float, rows: int) -> None:
    """Take in a number of the row that follows `rows` others."""
    flags.seen[index] += 1
    if flags.seen[index] <= rows:
        votes = min(MOST_VOTES, flags.votes[index] + (1 if value == flags.usual[index] else -MISS))
        if votes <= 0:
            flags.usual[index], votes = value, 1
        flags.votes[index] = votes
        flags.offset[index] = flags.usual[index] != 0 and votes >= min(
            ENOUGH_VOTES, flags.seen[index]
        )
