"""The loop in which an RNN decoder's first layer and its attention feed each other."""

from typing import NamedTuple

import numpy as np

from espnet_dies.asr.fast.attention import Attention, attend, attend_backward, scratch
from espnet_dies.asr.fast.lstm import cell_backward, cell_forward, copy
from espnet_dies.asr.fast.matmul import matmul
from espnet_dies.asr.fast.simd import LANES, Array, kernel, load, store


class Cell(NamedTuple):
    query: Array  # mlp_dec, packed
    context: Array  # the context's share of weight_ih, packed
    recurrent: Array  # weight_hh, packed
    bias: Array


class Trace(NamedTuple):
    """A row per output token: all that the backward pass needs."""

    gates: Array  # first the token's share of the sums, then the activations
    keep: Array  # the dropout mask on the state that attention sees
    seen: Array  # that state
    queries: Array
    weights: Array
    contexts: Array
    old_h: Array
    old_c: Array


@kernel
def step(
    attention: Attention,
    cell: Cell,
    trace: Trace,
    start: int,
    utterances: Array,
    frames: Array,
    previous: Array,
    h: Array,
    c: Array,
) -> None:
    """Advance `h` and `c` by a token; row i listens to `utterances[i]` and traces at start + i."""
    count = len(utterances)
    end, keep, seen = start + count, trace.keep, trace.seen
    for row in range(count):
        for j in range(0, h.shape[1], LANES):
            store(seen, start + row, j, load(h, row, j) * load(keep, start + row, j))
    matmul(trace.queries[start:end], seen[start:end], cell.query, False)
    work = scratch(attention)
    contexts = np.empty((count, attention.values.shape[2]), np.float32)
    for row, utterance in enumerate(utterances):
        query, weights = trace.queries[start + row :], trace.weights[start + row]
        before = previous[row, : frames[utterance]]
        attend(attention, utterance, query, before, weights, contexts[row:], work)
    copy(trace.contexts[start:end], contexts)
    copy(trace.old_h[start:end], h)
    sums = np.empty((count, trace.gates.shape[1]), np.float32)
    copy(sums, trace.gates[start:end])
    matmul(sums, trace.contexts[start:end], cell.context, True)
    matmul(sums, h[:count], cell.recurrent, True)
    cell_forward(trace.gates[start:end], sums, cell.bias, c, h, trace.old_c[start:])


@kernel
def forward(
    attention: Attention,
    cell: Cell,
    trace: Trace,
    offsets: Array,
    order: Array,
    frames: Array,
    uniform: Array,
    out: Array,
) -> None:
    shape = (len(order), out.shape[1])
    h, c, previous = np.zeros(shape, out.dtype), np.zeros(shape, np.float32), uniform
    for u in range(len(offsets) - 1):
        start, end = offsets[u], offsets[u + 1]
        step(attention, cell, trace, start, order[: end - start], frames, previous, h, c)
        copy(out[start:end], h)
        previous = trace.weights[start:end]


@kernel
def backward(
    attention: Attention,
    gradient: Attention,
    unmixer: Array,
    cell: Cell,
    trace: Trace,
    offsets: Array,
    order: Array,
    frames: Array,
    uniform: Array,
    d_out: Array,
    d_contexts: Array,
    d_queries: Array,
) -> None:
    """`cell` holds the transposed weights, and its bias receives the bias's gradient."""
    shape = (len(order), d_out.shape[1])
    d_h, d_c = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    d_seen, d_weights, work = np.empty_like(d_h), np.zeros_like(uniform), scratch(attention)
    d_query, keep = np.empty((len(order), d_queries.shape[1]), np.float32), trace.keep
    for u in range(len(offsets) - 2, -1, -1):
        start, end = offsets[u], offsets[u + 1]
        gates = trace.gates[start:end]
        cell_backward(gates, trace.old_c[start:], d_out[start:], d_h, d_c, cell.bias)
        matmul(d_h, gates, cell.recurrent, False)
        matmul(d_contexts[start:end], gates, cell.context, True)
        previous = trace.weights[offsets[u - 1] :] if u else uniform
        for row, utterance in enumerate(order[: end - start]):
            attend_backward(
                attention,
                gradient,
                unmixer,
                utterance,
                trace.queries[start + row :],
                previous[row, : frames[utterance]],
                trace.weights[start + row],
                d_contexts[start + row :],
                d_weights[row],
                d_query[row:],
                work,
            )
        copy(d_queries[start:end], d_query)
        matmul(d_seen, d_queries[start:end], cell.query, False)
        for row in range(end - start):
            for j in range(0, shape[1], LANES):
                through = load(d_seen, row, j) * load(keep, start + row, j)
                store(d_h, row, j, load(d_h, row, j) + through)
