"""Moving a chromosome to a size budget before anything is trained."""

from collections.abc import Callable
from typing import Any

import numpy as np

from espnet_dies.evolution.genes import Genome, Vector

BISECTIONS = 10


class Sizer:
    """Scales the widths (log-scaled genes that add size) together; depths only as a last resort."""

    def __init__(self, genome: Genome, size: Callable[[dict[str, Any]], int]) -> None:
        self._genome, self._size, self._box = genome, size, genome.box
        self._widths, self._all = np.zeros((2, len(genome.genes)))
        for i, gene in enumerate(genome.genes.values()):
            if gene.type in ("int", "odd"):
                axis = np.eye(len(genome.genes))[i]
                if self.size(axis * self._box.low) < self.size(axis * self._box.high):
                    self._all[i] = 1 / gene.spread
                    self._widths[i] = self._all[i] * (gene.scale == "log")

    def size(self, vector: Vector, noise: Vector | None = None) -> int:
        return self._size(self._genome.express(vector, noise))

    def _move(self, vector: Vector, direction: Vector, distance: float) -> Vector:
        return (vector + distance * direction).clip(self._box.low, self._box.high)

    def fill(self, vector: Vector, budget: int, noise: Vector | None = None) -> Vector:
        """The largest scaling of `vector` within `budget`, or the smallest there is."""
        for direction in (self._widths, self._all):
            spans = (self._box.high - self._box.low)[direction > 0] / direction[direction > 0]
            high = float(spans.max(initial=0))
            low = -high
            if self.size(self._move(vector, direction, low), noise) <= budget:
                for _ in range(BISECTIONS):
                    middle = (low + high) / 2
                    fits = self.size(self._move(vector, direction, middle), noise) <= budget
                    low, high = (middle, high) if fits else (low, middle)
                break
        return self._move(vector, direction, low)

    def shrink(self, vector: Vector, budget: int | None, noise: Vector | None = None) -> Vector:
        if budget is None or self.size(vector, noise) <= budget:
            return vector
        return self.fill(vector, budget, noise)
