"""Asks for memory ahead of its use, so that a kernel need not wait for one item after another."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from latelearn.jit.arrays import Array

_WORD = ir.IntType(32)
_READ, _KEEP, _DATA = _WORD(0), _WORD(3), _WORD(1)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        own = context.make_array(array)(context, builder, values[0])
        place = context.cast(builder, values[1], index, types.intp)
        offset = builder.mul(place, builder.extract_value(own.strides, 0))
        address = cgutils.pointer_add(builder, own.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _READ, _KEEP, _DATA])

    return types.void(array, index), lower


# The start of an array's item or row. It changes nothing, so the index may be out of range.
prefetch = cast(Callable[[Array, int], None], intrinsic(_prefetch))
