"""Rows as a model reads them: sparse values by feature index, and tokens.

A token is a hash: see formats/hashes.py. A row has each token once, and those of one feature
together.
"""

from typing import NamedTuple

import numpy as np

from latelearn.formats.hashes import FEATURE_SHIFT, WORD_BIT
from latelearn.jit.arrays import F32, F64, I32, I64, U64
from latelearn.jit.compiled import inlined, whole


class Encoded(NamedTuple):
    """Rows as the features stage gives them. The fields are the `Table`'s."""

    start: I64
    indices: I32
    value: F64
    token_start: I64
    token: U64


class Table(NamedTuple):
    """Sparse rows. Row r holds entries `start[r]` to `start[r + 1]`, in order of their names."""

    start: I64
    indices: I32  # no index occurs twice in a row
    value: F64  # finite, within ±1e100; 1 for a category
    context: F32  # [row, Model.context_width]: 0 until PREDICT or OBSERVE write it, for LEARN
    probabilities: F32  # [row, at least the schema's classes]: starts at 0, written by PREDICT
    token_start: I64  # as `start`, for the tokens
    token: U64  # hashes of the row's categories, ids and words
    # NaN until there is one. [row, 1]: the class decided on. In regression [row, 3]: the model's
    # estimate, then the ends of its interval.
    answer: F64


@inlined
def token_feature(token: np.uint64) -> int:
    return whole(token >> np.uint64(FEATURE_SHIFT))


@inlined
def is_word(token: np.uint64) -> bool:
    return bool(token & np.uint64(WORD_BIT))
