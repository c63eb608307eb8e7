"""Array types, and helpers for arrays that grow and are stored."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
U8 = NDArray[np.uint8]
U64 = NDArray[np.uint64]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
State = dict[str, Array]
ANY_COUNT = 2**60
# What reading stored arrays raises if they have the wrong names, types, shapes or sizes.
MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, MemoryError)


def capacity(needed: int) -> int:
    """Room for `needed` items, in steps of at most a quarter.

    It depends on nothing else, so the shape of a state does not depend on batch boundaries.
    """
    step = max(8, 1 << max(0, needed.bit_length() - 3))
    return max(1, -(-needed // step)) * step


def enlarged(array: Array, *shape: int, fill: float = 0) -> Array:
    """`array`, padded with `fill` until its leading axes are at least `shape`."""
    if all(map(operator.ge, array.shape, shape)):
        return array
    size = (*map(max, array.shape, shape), *array.shape[len(shape) :])
    bigger = np.full(size, fill, array.dtype) if fill else np.zeros(size, array.dtype)
    bigger[tuple(map(slice, array.shape))] = array
    return bigger


def prefixed(prefix: str, state: Mapping[str, Array]) -> State:
    return {f"{prefix}.{name}": array for name, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> State:
    """The inverse of `prefixed`."""
    lead = f"{prefix}."
    return {name.removeprefix(lead): a for name, a in state.items() if name.startswith(lead)}


def without(prefix: str, state: Mapping[str, Array]) -> State:
    return {name: array for name, array in state.items() if not name.startswith(f"{prefix}.")}


def by_name(arrays: Any) -> State:
    """The arrays of a named tuple and of those within it."""
    state: State = {}
    for name, value in zip(getattr(arrays, "_fields", ()), arrays, strict=True):
        state |= prefixed(name, by_name(value)) if isinstance(value, tuple) else {name: value}
    return state


def copied(arrays: Mapping[str, Array]) -> State:
    return {name: array.copy() for name, array in arrays.items()}


def fill(arrays: Mapping[str, Array], state: State) -> None:
    """Copy stored arrays into those of their names.

    Kernels check no index, so the check here stands between a wrong file and a crash.
    """
    for name, array in arrays.items():
        if (state[name].dtype, state[name].shape) != (array.dtype, array.shape):
            raise ValueError(f"{name!r} was made for other features, classes or options")
        array[...] = state[name]


def check_range(name: str, numbers: Any, stop: float, first: float = 0) -> None:
    """For stored numbers that a kernel will take as indices or counts. NaN is in no range."""
    if np.size(numbers) and not first <= np.min(numbers) <= np.max(numbers) < stop:
        raise ValueError(f"{name!r} is out of range")
