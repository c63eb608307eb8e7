"""Arrays that grow where they lie. Copying a million waiting rows would hold up the next ones."""

import math
from mmap import ACCESS_COPY, PAGESIZE, mmap

import numpy as np

from latelearn.jit.arrays import Array

# Addresses are set aside for this many times the size. They take no memory until they are written.
_GROWTH, _MOST_SPARE_BYTES = 64, 256 << 20


def lengthened(array: Array, length: int) -> Array:
    """`array`, padded with zeros to at least `length`. It may share memory with the result."""
    if length <= len(array):
        return array
    shape = (length, *array.shape[1:])
    size = math.prod(shape) * array.itemsize
    if isinstance(array.base, mmap) and len(array.base) >= size:
        return np.ndarray(shape, array.dtype, array.base)
    room = min(size * _GROWTH, size + max(size, _MOST_SPARE_BYTES))
    longer: Array = np.ndarray(shape, array.dtype, mmap(-1, room + PAGESIZE, access=ACCESS_COPY))
    longer[: len(array)] = array
    return longer
