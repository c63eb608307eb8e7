"""Eight float32 lanes as one value in a kernel, with arithmetic among them and with scalars.

A layer has only some fifty units. At that length the compiler's own vectorised loops spend much of
their time on overlap checks and remainders. LLVM maps these lanes to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

STEP = 8
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), STEP)
_INDICES = ir.VectorType(ir.IntType(32), STEP)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _FLOATS.as_pointer())


def _is_vector(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 1, "C")


@_intrinsic
def load(_: Any, vector: Any, start: Any) -> Any:
    """`vector[start : start + STEP]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, vector, *args), align=4)

    return (_LANES(vector, types.intp), emit) if _is_vector(vector) else None


@_intrinsic
def store(_: Any, vector: Any, start: Any, lanes: Any) -> Any:
    """`vector[start : start + STEP] = lanes`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, vector, *args[:2]), align=4)

    return (types.void(vector, types.intp, _LANES), emit) if _is_vector(vector) else None


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _operand(kind: Any) -> Any:
    return _LANES if kind == _LANES else types.float32


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{STEP}f32")
    return builder.call(function, args, fastmath=("reassoc",))


@_intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _LANES(_LANES), lambda _, builder, __, args: _call(builder, "sqrt", _FLOATS, *args)


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), *args)

    return types.float32(_LANES), emit


@_intrinsic
def where_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        positive = builder.fcmp_ordered(">", args[0], _FLOATS(None))
        return builder.select(positive, _spread(builder, args[1]), _spread(builder, args[2]))

    return _LANES(_LANES, _operand(then), _operand(otherwise)), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (_spread(builder, arg) for arg in args)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    type_callable(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in (_LANES, _LANES), (_LANES, types.float32), (types.float32, _LANES):
        lower_builtin(operation, *kinds)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
