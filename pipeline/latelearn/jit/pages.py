"""Arrays that grow where they lie, and whose pages take memory only while they hold something.

Copying a million waiting rows would hold up the next ones, and take twice the memory.
"""

import ctypes
import math
import mmap
import sys
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from latelearn.jit.arrays import Array

PIECE_BYTES = 2 << 20  # what is copied at a time
# Addresses are set aside for this many times the size. They take no memory until they are written.
_GROWTH, _MOST_SPARE_BYTES = 64, 256 << 20
_SECONDS_BETWEEN_TRIMS = 0.05
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_T = TypeVar("_T")


def lengthened(array: Array, length: int) -> Array:
    """`array`, padded with zeros to at least `length`. Only the result may be used afterwards."""
    if length <= len(array):
        return array
    shape = (length, *array.shape[1:])
    if isinstance(array.base, mmap.mmap) and len(array.base) >= math.prod(shape) * array.itemsize:
        return np.ndarray(shape, array.dtype, array.base)
    return moved(array, shape)


def moved(array: Array, shape: tuple[int, ...]) -> Array:
    """Likewise to a shape that may also be wider, and always in new pages."""
    size = math.prod(shape) * array.itemsize
    room = min(size * _GROWTH, size + max(size, _MOST_SPARE_BYTES)) + mmap.PAGESIZE
    larger: Array = np.ndarray(shape, array.dtype, mmap.mmap(-1, room, access=mmap.ACCESS_COPY))
    for piece in slices(len(array), array.nbytes):
        assign(larger, (piece, *map(slice, array.shape[1:])), array[piece])
        release(array, 0, piece.stop)
    return larger


def reshaped(array: Array, *shape: int) -> Array:
    """Its first items, in a view whose pages can still be released."""
    pages = array.base if isinstance(array.base, mmap.mmap) else array.data
    return np.ndarray(shape, array.dtype, pages)


def slices(rows: int, size: int) -> list[slice]:
    """Cuts so many rows, of `size` bytes in all, into pieces. There is always one."""
    step = max(1, rows * PIECE_BYTES // max(1, size))
    return [slice(first, min(first + step, rows)) for first in range(0, max(1, rows), step)]


def assign(array: Array, where: Any, values: Array) -> None:
    """Zeros are not written over zeros, which would take pages."""
    if not (_is_blank(values) and _is_blank(array[where])):
        array[where] = values


def release(array: Array, first: int, stop: int) -> None:
    """These rows will not be read before they are written again."""
    if isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        page, row = mmap.PAGESIZE, array[:1].nbytes
        begin, end = -(-first * row // page) * page, stop * row // page * page
        if begin < end:
            array.base.madvise(mmap.MADV_DONTNEED, begin, end - begin)


def drained(items: list[_T]) -> Iterator[_T]:
    """Takes them out in order. glibc keeps what is freed, unless it is told to give it back."""
    trimmed_at = time.monotonic()
    while items:
        yield items.pop(0)
        if time.monotonic() - trimmed_at > _SECONDS_BETWEEN_TRIMS:
            trim()
            trimmed_at = time.monotonic()


def trim() -> None:
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)


def _is_blank(array: Array) -> bool:
    return not np.ascontiguousarray(array).reshape(-1).view(np.uint8).max(initial=0)
