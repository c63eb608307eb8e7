"""Lets one kernel call others that are chosen at run time, each with arguments of its own.

Every callee is compiled and cached by itself, and only if it is used. Its arguments are laid out
in memory once, so Python hands over one array of addresses, however many arrays they stand for.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latelearn.jit.arrays import I64, by_name
from latelearn.jit.by_reference import Reference
from latelearn.jit.kernel_cache import Missing, NotCachedError

# A kernel that returns a bool, then its arguments after the first: integers and named tuples.
Call = tuple[Any, ...]
_MOST_ARGUMENTS = 6
_ADDRESSES: dict[tuple[Any, ...], int] = {}
_First = TypeVar("_First")


class _Packed(NamedTuple):
    argument: Any  # kept, since the words point into it
    words: I64
    address: int
    layout: tuple[Any, ...]  # says what its numba type would, which is slow to work out


class Linker:
    def __init__(self, first: object) -> None:
        """`first` is an example of the argument that every callee is given first."""
        self._first = first
        self._packed: dict[int, _Packed] = {}

    def link(self, calls: Sequence[Call]) -> I64:
        """A table with a row for each call. It is good until the next is made."""
        tuples = {id(each): each for call in calls for each in call if isinstance(each, tuple)}
        self._packed = {key: self._packed.get(key) or _packed(each) for key, each in tuples.items()}
        table = np.zeros((len(calls), 1 + _MOST_ARGUMENTS), np.int64)
        missing: list[Missing] = []
        for row, (kernel, *arguments) in zip(table, calls, strict=True):
            packed = [self._packed.get(id(each)) for each in arguments]
            key = kernel, *(each and each.layout for each in packed)
            if key not in _ADDRESSES:
                try:
                    _ADDRESSES[key] = _address(kernel, (self._first, *arguments))
                except NotCachedError as error:  # name them all, to be compiled side by side
                    missing += error.args
                    continue
            words = (p.address if p else a for p, a in zip(packed, arguments, strict=True))
            row[: 1 + len(arguments)] = _ADDRESSES[key], *words
        if missing:
            raise NotCachedError(*missing)
        return table


def caller(first: _First) -> Callable[[I64, _First], bool]:
    """For kernels: makes the call in a row of a linker's table, with `first` by reference."""
    first_type = _type_of(first)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address, *words = (
            builder.load(cgutils.gep_inbounds(builder, data, i)) for i in range(1 + _MOST_ARGUMENTS)
        )
        # Each argument is one word, and a callee that takes fewer never looks at the rest.
        kinds, convention = (first_type, *[types.int64] * len(words)), context.call_conv
        function_type = convention.get_function_type(types.boolean, kinds)
        function = builder.inttoptr(address, function_type.as_pointer())
        function.args = function_type.args
        status, result = convention.call_function(
            builder, function, types.boolean, kinds, (values[1], *words)
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    def call(_: Any, row: Any, given: Any) -> Any:
        return (types.boolean(row, given), lower) if given == first_type else None

    return intrinsic(call)  # type: ignore[no-any-return]


def _type_of(argument: Any) -> Any:
    return Reference(numba.typeof(argument)) if isinstance(argument, tuple) else types.int64


def _address(kernel: Any, arguments: tuple[Any, ...]) -> int:
    kernel.compile(signature := tuple(map(_type_of, arguments)))
    compiled = kernel.overloads[signature]
    if not isinstance(compiled.signature.return_type, types.Boolean):
        raise TypeError(f"{kernel.__name__} must return a bool")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _packed(argument: tuple[Any, ...]) -> _Packed:
    """A named tuple of arrays, as numba lays it out. The first two words of each are its owner."""
    arrays, words = by_name(argument).values(), list[int]()
    for array in arrays:
        words += 0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides
    layout = type(argument), *((a.dtype, a.ndim, a.flags.c_contiguous) for a in arrays)
    block = np.array(words, np.int64)
    return _Packed(argument, block, block.ctypes.data, layout)
