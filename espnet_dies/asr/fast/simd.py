"""A vector of floats for numba kernels.

Numba vectorises only simple loops. `Vector` lets a kernel say what it wants on any CPU: LLVM maps
it to AVX-512, AVX2 or NEON. NumPy has no bfloat16, so such arrays arrive as their int16 bits.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

type Array = np.ndarray[Any, Any]

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
WIDE = "+avx512f" in _FEATURES
FAST_BFLOAT16 = WIDE and "+avx512bf16" in _FEATURES
LANES = 16 if WIDE else 8

I32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(I32, LANES)
HALVES = ir.VectorType(ir.IntType(16), LANES)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile once per machine; kernels take sizes as data, so no architecture recompiles."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def array(tensor: torch.Tensor) -> Array:
    """The tensor's own memory, as a kernel takes it."""
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def round_up(size: int, step: int = LANES) -> int:
    return -(-size // step) * step


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


VECTOR = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def splat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, I32(0)), empty, WORDS(None))


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **options)


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == VECTOR:
        return value
    return splat(builder, context.cast(builder, value, kind, types.float32))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, element: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    index = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kind, matrix, index)
    return builder.bitcast(pointer, element.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`, widened if bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if matrix.dtype == types.float32:
            return builder.load(_address(context, builder, signature, arguments, FLOATS), align=4)
        bits = builder.load(_address(context, builder, signature, arguments, HALVES), align=2)
        return builder.bitcast(builder.shl(builder.zext(bits, WORDS), WORDS([16] * LANES)), FLOATS)

    return VECTOR(matrix, row, column), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`matrix[row, column : column + LANES] = value`, rounded if bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        bits = arguments[3]
        if matrix.dtype != types.float32:
            rounded = builder.add(builder.bitcast(bits, WORDS), WORDS([0x8000] * LANES))
            bits = builder.trunc(builder.lshr(rounded, WORDS([16] * LANES)), HALVES)
        builder.store(bits, _address(context, builder, signature, arguments, bits.type), align=2)

    return types.void(matrix, row, column, value), generate


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, value, arguments[0])

    return VECTOR(value), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(0)
        return call(builder, name, zero.type, zero, arguments[0], fastmath=("reassoc",))

    return types.float32(value), generate


@intrinsic
def _clamp(_: Any, value: Any, limit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, high = arguments[0], _as_vector(context, builder, limit, arguments[1])
        low = builder.fneg(high)
        x = builder.select(builder.fcmp_ordered(">", x, high), high, x)
        return builder.select(builder.fcmp_ordered("<", x, low), low, x)

    return VECTOR(value, limit), generate


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            a = _as_vector(context, builder, left, arguments[0])
            b = _as_vector(context, builder, right, arguments[1])
            return getattr(builder, instruction)(a, b, flags=("contract",))

        return VECTOR(left, right), generate

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if VECTOR in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@numba.njit(forceinline=True)
def tanh(x: Any) -> Any:
    """The 13/6 rational approximation that Eigen uses, good to a few units in the last place."""
    x = _clamp(x, 7.90531110763549805)
    s = x * x
    p = s * -2.76076847742355e-16 + 2.00018790482477e-13
    p = (p * s - 8.60467152213735e-11) * s + 5.12229709037114e-08
    p = (p * s + 1.48572235717979e-05) * s + 6.37261928875436e-04
    q = (s * 1.19825839466702e-06 + 1.18534705686654e-04) * s + 2.26843463243900e-03
    return x * (p * s + 4.89352455891786e-03) / (q * s + 4.89352518554385e-03)


@numba.njit(forceinline=True)
def sigmoid(x: Any) -> Any:
    return tanh(x * 0.5) * 0.5 + 0.5
