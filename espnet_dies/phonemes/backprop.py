"""Back-propagation as first described: a gradient step on ½ Σ (output − target)² per segment."""

from collections.abc import Iterator

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.evolution.compiled import compiled
from espnet_dies.phonemes.network import Examples, Labels, Network, Weights, as_columns


@compiled
def _sigmoid(x: float32) -> float32:
    # Further out, products of such outputs are subnormal, which is slow and changes no weight.
    return float32(1 / (1 + np.exp(-max(x, float32(-20)))))


@compiled
def _epoch(
    first: Matrix,
    second: Matrix,
    active: NDArray[np.intp],
    starts: NDArray[np.intp],
    labels: Labels,
    order: NDArray[np.int64],
    rate: float32,
) -> None:
    """`first` has a row per input, so that a segment touches only the rows of its set bits."""
    units, one = first.shape[1], float32(1)
    hidden, blame = np.ones(units + 1, float32), np.empty(units + 1, float32)
    for segment in order:
        for h in range(units):
            hidden[h] = blame[h] = 0
        for k in range(starts[segment], starts[segment + 1]):
            for h in range(units):
                hidden[h] += first[active[k], h]
        for h in range(units):
            hidden[h] = _sigmoid(hidden[h])
        for o in range(len(second)):
            output = _sigmoid(np.dot(second[o], hidden))
            step = rate * (float32(o == labels[segment]) - output) * output * (one - output)
            for h in range(units + 1):
                blame[h] += step * second[o, h]
                second[o, h] += step * hidden[h]
        for h in range(units):
            blame[h] *= hidden[h] * (one - hidden[h])
        for k in range(starts[segment], starts[segment + 1]):
            for h in range(units):
                first[active[k], h] += blame[h]


def backpropagate(
    network: Network, start: Weights, examples: Examples, rate: float, rng: np.random.Generator
) -> Iterator[Weights]:
    """The weights after each pass over the examples, which are shuffled anew every time."""
    first, second = network.layers(start.astype(float32))
    first = first.T.copy()
    segments, active = np.nonzero(as_columns(examples.inputs).T)
    starts = segments.searchsorted(np.arange(len(examples.labels) + 1))
    while True:
        order = rng.permutation(len(examples.labels))
        _epoch(first, second, active, starts, examples.labels, order, float32(rate))
        yield np.concatenate([first.T.ravel(), second.ravel()])
