"""A change's larger arrays are compressed, and stay so in memory until they are used."""

import math

import numpy as np
import zstandard

from latelearn.jit.arrays import Array, State
from latelearn.join.queues.changes import Piece

_LEAST_BYTES = 4096
_FORM = ":form"  # ends the name of an empty array that has the type and, after a 0, the shape


class Compressed:
    def __init__(self, data: Array, form: Array) -> None:
        self._data, self.dtype, self.shape = data, form.dtype, form.shape[1:]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        planes = np.empty((self.dtype.itemsize, math.prod(self.shape)), np.uint8)
        try:
            reader = zstandard.ZstdDecompressor().stream_reader(self._data.data)
            if reader.readinto(planes.data) != planes.size:
                raise ValueError("a compressed array is cut short")
        except zstandard.ZstdError as error:
            raise ValueError(f"a compressed array is unreadable: {error}") from None
        return np.stack(list(planes), axis=1).view(self.dtype).reshape(self.shape)


def compress(arrays: State) -> State:
    """The numbers' first bytes go together, then their second ones: those are more alike."""
    stored, compressor = dict(arrays), zstandard.ZstdCompressor(level=1)
    for name, array in arrays.items():
        if array.nbytes >= _LEAST_BYTES:
            planes = array.reshape(-1, 1).view(np.uint8).T.copy()
            stored[name] = np.frombuffer(compressor.compress(planes.data), np.uint8)
            stored[name + _FORM] = np.zeros((0, *array.shape), array.dtype)
    return stored


def as_piece(stored: State) -> Piece:
    """The inverse, which puts off the work."""
    return {
        name: Compressed(array, stored[name + _FORM]) if name + _FORM in stored else array
        for name, array in stored.items()
        if not name.endswith(_FORM)
    }
