"""One method trains one network. All return the weights with the lowest training error they saw."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from espnet_dies.evolution.genes import Box, Vector
from espnet_dies.phonemes.config import Backprop, Evolution
from espnet_dies.phonemes.network import Examples, MeanSquaredError, Network, Weights

type Populations = Iterator[tuple[Weights, Vector]]  # The networks of each step, with their errors.

CURVE_GROWTH = 1.1  # The learning curve gets a point whenever the evaluations grow by this factor.


@dataclass(frozen=True)
class Checkpoint:
    evaluations: int  # Passes of one network over the training set.
    error: float
    weights: Weights


def _evolve(method: Evolution, start: Vector, error: MeanSquaredError, seed: int) -> Populations:
    walls = np.full(len(start), method.limit)
    strategy = method.strategy(Box(start.clip(-walls, walls), -walls, walls), seed)
    for _ in range(method.generations):
        errors = error(points := strategy.ask())
        strategy.tell(points, errors.tolist())
        yield points, errors


def train(
    method: Backprop | Evolution, network: Network, examples: Examples, seed: int
) -> tuple[list[Checkpoint], float]:
    """The best so far at points along the way, the last being the result; and the CPU seconds."""
    started, error = time.process_time(), MeanSquaredError(network, examples)
    rng = np.random.default_rng([seed, 1])  # Apart from the strategy's stream.
    start, enough = rng.uniform(-method.start, method.start, network.size), -math.inf
    steps: Populations
    if isinstance(method, Backprop):
        from espnet_dies.phonemes.backprop import backpropagate  # numba is slow to import.

        epochs = islice(backpropagate(network, start, examples, method.rate, rng), method.epochs)
        steps, enough = ((w[None], error(w[None])) for w in epochs), method.desired_error
    else:
        steps = _evolve(method, start, error, seed)
    best, curve = Checkpoint(0, math.inf, start), list[Checkpoint]()
    for points, errors in steps:
        best = replace(best, evaluations=best.evaluations + len(points))
        if errors.min() < best.error:
            best = replace(best, error=float(errors.min()), weights=points[errors.argmin()].copy())
        if not curve or best.evaluations >= CURVE_GROWTH * curve[-1].evaluations:
            curve.append(best)
        if best.error <= enough:
            break
    return curve if curve[-1] is best else [*curve, best], time.process_time() - started
