"""Location-aware attention (ESPnet's `AttLoc`) for one output step of one utterance."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from espnet_dies.asr.fast.matmul import matmul
from espnet_dies.asr.fast.simd import LANES, Array, broadcast, kernel, load, store, tanh, total

SHARPENING = 2.0  # AttLoc's `scaling`.


class Attention(NamedTuple):
    """Float32, with every last axis a whole number of vectors. Gradients take the same form."""

    keys: Array  # (utterances, frames, adim): mlp_enc of the encoder output
    values: Array  # (utterances, frames, eprojs): the encoder output
    filters: Array  # (taps, channels): loc_conv
    mixer: Array  # (channels, adim): mlp_att
    scorer: Array  # (1, adim): gvec; its bias cancels in the softmax


@kernel
def _windows(previous: Array, taps: int) -> tuple[Array, int]:
    """Row t holds the weights that the filter covers at frame t, less taps that reach no frame."""
    frames = len(previous)
    reach = min(taps // 2, frames - 1)
    padded = np.zeros(frames + 2 * reach, np.float32)
    for t in range(frames):
        padded[reach + t] = previous[t]
    return as_strided(padded, (frames, 2 * reach + 1), (4, 4)), taps // 2 - reach


@kernel
def _activations(
    attention: Attention, utterance: int, query: Array, previous: Array, located: Array, out: Array
) -> None:
    windows, first = _windows(previous, len(attention.filters))
    matmul(located, windows, attention.filters[first:], False)
    matmul(out, located[: len(previous), : len(attention.mixer)], attention.mixer, False)
    keys = attention.keys[utterance]
    for t in range(len(previous)):
        for j in range(0, out.shape[1], LANES):
            store(out, t, j, tanh(load(out, t, j) + load(keys, t, j) + load(query, 0, j)))


@kernel
def _dot(a: Array, a_row: int, b: Array, b_row: int) -> np.float32:
    partial = broadcast(0)
    for j in range(0, a.shape[1], LANES):
        partial = partial + load(a, a_row, j) * load(b, b_row, j)
    result: np.float32 = total(partial)
    return result


@kernel
def scratch(attention: Attention) -> tuple[Array, Array]:
    _, frames, width = attention.keys.shape
    channels = attention.filters.shape[1]
    return np.empty((frames, channels), np.float32), np.empty((frames, width), np.float32)


@kernel
def attend(
    attention: Attention,
    utterance: int,
    query: Array,
    previous: Array,
    weights: Array,
    context: Array,
    work: tuple[Array, Array],
) -> None:
    """Fill `weights` and the one-row `context`. `previous` is as long as the utterance."""
    frames, active, scorer = len(previous), work[1], attention.scorer
    _activations(attention, utterance, query, previous, work[0], active)
    peak = np.float32(-np.inf)
    for t in range(frames):
        weights[t] = _dot(active, t, scorer, 0)
        peak = max(peak, weights[t])
    mass = np.float32(0)
    for t in range(frames):
        weights[t] = np.exp(np.float32(SHARPENING) * (weights[t] - peak))
        mass += weights[t]
    for t in range(frames):
        weights[t] /= mass
    matmul(context, as_strided(weights, (1, frames), (4, 4)), attention.values[utterance], False)


@kernel
def attend_backward(
    attention: Attention,
    gradient: Attention,
    unmixer: Array,
    utterance: int,
    query: Array,
    previous: Array,
    weights: Array,
    d_context: Array,
    d_weights: Array,
    d_query: Array,
    work: tuple[Array, Array],
) -> None:
    """Add to `gradient` (values aside), fill `d_query`, and turn `d_weights` into `previous`'s.

    Activations are computed again: that is faster than fetching them from memory.
    `unmixer` is the mixer transposed.
    """
    frames, (located, active) = len(previous), work
    _activations(attention, utterance, query, previous, located, active)
    values, d_keys = attention.values[utterance], gradient.keys[utterance]
    scorer, d_scorer, filters = attention.scorer, gradient.scorer, attention.filters
    mean = np.float32(0)
    for t in range(frames):
        d_weights[t] += _dot(values, t, d_context, 0)
        mean += d_weights[t] * weights[t]
    for t in range(frames):
        d_weights[t] = np.float32(SHARPENING) * weights[t] * (d_weights[t] - mean)
    for j in range(0, active.shape[1], LANES):
        to_query, to_scorer = broadcast(0), load(d_scorer, 0, j)
        for t in range(frames):
            a = load(active, t, j)
            d = (1 - a * a) * load(scorer, 0, j) * d_weights[t]
            to_query, to_scorer = to_query + d, to_scorer + a * d_weights[t]
            store(active, t, j, d)
            store(d_keys, t, j, load(d_keys, t, j) + d)
        store(d_query, 0, j, to_query)
        store(d_scorer, 0, j, to_scorer)
    matmul(gradient.mixer, located[:frames, : len(attention.mixer)].T, active, True)
    matmul(located, as_strided(active, (frames, len(unmixer)), active.strides), unmixer, False)
    windows, first = _windows(previous, len(filters))
    matmul(gradient.filters[first:], windows.T, located, True)
    half = len(filters) // 2
    for s in range(frames):
        partial = broadcast(0)
        for j in range(0, filters.shape[1], LANES):
            for t in range(max(0, s - half), min(frames, s + half + 1)):
                partial = partial + load(located, t, j) * load(filters, s - t + half, j)
        d_weights[s] = total(partial)
