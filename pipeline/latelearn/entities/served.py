"""The values that a server gave a row, as bytes for the worker, which trains on them.

They are a checksum of the values' names, and then the inputs. A model's values are only ever added
to, so those of a server that is a checkpoint behind are the first of the worker's.
"""

from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

import msgspec
import numpy as np

from latelearn.entities.values import INPUT, EntityValues, Value
from latelearn.jit.arrays import F64

_NUMBER = np.dtype("<f8")
_CHECKSUM_BYTES = 4


def packed(values: EntityValues, row: int) -> bytes:
    return _checksum(values.values) + values.forms[row, :, INPUT].astype(_NUMBER).tobytes()


def unpacked(data: bytes | None, values: tuple[Value, ...]) -> F64 | None:
    """The inputs of the first values. None if they are another model's, or mean nothing."""
    count, rest = divmod(len(data or b"") - _CHECKSUM_BYTES, _NUMBER.itemsize)
    if not data or rest or not 0 <= count <= len(values):
        return None
    if not data.startswith(_checksum(values[:count])):
        return None
    return np.frombuffer(data, _NUMBER, offset=_CHECKSUM_BYTES)


def impose(values: EntityValues, served: Mapping[int, F64]) -> None:
    """`served` is by row."""
    for row, inputs in served.items():
        values.forms[row, : len(inputs), INPUT] = inputs


@lru_cache(16)
def _checksum(values: tuple[Value, ...]) -> bytes:
    return crc32(msgspec.json.encode(values)).to_bytes(_CHECKSUM_BYTES)
