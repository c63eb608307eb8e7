"""Sixteen float32 numbers that kernels treat as one.

numba vectorises only long loops, and ours are short: a few dozen units, learners or
thresholds. A `Lanes` value is an LLVM vector, which becomes whatever SIMD the machine has.
Arithmetic is lane by lane, and a plain number stands for itself in every lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from latelearn.jit.arrays import F32
from latelearn.jit.compiled import inlined

WIDTH = 16
NUMBERS = np.arange(WIDTH, dtype=np.float32)  # of the lanes


def filled_up(size: int) -> int:
    """To whole `Lanes`."""
    return int(size + -size % WIDTH)


def zeros(*shape: int) -> F32:
    """An array that begins on a cache line, so that no `Lanes` of it straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + WIDTH, np.float32)
    return room[-room.ctypes.data // room.itemsize % WIDTH :][:size].reshape(shape)


def enlarged(array: F32, *shape: int, fill: float = 0) -> F32:
    """Like `arrays.enlarged`, but the result begins on a cache line."""
    size = (*map(max, array.shape, shape), *array.shape[len(shape) :])
    if size == array.shape and array.ctypes.data % (WIDTH * array.itemsize) == 0:
        return array
    bigger = zeros(*size)
    if fill:
        bigger[...] = fill
    bigger[tuple(map(slice, array.shape))] = array
    return bigger


class Lanes(Protocol):
    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSED = ("contract",)  # a product and a sum may become one instruction; nothing is reordered


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_vector(context, builder, *pair) for pair in pairs))

    return lower


def _define_operator(name: str, instruction: str) -> None:
    def typer(context: Any) -> Any:
        return lambda left, right: _LANES if left == _LANES else None

    lower = _lowered(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(typer)
        for right in (_LanesType, types.Number, types.Boolean):
            lower_builtin(function, _LanesType, right)(lower)


for _pair in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_pair)


def _unary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, a: (result(a), _lowered(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_LANES(a, b), _lowered(emit)))


def _choice(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, a, b), then, otherwise)

    return intrinsic(lambda _, a, b, c, d: (_LANES(a, b, c, d), _lowered(emit)))


def _lower_of(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _higher_of(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _common_bits(builder: Any, a: Any, b: Any) -> Any:
    both = builder.and_(builder.bitcast(a, _INTS), builder.bitcast(b, _INTS))
    return builder.bitcast(both, _FLOATS)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        for half in (8, 4, 2, 1):
            partner = _INTS([lane ^ half for lane in range(WIDTH)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partner))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _unary(emit, types.float32)


def _square_root(builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
    return builder.call(root, [vector])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    parts = [(values[1], index_type)]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    array = context.make_array(array_type)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, _FLOATS.as_pointer())


def _is_packed(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _load(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return (_LANES(array, index), lower) if _is_packed(array) else None


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _vector(context, builder, values[2], value)
        builder.store(vector, _address(context, builder, signature, values), align=4)

    return (types.void(array, index, value), lower) if _is_packed(array) else None


_Index = int | tuple[int, ...]
_Value = Lanes | float
_Binary = Callable[[Lanes, _Value], Lanes]
_Choice = Callable[[_Value, _Value, _Value, _Value], Lanes]

# The sixteen numbers that begin at an index. Axes that the index leaves out are at 0.
load = cast(Callable[[F32, _Index], Lanes], intrinsic(_load))
store = cast(Callable[[F32, _Index, _Value], None], intrinsic(_store))
spread = cast(Callable[[float], Lanes], _unary(lambda builder, vector: vector))
sqrt = cast(Callable[[Lanes], Lanes], _unary(_square_root))
total = cast(Callable[[Lanes], float], _reduction(lambda builder, a, b: builder.fadd(a, b)))
least = cast(Callable[[Lanes], float], _reduction(_lower_of))
most = cast(Callable[[Lanes], float], _reduction(_higher_of))
# (a, b, then, otherwise). A comparison with NaN fails.
if_less = cast(_Choice, _choice("<"))
if_equal = cast(_Choice, _choice("=="))
# (a, b). Where a is NaN, b.
minimum = cast(_Binary, _binary(_lower_of))
maximum = cast(_Binary, _binary(_higher_of))
common_bits = cast(_Binary, _binary(_common_bits))  # for lanes that hold words, not numbers
floor = cast(
    Callable[[Lanes], Lanes],
    _unary(lambda builder, vector: builder.sitofp(builder.fptosi(vector, _INTS), _FLOATS)),
)  # of numbers that are not negative
_as_bits = cast(
    Callable[[Lanes], Lanes],
    _unary(lambda builder, vector: builder.bitcast(builder.fptosi(vector, _INTS), _FLOATS)),
)


@inlined
def exp(x: Lanes) -> Lanes:
    """For x up to 0, to five digits. It stops falling at e⁻²⁰, far above the denormals."""
    exponent = maximum(x, -20.0) * 1.442695041 + 127.0  # as a float32 stores it
    whole = floor(exponent)
    part = exponent - whole
    rest = (((part * 0.01353418 + 0.05201146) * part + 0.24144275) * part + 0.69300383) * part
    return _as_bits(whole * 2.0**23) * (rest + 1.0000026)
