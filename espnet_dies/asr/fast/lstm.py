"""An LSTM layer over packed rows. Kernels run the steps; torch takes the gradients' products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from espnet_dies.asr.fast.matmul import matmul, pack
from espnet_dies.asr.fast.simd import (
    LANES,
    Array,
    array,
    kernel,
    load,
    round_up,
    sigmoid,
    store,
    tanh,
)


def compute_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


def pad_to(tensor: torch.Tensor, *shape: int) -> torch.Tensor:
    """Zeros added to the last axes, up to `shape`."""
    gaps = [size - have for size, have in zip(shape[::-1], tensor.shape[::-1], strict=False)]
    return pad(tensor, [n for gap in gaps for n in (0, gap)]) if any(gaps) else tensor


def pad_gates(weight: torch.Tensor, width: int) -> torch.Tensor:
    """Each of the four gates widened to whole vectors. The added units stay at zero."""
    units = len(weight) // 4
    return pad_to(weight.reshape(4, units, -1), round_up(units), width).flatten(0, 1)


@kernel
def cell_forward(gates: Array, sums: Array, bias: Array, c: Array, h: Array, old_c: Array) -> None:
    """One step, from the weighted `sums`. Fills `gates` with the four activations."""
    units = c.shape[1]
    for row in range(len(gates)):
        for j in range(0, units, LANES):
            k, m, n = j + units, j + 2 * units, j + 3 * units
            i = sigmoid(load(sums, row, j) + load(bias, 0, j))
            f = sigmoid(load(sums, row, k) + load(bias, 0, k))
            g = tanh(load(sums, row, m) + load(bias, 0, m))
            o = sigmoid(load(sums, row, n) + load(bias, 0, n))
            before = load(c, row, j)
            after = f * before + i * g
            store(gates, row, j, i)
            store(gates, row, k, f)
            store(gates, row, m, g)
            store(gates, row, n, o)
            store(old_c, row, j, before)
            store(c, row, j, after)
            store(h, row, j, o * tanh(after))


@kernel
def cell_backward(
    gates: Array, old_c: Array, d_out: Array, d_h: Array, d_c: Array, d_bias: Array
) -> None:
    """One step back. `gates` comes in as the activations and leaves as their inputs' gradient."""
    units = d_c.shape[1]
    for row in range(len(gates)):
        for j in range(0, units, LANES):
            k, m, n = j + units, j + 2 * units, j + 3 * units
            i, f = load(gates, row, j), load(gates, row, k)
            g, o = load(gates, row, m), load(gates, row, n)
            before = load(old_c, row, j)
            squashed = tanh(f * before + i * g)
            dh = load(d_out, row, j) + load(d_h, row, j)
            dc = load(d_c, row, j) + dh * o * (1 - squashed * squashed)
            store(d_c, row, j, dc * f)
            _emit(gates, d_bias, row, j, dc * g * i * (1 - i))
            _emit(gates, d_bias, row, k, dc * before * f * (1 - f))
            _emit(gates, d_bias, row, m, dc * i * (1 - g * g))
            _emit(gates, d_bias, row, n, dh * squashed * o * (1 - o))


@kernel
def _emit(gates: Array, d_bias: Array, row: int, column: int, gradient: Any) -> None:
    store(gates, row, column, gradient)
    store(d_bias, 0, column, load(d_bias, 0, column) + gradient)


@kernel
def copy(target: Array, source: Array) -> None:
    """Fill `target` from the first rows of `source`, converting between the two float types."""
    for row in range(len(target)):
        for j in range(0, target.shape[1], LANES):
            store(target, row, j, load(source, row, j))


@kernel
def _forward(
    offsets: Array,
    reverse: bool,
    w_in: Array,
    w_h: Array,
    bias: Array,
    remember: bool,
    x: Array,
    gates: Array,
    old_h: Array,
    old_c: Array,
    out: Array,
) -> None:
    """The input's product is taken here too, which spares it a round trip through memory."""
    batch, units, steps = offsets[1], out.shape[1], len(offsets) - 1
    h, c = np.zeros((batch, units), out.dtype), np.zeros((batch, units), np.float32)
    sums = np.empty((batch, 4 * units), np.float32)
    for step in range(steps):
        t = steps - 1 - step if reverse else step
        start, end = offsets[t], offsets[t + 1]
        kept = slice(start, end) if remember else slice(0, end - start)
        copy(old_h[kept], h)
        matmul(sums, x[start:end], w_in, False)
        matmul(sums, h[: end - start], w_h, True)
        cell_forward(gates[kept], sums, bias, c, h, old_c[kept])
        copy(out[start:end], h)


