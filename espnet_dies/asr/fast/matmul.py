"""Matrix products inside kernels.

A recurrent step multiplies a few rows by the same weights every few microseconds. A BLAS call
would spend longer repacking those weights than multiplying, so they are packed once per batch.
"""

from typing import Any

import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from torch.nn.functional import pad

from espnet_dies.asr.fast.simd import (
    FAST_BFLOAT16,
    FLOATS,
    I32,
    LANES,
    WIDE,
    WORDS,
    Array,
    array,
    call,
    kernel,
    round_up,
    splat,
)

PANEL = 2 * LANES


def pack(weight: torch.Tensor) -> Array:
    """A (K, N) matrix as panels of columns; in bfloat16, rows interleave in pairs."""
    depth, width = weight.shape
    group = 2 if weight.dtype == torch.bfloat16 else 1
    padded = pad(weight.detach(), (0, round_up(width, PANEL) - width))
    panels = padded.reshape(depth // group, group, -1, PANEL).permute(2, 0, 3, 1)
    return array(panels.contiguous().flatten(2))


def _multiply_add(builder: Any, a: Any, b: Any, total: Any, bfloat16: bool) -> Any:
    """`total + a * b` for words that hold one float32 or a pair of bfloat16."""
    if bfloat16 and FAST_BFLOAT16:
        return _dot_pairs(builder, total, a, b)
    pairs = [(a, b)]
    if bfloat16:
        shift, mask = WORDS([16] * LANES), WORDS([-0x10000] * LANES)
        pairs = [
            (builder.shl(a, shift), builder.shl(b, shift)),
            (builder.and_(a, mask), builder.and_(b, mask)),
        ]
    for pair in pairs:
        factors = (builder.bitcast(word, FLOATS) for word in pair)
        total = call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, *factors, total)
    return total


class _BFloat(ir.HalfType):
    """LLVM's `bfloat`, which llvmlite does not name."""

    def __new__(cls) -> "_BFloat":
        return object.__new__(cls)

    def __str__(self) -> str:
        return "bfloat"


def _dot_pairs(builder: Any, total: Any, a: Any, b: Any) -> Any:
    pairs = (builder.bitcast(word, ir.VectorType(_BFloat(), 2 * LANES)) for word in (a, b))
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, *pairs)


def _tile(rows: int, vectors: int) -> Any:
    """One block of the product, with its sums held in registers."""

    @intrinsic
    def tile(_: Any, c: Any, a: Any, b: Any, row: Any, column: Any, keep: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            out, left, right = (
                context.make_array(kind)(context, builder, value)
                for kind, value in zip((c, a, b), arguments, strict=False)
            )
            top, start, accumulate = arguments[3:]
            index = top.type
            c_strides, a_strides, b_strides = (
                cgutils.unpack_tuple(builder, matrix.strides) for matrix in (out, left, right)
            )
            bfloat16 = a.dtype != types.float32
            depth = cgutils.unpack_tuple(builder, left.shape)[1]
            if bfloat16:
                depth, a_strides[1] = builder.lshr(depth, index(1)), index(4)

            def at(matrix: Any, kind: Any, *terms: tuple[Any, Any]) -> Any:
                pointer = builder.bitcast(matrix.data, cgutils.voidptr_t)
                for count, stride in terms:
                    pointer = builder.gep(pointer, [builder.mul(count, stride)])
                return builder.bitcast(pointer, kind.as_pointer())

            first = (start, index(4))
            panel = (builder.udiv(start, index(PANEL)), b_strides[0]) if b.ndim == 3 else first
            lines = [builder.add(top, index(r)) for r in range(rows)]
            shifts = [(index(v), index(4 * LANES)) for v in range(vectors)]
            targets = [
                at(out, FLOATS, (line, c_strides[0]), first, shift)
                for line in lines
                for shift in shifts
            ]
            sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in targets]
            with builder.if_then(accumulate):
                for target, partial in zip(targets, sums, strict=True):
                    builder.store(builder.load(target, align=4), partial)
            with cgutils.for_range(builder, depth) as loop:
                k = loop.index
                weights = [
                    builder.load(at(right, WORDS, panel, (k, b_strides[-2]), shift), align=4)
                    for shift in shifts
                ]
                for r, line in enumerate(lines):
                    source = at(left, I32, (line, a_strides[0]), (k, a_strides[1]))
                    x = splat(builder, builder.load(source, align=2))
                    for weight, partial in zip(weights, sums[r * vectors :], strict=False):
                        value = _multiply_add(builder, x, weight, builder.load(partial), bfloat16)
                        builder.store(value, partial)
            for target, partial in zip(targets, sums, strict=True):
                builder.store(builder.load(partial), target, align=4)

        return types.void(c, a, b, types.intp, types.intp, types.boolean), generate

    return tile


# As many sums as the registers hold: 32 with AVX-512, 16 otherwise.
_TALL = 8 if WIDE else 6
_tall, _middle, _short, _single = (_tile(rows, 2) for rows in (_TALL, 4, 2, 1))
_narrow_tall, _narrow_single = _tile(_TALL, 1), _tile(1, 1)


@kernel
def matmul(c: Array, a: Array, b: Array, accumulate: bool) -> None:
    """`c = a @ b`, or `c += a @ b`.

    `c` is float32 and a whole number of vectors wide. `a` may have any strides. `b` is a matrix
    with contiguous rows or, as it must be for bfloat16, the result of `pack`.
    """
    height, width = len(a), c.shape[1]
    for column in range(0, width, PANEL):
        row = 0
        while row < height:
            left = height - row
            if width - column < PANEL:
                if left >= _TALL:
                    _narrow_tall(c, a, b, row, column, accumulate)
                    row += _TALL
                else:
                    _narrow_single(c, a, b, row, column, accumulate)
                    row += 1
            elif left >= _TALL:
                _tall(c, a, b, row, column, accumulate)
                row += _TALL
            elif left >= 4:
                _middle(c, a, b, row, column, accumulate)
                row += 4
            elif left >= 2:
                _short(c, a, b, row, column, accumulate)
                row += 2
            else:
                _single(c, a, b, row, column, accumulate)
                row += 1
