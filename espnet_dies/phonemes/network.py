"""The sigmoid MLP with one hidden layer, for a whole population of weight vectors at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.evolution.genes import Vector

type Labels = NDArray[np.intp]
type Weights = NDArray[np.floating[Any]]

# Hidden activations in one product: half a megabyte, which stays in a core's cache.
BLOCK = 1 << 17


@dataclass(frozen=True)
class Examples:
    inputs: Matrix  # A row of 0 and 1 per segment.
    labels: Labels


@dataclass(frozen=True)
class Network:
    inputs: int
    hidden: int
    outputs: int

    @property
    def size(self) -> int:
        return self.hidden * (self.inputs + 1) + self.outputs * (self.hidden + 1)

    def layers(self, weights: Weights) -> tuple[Weights, Weights]:
        """Views of shape (..., units, their inputs and then a bias)."""
        first, lead = self.hidden * (self.inputs + 1), weights.shape[:-1]
        return (
            weights[..., :first].reshape(*lead, self.hidden, -1),
            weights[..., first:].reshape(*lead, self.outputs, -1),
        )

    def centred_outputs(self, population: Weights, columns: Matrix) -> Iterator[Matrix]:
        """2 · output − 1, in blocks of shape (individuals, outputs, segments).

        `columns` has a segment in each. As sigmoid(x) = (1 + tanh(x / 2)) / 2, with the constants
        moved into the weights a layer is one product and one tanh.
        """
        first, second = self.layers(population.astype(np.float32))
        bias = (second[..., -1:] + second[..., :-1].sum(-1, keepdims=True) / 2) / 2
        first, second = first.reshape(-1, self.inputs + 1) / 2, second[..., :-1] / 4
        width = max(64, BLOCK // len(first) // 16 * 16)
        for start in range(0, columns.shape[1], width):
            hidden = first @ columns[:, start : start + width]
            output = second @ np.tanh(hidden, hidden).reshape(len(population), self.hidden, -1)
            output += bias
            yield np.tanh(output, output)

    def activations(self, weights: Weights, inputs: Matrix) -> Matrix:
        """One individual's outputs, a row per segment."""
        blocks = list(self.centred_outputs(weights[None], as_columns(inputs)))
        outputs: Matrix = (np.concatenate(blocks, axis=2)[0].T + 1) / 2
        return outputs


def as_columns(inputs: Matrix) -> Matrix:
    """With a last row of ones, for the biases."""
    return np.vstack([inputs.T, np.ones(len(inputs), np.float32)])


class MeanSquaredError:
    """Eq. 8 against one-hot targets, averaged over segments and outputs.

    Segments with the same input are scored once, against their mean target; the scatter of their
    targets about that mean is a constant.
    """

    def __init__(self, network: Network, examples: Examples) -> None:
        patterns, which = np.unique(examples.inputs, axis=0, return_inverse=True)
        counts = np.zeros((network.outputs, len(patterns)))
        np.add.at(counts, (examples.labels, which), 1)
        repeats = counts.sum(0)
        self._network, self._columns = network, as_columns(patterns)
        self._targets = (2 * counts / repeats - 1).astype(np.float32)
        self._repeats = repeats.astype(np.float32)
        self._scatter = (counts * (1 - counts / repeats)).sum()
        self._terms = len(examples.labels) * network.outputs

    def __call__(self, population: Weights) -> Vector:
        total, start = np.zeros(len(population)), 0
        for block in self._network.centred_outputs(population, self._columns):
            span = slice(start, start := start + block.shape[2])
            block -= self._targets[:, span]
            total += (np.square(block, block) @ self._repeats[span]).sum(1, dtype=np.float64)
        errors: Vector = (total / 4 + self._scatter) / self._terms
        return errors
