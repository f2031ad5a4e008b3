"""CTC prefix probabilities (Watanabe et al. 2017, Algorithm 2) for many hypotheses at once.

Each hypothesis keeps its forward variables as float64 probabilities divided by its own prefix
probability. That needs no logarithm per frame, and loses only paths below 1e-280 of the whole.
"""

import numpy as np

from espnet_dies.asr.fast.simd import Array, kernel

BLANK = 0
IMPOSSIBLE = -1e10
TINY = 1e-280


@kernel
def initial(posteriors: Array) -> Array:
    """(utterances, frames + 1, 2): having ended in a token, and in a blank, before each frame."""
    count, frames, _ = posteriors.shape
    state = np.zeros((count, frames + 1, 2))
    for row in range(count):
        state[row, 0, 1] = 1
        for t in range(frames):
            blank = state[row, t, 1] * posteriors[row, t, BLANK]
            state[row, t + 1, 1] = blank if blank > TINY else 0
    return state


@kernel
def continuations(
    posteriors: Array, frames: Array, utterances: Array, last: Array, state: Array, eos: int
) -> Array:
    """The probability of each next token, given each hypothesis."""
    result = np.zeros((len(utterances), posteriors.shape[2]))
    for row, utterance in enumerate(utterances):
        x, out, repeated = posteriors[utterance], result[row], 0.0
        for t in range(frames[utterance]):
            ready = state[row, t, 0] + state[row, t, 1]
            if ready > 0:
                for token in range(len(out)):
                    out[token] += ready * x[t, token]
                repeated += state[row, t, 1] * x[t, last[row]]
        out[last[row]], out[BLANK] = repeated, 0
        out[eos] = state[row, frames[utterance], 0] + state[row, frames[utterance], 1]
    return result


@kernel
def extend(
    posteriors: Array,
    frames: Array,
    utterances: Array,
    last: Array,
    state: Array,
    parents: Array,
    tokens: Array,
    probabilities: Array,
) -> Array:
    """The states of the hypotheses `parents`, each followed by its token."""
    result = np.zeros((len(parents), state.shape[1], 2))
    for row, parent in enumerate(parents):
        x, token = posteriors[utterances[parent]], tokens[row]
        scale = 1 / max(probabilities[parent, token], TINY)
        in_token, in_blank = 0.0, 0.0
        for t in range(frames[utterances[parent]]):
            ready = state[parent, t, 1] + (state[parent, t, 0] if token != last[parent] else 0)
            in_blank = (in_token + in_blank) * x[t, BLANK]
            in_token = (in_token + ready * scale) * x[t, token]
            in_token = in_token if in_token > TINY else 0
            in_blank = in_blank if in_blank > TINY else 0
            result[row, t + 1, 0], result[row, t + 1, 1] = in_token, in_blank
    return result