@kernel
def _backward(
    offsets: Array, reverse: bool, weight: Array, gates: Array, old_c: Array, d_out: Array
) -> Array:
    batch, units, steps = offsets[1], old_c.shape[1], len(offsets) - 1
    d_h, d_c = np.zeros((batch, units), np.float32), np.zeros((batch, units), np.float32)
    d_bias = np.zeros((1, 4 * units), np.float32)
    for step in range(steps):
        t = step if reverse else steps - 1 - step
        start, end = offsets[t], offsets[t + 1]
        cell_backward(gates[start:end], old_c[start:], d_out[start:], d_h, d_c, d_bias)
        matmul(d_h, gates[start:end], weight, False)
    return d_bias


class _Layer(torch.autograd.Function):
    """Takes (input weights, recurrent weights, bias) for each direction."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, offsets: Array, *weights: torch.Tensor) -> torch.Tensor:
        units, remember = weights[1].size(1), any(ctx.needs_input_grad)
        out = x.new_empty(len(x), len(weights) // 3, units)
        out[offsets[-1] :] = 0
        ctx.directions, ctx.offsets, ctx.x = [], offsets, x
        for direction in range(out.size(1)):
            w_in, w_h, bias = weights[3 * direction : 3 * direction + 3]
            w_in, w_h = w_in.to(x.dtype), w_h.to(x.dtype)
            rows = len(x) if remember else offsets[1]
            gates, (old_h, old_c) = x.new_empty(rows, 4 * units), x.new_empty(2, rows, units)
            old_h[offsets[-1] :] = gates[offsets[-1] :] = 0
            _forward(
                offsets,
                direction == 1,
                pack(w_in.T),
                pack(w_h.T),
                array(bias.view(1, -1)),
                remember,
                *(array(tensor) for tensor in (x, gates, old_h, old_c, out[:, direction])),
            )
            ctx.directions.append((w_in, w_h, gates, old_h, old_c))
        return out

    @staticmethod
    def backward(ctx: Any, *d_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        d_out, d_x = d_outputs[0].contiguous(), None
        d_weights: list[torch.Tensor | None] = []
        # The gates are overwritten, so a second backward pass must fail rather than mislead.
        for direction, (w_in, w_h, gates, old_h, old_c) in enumerate(vars(ctx).pop("directions")):
            d_bias = _backward(
                ctx.offsets,
                direction == 1,
                pack(w_h),
                *(array(tensor) for tensor in (gates, old_c, d_out[:, direction])),
            )
            if ctx.needs_input_grad[0]:
                d_x = gates @ w_in if d_x is None else d_x.addmm_(gates, w_in)
            if any(ctx.needs_input_grad[2:]):
                d_weights += [(ctx.x.T @ gates).T, (old_h.T @ gates).T, torch.from_numpy(d_bias).T]
            else:  # Frozen, while something before it adapts.
                d_weights += [None] * 3
        return d_x, None, *d_weights


def lstm(x: torch.Tensor, offsets: Array, directions: Sequence[Sequence[Any]]) -> torch.Tensor:
    """Run torch's (weight_ih, weight_hh, bias_ih, bias_hh), one set a direction, over rows.

    Rows past `offsets[-1]` are filler: they give zeros and take no gradient.
    """
    width, units = (weight.size(1) for weight in directions[0][:2])
    if x.size(1) != width:
        raise ValueError(f"an LSTM of {width} inputs was given {x.size(1)}")
    x = pad_to(
        x.to(compute_dtype()), round_up(x.size(1), 2)
    ).contiguous()  # bfloat16 goes in pairs.
    weights = []
    for w_in, w_h, b_in, b_h in directions:
        weights += [
            pad_gates(w_in, x.size(1)),
            pad_gates(w_h, round_up(units)),
            pad_gates(b_in + b_h, 1),
        ]
    if not torch.is_grad_enabled():
        weights = [weight.detach() for weight in weights]
    out: torch.Tensor = _Layer.apply(x, offsets, *weights)
    return out[:, :, :units].flatten(1)
