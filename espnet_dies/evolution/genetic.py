"""A genetic algorithm on bit strings: roulette, one-point crossover, bit flips and elitism."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from espnet_dies.evolution.genes import Box, Vector

type Chromosomes = NDArray[np.uint8]  # A row of bits each: gene after gene, high bit first.

# The bits that a child has flipped, on average, unless a mutation rate is given.
FLIPS = 3


def roulette_shares(fitness: Vector) -> Vector:
    """In proportion to 1 / fitness, which is first shifted if it is not all positive."""
    best = fitness.min()
    shares: Vector = 1 / (fitness - best + (abs(best) or 1))
    return shares / float(shares.sum())


class GeneticAlgorithm:
    """The first generation has `population` members, drawn as in random search.

    Each later one has `children` new members, by default as many again, and keeps the best `elites`
    of the last, by default half as many. Elites keep their fitness, so `ask` leaves them out.
    """

    def __init__(
        self,
        box: Box,
        population: int,
        seed: int,
        sigma: float,
        *,
        children: int | None = None,
        elites: int | None = None,
        crossover: float = 0.7,
        mutation: float | None = None,
        bits: int = 16,
        gray: bool = True,
    ) -> None:
        self._box, self._population, self._sigma = box, population, sigma
        self._children = population if children is None else children
        self._elites = population // 2 if elites is None else elites
        self._bits, self._gray, self._length = bits, gray, bits * len(box.start)
        self._crossover = crossover
        self._mutation = min(FLIPS / self._length, 0.5) if mutation is None else mutation
        self._resolution = (box.high - box.low) / (2**bits - 1)
        self._rng = np.random.default_rng(seed)
        self._members: Chromosomes = np.empty((0, self._length), np.uint8)  # Best first.
        self._fitness: Vector = np.empty(0)

    def encode(self, points: Vector) -> Chromosomes:
        levels = np.rint((points - self._box.low) / self._resolution).astype(np.uint32)
        codes = levels ^ (levels >> 1) if self._gray else levels
        words = (codes << (32 - self._bits)).astype(">u4")[..., None].view(np.uint8)
        return np.unpackbits(words, axis=2, count=self._bits).reshape(len(points), -1)

    def decode(self, chromosomes: Chromosomes) -> Vector:
        digits = chromosomes.reshape(len(chromosomes), -1, self._bits)
        levels = digits @ (1 << np.arange(self._bits, dtype=np.uint32)[::-1])
        for shift in (1, 2, 4, 8, 16) if self._gray else ():
            levels ^= levels >> shift
        points: Vector = np.minimum(self._box.low + levels * self._resolution, self._box.high)
        return points

    def _child(self, mother: int, father: int) -> Chromosomes:
        child: Chromosomes = self._members[mother].copy()
        if self._rng.random() < self._crossover:
            cut = self._rng.integers(1, self._length)
            child[cut:] = self._members[father, cut:]
        flips = self._rng.binomial(self._length, self._mutation)
        child[self._rng.choice(self._length, flips, replace=False)] ^= 1
        return child

    def ask(self) -> Vector:
        if not len(self._members):
            shape = (self._population, len(self._box.start))
            drawn = self._box.fold(self._rng.normal(self._box.start, self._sigma, shape))
            return self.decode(self.encode(drawn))
        shares = roulette_shares(self._fitness)
        couples = self._rng.choice(len(shares), (self._children, 2), p=shares)
        return self.decode(np.array([self._child(*couple) for couple in couples]))

    def tell(self, points: Vector, fitness: Sequence[float]) -> None:
        if (alive := np.isfinite(fitness)).any():
            # Children come first and so win ties: a Pareto rank is worth more the later it is won.
            members = np.concatenate([self.encode(points[alive]), self._members[: self._elites]])
            values = np.concatenate([np.array(fitness)[alive], self._fitness[: self._elites]])
            order = values.argsort(kind="stable")
            self._members, self._fitness = members[order], values[order]
